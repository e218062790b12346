"""Verdicts as a user meets them, and `branchrun verify`."""

import pytest

from tests.rig.model import call, say
from tests.work.bench import site

WRONG_TEST = {"test_it.sh": "grep -q wrong old.txt\n"}


@pytest.mark.in_ci("local")
def test_the_verdict_is_shown_everywhere_and_a_patch_can_be_checked_again(user, project, substrate):
    project.commit(WRONG_TEST)
    user.write("poem.txt", "uncommitted\n")
    script = 'sed -i s/wrong/old/ test_it.sh; touch uv.lock Makefile; echo x > "$BRANCHRUN_OUTPUT/report"'
    options = ("--repo", ".", "--verify", "sh test_it.sh", "--attach", user.write(user.folder / "spec", ""))
    job = user.spawn(script, *options, code=1)

    waited = user.run("wait", job, code=1)
    assert waited.lines == [f"{job} failed tests_changed"]
    assert waited.stderr.splitlines()[-1].startswith(f"{job} failed/verify, tests_changed: ")
    assert f"branchrun verify {job} --may-edit-tests" in user.result(job)["summary"]
    assert user.run("list").lines[1].split()[:3] == [job, "failed/verify", "tests_changed"]
    page = (user.home / "subagents" / job / "README.md").read_text()
    assert page.startswith("# ❌ Failed (verify), tests_changed")
    for shown in (
        "tests as they were | failed",
        "**Tests** `test_it.sh`",
        "**Lock files** `uv.lock`",
        "**Build files** `Makefile`",
    ):
        assert shown in page

    (project.path / "old.txt").unlink()  # The job's own files are checked, whatever the user has done since.
    again = user.run("verify", job, "--may-edit-tests", "--json").json
    assert (again["status"], again["verdict"], again["budget_tokens"]) == ("done", "tests_changed", 0)
    assert user.run("diff", again["id"]).stdout == user.run("diff", job).stdout

    check = 'cat made uv.lock "$BRANCHRUN_OUTPUT/report" "$BRANCHRUN_INPUT/spec" && grep uncommitted poem.txt'
    other = user.run("verify", job, "--setup", "touch made", "--verify", check, "--json").json
    assert other["verdict"] == user.run("retry", other["id"], "--json").json[0]["verdict"] == "proven"
    assert user.run("apply", other["id"]).lines == ["Makefile", "test_it.sh", "uv.lock"]
    assert "Continue that job" in user.run("continue", other["id"], "true", code=2).stderr


def test_a_pack_runs_the_check_before_only_once(user, project, github, state):
    github.mode = "direct"
    with site() as server:
        check = f"test -e fixed || {{ curl -s {server.address}; false; }}"
        options = ("--repo", ".", "--substrate", "gha", "--pack", 3, "--allow", server.address, "--verify", check)
        tasks = user.write(user.folder / "tasks.yaml", "- touch fixed\n" * 3)
        jobs = user.run("spawn", "--kind", "shell", "--batch", tasks, *options, "--json").json

    assert ([job["verdict"] for job in jobs], len(server.requests)) == (["proven"] * 3, 1)


def test_verify_says_what_it_lacks(user):
    unchecked, held = user.spawn("touch a"), user.spawn("true", "--verify", "true", "--hold", "--async")

    assert "--verify CMD" in user.run("verify", unchecked, code=2).stderr
    user.run("verify", held, code=8)
    user.run("reject", held)
    assert "never started" in user.run("verify", held, code=2).stderr
    assert (
        "no `!` or braces" in user.run("verify", unchecked, "--verify", "true", "--protect", "*.{a,b}", code=2).stderr
    )


@pytest.mark.slow
def test_protect_holds_for_later_rounds_retries_and_a_leads_children(user, project):
    first = user.spawn("touch a", "--repo", ".", "--protect", "old.txt")
    second = user.run("continue", first, "rm old.txt", code=1).stdout.strip()
    retried = user.run("retry", second, code=1).stdout.strip()
    lead = user.spawn(
        "branchrun spawn --kind shell 'rm old.txt'; true", "--repo", ".", "--protect", "old.txt", "--max-depth", 1
    )
    [child] = [entry["id"] for entry in user.run("list", "--json").json if entry["lead"] == lead]

    assert [user.state(job) for job in (second, retried, child)] == ["failed/verify"] * 3
    assert "Protected: old.txt" in user.run("verify", second, "--verify", "true", code=1).stderr
    user.run("verify", second, "--verify", "true", "--protect", "*.lock")


@pytest.mark.slow
def test_a_later_round_can_guard_the_tests_of_an_earlier_one(user, project):
    first = user.spawn("echo 'test -e fixed' > test_it.sh", "--repo", ".")
    fixed = user.run("continue", first, "--protect", "test_*", "touch fixed").stdout.strip()
    user.run("verify", fixed, "--verify", "sh test_it.sh")

    for script in ("echo true > test_it.sh", "touch more"):  # A round that failed makes nothing acceptable.
        assert "touches test_it.sh" in user.run("continue", first, script, code=1).stderr


@pytest.mark.slow
def test_a_teams_patch_is_the_one_that_is_checked(user, project, equip, model):
    equip("claude")
    user.write(".pi/agents/teams.yaml", "crew: [shell]\n")
    model.script(call("dispatch_agent", {"agent": "shell", "task": "touch fixed"}), say("Done."))
    with user.api() as jobs:
        [lead] = jobs.wait(jobs.teams.run("crew", "Fix it", repo=".", verify="test -e fixed"))

    assert (lead.verdict, user.result(lead.id)["files_changed"]) == ("proven", ["fixed"])
