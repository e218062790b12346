"""The loopback GitHub goes wrong in the ways in which the real one is known to."""

import os
import time
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests import test_rig
from tests.rig.github import FINE_GRAINED, limits, messages
from tests.test_rig import BODY, DISPATCH, STATE, WORKFLOW, bearer, dispatch

pytestmark = pytest.mark.gha
github, repo, api, git = test_rig.github, test_rig.repo, test_rig.api, test_rig.git


def test_every_reply_tells_githubs_time_and_version(github, api, repo):
    assert "installed_version" not in api.get("/meta").json()
    github.clock_offset, github.enterprise_version = timedelta(days=2), "3.19.0"
    github.fail("GET", "/user$", 403, headers={"X-RateLimit-Reset": "1000"})
    replies = [api.get("/user"), api.get("/meta"), api.get(f"{github.url}/octo/state/info/refs")]

    assert [reply.status_code for reply in replies] == [403, 200, 401]
    assert {reply.headers["X-GitHub-Enterprise-Version"] for reply in replies} == {"3.19.0"}
    assert replies[0].headers["X-RateLimit-Reset"] == str(1000 + 2 * 86_400)
    assert replies[1].json()["installed_version"] == "3.19.0"
    times = [parsedate_to_datetime(date) for reply in replies for date in reply.headers.get_list("Date")]
    times.append(datetime.fromisoformat(dispatch(api, repo, "true").created_at))
    assert [round((moment - datetime.now(UTC)) / timedelta(hours=1)) for moment in times] == [48] * 4


def test_a_push_is_refused_or_read_slowly(github, repo, git, tmp_path, monkeypatch):
    git("clone", f"{github.url}/octo/state")
    github.refuse_pushes("failure", "Try later", when="/job/")
    assert git("-C", "state", "push", "origin", "main:other").returncode == 0
    refused = git("-C", "state", "push", "--atomic", "origin", "main:job/a", "main:b").stderr
    assert "remote: Try later" in refused and refused.count("(failure)") == refused.count("[remote rejected]") == 2
    assert repo.tip("b") is None

    (tmp_path / "state/large").write_bytes(os.urandom(100_000))
    git("-C", "state", "add", ".")
    git("-C", "state", "commit", "-m", "Large")
    pauses = []
    monkeypatch.setattr(messages, "time", type("Clock", (), {"sleep": pauses.append}))
    github.upload_rate = 10_000
    assert git("-C", "state", "push", "origin", "main:job/a").returncode == 0
    assert round(sum(pauses)) == 10


def test_only_an_annotation_says_why_a_run_failed(github, api, repo):
    def look(run, token=github.token):
        (job,) = api.get(f"{STATE}/actions/runs/{run.id}/jobs").json()["jobs"]
        return job, api.get(f"{job['check_run_url']}/annotations", headers=bearer(token))

    github.minutes_used_up = True
    run = dispatch(api, repo, "echo '::error title=Box::100%25 full'; false")
    job, annotations = look(run)
    assert (job["conclusion"], job["steps"]) == ("failure", [])
    assert "spending limit" in annotations.json()[0]["message"]
    assert look(run, github.add_token(FINE_GRAINED))[1].status_code == 403

    github.minutes_used_up, github.mode = False, "direct"
    job, annotations = look(run.rerun().wait())
    assert [step["conclusion"] for step in job["steps"]][-2:] == ["failure", "success"]
    assert [(one["title"], one["message"]) for one in annotations.json()] == [("Box", "100% full")]


def test_actions_can_be_off_while_the_settings_say_on(github, api):
    github.actions_off = True
    assert "has been disabled" in api.post(DISPATCH, json={**BODY, "ref": "none"}).json()["message"]
    assert api.get(f"{STATE}/actions/permissions").json()["enabled"]


def test_a_renamed_repo_redirects_rest_and_serves_git(github, api, repo, git):
    token = github.add_token(repos=["octo/state"])
    github.rename("octo/state", "octo/jobs")

    assert (api.get(STATE).status_code, api.post(DISPATCH, json=BODY).status_code, repo.runs) == (301, 307, [])
    assert api.post(DISPATCH, json=BODY, follow_redirects=True, headers=bearer(token)).status_code == 204
    listed = api.get(f"{STATE}/actions/runs?status=queued", follow_redirects=True)
    assert listed.url == f"{github.api_url}/repositories/{repo.id}/actions/runs?status=queued"
    assert listed.json()["workflow_runs"][0]["repository"]["full_name"] == "octo/jobs"
    assert git("ls-remote", f"{github.url}/octo/state", token=token).returncode == 0
    assert api.post("/user/repos", json={"name": "state"}).json()["id"] == api.get(STATE).json()["id"] != repo.id


