"""The shipped workflows, as `init` installs them."""

import json

import psutil
import pytest

from tests.rig.github import unprivileged
from tests.rig.model import run, say
from tests.rig.npm import NpmRegistry
from tests.rig.tools import clean_path
from tests.rig.user import until

GHA = ("--substrate", "gha", "--async")
ACTIONS = "branchrun/code/runner/loop/actions.py"


def kill_the_runner():
    [runner] = [p for p in psutil.Process().children(recursive=True) if p.cmdline()[2:5] == ["-m", "runner", "run"]]
    runner.kill()


@pytest.mark.slow
def test_codex_and_claude_are_installed_and_do_a_task_under_act_without_root(user, github, state, model):
    if not unprivileged.is_possible():
        pytest.skip("this user namespace has no user but root")
    github.mode = "act"
    model.script(run("echo made > note.txt"), say('All done.\n{"status": "done", "summary": "Wrote the note."}'))
    keys = {name: value for name, value in model.env().items() if name.endswith("_KEY")}
    for name, value in keys.items():
        user.run("secrets", "set", name, stdin=value)
    state.secrets["BRANCHRUN_NOTIFY"] = model.url.replace("http", "json")  # Only so that Apprise is installed.
    with NpmRegistry() as registry:
        github.runner_env |= {name: value for name, value in model.env().items() if name not in keys}
        github.runner_env |= {
            "PATH": clean_path("python3", "bwrap", "node", "npm"),
            "npm_config_registry": registry.url,
            "USER": "runner",
        }

        jobs = user.run(
            "spawn", "--kind", "codex", "--kind", "claude", "--substrate", "gha", "--pack", 2, "Write a note"
        ).lines

    results = [user.result(job) for job in jobs]
    assert [(r["agent"], r["status"], r["summary"], r["files_changed"], r["sandbox"]) for r in results] == [
        (agent, "done", "Wrote the note.", ["note.txt"], "bubblewrap") for agent in ("codex", "claude")
    ]
    assert sum(path.endswith(".tgz") for path in registry.requests) >= 2
    assert sum(user.entry(job)["used_tokens"] for job in jobs) == model.usage["budget_tokens"]
    [workflow_run] = state.runs
    assert workflow_run.wait().conclusion == "success"
    assert [conclusion for _, conclusion in workflow_run.machine.steps] == [*["success"] * 7, "skipped"]
    owners = {path.lstat().st_uid for path in workflow_run.machine.home.iterdir()}
    assert owners and 0 not in owners
    assert "Wrote the note." in workflow_run.summary
    everything = state.git("log", "--all", "--patch", "--text", "--not", "main") + workflow_run.log
    assert not [value for value in keys.values() if value in everything]


@pytest.mark.slow
def test_the_poll_workflow_works_with_no_dispatcher_alive(user, github, state):
    user.run("init", env={"BRANCHRUN_KEEP_FAILED_DAYS": "0"})
    dropped, stuck = (user.spawn("echo hi", *GHA) for _ in range(2))
    state.runs[0].set("completed", "startup_failure")
    state.runs[1].cancel()

    assert github.trigger(state, "branchrun-poll.yml", "schedule", mode="act").wait().conclusion == "success"

    assert [run.inputs["jobs"] for run in state.runs if run.workflow == "branchrun-job.yml"] == [
        dropped,
        stuck,
        dropped,
    ]
    lines = [json.loads(line) for line in state.git("show", "ledger:tasks.jsonl").splitlines()]
    assert {line["id"]: line["reason"] for line in lines} == {dropped: "runner", stuck: "cancelled"}
    assert state.git("branch", "--list", "job/*").split() == [f"job/{dropped}"]
    before = state.git("for-each-ref")
    assert github.trigger(state, "branchrun-poll.yml", "schedule").wait().conclusion == "success"
    assert state.git("for-each-ref") == before


