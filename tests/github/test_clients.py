"""ghapi and PyGithub against the loopback GitHub."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

import pytest

from dispatcher.state.github.errors import Paused, Refused
from dispatcher.state.service import Service
from dispatcher.wiring import HOOKS
from runner.errors import CredentialsError, Unreachable
from tests.github.apps import as_app
from tests.rig.github import FINE_GRAINED
from tests.rig.user import STATE_REPO


@pytest.fixture
def repo(github):
    return github.create_repo(STATE_REPO)


@pytest.fixture
def new_service(user, github):
    """Makes what a new process of the user's would have."""
    with mock.patch.dict(os.environ, user.env | github.env() | {"BRANCHRUN_STATE_REPO": STATE_REPO}, clear=True):
        yield lambda: Service(HOOKS, project=user.project)


def by_ghapi(service):
    service.rest.request("POST", f"/repos/{STATE_REPO}/issues", "open issues", "", json={"title": "Title"})


def by_pygithub(service):
    with service.rest.admin("open issues", "") as client:
        client.get_repo(STATE_REPO).create_issue("Title")


both_clients = pytest.mark.parametrize("post", [by_ghapi, by_pygithub])


@both_clients
def test_a_post_is_sent_once_and_follows_a_rename(new_service, github, repo, post):
    for fault in ({"status": 502}, {"drop": True}):
        github.fail("POST", "/issues$", after=True, **fault)
        with pytest.raises(Unreachable):
            post(new_service())
    assert len(repo.issues) == 2

    github.fail("POST", "/issues$", 499, message="A status that no library knows")
    with pytest.raises(Refused, match="no library knows"):
        post(new_service())

    github.rename(STATE_REPO, "acme/jobs")
    post(new_service())
    assert len(repo.issues) == 3


@pytest.mark.parametrize("limited", ["ghapi", "pygithub"])
def test_one_rate_limit_pauses_both_clients_but_an_app_still_gets_a_token(new_service, user, github, repo, limited):
    ways = {"ghapi": by_ghapi, "pygithub": by_pygithub}
    github.fail("*", "/api/", 403, headers={"retry-after": "600"})

    for way in (ways[limited], *ways.values()):
        with pytest.raises(Paused):
            way(new_service())
    assert len(github.requests) == 1
    os.environ |= as_app(user, github)
    assert new_service().access.token() in github.tokens


@pytest.mark.parametrize("ahead", [-3600, pytest.param(3600, marks=pytest.mark.whole)])
def test_an_app_gets_its_token_on_a_wrong_clock_and_after_a_transfer(new_service, user, github, repo, ahead):
    os.environ |= as_app(user, github)
    github.rename(STATE_REPO, "acme/jobs")
    wrong = SimpleNamespace(time=lambda: time.time() + ahead)

    with mock.patch("github.Auth.time", wrong), mock.patch("dispatcher.state.github.admin.time", wrong):
        by_ghapi(new_service())

    assert len(repo.issues) == 1


def test_an_app_that_is_not_installed_is_not_taken_for_a_missing_repo(new_service, user, github, repo):
    os.environ |= as_app(user, github, repos=["octo/other"])

    with pytest.raises(CredentialsError, match="Install the App"):
        new_service().rest.repo(STATE_REPO)


def test_threads_share_ghapi_and_its_own_variables_change_nothing(new_service, github, repo, capsys):
    os.environ |= {"GHAPI_DEBUG": "1", "GITHUB_JWT_TOKEN": "other"}
    names = [github.create_repo(f"octo/repo{number}").full_name for number in range(4)] * 3
    rest = new_service().rest

    with ThreadPoolExecutor(4) as threads:
        assert [found["full_name"] for found in threads.map(rest.repo, names)] == names
    assert capsys.readouterr() == ("", "")


def test_a_server_that_says_nothing_is_given_up_on(new_service, github, repo, monkeypatch):
    monkeypatch.setattr("dispatcher.state.github.client.TIMEOUT_SECONDS", 0.01)
    github.latency = 0.5

    with pytest.raises(Unreachable, match="timed out"):
        by_ghapi(new_service())


