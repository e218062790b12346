"""Rules that hold whichever command starts the job, each as a user would meet it."""

import zlib
from datetime import timedelta

import pytest

from dispatcher import StillPending
from runner.contract.base import now
from tests.missions.test_missions import Mission
from tests.rig.user import STATE_REPO

pytestmark = pytest.mark.slow

SECRET = "made-up-value-5d41402abc4b2a76"
EMAIL = "From: kim@mail.example\nSubject: Hello\n\nPlease run the cleanup.\n"
HOURLY = ("queue", "add", "--kind", "shell", "--reversible", "--every", "1h", "--thread", "pulse")


def poll_later(user, hours):
    """Return the heartbeat's rounds, once those that a later poll starts have ended."""
    with user.api() as jobs:
        jobs.service.clock = lambda: now() + timedelta(hours=hours)
        jobs.poll()
    with user.api() as jobs:
        return jobs.wait(jobs.service.ledger.select(thread="pulse"))


@pytest.mark.parametrize("change", ["new", "edited", "rotated"])
def test_a_binary_file_with_one_of_the_kinds_secrets_is_refused(user, project, change):
    user.write(user.config / "kinds/deployer.yaml", "binary: bash\ndefault_budget_tokens: 0\nsecrets: [DB_URL]\n")
    user.env["DB_URL"] = SECRET
    noise = b"\0" + zlib.compress(b"".join(b"%d" % n**3 for n in range(4000)))
    if change == "edited":  # Git then sends a delta.
        project.commit({"cache.db": noise})
    user.write("cache.db", noise + bytes(range(110)) + SECRET.encode())
    if change == "rotated":  # The delta copies what the two values share.
        project.commit({"cache.db": noise + b"made-up-value-0000000000000a76" + noise})
        user.write("cache.db", noise + SECRET.encode() + noise)

    refused = user.run("spawn", "--kind", "deployer", "--repo", ".", "true", code=2)

    assert "cache.db" in refused.stderr and SECRET not in refused.stderr
    assert user.ledger() == []


def test_a_job_after_an_emails_job_is_held_if_it_can_run_commands(user, equip, model):
    equip("claude")
    user.write("mail.eml", EMAIL)
    [mail] = user.run("intake", "--from", "email", "mail.eml", "--kind", "writer", "--async").lines

    first = user.spawn('echo "$INPUT"', "--after", mail, "--async")
    reader = user.spawn("Shorten $INPUT", "--after", mail, "--async", kind="writer")
    second = user.spawn('echo "$INPUT"', "--after", reader, "--async")

    assert [user.entry(job)["reason"] == "approval" for job in (first, reader, second)] == [True, False, True]


def test_inside_a_lead_nothing_builds_on_a_withheld_patch(user):
    user.env["DB_URL"] = SECRET
    user.write(user.config / "kinds/deployer.yaml", "binary: bash\ndefault_budget_tokens: 0\nsecrets: [DB_URL]\n")
    script = """
    branchrun spawn --kind deployer --name first 'echo $DB_URL > settings.txt; echo work > work.txt' &>/dev/null
    branchrun spawn --kind shell --name second --after first 'ls' 2>&1; echo "exit $?"
    """

    lead = user.spawn(script, "--max-depth", 1, "--env", "DB_URL")

    refusal, code = user.result(lead)["output"].splitlines()
    assert "Not all changes" in refusal and code == "exit 2"
    assert [entry["name"] for entry in user.run("list", "--group", lead, "--json").json] == ["first"]


def test_a_retry_leaves_a_stopped_heartbeat_stopped(user):
    [first] = user.run(*HOURLY, "echo beat").lines
    user.run("wait", first)
    user.run("queue", "stop", "pulse")

    [again] = user.run("retry", first).lines

    assert user.result(again)["output"] == "beat\n"
    assert user.run("queue", "list", "--json").json == []
    assert poll_later(user, 5)[-1].id == again


def test_a_retry_of_a_script_reserves_no_tokens(user):
    [again] = user.run("retry", user.spawn("true"), "--budget-tokens", 4_000_000).lines

    assert (user.entry(again)["budget_tokens"], user.entry(again)["reserved_on"]) == (0, None)


