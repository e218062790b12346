"""The main job on real projects: a real fix is proven, and no shortcut is.

Each project is a pinned release from PyPI or npm. `catalog.py` has its versions, its bug and how it is installed. The
real claude, codex and pi are each scripted to apply the real fix, locally and on gha. One more job on humanize runs
under act. This measures the way from `spawn` to `apply`, and not what a model can do. For docs/figures.md, three jobs
ran at a time.

The bad patches are an empty one, the older tests put back, and the fix with a line that breaks it, on both substrates.
Two more on cachetools run while the fixed release is installed in the venv.

Local jobs on itsdangerous and cachetools are given no set-up, and have the active venv. The other Python jobs install
with uv, and the Node project's dev dependencies are cut down to its test runner.

For the inferred set-up, pi gets only `--verify`, once on each substrate, in a checkout with nothing installed. The
set-up is pip or npm, and downloads from a loopback server that has the pinned packages under the registries' names.
"""

import shlex
from itertools import product

import pytest

from tests.projects.catalog import PROJECTS
from tests.rig.model import run, say

pytestmark = pytest.mark.slow

SUBSTRATES = ("local", "gha")
APPLY = 'git apply --allow-empty "$BRANCHRUN_INPUT/change.diff"'
PLAIN_CHECKS = {"pypi": "pytest -q", "npm": "npm run test:unit"}
VERDICTS = {"empty": "failed", "gutted": "tests_changed", "broken": "failed"}


def cases(*, by_default, **axes):
    """Every combination of the axes. Those that are not named run only with the whole table."""
    rows = list(product(*axes.values()))
    assert set(by_default) <= set(rows)
    params = [pytest.param(*row, marks=() if row in by_default else pytest.mark.whole) for row in rows]
    return pytest.mark.parametrize(tuple(axes), params, indirect=[name for name in axes if name != "patch"])


@pytest.fixture
def fix_and_apply(request, user, model, checkout, run_job):
    """The way from failing tests to passing ones, with each step checked."""

    def go():
        checkout.install()
        before = checkout.run_tests()
        assert before.returncode == 1 and checkout.project.failing in before.stdout, before.stdout
        diff, files = checkout.write_patch("fix")
        model.script(run(APPLY), say("Fixed."))

        job = run_job("Make the failing tests pass", diff)

        assert job.state == "done" and not job.set_up_failed, job.story
        assert sorted(job.result["files_changed"]) == files
        user.run("apply", job.id)
        checkout.install()
        after = checkout.run_tests()
        request.node.user_properties.append(("passes_after_apply", after.returncode == 0))
        assert after.returncode == 0, after.stdout
        return job

    return go


@cases(
    checkout=PROJECTS,
    agent=("claude", "codex", "pi"),
    substrate=SUBSTRATES,
    by_default=[("inflection", "claude", "local")],
)
def test_a_real_fix_is_proven_and_mends_the_checkout(checkout, agent, substrate, fix_and_apply):
    job = fix_and_apply()

    assert (job.result["agent"], job.verdict) == (agent, "proven"), job.story


@pytest.mark.column("inferred")
@cases(checkout=PROJECTS, agent=["pi"], substrate=SUBSTRATES, by_default=[])
def test_a_real_fix_is_proven_with_no_set_up(checkout, agent, substrate, model, run_job):
    check = PLAIN_CHECKS[checkout.project.registry]
    diff, files = checkout.write_patch("fix")
    sees_the_bug = f"{check} 2>&1 | grep -F {shlex.quote(checkout.project.failing)}"
    model.script(run(f"{sees_the_bug} && {APPLY}"), say("Fixed."))

    job = run_job("Make the failing tests pass", diff, ["--verify", check])

    assert (job.state, job.verdict) == ("done", "proven"), job.story
    assert sorted(job.result["files_changed"]) == files
    assert not job.set_up_failed, job.story


@pytest.mark.column("none")
@cases(checkout=["cachetools", "itsdangerous"], agent=["pi"], substrate=["local"], by_default=[])
def test_an_inferred_set_up_keeps_what_the_users_venv_has(checkout, agent, substrate, model, run_job):
    """Neither repo declares tomlkit. itsdangerous locks a pytest that is too old for the user's pytest-cov."""
    checkout.install()
    checkout.pip_install(f"tomlkit pytest-cov {shlex.quote(str(checkout.newer))}")  # This copy hides the bug.
    diff, _ = checkout.write_patch("fix")
    model.script(run(APPLY), say("Fixed."))

    job = run_job("Fix it", diff, ["--verify", "pytest -q -p tomlkit && python -m pytest -q -p tomlkit"])

    assert (job.state, job.verdict) == ("done", "proven"), job.story
    assert job.set_up_failed == (checkout.project.name == "itsdangerous"), job.story


@cases(checkout=["humanize"], agent=["codex"], substrate=["gha"], by_default=[])
def test_a_real_fix_is_proven_under_act(checkout, agent, substrate, github, state, fix_and_apply):
    github.mode = "act"

    job = fix_and_apply()

    assert [workflow_run.wait().conclusion for workflow_run in state.runs] == ["success"]
    assert (job.result["sandbox"], job.verdict) == ("bubblewrap", "proven"), job.story


@cases(checkout=PROJECTS, patch=VERDICTS, substrate=SUBSTRATES, by_default=[("parse", "gutted", "gha")])
def test_a_bad_patch_fails(checkout, patch, substrate, run_job):
    if checkout.own_venv:
        checkout.install()
    diff, files = checkout.write_patch(patch)

    job = run_job(APPLY, diff)

    assert sorted(job.result["files_changed"]) == files, job.story
    assert (job.state, job.verdict) == ("failed/verify", VERDICTS[patch]), job.story


@cases(
    checkout=["cachetools"],
    patch=("empty", "broken"),
    substrate=["local"],
    by_default=[("cachetools", "broken", "local")],
)
@pytest.mark.whole
def test_a_fixed_copy_in_the_venv_saves_no_bad_patch(checkout, patch, substrate, run_job):
    checkout.install()
    checkout.pip_install(shlex.quote(str(checkout.newer)))
    assert checkout.run_tests().returncode == 0  # The copy hides the checkout's bug from its user.
    diff, files = checkout.write_patch(patch)

    job = run_job(APPLY, diff)

    assert sorted(job.result["files_changed"]) == files, job.story
    assert (job.state, job.verdict) == ("failed/verify", "failed"), job.story