def test_a_run_gets_its_organisations_secrets_unless_the_repo_has_its_own(github, api, repo):
    github.rename("octo/state", "acme/state")
    github.org_secrets["acme"] = {"KEY": "shared", **{f"OTHER_{number}": "x" for number in range(30)}}
    github.mode, api.follow_redirects = "direct", True
    listed = api.get(f"{STATE}/actions/organization-secrets")
    assert (listed.json()["total_count"], len(listed.json()["secrets"]), "next" in listed.links) == (31, 30, True)
    assert "got shared" in dispatch(api, repo, "echo got $KEY").wait().log
    repo.secrets["KEY"] = "own"
    assert "got own" in dispatch(api, repo, "echo got $KEY").wait().log


def test_an_app_creates_an_organisations_repo(github, api):
    key = rsa.generate_private_key(65537, 2048)
    github.add_app(
        key.public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.PKCS1), 7, repos=[]
    )
    github.orgs.add("acme")
    now = int(time.time())
    signed = bearer(jwt.encode({"iss": "7", "iat": now, "exp": now + 300}, key, "RS256"))
    assert [api.get(f"/users/{name}").json().get("type") for name in ("octo", "acme", "no")] == [
        "User",
        "Organization",
        None,
    ]

    assert api.get("/repos/acme/new/installation", headers=signed).status_code == 404
    assert api.get("/users/acme/installation", headers=signed).json()["id"] == 7
    url = api.get("/orgs/acme/installation", headers=signed).json()["access_tokens_url"]
    assert api.post(url, json={"repositories": ["new"]}, headers=signed).status_code == 422
    token = bearer(api.post(url, headers=signed).json()["token"])
    assert api.get("/user", headers=token).status_code == 403
    assert api.post("/orgs/acme/repos", json={"name": "new", "private": True}, headers=token).status_code == 201
    assert api.get("/repos/acme/new/installation", headers=signed).status_code == 200


def known(api):
    return [workflow["path"].split("/")[-1] for workflow in api.get(f"{STATE}/actions/workflows").json()["workflows"]]


def test_a_new_workflow_is_unknown_until_it_is_registered(github, api, repo):
    github.registers_workflows = False
    repo.commit({".github/workflows/new.yml": WORKFLOW})
    new = f"{STATE}/actions/workflows/new.yml"
    replies = [api.get(new), api.get(f"{new}/runs"), api.post(f"{new}/dispatches", json=BODY)]
    assert ({reply.status_code for reply in replies}, known(api)) == ({404}, ["say.yml"])
    github.register_workflows()
    assert known(api) == ["new.yml", "say.yml"]


def test_a_first_commits_workflow_needs_a_push_trigger_on_itself(github, api, repo):
    def with_push(filters):
        return {".github/workflows/say.yml": WORKFLOW.replace("  issue_comment:", f"  push: {filters}")}

    github.needs_push_trigger = True
    repo.commit({".github/workflows/later.yml": WORKFLOW, **with_push("{paths: [README.md]}")})
    repo.commit(with_push("{branches: [other]}"))
    assert known(api) == ["later.yml"]
    repo.commit(with_push("{branches: [main], paths: [.github/workflows/say.yml]}"))
    assert known(api) == ["later.yml", "say.yml"]


def test_rate_limits_are_githubs(github, api, repo, git, monkeypatch):
    monkeypatch.setitem(limits.PRIMARY, "run", 3)
    monkeypatch.setitem(limits.CREATIONS, limits.MINUTE, 2)
    monkeypatch.setattr(limits, "POINTS_A_MINUTE", 15)
    github.limits.enforced, github.limits.clock = True, lambda: 1000
    one, other = (bearer(github.add_token(login="github-actions[bot]", repos=["octo/state"])) for _ in range(2))
    known = {"If-None-Match": api.get(STATE, headers=one).headers["ETag"]}

    replies = [api.get(STATE, headers=headers) for headers in (one | known, other, other, one)]
    left = [(reply.status_code, reply.headers["X-RateLimit-Remaining"]) for reply in replies]
    assert left == [(304, "2"), (200, "1"), (200, "0"), (403, "0")]
    assert replies[-1].headers["X-RateLimit-Reset"] == "4600" and "API rate limit exceeded" in replies[-1].text

    *_, refused = (api.post(DISPATCH, json=BODY) for _ in range(3))
    assert (refused.status_code, refused.headers["Retry-After"], len(repo.runs)) == (403, "60", 2)
    assert "secondary rate limit" in refused.text
    assert [api.get("/user").status_code for _ in range(16)] == [200] * 15 + [403]
    assert len(github.limits.refusals) == 3

    github.limits.clock = lambda: 4600
    assert api.get(STATE, headers=one).is_success and api.post(DISPATCH, json=BODY).is_success
    git("clone", f"{github.url}/octo/state")
    assert git("-C", "state", "push", f"--force-with-lease=other:{repo.tip('main')}", "origin", "main:other").returncode
    traffic = github.traffic()
    assert (traffic.calls["run"], traffic.counted["run"], traffic.push_attempts) == (6, 5, 1)
    assert 0 < traffic.git_bytes < traffic.all_bytes