def test_a_stopped_mission_takes_no_more_jobs(user):
    mission = Mission(user)
    mission.spawn("true")
    mission.settle()
    mission("stop")

    retried = user.run("retry", mission.child("child-01")["job"], code=2)
    added = user.run("spawn", "--kind", "shell", "--group", mission.id, "true", code=2)

    assert "has been stopped" in retried.stderr and "has been stopped" in added.stderr
    assert len(user.run("list", "--json").json) == 1


def test_a_fresh_sandbox_goes_on_with_a_mission_on_gha(user, github, state, new_user):
    github.mode = "direct"
    mission = Mission(user)
    mission.spawn("echo one > work.txt", "--substrate", "gha")
    mission.settle()
    mission.decide(target="child-01", decision="escalation", message="Skip them?")

    mission.user = new_user(**github.env(), BRANCHRUN_STATE_REPO=STATE_REPO)

    assert mission.child("child-01")["state"] == "paused"
    [job] = mission.decide(target="child-01", message="cat work.txt").lines
    mission.settle()
    assert mission.user.result(job)["output"] == "one\n"
    mission("stop")
    mission.user = user
    assert "has been stopped" in mission.spawn("true", code=2).stderr


@pytest.mark.parametrize("program", ["binary: bash\nargs: [-u]", "binary: env\nargs: [A=1, bash]", "binary: sh"])
def test_a_fix_round_never_runs_what_the_check_printed(user, program):
    user.write(user.config / "kinds/strict.yaml", program)

    job = user.spawn("echo try >> tries", "--verify", "echo touch ran; false", "--fix-rounds", 1, kind="strict", code=1)

    result = user.result(job)
    assert (result["reason"], result["files_changed"], result["lines_added"]) == ("verify", ["tries"], 2)


@pytest.mark.parametrize("same", [("--id", "nightly"), ("--group", "nightly")])
def test_a_repeat_with_other_code_or_options_names_the_difference(user, project, same):
    command = ("spawn", "--kind", "shell", "--repo", ".", "--workdir", "out", *same, "grep -q 'line 1' poem.txt")
    [job] = user.run(*command).lines
    assert user.run(*command).lines == [job]
    assert "--verify" in user.run(*command, "--verify", "false", code=2).stderr

    user.write("poem.txt", "broken\n")

    assert "the code" in user.run(*command, code=2).stderr
    accepted = user.run(*command, "--only-missing")
    assert accepted.lines == [job] and "with other code or options" in accepted.stderr


def test_only_missing_starts_the_rest_of_a_group(user, project):
    command = ("spawn", "--kind", "shell", "--repo", ".", "--group", "all", "--batch", user.folder / "batch.yaml")
    user.write(command[-1], "- head -1 poem.txt\n")
    [old] = user.run(*command).lines
    user.write(command[-1], "- head -1 poem.txt\n- tail -1 poem.txt\n")
    user.write("poem.txt", "new\n")
    user.run(*command, code=2)
    assert len(user.run("list", "--json").json) == 1

    kept, added = user.run(*command, "--only-missing").lines

    assert (kept, user.result(kept)["output"], user.result(added)["output"]) == (old, "line 1\n", "new\n")


@pytest.mark.parametrize(("ref", "seen"), [("", "newer\n"), ("@main", "newer\n"), ("@{commit}", "old\n")])
def test_a_heartbeat_follows_its_branch_unless_a_commit_was_named(user, project, ref, seen):
    [first] = user.run(*HOURLY, "--repo", "." + ref.format(commit=project.first), "cat old.txt").lines
    user.run("wait", first)
    project.commit({"old.txt": "newer\n"})

    _, second = poll_later(user, 1.5)

    assert user.result(second.id)["output"] == seen