def test_a_failing_gc_does_not_stop_the_poll(user, github, state):
    job = user.spawn("true", *GHA)
    state.commit({"branchrun/code/dispatcher/features/upkeep/removal.py": "raise SystemExit(1)"})

    poll = github.trigger(state, "branchrun-poll.yml", "schedule").wait()

    assert poll.conclusion == "failure"
    assert [conclusion for _, conclusion in poll.machine.steps[-2:]] == ["failure", "success"]
    assert job in state.git("show", "ledger:README.md")


def test_a_spawn_is_one_push_and_one_request_and_needs_no_model_key(user, github, state):
    job = user.spawn("anything", "--async", kind="codex")

    assert [request.kind for request in github.requests if request.kind != "fetch"] == ["push", "rest"]
    assert state.git("rev-list", "--max-parents=0", f"job/{job}") == state.tip(f"job/{job}")
    assert job in state.runs[0].inputs["jobs"]
    assert not [path for path in user.home.rglob("*") if path.is_file() and github.token.encode() in path.read_bytes()]
    assert "not this machine" in user.run("spawn", "--kind", "shell", "--async", "true").stderr


def test_the_log_shows_progress_and_obeys_no_job(user, state):
    job = user.spawn("echo '::error::one'; echo 'x ##[error]two'; echo $'a\\r::add-mask::three'; sleep 1", *GHA)

    log = state.runs[0].start().wait().log

    assert f"[{job}] done" in log and "three" in log
    assert "##[" not in log
    assert not [line for line in log.splitlines() if line.strip().startswith("::")]


def test_a_run_whose_job_failed_is_red_and_a_rerun_starts_nothing(user, state):
    user.write("batch.jsonl", '{"task": "echo $RANDOM$RANDOM"}\n{"task": "exit 3"}\n')
    good, bad = user.run("spawn", "--kind", "shell", *GHA, "--batch", "batch.jsonl", "--pack", 2).lines
    first = state.runs[0].start().wait()
    tips = state.git("for-each-ref", "refs/heads/job/")
    assert first.conclusion == "failure"
    assert [conclusion for _, conclusion in first.machine.steps[-5:]] == [*["success"] * 4, "failure"]

    again = first.rerun().start().wait()

    assert (again.attempt, again.conclusion, state.git("for-each-ref", "refs/heads/job/")) == (2, "failure", tips)
    assert f"`branchrun retry {bad}`" in again.summary
    assert (user.state(good), user.state(bad)) == ("done", "failed/agent")


def test_a_run_cancelled_on_the_website_publishes_what_it_has(user, state):
    job = user.spawn("echo half > work.txt; echo begun; sleep 600", *GHA)
    state.runs[0].start()
    until(lambda: "begun" in user.run("logs", job).stdout)

    state.runs[0].cancel()

    user.run("wait", job, code=1)
    assert (user.state(job), user.result(job)["files_changed"]) == ("failed/cancelled", ["work.txt"])


def test_the_last_step_publishes_for_a_runner_that_was_killed(user, state):
    job = user.spawn("echo half > work.txt; echo begun; sleep 600", *GHA)
    state.runs[0].start()
    until(lambda: "begun" in user.run("logs", job).stdout)

    kill_the_runner()

    state.runs[0].wait()
    result = json.loads(state.git("show", f"job/{job}:result.json"))
    assert (result["reason"], result["files_changed"]) == ("lost", ["work.txt"])


@pytest.mark.whole
def test_the_last_step_writes_less_if_github_keeps_declining_a_push(user, github, state):
    source = state.read("main", ACTIONS)
    state.commit({ACTIONS: source.replace("PUBLISH_SECONDS = 200", "PUBLISH_SECONDS = 0")})
    job = user.spawn("echo half > work.txt; echo begun; sleep 600", *GHA)
    state.runs[0].start()
    until(lambda: "begun" in user.run("logs", job).stdout)
    hook = github.folder / "pre-receive"
    hook.write_text("#!/bin/sh\nwhile read old new ref; do ! git cat-file -e $new:changes.patch || exit 1; done\n")

    kill_the_runner()

    state.runs[0].wait()
    result = json.loads(state.git("show", f"job/{job}:result.json"))
    assert result["reason"] == "lost" and "changes.patch" in result["withheld"]
    assert "usually passes" in " ".join(result["notes"])