def doctor(user, **env):
    checks = user.run("doctor", "--json", code=None, env=env).json
    return checks, {check["name"]: check["detail"] for check in checks if check["outcome"] == "problem"}


def test_doctor_names_actions_turned_off_and_used_up_minutes(user, github, state):
    user.spawn("true", "--substrate", "gha", "--async")
    github.minutes_used_up = github.actions_off = True
    state.runs[0].start()

    _, problems = doctor(user, GH_TOKEN=github.add_token(FINE_GRAINED))

    assert problems.keys() == {"actions", "runs"}
    assert "Turn Actions on" in problems["actions"] and "most likely" in problems["runs"]


@pytest.mark.whole
def test_doctor_names_broken_settings_and_ends_its_trial_when_the_run_dies(user, github, state):
    state.commit({"branchrun/config.yaml": "approvers: [unclosed"})
    github.minutes_used_up = True

    said = user.run("doctor", "--e2e", code=1).stdout

    assert "branchrun/config.yaml" in said and "minutes are used up" in said
    assert [entry["reason"] for entry in user.run("list", "--json").json] == ["cancelled"]


@pytest.mark.whole
def test_doctor_takes_a_failed_job_for_no_fault_and_advice_fits_the_token(user, github, state):
    user.spawn("false", "--substrate", "gha", "--async")
    assert state.runs[0].start().wait().conclusion == "failure"

    user.run("doctor")

    token = {"GH_TOKEN": github.add_token({"contents": "write"})}
    assert "`Secrets: write`" in user.run("secrets", "set", "OPENAI_API_KEY", stdin="made-up", env=token, code=4).stderr


def test_a_transferred_state_repo_works_and_its_organisations_secrets_count(user, github, state):
    user.run("init", "--secret", "SHARED")
    github.rename(STATE_REPO, "acme/jobs")
    github.org_secrets["acme"] = {f"KEY_{number:03}": "x" for number in range(100)} | {"SHARED": "x"}

    user.run("secrets", "set", "OPENAI_API_KEY", stdin="sk-made-up-1")
    job = user.spawn("true", "--substrate", "gha", "--async", "--env", "SHARED")
    user.run("cancel", job)

    assert state.secrets == {"OPENAI_API_KEY": "sk-made-up-1"}
    assert user.run("secrets", "list").lines[-2:] == ["OPENAI_API_KEY", "SHARED"]
    assert [(run.inputs["jobs"], run.conclusion) for run in state.runs] == [(job, "cancelled")]


@pytest.mark.whole
def test_after_a_transfer_init_enables_workflows_holds_get_issues_and_doctor_is_content(user, github, state):
    github.rename(STATE_REPO, "acme/jobs")
    github.org_secrets["acme"] = {"OPENAI_API_KEY": "sk-made-up-1", "UNRELATED": "x"}
    state.disabled.add("branchrun-job.yml")

    user.run("init")
    user.run("reject", user.spawn("true", "--substrate", "gha", "--async", "--hold"), code=None)
    checks, problems = doctor(user)

    assert [issue["state"] for issue in state.issues] == ["closed"]
    assert (problems, state.disabled) == ({}, set())
    assert any("can run on gha" in check["detail"] and "codex" in check["detail"] for check in checks)
    assert "UNRELATED" not in str(checks)


def test_a_transferred_code_repo_gets_one_pull_request(user, github):
    user.env |= github.env()
    app = github.create_repo("octo/app")
    app.commit({"a.txt": "a"})
    github.rename("octo/app", "acme/tool")
    job = user.spawn("echo b > a.txt", "--repo", "octo/app", "--substrate", "local")

    first, second = (user.run("pr", job, "--json").json for _ in range(2))

    assert first["url"] == second["url"] == f"{github.url}/acme/tool/pull/1"
    assert (first["created"], second["created"]) == (True, False)