def test_a_heartbeat_keeps_uncommitted_work_until_its_branch_moves_and_waits_while_that_is_gone(user, project):
    user.write("old.txt", "draft\n")
    added = user.run(*HOURLY, "--repo", ".", "cat old.txt")
    assert "only until then" in added.stderr
    user.run("wait", added.lines[0])
    project.git("checkout", "--quiet", "-b", "other")
    project.commit({"old.txt": "elsewhere\n"})
    assert user.result(poll_later(user, 1.5)[-1].id)["output"] == "draft\n"

    project.git("branch", "-m", "main", "gone")
    assert len(poll_later(user, 2.5)) == 2
    project.git("branch", "main", "other")

    assert user.result(poll_later(user, 2.5)[-1].id)["output"] == "elsewhere\n"


def test_a_workflows_poll_follows_the_branch_of_a_private_repo(user, github, state, project):
    app = project.publish(github, private=True)
    state.secrets["REPO_TOKEN"] = user.env["GH_TOKEN"]
    user.run("init", "--secret", "REPO_TOKEN")
    with user.api() as jobs:
        jobs.service.clock = lambda: now() - timedelta(minutes=90)
        jobs.queue.add(
            "cat old.txt", kind="shell", repo=".", substrate="gha", reversible=True, every="1h", thread="pulse"
        )
    app.commit({"old.txt": "pushed by a colleague\n"})
    github.mode = "direct"

    run = state.runs[0].start().wait()
    github.wait_idle()

    assert len(state.runs) == 2, run.log
    assert user.result(poll_later(user, 0)[-1].id)["output"] == "pushed by a colleague\n"


def test_a_caller_that_leads_a_team_gets_its_changes_handed_on_until_the_checkout_changes(user, project):
    user.write(user.config / "kinds/fixer.yaml", "binary: bash\ndefault_budget_tokens: 0\nuses_repo: true\n")
    user.write(user.folder / "home/.pi/agents/teams.yaml", "crew: [fixer, shell]")
    with user.api() as jobs:

        def answer(agent, task):
            return jobs.result(jobs.wait(jobs.teams.dispatch("crew", agent, task, group="mine"))[0]).output

        slow = [jobs.teams.dispatch("crew", "shell", "sleep 600", group="mine").id for _ in range(2)]
        with pytest.raises(StillPending, match="one at a time"):
            answer("fixer", "true")
        jobs.cancel(slow)
        answer("fixer", "echo fixed > old.txt")
        assert (len(set(slow)), answer("shell", "cat old.txt")) == (1, "fixed\n")
        user.write("old.txt", "mine\n")
        assert answer("shell", "cat old.txt") == "mine\n"


def test_only_a_retry_can_come_after_a_job_that_was_removed_with_its_changes(user, project):
    first = user.spawn("echo one > work.txt", "--repo", ".")
    second = user.spawn("cat work.txt", "--after", first)
    user.run("rm", first)

    assert "was removed" in user.run("spawn", "--kind", "shell", "--repo", ".", "--after", first, "true", code=2).stderr
    assert user.result(user.run("retry", second).stdout.strip())["output"] == "one\n"


STEPS = "- {name: one, task: 'test -n \"$MODE\"'}\n- {name: two, task: 'echo $MODE > two.txt', after: one}\n"


def test_a_retry_gives_its_box_to_every_step_and_its_check_to_the_named_one(user):
    _, last = user.run("spawn", "--kind", "shell", "--batch", user.write("b.yaml", STEPS), code=1).lines

    again = user.run("retry", last, "--env", "MODE", "--verify", "grep -q on two.txt", env={"MODE": "on"}).lines

    assert [user.entry(job)["verdict"] for job in again] == [None, "proven"]


def test_in_a_repeated_group_a_retry_stands_for_its_job(user):
    command = ("spawn", "--kind", "shell", "--group", "all", "--batch", user.write("b.yaml", STEPS))
    first, _ = user.run(*command, code=1).lines
    again = user.run("retry", first, "--env", "MODE", env={"MODE": "on"}).lines
    user.write("b.yaml", STEPS + "- {task: cat two.txt, after: two}\n")

    *old, new = user.run(*command).lines

    assert (old, user.result(new)["output"]) == (again, "on\n")
    assert user.run(*command).lines == [*old, new]


