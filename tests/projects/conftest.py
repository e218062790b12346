import json
import time
from dataclasses import dataclass
from functools import partial
from http.server import SimpleHTTPRequestHandler

import pytest

from tests.projects.catalog import PROJECTS
from tests.projects.checkout import Checkout
from tests.projects.registries import npm_pages, pypi_pages
from tests.rig.internet import Internet
from tests.rig.layout import PROJECT_NPM_PACKAGES, PROJECT_WHEELS
from tests.rig.npm import NpmRegistry
from tests.rig.server import Handler, LoopbackServer
from tests.rig.tools import require


def pytest_collection_modifyitems(config, items):
    if config.pluginmanager.has_plugin("tests.projects.report"):
        for item in items:
            if "checkout" in (case := (getattr(item, "callspec", None) and item.callspec.params) or {}):
                column = item.get_closest_marker("column")
                kind = column.args[0] if column else "fix"
                item.user_properties += [("project", case["checkout"]), ("kind", case.get("patch", kind))]


def pytest_configure(config):
    config.addinivalue_line("markers", "column(kind): where the printed table counts a case that applies the fix")


@pytest.fixture
def servers():
    """The URLs of a page of wheels and of an npm registry."""

    class Wheels(Handler, SimpleHTTPRequestHandler):
        pass

    wheels = LoopbackServer(partial(Wheels, directory=require(PROJECT_WHEELS)))
    with NpmRegistry(PROJECT_NPM_PACKAGES) as npm:
        yield {"wheels": wheels.url, "npm": npm.url}
    wheels.stop()


@pytest.fixture
def registries(tmp_path):
    with Internet(tmp_path / "internet") as internet:
        internet.pages |= pypi_pages() | npm_pages()
        yield internet


@pytest.fixture
def agent(request):
    return getattr(request, "param", None)


@pytest.fixture
def checkout(request, user, substrate, agent, equip, servers, registries):
    """The project of this name, with nothing installed. A `gha` runner has the user's tools, but not their venv."""
    agents = [agent] if agent else []
    equip(*agents)
    user.install("node", "npm", "uv", *agents)
    checkout = Checkout(PROJECTS[request.param], user, servers, substrate)
    online = registries.env() | {"NO_PROXY": "127.0.0.1,localhost"}
    if substrate == "local":
        user.env |= online
    else:
        github = request.getfixturevalue("github")
        github.runner_env |= online | {"PATH": user.env["PATH"]}
        checkout.publish(github)
    return checkout


@dataclass(frozen=True)
class Ended:
    id: str
    state: str
    verdict: str | None
    result: dict

    @property
    def set_up_failed(self) -> bool:
        """A job goes on without an inferred set-up, so its state does not show this."""
        return any("inferred set-up" in note for note in self.result["notes"])

    @property
    def story(self) -> str:
        """For a failed assertion, as text, which pytest does not shorten."""
        return json.dumps(self.result, indent=1).replace("\\n", "\n")


@pytest.fixture
def run_job(request, user, checkout, substrate, agent):
    """Runs a job with a diff attached, and records for the table how it ended."""

    def run(task, diff, options=None):
        began = time.monotonic()
        options = ["--repo", ".", *(options or checkout.job_options())]
        ran = user.run("spawn", "--kind", agent or "shell", *options, "--attach", diff, "--", task, code=None)
        seconds = time.monotonic() - began
        job = ran.stdout.strip()
        assert job, ran.stderr
        result = user.result(job)
        ended = Ended(job, user.state(job), (result["verification"] or {}).get("verdict"), result)
        request.node.user_properties += [("seconds", seconds), ("state", ended.state), ("verdict", ended.verdict)]
        assert ran.code == (0 if ended.state == "done" else 1), ran.stderr
        return ended

    return run
