"""A parent agent gets other repos, pull requests and a group's cap only as far as its owner allows."""

import asyncio
from contextlib import contextmanager

import pytest

from dispatcher import BranchrunError
from dispatcher.api.agent import AgentDispatcher, Leave
from dispatcher.config.leave import errand_project, owner_of_code
from runner.git import git
from tests.mcp_server.test_server import connected
from tests.pulls.conftest import APP, local, project  # noqa: F401
from tests.rig.user import STATE_REPO, until

OWN = "github.com/me/home"
SCRIBE = {"kind": "scribe", "wait_seconds": 600}


@contextmanager
def agent(user, *repos, **more):
    with user.api():
        yield AgentDispatcher(Leave(repos, **more))


def refused(words):
    return pytest.raises(BranchrunError, match=words)


@pytest.mark.parametrize(
    ("recorded", "is_shown"),
    [
        (errand_project("github.com/acme/app", OWN), True),
        (errand_project("github.com/acme/app", "/work for/home"), True),
        (errand_project("github.com/acme/app", "github.com/me/other"), False),
        (errand_project("github.com/acmeish/app", OWN), False),
        ("github.com/acme/app", False),
        (None, False),
    ],
)
def test_only_the_agents_own_jobs_on_an_allowed_repo_are_shown(recorded, is_shown):
    assert Leave(("Acme/*",)).shows(recorded, (OWN, "/work for/home")) == is_shown
    assert not Leave().shows(recorded, (OWN,))


def test_trust_is_that_of_the_repo():
    assert owner_of_code(errand_project("github.com/acme/app", OWN)) == "github.com/acme/app"
    assert [owner_of_code(name) for name in (OWN, "/a/b/c for d")] == [OWN, "/a/b/c for d"]


def test_an_agent_changes_several_repos(local):  # noqa: F811
    user, lib = local.user, local.github.create_repo("octo/lib")
    lib.commit({"readme": "lib\n"})
    users_own = local.spawn("DO: true", "--hold", "--async")
    campaign = {"task": "DO: seq 5000 > new.txt", "verify": "test -s new.txt", "pr": True, "group": "all", **SCRIBE}

    async def story():
        async with connected(user, "--allow-repo", "octo/*", "--allow-verify", "--allow-pr") as use:
            assert "--allow-repo acme/app" in await use("subagent_create", repo=[APP, "acme/app"], **campaign)
            made = await use("subagent_create", repo=[APP, "octo/lib"], group_budget_tokens=50_000, **campaign)
            ids = [job["id"] for job in made["jobs"]]
            again = await use("subagent_create", repo=["octo/lib", APP], **campaign)
            assert [job["id"] for job in again["jobs"]] == ids[::-1]

            table = await use("subagent_list", group="all")
            rows = {(row["repo"], row["verdict"], row["pr_state"], row["size"]["added"]) for row in table["jobs"]}
            assert rows == {(name, "proven", "draft", 5000) for name in (APP, "octo/lib")}
            assert table["totals"]["items"] == 2
            first = await use("subagent_diff", id=ids[0])
            rest = await use("subagent_diff", id=ids[0], offset=first["next_offset"])
            assert len(first["diff"]) == 20_000 and "next_offset" not in rest
            assert "new.txt | 5000" in (await use("subagent_diff", id=ids[0], stat=True))["diff"]
            assert first["diff"] + rest["diff"] == user.run("diff", ids[0]).stdout
            assert "no readable job" in await use("subagent_result", id=users_own)
            return ids

    on_app, on_lib = asyncio.run(story())

    assert len(local.app.pulls) == len(lib.pulls) == 1
    with agent(user) as jobs:
        assert jobs.list() == []
    with agent(user, APP) as jobs:
        assert [entry.id for entry in jobs.list()] == [on_app]
        with refused("--allow-pr"):
            jobs.continue_(on_app, "DO: true")
        with refused("no readable job"):
            jobs.spawn("DO: true", kind="scribe", after=[on_lib])
        later = jobs.spawn("DO: true", kind="scribe", after=[on_app], dry_run=True)
        assert (later.repo, later.project) == (APP, jobs.status(on_app).project)


def test_a_repo_is_only_ever_the_one_that_is_allowed(local):  # noqa: F811
    git("init", "--quiet", local.user.project / APP)
    local.app.commit({".branchrun/config.yaml": "allow: [db.test:5432]\n"})
    local.user.write(".branchrun/config.yaml", "allow: [db.test:5432]\n")
    local.user.run("kinds", "trust")

    with agent(local.user, "octo/*") as jobs:
        for unfit in (".", "../other", "/etc", "~/code", "octo/..", f"{APP}/tree/main", f"{APP} ;", f"./{APP}"):
            with refused("takes no folder"):
                jobs.spawn("true", kind="shell", repo=unfit)
        server = local.user.env["GITHUB_SERVER_URL"]
        for address in (f"{server}/acme/app/tree/{APP}", f"{server}/acme/app?{APP}", f"{server}/acme/app@{APP}"):
            with refused("may not work on acme/app"):
                jobs.spawn("true", kind="shell", repo=address)
        with refused("does not say which code"):
            jobs.spawn("true", kind="shell", repo=f"{server}/{APP}/../../acme/app")
        with refused(f"kinds trust --repo {APP}@"):
            jobs.spawn("true", kind="shell", repo=f"{server}/{APP}/tree/main")
        page = f"{server}/{STATE_REPO}/tree/main"
        for spelling in (STATE_REPO.upper(), f"{STATE_REPO}.git.git", f"{STATE_REPO}@job/theirs", page):
            with refused("is a state repo"):
                jobs.spawn("true", kind="shell", repo=spelling)
        with refused(f"kinds trust --repo {APP}@"):  # Neither the folder of that name nor the project's trust counts.
            jobs.spawn("true", kind="shell", repo=APP)
    (local.user.project / "octo").rename(local.user.project / "moved")
    local.user.run("kinds", "trust", "--repo", APP)
    with agent(local.user, "octo/*") as jobs:
        assert jobs.spawn("true", kind="shell", repo=f"{APP}@main", dry_run=True).repo == APP