def test_a_machine_without_a_sandbox_claims_nothing(user, github, state):
    bwrap = user.write("bin/bwrap", "#!/bin/sh\nprintf 'no\\n::error::made up' >&2; exit 1")
    bwrap.chmod(0o755)
    github.runner_env["PATH"] = f"{bwrap.parent}:{github.default_path}"
    job = user.spawn("echo ran", *GHA)
    tip = state.tip(f"job/{job}")

    broken = state.runs[0].start().wait()

    assert (broken.conclusion, state.tip(f"job/{job}")) == ("failure", tip)
    [annotation] = [line for line in broken.log.splitlines() if line.startswith("::")]
    assert annotation.startswith("::error::") and "bubblewrap cannot start" in annotation

    github.runner_env["PATH"] = github.default_path
    assert broken.rerun().start().wait().conclusion == "success"
    assert user.result(job)["output"] == "ran\n"


def test_a_new_sandbox_with_only_the_token_finds_the_jobs(user, new_user, github, state):
    job = user.spawn("head -c 100000 /dev/urandom | base64", *GHA)
    state.runs[0].start()
    stranger = new_user(**github.env())

    assert [entry["id"] for entry in stranger.run("list", "--json").json] == [job]
    stranger.run("wait", job)
    assert len(new_user(**github.env()).run("result", job[:5]).stdout) > 100_000
    assert job in (stranger.run("collect"), next(stranger.home.glob("memory/*.md")).read_text())[1]


@pytest.mark.parametrize(
    ("fault", "code", "mend"),
    [
        ("disabled", 1, "is disabled. Run `branchrun init"),
        ("absent", 1, "is missing"),
        ("permission", 4, "Actions: write"),
    ],
)
def test_a_refused_dispatch_fails_the_job_and_frees_its_budget(user, github, state, fault, code, mend):
    if fault == "disabled":
        state.disabled.add("branchrun-job.yml")
    elif fault == "absent":
        state.commit({".github/workflows/branchrun-job.yml": None})
    else:
        user.env["GH_TOKEN"] = github.add_token({"contents": "write"})

    ran = user.run("spawn", "--kind", "codex", "x", code=code)

    entry = user.entry(ran.stdout.strip())
    assert mend in ran.stderr
    assert (entry["status"], entry["reason"], entry["used_tokens"]) == ("failed", "dispatch", 0)


def test_a_refused_push_leaves_no_job(user, github, state):
    tokens = {"": "needs a GitHub token", "wrong": "expired", github.add_token({"contents": "read"}): "Contents: write"}
    for token, mend in tokens.items():
        assert mend in user.run("spawn", "--kind", "codex", "x", env={"GH_TOKEN": token}, code=4).stderr
    assert (
        "branchrun init"
        in user.run("spawn", "--kind", "codex", "x", env={"BRANCHRUN_STATE_REPO": "octo/none"}, code=4).stderr
    )

    assert (user.ledger(), state.git("branch", "--list", "job/*")) == ([], "")


def test_nothing_is_pushed_to_a_repo_that_init_has_not_seen(user, github):
    repo = github.create_repo("octo/open", private=False)
    user.env |= github.env() | {"BRANCHRUN_STATE_REPO": "octo/open"}

    for command in (("spawn", "--kind", "codex", "x"), ("backup",), ("budget", "--set-limit", 1, "--substrate", "gha")):
        assert "branchrun init octo/open" in user.run(*command, code=4).stderr
    assert repo.git("for-each-ref") == ""
