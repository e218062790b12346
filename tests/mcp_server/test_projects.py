"""An agent sees only the jobs of its own project, and no argument of its is ignored."""

import asyncio

import pytest

from dispatcher import BranchrunError
from runner.git import git
from tests.mcp_server.test_server import ALWAYS, SUBAGENTS, connected
from tests.missions.test_missions import Mission
from tests.rig.user import STATE_REPO


@pytest.fixture
def neighbour(user, new_user):
    """The same person and home, in another project."""
    other = new_user(BRANCHRUN_HOME=str(user.home), XDG_CONFIG_HOME=user.env["XDG_CONFIG_HOME"])
    user.write(user.config / "kinds/parrot.yaml", "binary: cat\ndefault_budget_tokens: 0\n")
    return other


@pytest.mark.slow
def test_no_tool_reaches_another_projects_job_or_ignores_an_argument(user, neighbour):
    theirs = neighbour.spawn("same words", "--group", "shared", kind="parrot")
    only_theirs = neighbour.spawn("true", "--group", "private", "--id", "job-theirs", "--hold", "--async")
    ours = user.spawn("true", "--id", "job-ours", "--hold", "--async")

    async def story():
        async with connected(user) as use:
            for tool in (*ALWAYS, *SUBAGENTS, "run_chain", "dispatch_agent"):
                assert f"{tool} does not take `verify`" in await use(tool, verify="false")
            refusal = await use("subagent_create", kind="parrot", task="x", allow=[], verify="", repo="a/b", pr=True)
            assert "`allow`, `verify`" in refusal and "mcp --allow-verify --allow-repo OWNER/NAME --allow-pr" in refusal
            assert [job["id"] for job in (await use("subagent_list"))["jobs"]] == [ours]
            assert (await use("subagent_list", group="private"))["jobs"] == []

            for name in (theirs, theirs[:8], only_theirs, "absent"):
                refusals = [
                    await use("subagent_result", id=name),
                    await use("subagent_remove", id=name),
                    await use("subagent_diff", id=name),
                    await use("subagent_resume", id=name),
                    await use("subagent_cancel", ids=[name]),
                    await use("subagent_continue", id=name, task="x"),
                    await use("subagent_wait", ids=[ours, name], wait_seconds=0),
                    await use("subagent_create", kind="parrot", task="$INPUT", after=[name]),
                ]
                assert all(f"There is no readable job {name}." in refusal for refusal in refusals)
            assert "There is no group" in await use("subagent_wait", group="private", wait_seconds=0)
            assert (await use("subagent_wait", ids=["job-"], wait_seconds=0))["jobs"][0]["id"] == ours

            item = {"kind": "parrot", "task": "same words", "group": "shared", "wait_seconds": 600}
            first, again = [(await use("subagent_create", **item))["result"]["id"] for _ in range(2)]
            assert first == again != theirs
            assert [job["id"] for job in (await use("subagent_wait", group="shared"))["jobs"]] == [first]

    asyncio.run(story())

    assert neighbour.entry(theirs)["commit"] and neighbour.state(only_theirs) == "queued/approval"
    assert len(user.run("list", "--json").json) == 4


def test_jobs_that_the_user_has_tied_across_projects_give_nothing_away(user, neighbour):
    git("init", "--quiet", neighbour.project)
    ours = user.spawn("first", kind="parrot")
    later = neighbour.spawn("true", "--after", ours, "--hold", "--async")
    user.run("continue", ours, "second", "--repo", neighbour.project)
    neighbour.spawn("true", "--group", "shared", "--hold", "--async")
    user.spawn("false", "--group", "shared", "--hold", "--async")
    notices = []

    with user.api(for_agent=True, tell=notices.append) as jobs:
        with pytest.raises(BranchrunError, match="A job of another project is open"):
            jobs.remove(ours)
        with pytest.raises(BranchrunError, match="has a round in another project"):
            jobs.continue_(ours, "third")
        assert [entry.project for entry in jobs.remove(group="shared")] == [str(user.project)]
        for job in (later, ours):
            jobs.service.tell(f"Cannot write the files of job {job}.")

    assert notices == [f"Cannot write the files of job {ours}."]


def test_an_agent_cannot_join_another_projects_mission(user, neighbour):
    run = Mission(neighbour).id
    neighbour.spawn("theirs", "--group", run, "--hold", "--async", kind="parrot")

    with user.api(for_agent=True) as jobs, pytest.raises(BranchrunError, match="taken by another project"):
        jobs.spawn("ours", kind="parrot", group=run)


def test_another_clone_sees_the_projects_jobs_on_gha(user, github, state, new_user):
    clone, stranger = (new_user(**github.env(), BRANCHRUN_STATE_REPO=STATE_REPO) for _ in range(2))
    for who, address in ((user, "https://code.test/octo/app"), (clone, "git@code.test:Octo/App.git")):
        git("init", "--quiet", who.project)
        git("remote", "add", "origin", address, cwd=who.project)
    job = user.spawn("true", "--substrate", "gha", "--hold", "--async")

    for who, seen in ((clone, [job]), (stranger, [])):
        with who.api(for_agent=True) as jobs:
            assert [entry.id for entry in jobs.list()] == seen