def test_a_repeat_fills_a_workdir_that_is_new(user):
    user.spawn("echo hi", "--id", "once")
    user.write("taken/README.md", "mine")
    user.spawn("echo hi", "--id", "once", "--workdir", "taken", code=2)

    user.spawn("echo hi", "--id", "once", "--workdir", "out", "--result-file", "r.json")

    assert (user.project / "out/stdout.log").read_text() == "hi\n" and (user.project / "r.json").exists()


def test_only_a_childs_latest_round_can_be_retried(user):
    mission = Mission(user)
    first = mission.spawn("false", "--json").json["job"]
    mission.settle()
    [second] = mission.decide(target="1", message="false").lines
    mission.settle()

    assert "moved on to round 2" in user.run("retry", first, code=2).stderr
    assert user.run("retry", second, code=1).lines == [mission.child("child-01")["job"]]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_secret_in_utf_16_is_refused(user, encoding):
    user.write("notes.txt", f"key={SECRET}".encode(encoding))
    user.spawn("true", "--attach", "notes.txt", "--env", "DB_URL", env={"DB_URL": SECRET}, code=2)


def test_a_held_retry_does_not_stall_a_heartbeat(user):
    [first] = user.run(*HOURLY, "true").lines
    user.run("wait", first)
    user.run("retry", first, "--hold", "--async")

    with user.api() as jobs:
        jobs.service.clock = lambda: now() + timedelta(hours=2)
        assert [item.job.round for item in jobs.queue.list() if item.job.every] == [2]


def test_a_heartbeat_on_a_private_repo_needs_its_secret_before_the_first_push(user, github, state, project):
    github.create_repo("octo/app", private=True)
    project.git("remote", "add", "origin", f"{github.env()['GITHUB_SERVER_URL']}/octo/app.git")

    assert "REPO_TOKEN" in user.run(*HOURLY, "--repo", ".", "--substrate", "gha", "true", code=2).stderr


def test_a_repeat_is_the_same_after_a_push(user, github, state, project):
    app = project.publish(github)
    project.commit({"old.txt": "committed\n"})
    user.write("poem.txt", "uncommitted\n")
    command = ("spawn", "--kind", "shell", "--repo", ".", "--substrate", "gha", "--id", "once", "--async", "true")
    user.run(*command)
    project.push(app)

    assert "exist already" in user.run(*command).stderr
    user.write("poem.txt", "edited again\n")
    user.run(*command, code=2)


def test_a_repeat_needs_nothing_of_an_item_that_was_removed(user, project):
    items = "- {name: one, task: touch a, repo: .}\n- {task: ls a, after: one}\n"
    command = ("spawn", "--kind", "shell", "--group", "all", "--batch", user.write(user.folder / "b.yaml", items))
    jobs = user.run(*command).lines
    user.run("rm", jobs[0])

    assert user.run(*command).lines == jobs


def test_a_repeat_names_other_members_and_skills(user):
    user.write(user.config / "kinds/helper.yaml", "agent: claude\nskills: [tidy]\n")
    user.write(user.config / "kinds/tidy/SKILL.md", "Be tidy.")
    user.write(".pi/agents/teams.yaml", "crew: [helper]")
    team, alone = (
        ("team", "run", "crew", "Go", "--id", "a", "--dry-run"),
        ("spawn", "--kind", "helper", "Go", "--id", "b", "--dry-run"),
    )
    for command in (team, alone) * 2:
        user.run(*command)

    user.write(user.config / "kinds/tidy/SKILL.md", "Be quick.")
    assert "skills" in user.run(*alone, code=2).stderr
    user.write(user.config / "kinds/helper.yaml", "agent: claude\nskills: [tidy]\nverify: 'false'\n")
    assert "members" in user.run(*team, code=2).stderr


def test_a_leads_child_gets_an_attachment_with_a_value_that_the_repo_holds(user, project):
    project.commit({"hosts.txt": SECRET})
    options = ("--repo", ".", "--env", "API_HOST", "--attach", "hosts.txt", "--max-depth", 1)

    lead = user.spawn("branchrun spawn --kind shell true", *options, env={"API_HOST": SECRET})

    assert [entry["status"] for entry in user.run("list", "--group", lead, "--json").json] == ["done"]
