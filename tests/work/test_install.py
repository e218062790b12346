"""Installing a binary that the machine does not have."""

import pytest

from tests.rig.npm import NpmRegistry
from tests.rig.tools import clean_path
from tests.work.bench import site, write

INSTALL = """echo "installing with ${DB_URL:-no secret} and $(ls | wc -l | xargs) files"; sleep 0.2
mkdir "$PREFIX/data"; echo installed > "$PREFIX/data/word"
printf '#!/bin/sh\\ncat %s/data/word; touch %s/data/new || echo read-only\\n' "$PREFIX" "$PREFIX" > "$PREFIX/bin/mine"
chmod +x "$PREFIX/bin/mine"
"""


def test_jobs_share_one_install_that_saw_no_secret_no_variable_and_no_code(either):
    either.environ["DB_URL"] = "postgres://made-up"
    repo = either.repo({"a.txt": "a"})
    install = f'test -z "$OF_THE_PROJECT" || exit 1\n{INSTALL}'
    options = {"binary": "/nowhere/mine", "install": install, "secrets": ("DB_URL",), "repo": repo}
    options["env"] = {"OF_THE_PROJECT": "1"}
    runs = [either.start("task", **options) for _ in range(3)]

    expected = ["installed", "read-only"] if either.sandbox == "bubblewrap" else ["installed"]
    assert [run.result.output.split() for run in runs] == [expected] * 3
    assert b"".join(run.files["stderr.log"] for run in runs).count(b"installing with no secret and 0 files") == 1


@pytest.mark.parametrize(
    ("install", "says"),
    [(None, "not on the PATH"), ("echo no network; exit 6", "code 6 (no network)"), ("true", "$PREFIX/bin/mine")],
)
def test_a_failed_install_says_why_and_is_not_kept(bench, install, says):
    result = bench.run("task", binary="mine", install=install, tokens=1000).result

    assert (result.reason, result.usage.budget_tokens) == ("install", 0) and says in result.summary
    assert not [path for path in (bench.folder / "tools").glob("*") if path.is_dir()]


def test_a_cancel_ends_an_install_and_the_wait_for_it(bench):
    options = {"binary": "mine", "install": "echo installing; sleep 600"}
    first = bench.start("task", **options)
    first.wait_for("installing", "stderr.log")

    assert bench.run("task", **options, timeout=1).result.reason == "timeout"
    first.assignment.stop.request("cancelled", "Cancelled.")
    assert first.result.reason == "cancelled"


@pytest.mark.parametrize(("version", "with_node"), [("v20.11.0", True), ("v24.1.0", False)])
def test_node_is_installed_too_where_it_is_too_old(boxed, version, with_node):
    programs = {"node": f"#!/bin/sh\necho {version}\n", "npm": '#!/bin/sh\necho "$@"; exit 1\n'}
    write(boxed.folder / "programs", programs)
    boxed.on_path(boxed.folder / "programs")
    run = boxed.run("task", binary="pi", tokens=1000)

    assert b"pi-coding-agent@" in run.files["stderr.log"]
    assert (b" node-linux-" in run.files["stderr.log"]) is with_node


def test_an_install_cannot_reach_this_machines_servers(boxed):
    with site() as server:
        result = boxed.run("task", binary="mine", install=f"curl -sf --noproxy '' {server.address}").result

    assert (result.reason, server.requests) == ("install", [])


@pytest.mark.slow
def test_the_pinned_claude_is_installed_from_npm_with_its_postinstall(boxed):
    with NpmRegistry() as registry:
        boxed.environ |= {"PATH": clean_path("bwrap", "node", "npm"), "npm_config_registry": registry.url}
        run = boxed.run("task", binary="/usr/nowhere/claude", setup="claude --version; false", tokens=1000)

    assert run.result.reason == "setup", run.files["stderr.log"]
    assert "(Claude Code)" in run.result.summary
    assert b"left to npm" not in run.files["stderr.log"]
