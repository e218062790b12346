"""What users stored with a released version opens whole in this one.

Each numbered folder is a home and a state repo as that format's first version left them, with the branches as
`git fast-export` writes them. Never change one: add a folder for a new format.
"""

import json
import shutil
from pathlib import Path

import pytest

from runner.contract.base import now
from runner.contract.result import Result
from runner.git import git
from runner.store.branches import Branches
from tests.rig.user import STATE_REPO

STATES = {"done": "done", "failed": "failed/agent", "removed": "done", "held": "queued/approval"}


@pytest.fixture(params=sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda folder: f"format {folder.name}")
def saved(request, user, github):
    user.env |= github.env() | {"BRANCHRUN_STATE_REPO": STATE_REPO}
    repo = github.create_repo(STATE_REPO)
    repo.commit({"branchrun/install.json": (request.param / "install.json").read_text()})
    git("fast-import", git_dir=repo.git_dir, input=(request.param / "state-repo.export").read_bytes())
    return request.param


def check_jobs(user):
    for substrate in ("local", "gha"):
        assert {name: user.state(f"{substrate}-{name}") for name in STATES} == STATES
        result = user.result(f"{substrate}-done")
        assert (result["usage"]["budget_tokens"], result["verification"]["passed"]) == (1070, True)
        assert "+x" in user.run("diff", f"{substrate}-done").lines
        assert user.run("logs", f"{substrate}-done").lines[-1] == "answer"
        assert user.run("result", f"{substrate}-removed").stdout == "archived\n"
    assert user.result("local-dry")["dry_run"]
    report = user.run("budget", "--json")
    notices = [line for line in report.stderr.splitlines() if not line.startswith("Job local-values waits.")]
    assert ([limit["daily_limit"] for limit in report.json["limits"]], notices) == ([123456, 123456], [])


@pytest.mark.in_ci(*(Path(__file__).parent / number for number in "149"))
def test_a_saved_home_opens_and_its_held_jobs_still_run(user, github, saved):
    shutil.copytree(saved / "home", user.home)
    Branches(user.home / "state.git").git("fast-import", input=(saved / "state.git.export").read_bytes())

    check_jobs(user)

    assert user.ledger() == [json.loads(line) for line in (saved / "home/queue/tasks.jsonl").read_text().splitlines()]
    user.run("init")
    github.mode = "direct"
    user.run("approve", "local-held", "gha-held")
    user.run("wait", "local-held", "gha-held")
    assert [user.result(job)["output"] for job in ("local-held", "gha-held")] == ["x\n", "x\n"]
    assert (user.home / "subagents/local-held/result.json").exists()


@pytest.mark.parametrize("saved", [Path(__file__).parent / "3"], indirect=True)
def test_a_copy_of_an_older_job_gets_no_tunnel_to_its_presets_hosts(user, saved):
    user.run("restore")

    [again] = user.run("retry", "local-failed", code=1).lines
    [later] = user.run("continue", "local-failed", "true").lines

    for job in (again, later):
        policy = json.loads((user.home / "subagents" / job / "job.json").read_text())["policy"]
        assert policy["hosts"] == [] and "pypi.org" in policy["endpoints"][0]["hosts"]


@pytest.mark.parametrize("saved", [Path(__file__).parent / "4"], indirect=True)
def test_a_saved_job_still_knows_its_values(user, saved):
    shutil.copytree(saved / "home", user.home)
    Branches(user.home / "state.git").git("fast-import", input=(saved / "state.git.export").read_bytes())

    assert "DATABASE_URL" in user.run("poll", env={"DATABASE_URL": "made-up-other-database"}).stderr
    user.run("wait", "local-values", env={"DATABASE_URL": "made-up-test-database"})


@pytest.mark.parametrize("saved", [Path(__file__).parent / "6"], indirect=True)
def test_a_saved_session_is_resumed(user, saved, model):
    """A script stood in for pi when the job was saved."""
    user.run("restore")
    user.install("node", "pi")
    user.env |= model.env()

    result = user.result(user.run("resume", "local-stopped", "--budget-tokens", 5000).stdout.strip())

    assert (result["history"], result["files_changed"]) == ("session", ["one.txt"])
    assert "Only the session says this." in model.requests[0].text


@pytest.mark.parametrize("saved", [Path(__file__).parent / "1"], indirect=True)
def test_a_job_of_format_1_is_resumed(user, saved):
    user.run("restore")

    [again] = user.run("resume", "local-failed", code=1).lines

    assert user.result(again)["exit_code"] == user.result("local-failed")["exit_code"]


@pytest.mark.usefixtures("saved")
@pytest.mark.in_ci(Path(__file__).parent / "1")
def test_a_saved_backup_restores(user):
    user.run("restore")

    check_jobs(user)


@pytest.mark.parametrize("saved", [Path(__file__).parent / "1"], indirect=True)
def test_jobs_of_format_1_are_kept_and_can_be_proven_once_the_runner_is_upgraded(user, github, saved):
    user.run("restore")
    user.run("reject", "local-held", "gha-held")
    assert "nobody has taken: gha-done, local-done." in user.run("gc", "--done-days", 0, "--dry-run").stderr
    assert "Run `branchrun init`" in user.run("verify", "gha-done", code=1).stderr

    user.run("init")
    github.mode = "direct"

    for job in ("local-done", "gha-done"):
        assert user.entry(job)["verdict"] is None
        assert user.run("verify", job, "--verify", "test -e a.txt", "--json").json["verdict"] == "proven"


def test_a_result_of_format_1_is_partial_if_its_patch_lacks_a_file():
    fields = {
        "format": 1,
        "task_id": "a",
        "kind": "shell",
        "status": "done",
        "substrate": "local",
        "finished_at": now(),
    }
    cases = ([], ["output/huge"], ["huge"], ["changes.patch"])

    read = [Result.model_validate(fields | {"withheld": withheld}) for withheld in cases]

    assert [result.partial for result in read] == [False, False, True, True]


@pytest.mark.parametrize("saved", [Path(__file__).parent / "3"], indirect=True)
def test_a_saved_missions_branch_opens(user, saved):
    summary = user.run("mission", "summary", "--run", "cut-build-time").stdout

    assert "Children: 1 of 2. Turns: 1." in summary and "Skip them? Outcome: open" in summary


@pytest.mark.parametrize("saved", [Path(__file__).parent / "8"], indirect=True)
def test_a_saved_pull_request_and_a_saved_connection_open(user, saved):
    rounds = [job for job in user.run("list", "--json").json if "gha-pull" in (job["id"], job["thread"])]

    assert [(job["pr_url"][-16:], job["due"]) for job in rounds] == [("/octo/app/pull/1", False)] * 2
    assert user.run("pr", "gha-pull").lines == [rounds[0]["pr_url"]]
    assert "These are: octo/app." in user.run("disconnect", "octo/other", code=2).stderr


@pytest.mark.parametrize("saved", [Path(__file__).parent / "9"], indirect=True)
def test_a_saved_groups_cap_still_holds(user, saved):
    user.run("restore")

    for substrate in ("local", "gha"):
        [entry] = user.run("list", "--group", f"{substrate}-night", "--json").json
        assert entry["totals"]["cap_tokens"] == 6000
