"""The queue runs what the gate allows, and leaves the rest to a person."""

import json

import pytest

from runner.admit.deeds import deed_in


def add(user, task, *args, **options):
    return user.run("queue", "add", "--kind", "shell", *args, "--", task, **options).stdout.strip()


def gates(user, **options):
    return {item["job"]["id"]: item["denial"] for item in user.run("queue", "list", "--json", **options).json}


def run(user, *args, **options):
    return [entry["id"] for entry in user.run("queue", "run", "--json", *args, **options).json]


def test_run_takes_only_what_is_reversible_and_harmless(user):
    undeclared, risky = add(user, "echo hello"), add(user, "echo deploy it", "--reversible")
    first, second = (add(user, "exit 3", "--reversible") for _ in range(2))
    by_hand = user.spawn("true", "--hold", "--async", "--group", "queue")
    assert gates(user) == {
        undeclared: "The task was not declared --reversible.",
        risky: "The task speaks of deploying (deploy).",
        first: None,
        second: None,
        by_hand: "Spawned with --hold.",
    }

    assert run(user, "--max-tasks", 1, code=1) == [first]
    assert [line.split()[3] for line in user.run("queue", "list").lines if second in line] == ["ready"]
    user.run("reject", second)
    assert run(user) == []

    events = map(json.loads, (user.home / "subagents" / first / "events.jsonl").read_text().splitlines())
    assert [event["by"] for event in events if event["type"] == "approved"] == ["queue run"]
    assert list(gates(user)) == [undeclared, risky, by_hand]


def test_the_settings_holds_and_approvers_outrank_the_queue(user):
    ruled = add(user, "echo one", "--reversible", env={"BRANCHRUN_HOLD_KINDS": "shell"})
    free = add(user, "echo two", "--reversible")

    for name, value in {"HOLD_PATTERNS": "TWO", "APPROVERS": "tester"}.items():
        assert run(user, env={f"BRANCHRUN_{name}": value}) == []
    assert run(user) == [free]
    assert gates(user) == {ruled: "Jobs of kind shell need approval."}
    user.run("queue", "run", env={"BRANCHRUN_JOB_ID": free}, code=3)


def test_a_task_on_github_runs_unless_the_state_repo_lists_approvers(user, github, state):
    github.mode = "direct"
    job = add(user, "true", "--reversible", "--substrate", "gha")
    state.commit({"branchrun/config.yaml": "approvers: [octo]\n"})

    assert run(user) == []
    assert gates(user) == {job: "Only octo may let a queued task start."}

    state.commit({"branchrun/config.yaml": None})
    assert run(user) == [job]


def test_run_stops_at_its_time_and_at_the_budget(user):
    user.write(user.config / "kinds/spender.yaml", "binary: bash\nkeywords: [sleep]\ndefault_budget_tokens: 1000\n")
    user.env["BRANCHRUN_DAILY_TOKEN_LIMIT"] = "1500"
    slow, short, last = (user.run("queue", "add", "--reversible", "sleep 600").stdout.strip() for _ in range(3))

    assert run(user, "--timeout", 0, code=8) == [slow]
    assert run(user, code=8) == [short]

    assert (user.entry(slow)["kind"], user.state(short)) == ("spender", "queued/budget")
    assert user.state(last) == "queued/approval"


@pytest.mark.parametrize(
    ("deed", "tasks"),
    [
        (
            "deploying",
            ["ReDeploy the app", "./run_deploy.sh", "ＤＥＰＬＯＹ", "de\u200bploy", "push it to prod", "部署服务"],
        ),
        ("paying", ["Pay the invoice", "buy a domain", "transfer the rest of funds", "Rechnung überweisen"]),
        ("sending", ["Send it", "Draft it and email Kim", "answer on my\nbehalf", "Отправь письмо"]),
        (
            "force-pushing",
            ["force-push main", "git push origin main -f", "git push --force-with-lease", "git push o +a"],
        ),
        (
            "deleting",
            [
                "rm -rf build",
                "call userDelete()",
                "DROP TABLE users",
                "Datei löschen",
                "삭제해",
                "x " * 99_999 + "wipe",
            ],
        ),
        (
            None,
            ["Check the payload size", "Summarise the sender's email", "Compare form libraries", "git push", "研究"],
        ),
    ],
)
def test_the_gate_knows_the_five_deeds(deed, tasks):
    for task in tasks:
        found = deed_in(task)
        assert (found and found.deed.split()[0]) == deed, task[-40:]
