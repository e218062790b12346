"""The exact requests that the two GitHub clients send.

The cassettes were recorded against the loopback GitHub, not against github.com: they pin our side of the exchange.
After changing a request on purpose, delete its cassette and run this file to record it again.
"""

import json
import os
import re
from pathlib import Path
from unittest import mock

import pytest
import vcr

import dispatcher.state.github.network  # noqa: F401  First imported under a cassette, it would keep vcr's stubs.
from dispatcher.state.secrets import list_secrets
from dispatcher.state.service import Service
from dispatcher.wiring import HOOKS
from tests.github.apps import as_app
from tests.rig.user import STATE_REPO

CASSETTES = Path(__file__).parent / "cassettes"
HEADERS = ("accept", "x-github-api-version", "content-type")


def same_request(sent, recorded):
    def essence(request):
        body = json.loads(request.body or "{}")
        if "encrypted_value" in body:  # Sealing is random.
            body["encrypted_value"] = "sealed"
        return request.method, request.path, request.query, body, [request.headers.get(name) for name in HEADERS]

    assert essence(sent) == essence(recorded)


def without_tokens(response):
    response["body"]["string"] = re.sub(rb"ghs_\w+", lambda token: b"x" * len(token[0]), response["body"]["string"])
    return response


@pytest.fixture
def rig(request):
    """The loopback GitHub while recording, and otherwise None."""
    return None if cassette_of(request).exists() else request.getfixturevalue("github")


def cassette_of(request):
    return CASSETTES / f"{request.node.name.removeprefix('test_')}.yaml"


@pytest.fixture
def service(request, user, rig):
    """Talks to the rig while there is no cassette, and to nothing but the cassette once there is one."""
    path, recording = cassette_of(request), bool(rig)
    assert not (recording and os.environ.get("CI") == "true"), f"{path} is missing"
    if recording:
        request.getfixturevalue("state")
    else:
        user.env |= {
            "GH_TOKEN": "made-up",
            "GITHUB_SERVER_URL": "http://127.0.0.1:9",
            "BRANCHRUN_STATE_REPO": STATE_REPO,
        }
    recorder = vcr.VCR(
        before_record_response=without_tokens,
        filter_headers=["authorization", "user-agent"],
        match_on=["same"],
        record_mode="all" if recording else "none",
    )
    recorder.register_matcher("same", same_request)
    with mock.patch.dict(os.environ, user.env, clear=True), recorder.use_cassette(str(path)) as cassette:
        yield Service(HOOKS, project=user.project)
        assert recording or cassette.all_played


def test_runs(service):
    runs = service.gha().runs

    run_id = runs.dispatch("main", "0a1b2c3d", ["one", "two"])
    assert [(run.id, run.ticket) for run in runs.newest_first(pages=2)] == [(run_id, "0a1b2c3d")]
    runs.cancel(run_id, force=False)
    runs.cancel(run_id, force=True)
    assert runs.get(run_id).conclusion == "cancelled"


def test_failure(service, rig):
    runs = service.gha().runs
    run_id = runs.dispatch("main", "0a1b2c3d", ["one"])
    if rig:
        rig.minutes_used_up = True
        rig.repos[STATE_REPO].runs[0].start()

    assert "spending limit needs to be increased" in runs.why_failed(run_id)


def test_secret_lists(service):
    assert list_secrets(service) == []


def test_app(service, rig, user):
    os.environ |= as_app(user, rig)

    assert service.rest.repo(STATE_REPO)["private"]


def test_pull_request(service, rig):
    if rig:
        rig.repos[STATE_REPO].git("branch", "change", "main")
        rig.repos[STATE_REPO].commit({"a.txt": "a"}, branch="change")
    with service.rest.admin("open a pull request", "") as github:
        repo = github.get_repo(STATE_REPO)
        assert not list(repo.get_pulls(state="all", head="octo:change"))
        assert repo.create_pull(base="main", head="change", title="Title", body="Body", draft=True).number == 1


def test_set_up(service):
    with service.rest.admin("set up", "") as github:
        repo = github.get_user().create_repo("other", private=True, description="Jobs of branchrun")
        secret = github.get_repo(STATE_REPO).create_secret("OPENAI_API_KEY", "made-up")

    assert (repo.default_branch, secret.name) == ("main", "OPENAI_API_KEY")
