"""The exact requests that the two GitHub clients send.

The cassettes were recorded against the loopback GitHub, not against github.com: they pin our side of the exchange.
After changing a request on purpose, delete its cassette and run this file to record it again.
"""

import json
import os
from pathlib import Path
from unittest import mock

import pytest
import vcr

from dispatcher.state.github.admin import admin
from dispatcher.state.service import Service
from dispatcher.wiring import HOOKS
from tests.rig.user import STATE_REPO

CASSETTES = Path(__file__).parent / "cassettes"
HEADERS = ("accept", "x-github-api-version", "content-type")


def same_request(sent, recorded):
    def essence(request):
        body = json.loads(request.body or "{}")
        body |= {"encrypted_value": "sealed"} if "encrypted_value" in body else {}  # Sealing is random.
        return request.method, request.path, request.query, body, [request.headers.get(name) for name in HEADERS]

    assert essence(sent) == essence(recorded)


@pytest.fixture
def service(request, user):
    """Talks to the rig while there is no cassette, and to nothing but the cassette once there is one."""
    path = CASSETTES / f"{request.node.name.removeprefix('test_')}.yaml"
    recording = not path.exists()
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
        filter_headers=["authorization", "user-agent"], match_on=["same"], record_mode="all" if recording else "none"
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


def test_set_up(service):
    with admin(service.access.api_url, service.access.token(), "set up", "") as github:
        repo = github.get_user().create_repo("other", private=True, description="Jobs of branchrun")
        secret = github.get_repo(STATE_REPO).create_secret("OPENAI_API_KEY", "made-up")

    assert (repo.default_branch, secret.name) == ("main", "OPENAI_API_KEY")
