"""The loopback GitHub is as strict as the real one, so that passing against it means something."""

import base64
import os
import subprocess
import time

import httpx2
import psutil
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from github import Auth, Github, GithubException, GithubIntegration

from tests.rig.github import FakeGitHub
from tests.rig.github.rest import shapes

pytestmark = pytest.mark.gha
both_modes = pytest.mark.parametrize("mode", ["direct", pytest.param("act", marks=pytest.mark.slow)])

WORKFLOW = """
run-name: say ${{ inputs.script }}
on:
  workflow_dispatch:
    inputs:
      script: {required: true}
  issue_comment:
permissions:
  contents: read
jobs:
  only:
    if: github.event_name == 'workflow_dispatch' || startsWith(github.event.comment.body, '/go')
    runs-on: ubuntu-24.04
    steps:
      - id: setup
        run: echo "WAS_SET_UP=yes" >> "$GITHUB_ENV"
      - run: eval "$SCRIPT"
        env:
          SCRIPT: ${{ inputs.script || 'cat "$GITHUB_EVENT_PATH"' }}
          KEY: ${{ secrets.KEY }}
          TOKEN: ${{ github.token }}
      - if: always()
        run: echo published >> "$GITHUB_STEP_SUMMARY"
"""
STATE = "/repos/octo/state"
DISPATCH = f"{STATE}/actions/workflows/say.yml/dispatches"
BODY = {"ref": "main", "inputs": {"script": "true"}}


@pytest.fixture
def github(tmp_path):
    with FakeGitHub(tmp_path) as github:
        yield github


@pytest.fixture
def repo(github):
    repo = github.create_repo("octo/state")
    repo.commit({".github/workflows/say.yml": WORKFLOW})
    return repo


@pytest.fixture
def api(github, repo):
    with httpx2.Client(base_url=github.api_url, headers=bearer(github.token), trust_env=False) as client:
        yield client


@pytest.fixture
def git(github, tmp_path):
    def run(*args, token=github.token):
        basic = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        header = ["-c", f"http.extraHeader=Authorization: Basic {basic}"] if token else []
        env = {"PATH": os.environ["PATH"], "GIT_TERMINAL_PROMPT": "0", "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.invalid", *header, *args]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def pygithub(github, auth):
    return Github(base_url=github.api_url, auth=auth, retry=None, seconds_between_requests=0, seconds_between_writes=0)


def dispatch(api, repo, script):
    api.post(DISPATCH, json={"ref": "main", "inputs": {"script": script}}).raise_for_status()
    return repo.runs[-1]


def wait_for_line(run, start):
    deadline = time.monotonic() + 30
    while not (lines := [line for line in run.log.splitlines() if line.startswith(start)]):
        assert time.monotonic() < deadline, run.log
        time.sleep(0.01)
    return lines[0]


def test_git_checks_tokens(github, repo, git):
    url = f"{github.url}/octo/state"
    assert git("ls-remote", url, token=None).returncode
    assert git("ls-remote", url, token="wrong").returncode
    assert {request.status for request in github.requests} == {401}
    assert "not found" in git("ls-remote", url, token=github.add_token(repos=["octo/other"])).stderr
    repo.private = False
    assert git("clone", "--filter=blob:none", url, token=None).returncode == 0
    reader = github.add_token({"contents": "read"})
    assert "Write access" in git("-C", "state", "push", "origin", "main:x", token=reader).stderr


def test_only_a_workflow_change_needs_the_workflows_permission(github, repo, git, tmp_path):
    token = github.add_token({"contents": "write"})
    git("clone", f"{github.url}/octo/state.git")
    (tmp_path / "state/large").write_bytes(os.urandom(2_000_000))  # Sent in chunks, after a probe.
    git("-C", "state", "add", ".")
    git("-C", "state", "commit", "-m", "Large")
    assert git("-C", "state", "push", "--atomic", "origin", "main", "main:x", token=token).returncode == 0
    assert [request.kind for request in github.requests].count("push") == 1
    assert git("-C", "state", "push", "origin", ":x", token=token).returncode == 0

    (tmp_path / "state/.github/workflows/say.yml").write_text("on: push")
    git("-C", "state", "commit", "-am", "Workflow")
    refused = git("-C", "state", "push", "--porcelain", token=token).stdout
    assert "[remote rejected] (refusing to allow a Personal Access Token to create or update workflow `.g" in refused
    assert git("-C", "state", "push").returncode == 0


