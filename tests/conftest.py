"""The cast of most tests: a user, the loopback GitHub with a state repo, and the scripted model."""

import os
import re
import zlib
from collections import defaultdict
from itertools import count

import pytest

from tests.rig.github import FakeGitHub
from tests.rig.model import ScriptedModel
from tests.rig.user import STATE_REPO, User


def is_in_ci(item):
    if only := item.get_closest_marker("in_ci"):
        return any(value in item.callspec.params.values() for value in only.args)
    return not item.get_closest_marker("whole")


def on_one_substrate(items):
    """Of two rows that differ only in their substrate, keep one. The substrates' own suite keeps both.

    A row on gha takes three times as long, so it is the one in every fourth pair.
    """
    twins = defaultdict(list)
    for item in items:
        params = item.callspec.params if hasattr(item, "callspec") else {}
        has_twin = params.get("substrate") in ("local", "gha") and item.path.name != "test_substrates.py"
        name = re.sub(r"\b(local|gha)\b", "", item.nodeid) if has_twin else item.nodeid
        twins[name].append(item)
    return [rows[-1] if zlib.crc32(name.encode()) % 4 == 3 else rows[0] for name, rows in twins.items()]


def pytest_collection_modifyitems(config, items):
    if not os.environ.get("WHOLE_TABLES"):
        kept = set(on_one_substrate(filter(is_in_ci, items)))
        config.hook.pytest_deselected(items=[item for item in items if item not in kept])
        items[:] = [item for item in items if item in kept]
    for item in items:
        on_gha = getattr(item, "callspec", None) and item.callspec.params.get("substrate") == "gha"
        if on_gha or "github" in item.fixturenames:
            item.add_marker(pytest.mark.gha)
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def new_user(tmp_path):
    """Makes a user on a machine of their own."""
    users, numbers = [], count()

    def make(**env):
        users.append(User(tmp_path / f"user{next(numbers)}"))
        users[-1].env |= env
        return users[-1]

    yield make
    for user in users:
        user.leave()


@pytest.fixture
def user(new_user):
    return new_user()


@pytest.fixture
def github(tmp_path):
    """Its dispatches only record a queued run, until a test sets `mode`."""
    with FakeGitHub(tmp_path) as github:
        github.runner_env["BRANCHRUN_POLL_INTERVAL"] = "0.3"
        yield github


@pytest.fixture
def state(github, user):
    """The user's state repo, as `init` leaves it."""
    user.env |= github.env()
    user.run("init", STATE_REPO)
    github.requests.clear()
    return github.repos[STATE_REPO]


@pytest.fixture(params=["local", "gha"])
def substrate(request, user):
    """Runs a test once for each substrate, with the user's jobs going there and starting by themselves."""
    if request.param == "gha":
        request.getfixturevalue("state")
        request.getfixturevalue("github").mode = "direct"
    user.env["BRANCHRUN_SUBSTRATE"] = request.param
    return request.param


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def equip(request, user, model):
    """`equip("claude")` gives the user's jobs that CLI and made-up keys for the scripted model, wherever they run."""

    def give(*agents):
        user.install("node", *agents)
        if STATE_REPO not in getattr(github := _if_used(request, "github"), "repos", ()):
            user.env |= model.env()
            return
        keys = {name: value for name, value in model.env().items() if name.endswith("_KEY")}
        github.repos[STATE_REPO].secrets |= keys
        github.runner_env |= {name: value for name, value in model.env().items() if name not in keys}
        github.runner_env["PATH"] = user.env["PATH"]

    return give


def _if_used(request, name):
    return request.getfixturevalue(name) if name in request.fixturenames else None