@pytest.mark.whole
def test_no_answer_is_recalled_across_repos(local):  # noqa: F811
    local.spawn("SAY words: quokka of the user")
    local.user.could_run_agents()
    with agent(local.user, APP) as jobs:
        jobs.wait(
            [jobs.spawn("echo quokka at home", kind="shell"), jobs.spawn("echo quokka away", kind="shell", repo=APP)]
        )

        def recalled(**options):
            prompt = (
                jobs.files(jobs.spawn("quokka", kind="writer", dry_run=True, **options)) / "prompt.txt"
            ).read_text()
            return [words for words in ("of the user", "at home", "away") if f"quokka {words}" in prompt]

        assert (recalled(), recalled(repo=APP)) == (["at home"], ["away"])


@pytest.mark.whole
def test_a_new_machine_finds_the_agents_job_on_another_repo(user, github, state, new_user):
    github.create_repo(APP, private=False).commit({"readme": "app\n"})
    other = new_user(**github.env(), BRANCHRUN_STATE_REPO=STATE_REPO)
    for who in (user, other):
        git("init", "--quiet", who.project)
        git("remote", "add", "origin", "https://code.test/me/home", cwd=who.project)
    capped = {"kind": "shell", "repo": APP, "substrate": "gha", "hold": True, "group": "ours", "group_budget_usd": 1}
    with agent(user, "octo/*") as jobs:
        job = jobs.spawn("true", **capped).id

    with agent(other, "octo/*") as jobs:
        assert jobs.status(job).repo == APP
        assert jobs.spawn("false", **capped).group == "ours"
        with refused("only your owner can raise"):
            jobs.spawn("true", **capped | {"group_budget_usd": 2})


def test_a_round_or_a_resume_writes_to_github_only_with_leave(local, project):  # noqa: F811
    user = local.user
    project.git("remote", "add", "origin", f"{local.github.env()['GITHUB_SERVER_URL']}/{APP}.git")
    held = ("--hold", "--async")
    with_pull = local.spawn("DO: true", "--pr", *held)
    with_workflows = local.spawn("DO: true", "--pr", "--allow-workflows", *held)
    plain = local.spawn("DO: true", *held)
    local.spawn("DO: true", "--after", plain, "--pr", "--async")
    user.run("cancel", with_pull, with_workflows, plain)

    with agent(user) as jobs:
        for go_on in (
            lambda: jobs.continue_(with_pull, "x"),
            lambda: jobs.resume(with_pull),
            lambda: jobs.resume(plain),
        ):
            with refused("--allow-pr"):
                go_on()
    with agent(user, pr=True) as jobs:
        with refused("may push workflows"):
            jobs.resume(with_workflows)
        assert [entry.reason for entry in jobs.resume(with_pull)] == ["approval"]


@pytest.mark.whole
def test_a_resume_starts_no_job_of_another_project(user, new_user):
    neighbour = new_user(BRANCHRUN_HOME=str(user.home))
    ours = user.spawn("true", "--hold", "--async")
    neighbour.spawn("true", "--after", ours, "--async")
    user.run("cancel", ours)

    with agent(user) as jobs:
        assert [entry.retry_of for entry in jobs.resume(ours)] == [ours]


def test_an_agent_caps_only_a_group_that_it_starts(user):
    item = {"kind": "shell", "hold": True}
    capped = user.spawn("true", "--group", "capped", "--group-budget-usd", 5, "--hold", "--async")
    user.spawn("true", "--group", "free", "--hold", "--async")
    user.run("cancel", capped)

    with agent(user) as jobs:
        for caps in ({}, {"group_budget_usd": 1}, {"group_budget_usd": 9}):
            with refused("not yours to spend"):
                jobs.spawn("true", group="capped", **item, **caps)
        for go_on in (lambda: jobs.continue_(capped, "true"), lambda: jobs.resume(capped)):
            with refused("not yours to spend"):
                go_on()
        for group in ("free", "queue"):
            with refused("only a new one"):
                jobs.spawn("true", group=group, group_budget_tokens=1, **item)

        first = jobs.spawn("true", group="own", group_budget_usd=5, **item)
        assert jobs.spawn("true", group="own", **item).id == first.id
        assert jobs.spawn("false", group="own", group_budget_usd=5, **item).id != first.id
        with refused("only your owner can raise"):
            jobs.spawn("exit 2", group="own", group_budget_usd=6, **item)
    user.spawn("true", "--group", "own", "--group-budget-usd", 50, "--hold", "--async")
    with agent(user) as jobs, refused("not yours to spend"):
        jobs.spawn("exit 2", group="own", **item)


@pytest.mark.whole
def test_an_agent_cancels_a_job_and_resumes_it(user):
    task = "test -e begun && echo finished || { touch begun; echo begun; sleep 600; }"

    async def story():
        async with connected(user) as use:
            [job] = (await use("subagent_create", kind="shell", task=task, group="long"))["jobs"]
            await asyncio.to_thread(until, lambda: "begun" in user.run("logs", job["id"]).stdout)
            assert "still running" in await use("subagent_diff", id=job["id"])
            assert (await use("subagent_cancel", group="long"))["jobs"][0]["reason"] == "cancelled"
            assert (await use("subagent_resume", id=job["id"], wait_seconds=600))["result"]["output"] == "finished\n"

    asyncio.run(story())