def test_rest_checks_tokens(github, api):
    refused = api.post(DISPATCH, json=BODY, headers=bearer(github.add_token({"actions": "read"})))
    assert (refused.status_code, refused.headers["X-Accepted-GitHub-Permissions"]) == (403, "actions=write")
    assert api.get(STATE, headers=bearer(github.add_token(repos=[]))).status_code == 404
    github.expire(github.token)
    assert api.get(STATE).status_code == 401


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"inputs": {}}, "Required input 'script' not provided"),
        ({"inputs": {"script": "true", "x": "1"}}, 'Unexpected inputs provided: ["x"]'),
        ({"ref": "gone"}, "No ref found for: gone"),
        ({"ref": "bare"}, "Workflow does not have 'workflow_dispatch' trigger"),
    ],
)
def test_a_bad_dispatch_is_refused(api, repo, change, message):
    repo.commit({"README.md": ""}, branch="bare")
    reply = api.post(DISPATCH, json=BODY | change)
    assert (reply.status_code, reply.json()["message"], repo.runs) == (422, message, [])


def test_the_run_id_depends_on_the_api_version(github, api, repo):
    newer, flagged = {"X-GitHub-Api-Version": "2026-03-10"}, BODY | {"return_run_details": True}
    assert api.post(DISPATCH, json=BODY).status_code == 204
    assert api.post(DISPATCH, json=flagged).json()["workflow_run_id"] == repo.runs[1].id
    assert api.post(DISPATCH, json=BODY, headers=newer).status_code == 200
    assert api.post(DISPATCH, json=flagged, headers=newer).status_code == 422
    github.returns_run_id = False
    assert api.post(DISPATCH, json=flagged).status_code == 204


def test_runs_are_paged_cancelled_rerun_and_forgotten(github, api, repo):
    run, *_ = [dispatch(api, repo, word) for word in "abc"]
    first = api.get(f"{STATE}/actions/runs", params={"per_page": 2, "created": ">=2020-01-01"})
    (last,) = api.get(first.links["next"]["url"]).json()["workflow_runs"]
    assert (last["display_title"], last["status"]) == ("say a", "queued")
    assert [api.post(last["cancel_url"]).status_code for _ in range(2)] == [202, 409]
    assert (api.post(last["rerun_url"]).status_code, run.attempt, run.status) == (201, 2, "queued")
    run.expire()
    assert api.get(last["url"]).status_code == 404
    github.stale_lists = True
    assert api.get(f"{STATE}/actions/workflows/say.yml/runs").json()["workflow_runs"] == []


def test_faults_come_before_or_after_the_work(github, api, repo):
    github.fail("POST", "/dispatches$", 502)
    github.fail("POST", "/dispatches$", after=True, drop=True)
    assert (api.post(DISPATCH, json=BODY).status_code, len(repo.runs)) == (502, 0)
    with pytest.raises(httpx2.TransportError):
        api.post(DISPATCH, json=BODY)
    assert [request.status for request in github.requests] == [502, None]
    assert len(repo.runs) == 1


def test_unknown_routes_and_malformed_replies_fail_the_test(tmp_path, monkeypatch):
    monkeypatch.setattr(shapes, "account", lambda *_: {"login": 7})
    problems = r"(?s)unknown route: GET /api/v3/zen.*7 is not of type 'string'"
    with pytest.raises(AssertionError, match=problems), FakeGitHub(tmp_path) as github:
        github.create_repo("octo/state")
        for path in ("/zen", STATE):
            httpx2.get(github.api_url + path, headers=bearer(github.token), trust_env=False)


def test_pygithub_can_set_up_a_repo(github):
    github.orgs.add("acme")
    client = pygithub(github, Auth.Token(github.token))
    assert client.get_user().login == "octo"
    assert client.get_organization("acme").create_repo("open").private is False
    remote, repo = client.get_user().create_repo("new", private=True, auto_init=True), github.repos["octo/new"]
    remote.create_secret("KEY", "made-up")
    assert (repo.secrets, [secret.name for secret in remote.get_secrets()]) == ({"KEY": "made-up"}, ["KEY"])

    issue = remote.create_issue("Title", labels=["job"])
    issue.create_comment("Hello")
    issue.edit(state="closed")
    assert [comment.body for comment in remote.get_issues(state="closed")[0].get_comments()] == ["Hello"]
    repo.git("branch", "work", "main")
    with pytest.raises(GithubException, match="No commits between"):
        remote.create_pull("main", "work", title="Work")
    repo.commit({"a": "a", ".github/workflows/say.yml": WORKFLOW}, branch="work")
    number = remote.create_pull("main", "work", title="Work").number
    assert [pull.number for pull in remote.get_pulls(head="octo:work")] == [number]
    assert remote.get_issue(number).pull_request

    repo.git("branch", "--force", "main", "work")
    repo.disabled.add("say.yml")
    assert remote.get_workflow("say.yml").enable() and not repo.disabled


