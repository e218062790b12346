"""The workflows' text as `init` and `connect` fill it in, judged by GitHub's own parser, and the sandbox's script."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dispatcher.state.installation import Installation, workflows_for
from dispatcher.state.workflows import own_variables, schedule_problem
from tests.pulls.conftest import APP, hosted  # noqa: F401
from tests.rig.github.expressions import holds, render
from tests.rig.github.workflow import Workflow
from tests.rig.layout import ROOT, VENV, WORKFLOW_PARSER
from tests.rig.tools import WHEELS, clean_path, require, tool

JOB = "branchrun-job.yml"
ITEMS = """
    * 0 1 6 7 12 13 23 24 31 32 59 60 007 -1 1- 1-5 5-1 5-5 0-6 1-7 1-60 1-2-3 *-5 1-* */0 */1 */6 */7 */12 */13 */24
    */31 */59 */60 */* */ /5 5/2 1-5/2 1/2/3 1/2-3 1,2 1, ,1 1,,2 1,60 1-3,*/2,6 jan DEC sun Sat january mon-fri fri-sun
    jan-3 mon-5 mon/2 */mon */feb mon,jan ? L 5L 1#2 x ٣
""".split()  # noqa: SIM905
SCHEDULES = [
    *(" ".join(item if place == field else "*" for place in range(5)) for field in range(5) for item in ITEMS),
    *("* * * *", "* * * * * *", "@hourly", "", "17 */6 1,15 jan-jun mon-fri"),
]
OPTIONS = [
    {},
    {"schedule": "off", "public": True, "runs_on": ["null"]},
    {"secrets": ["DB_URL", "OPENAI_API_KEY", "NULL", "TRUE", "_1"], "runs_on": ["self-hosted", "1.0", "größer", "𠀀"]},
    {"secrets": ["NULL"], "schedule": "*/5 * * * mon-fri"},
]


def parser_errors(texts):
    command = [tool("node"), Path(__file__).with_name("parse_workflows.mjs"), require(WORKFLOW_PARSER)]
    done = subprocess.run(command, input=json.dumps(texts), env={}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def filled(**options):
    return {name: Workflow(name, text) for name, text in workflows_for(Installation(**options)).items()}


@pytest.mark.slow
def test_githubs_parser_takes_the_workflows_but_no_secret_that_init_refuses():
    good = [workflow.text for options in OPTIONS for workflow in filled(**options).values()]
    bad = [workflow.text for workflow in filled(secrets=sorted(own_variables())).values()]

    errors = parser_errors(good + bad)

    assert errors[: len(good)] == [[]] * 12
    named_twice = set(re.findall(r"'(\w+)' is already defined", str(errors[len(good) :])))
    assert named_twice == own_variables() >= {"BRANCHRUN_RUN_STATUS"}


@pytest.mark.slow
def test_a_schedule_is_refused_exactly_if_githubs_parser_refuses_it():
    jobs = {"only": {"runs-on": "any", "steps": [{"run": "true"}]}}
    errors = parser_errors([json.dumps({"on": {"schedule": [{"cron": cron}]}, "jobs": jobs}) for cron in SCHEDULES])

    refused = {cron for cron, found in zip(SCHEDULES, errors, strict=True) if found}

    assert set(filter(schedule_problem, SCHEDULES)) == refused
    assert "60 * * * *" in refused and "59 * * * *" not in refused


@pytest.mark.parametrize(
    ("stored", "approve_job_poll"),
    [
        ({}, ["ubuntu-slim", "ubuntu-24.04", "ubuntu-slim"]),
        ({"version": "0.6.0", "runs_on": ["ubuntu-24.04"]}, ["ubuntu-slim", "ubuntu-24.04", "ubuntu-slim"]),
        ({"version": "0.7.0", "runs_on": ["ubuntu-24.04"]}, ["ubuntu-24.04"] * 3),
        ({"version": "0.6.0", "runs_on": ["ours", "big"]}, [["ours", "big"]] * 3),
    ],
)
def test_only_jobs_get_a_full_machine_unless_labels_were_chosen(stored, approve_job_poll):
    assert [workflow.job["runs-on"] for workflow in filled(**stored).values()] == approve_job_poll


def test_a_push_runs_no_job():
    for workflow in filled().values():
        assert workflow.events["push"]["paths"] == [workflow.path]
        assert not holds(workflow.job.get("if"), {"github": {"event_name": "push", "event": {}}})


# The names of a repo's workflows, each with the pattern that matches only that name.
PATTERNS = {
    "odd": {
        **{name: name for name in ("CI", "null", "1.0", "THE_BODY", "größer")},
        **{name: name for name in ('Say "hi"', "It's: #1, {a}", "$(id) `id`", "- &a |")},
        "C++": r"C\+\+",
        "[a-z]*": r"\[a-z\]\*",
        "!Why?": r"\!Why\?",
        "**": r"\*\*",
        "a\\b": r"a\\b",
    },
    "emoji": {"🚀 Ship": "🚀 Ship"},
    "none": {"${{ github.ref }}": "CI", "branchrun wake": "CI"},
}


@pytest.mark.parametrize("names", PATTERNS)
def test_the_wake_workflow_passes_the_parser_and_the_linters_whatever_the_checks_are_named(hosted, user, names):  # noqa: F811
    jobs = {"only": {"runs-on": "any", "steps": [{"run": "true"}]}}
    files = (json.dumps({"name": name, "on": "push", "jobs": jobs}, ensure_ascii=False) for name in PATTERNS[names])
    hosted.app.commit({f".github/workflows/{number}.yml": text for number, text in enumerate(files)})

    text = user.run("connect", APP, "--kind", "scribe").stdout

    assert parser_errors([text]) == [[]]
    file = user.write(".github/workflows/branchrun-wake.yml", text)
    for linter in ([tool("actionlint")], [require(VENV / "bin/zizmor"), "--offline", "--strict-collection"]):
        done = subprocess.run([*linter, file], env=user.env, cwd=user.project, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    listed = Workflow(file.name, text).events["workflow_run"]["workflows"]
    assert sorted(listed) == sorted(set(PATTERNS[names].values()))


@pytest.mark.parametrize(
    ("event", "wakes"),
    [
        ({"label": {"name": "BranchRun"}}, True),
        ({"label": {"name": "bug"}}, False),
        ({"comment": {"body": "/branchrun again", "author_association": "MEMBER"}}, True),
        ({"comment": {"body": "/branchrun again", "author_association": "NONE"}}, False),
        ({"comment": {"body": "branchrun job 1 of kind coder: done.", "author_association": "OWNER"}}, False),
        ({"review": {"author_association": "OWNER"}, "pull_request": {"head": {"repo": {"fork": False}}}}, True),
        ({"review": {"author_association": "NONE"}, "pull_request": {"head": {"repo": {"fork": False}}}}, False),
        ({"review": {"author_association": "OWNER"}, "pull_request": {"head": {"repo": {"fork": True}}}}, False),
        ({"workflow_run": {"conclusion": "failure", "pull_requests": [{"number": 1}]}}, True),
        ({"workflow_run": {"conclusion": "failure", "pull_requests": []}}, False),
        ({"workflow_run": {"conclusion": "success", "pull_requests": [{"number": 1}]}}, False),
    ],
)
def test_the_wake_workflow_gets_a_machine_only_for_what_may_start_a_job(event, wakes):
    wake = Workflow("wake.yml", (ROOT / "dispatcher/shipped/wake.yml").read_text())

    assert holds(wake.job["if"], {"github": {"event": event}}) == wakes


STAND_INS = {
    "sudo": 'shift; exec "$@"',
    # A stall gets a fifth of a second, and all else as long as it takes.
    "timeout": 'shift 3; case "$* $UPDATE" in *update*sleep*) exec "$TIMEOUT" 0.2 "$@";; esac; exec "$@"',
    "apt-get": 'case "$*" in *update*) eval "$UPDATE";; *bubblewrap) eval "$INSTALL";; esac',
    "sysctl": 'eval "$SYSCTL"',
    "../bwrap": "test -e allowed",
}
WORKING = {"UPDATE": ":", "INSTALL": "/bin/cp bwrap bin/", "SYSCTL": ": > allowed"}


@pytest.mark.skipif(sys.platform != "linux", reason="the step is for Linux runners")
@pytest.mark.parametrize(
    ("trouble", "passes"),
    [
        ({"UPDATE": "exit 100"}, True),
        ({"UPDATE": "/bin/sleep 20; : > waited"}, True),
        ({"INSTALL": "exit 100"}, False),
        ({"SYSCTL": "exit 1"}, False),
    ],
)
def test_the_sandbox_step_fails_only_if_bubblewrap_cannot_start(tmp_path, trouble, passes):
    [step] = [step for step in filled()[JOB].job["steps"] if "bwrap" in step["run"]]
    (tmp_path / "bin").mkdir()
    for name, script in STAND_INS.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    env = {"PATH": str(tmp_path / "bin"), "TIMEOUT": shutil.which("timeout"), **WORKING, **trouble}

    done = subprocess.run(["/bin/bash", "-ec", step["run"]], cwd=tmp_path, env=env, capture_output=True, text=True)

    assert (done.returncode == 0, (tmp_path / "waited").exists()) == (passes, False), done.stderr
    assert step["timeout-minutes"] <= 5


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the step is for Linux runners")
@pytest.mark.parametrize("machines_pip", [True, pytest.param(False, marks=pytest.mark.whole)])
def test_the_install_fails_if_any_pin_does_and_needs_no_pip_on_the_machine(tmp_path, machines_pip):
    script = shutil.copy(ROOT / "dispatcher/shipped/install.sh", tmp_path)
    (tmp_path / "good.txt").write_text("mdurl\nidna\n")
    (tmp_path / "bad.txt").write_text("mdurl\nidna==0.0.0\n")
    env = {"PATH": clean_path("python3"), "RUNNER_TEMP": str(tmp_path), "PIP_CONFIG_FILE": os.devnull}
    env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(require(WHEELS))}
    if not machines_pip:
        subprocess.run([tool("python3"), "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
        env["PATH"] = f"{tmp_path}/bare/bin:{env['PATH']}"

    assert subprocess.run(["bash", script, "good.txt"], env=env).returncode == 0
    assert subprocess.run([tmp_path / "venv/bin/python", "-c", "import idna, mdurl"], env={}).returncode == 0
    assert subprocess.run(["bash", script, "bad.txt"], env=env).returncode == 1


def test_apprise_is_installed_only_for_a_secret_and_cannot_stop_a_run():
    approve, *others = filled().values()

    assert "secrets." not in approve.text
    for workflow in others:
        [step] = [step for step in workflow.job["steps"] if "requirements-notify.txt" in step["run"]]
        for secrets in ({}, {"BRANCHRUN_NOTIFY": "json://localhost"}):
            env = {"NOTIFIES": render(workflow.job["env"]["NOTIFIES"], {"secrets": secrets})}
            assert holds(step["if"], {"env": env}) == bool(secrets)
        assert step["continue-on-error"] and step["timeout-minutes"]