def test_an_app_needs_the_registered_key(github, repo):
    def installation_auth(key):
        pem = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        auth = Auth.AppAuth(7, pem.decode())
        installation = GithubIntegration(base_url=github.api_url, auth=auth).get_repo_installation("octo", "state")
        return auth.get_installation_auth(installation.id)

    right, wrong = (rsa.generate_private_key(65537, 2048) for _ in range(2))
    public = right.public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.PKCS1)
    github.add_app(public, app_id=7)
    assert pygithub(github, installation_auth(right)).get_repo("octo/state").private
    with pytest.raises(GithubException, match="401"):
        installation_auth(wrong)


@both_modes
@pytest.mark.whole
def test_a_run_gets_its_own_environment_and_token(github, api, repo, mode, tmp_path, monkeypatch):
    monkeypatch.setenv("OUTSIDE", "1")
    repo.secrets["KEY"] = "made-up '$x\" #"
    github.runner_env["OUT"] = str(tmp_path / "env")
    github.mode = mode
    run = dispatch(api, repo, "env > \"$OUT\"; echo 'said ${{ 1 }}'; exit 3").wait()
    assert (run.conclusion, run.summary) == ("failure", "published\n"), run.log
    env = dict(line.partition("=")[::2] for line in (tmp_path / "env").read_text().splitlines())
    assert (env["GITHUB_SHA"], env["GITHUB_RUN_ID"], env["GITHUB_RUN_ATTEMPT"]) == (repo.tip("main"), str(run.id), "1")
    assert (env["GITHUB_SERVER_URL"], env["GITHUB_API_URL"]) == (github.url, github.api_url)
    assert (env["GITHUB_REPOSITORY"], env["KEY"]) == ("octo/state", repo.secrets["KEY"])
    assert ("WAS_SET_UP" in env, "OUTSIDE" in env) == (mode == "act", False)
    assert os.path.exists(f"{env['GITHUB_WORKSPACE']}/.github/workflows/say.yml") == (mode == "direct")
    assert env["TOKEN"].startswith("ghs_")
    assert api.get(STATE, headers=bearer(env["TOKEN"])).status_code == 401


def test_a_runs_token_has_only_the_workflows_permissions(github, api, repo):
    github.create_repo("octo/other")
    run = dispatch(api, repo, 'echo "token $TOKEN"; sleep 60').start()
    headers = bearer(wait_for_line(run, "token ").split()[1])
    paths = (STATE, f"{STATE}/actions/runs", "/repos/octo/other", "/user")
    assert [api.get(path, headers=headers).status_code for path in paths] == [200, 403, 404, 403]


@both_modes
@pytest.mark.parametrize(
    ("end", "conclusion", "summary"),
    [("cancel", "cancelled", "published\n"), ("force-cancel", "cancelled", ""), ("kill", "failure", "")],
)
@pytest.mark.whole
def test_how_a_run_ends(api, repo, mode, end, conclusion, summary):
    script = "trap 'echo interrupted; exit 1' INT; sleep 60 >/dev/null 2>&1 & echo child $!; wait"
    run = dispatch(api, repo, script).start(mode)
    child = psutil.Process(int(wait_for_line(run, "child ").split()[1]))
    if end == "kill":
        run.kill()
    else:
        api.post(f"{STATE}/actions/runs/{run.id}/{end}").raise_for_status()
    assert (run.wait().conclusion, run.summary) == (conclusion, summary), run.log
    assert end == "force-cancel" or ("interrupted" in run.log.splitlines()) == (end == "cancel")
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE


@both_modes
@pytest.mark.whole
def test_other_events_bring_their_payload(github, repo, mode):
    def comment(body):
        return github.trigger(repo, "say.yml", "issue_comment", {"comment": {"body": body}}, mode).wait()

    assert "/go now" in comment("/go now").log
    assert comment("Thanks").conclusion == "skipped"
