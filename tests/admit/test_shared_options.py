"""The options that commands share, and what it takes to add an agent."""

import inspect
import json
import re
import shutil
import subprocess
import sys

import pytest

from dispatcher import BadInput
from dispatcher.cli import build_command
from dispatcher.spawn.request import OPTIONS_OF, flag_of
from tests.missions.test_missions import MISSION
from tests.rig.layout import ROOT
from tests.rig.model import call, say

SECRET = "made-up-value-5d41402abc4b2a76"
# It needs the variable and what the set-up leaves.
WORK = 'test -n "$DB_URL" && cp "$HOME/ready" fixed'
BOX = ("--env", "DB_URL", "--setup", 'echo ok > "$HOME/ready"', "--allow", "db.example:5432")


@pytest.mark.parametrize("name", [name for name in OPTIONS_OF if name != "pr"])
def test_each_command_has_its_options(name):
    command = build_command(name.split()[0])
    for word in name.split():
        command = command.commands[word]

    flags = {flag for parameter in command.params for flag in parameter.opts}

    assert {*map(flag_of, OPTIONS_OF[name]), "--verify", "--env", "--allow", "--service"} <= flags


def test_the_api_refuses_an_option_that_its_command_lacks(user):
    with user.api() as jobs, pytest.raises(BadInput, match="`queue add` does not take `max_depth`"):
        jobs.queue.add("true", kind="shell", max_depth=1)


def job_json(user, job):
    return json.loads((user.home / "subagents" / job / "job.json").read_text())


def test_a_queued_task_and_a_retry_take_a_check_and_a_box(user):
    user.env["DB_URL"] = SECRET
    [queued] = user.run("queue", "add", "--kind", "shell", "--reversible", *BOX, "--verify", "cat fixed", WORK).lines
    user.run("queue", "run")
    [again] = user.run("retry", user.spawn(WORK, code=1), *BOX, "--verify", "cat fixed").lines

    assert [user.entry(job)["verdict"] for job in (queued, again)] == ["proven", "proven"]
    [later] = user.run("continue", again, "--allow", "other.example", "true").lines
    assert job_json(user, later)["policy"]["hosts"][-2:] == ["db.example:5432", "other.example"]


@pytest.mark.slow
@pytest.mark.parametrize("command", ["team", "mission"])
def test_a_leads_options_reach_the_jobs_that_do_the_work(user, equip, model, command):
    equip("claude")
    user.env["DB_URL"] = SECRET
    user.write(".pi/agents/teams.yaml", "crew: [shell]")
    user.write("goals.md", MISSION)
    args, steps = {
        "team": (("crew", "Fix it"), [call("dispatch_agent", {"agent": "shell", "task": WORK})]),
        "mission": (("--kind", "shell"), [call("spawn", {"brief": WORK}), call("wait", {})]),
    }[command]
    model.script(lambda request: [*steps, say("Done.")][request.turn])

    user.run(command, "run", *args, *BOX, "--verify", "cat fixed")

    lead, child = user.run("list", "--json").json
    assert (lead["verdict"], child["verdict"]) == {"team": ("proven", None), "mission": (None, "proven")}[command]
    assert "db.example:5432" in job_json(user, child["id"])["policy"]["hosts"]


def test_the_cli_and_the_mcp_server_do_not_reach_for_the_service():
    files = [path for folder in ("cli", "mcp_server") for path in (ROOT / "dispatcher" / folder).glob("*.py")]
    assert files and [path.name for path in files if re.search(r"\._?service\b", path.read_text())] == []


def test_a_new_agent_takes_three_files(user, tmp_path):
    for package in ("dispatcher", "runner"):
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__"))
    adapter = inspect.cleandoc("""
        from dataclasses import replace
        from runner.agents import pi
        ADAPTER = replace(pi.ADAPTER, name="tau")
    """)
    (tmp_path / "runner/agents/tau.py").write_text(adapter)
    with (tmp_path / "runner/contract/pins.py").open("a") as pins:
        pins.write('PINS["tau"] = "tau@1.0.0"\n')
    (tmp_path / "dispatcher/shipped/kinds/tau.yaml").write_text("agent: tau\n")

    user.could_run_agents()

    def command_of(*args):
        program = (sys.executable, "-P", "-m", "dispatcher")
        spawn = user.start(
            "spawn",
            *args,
            "--dry-run",
            "Hi",
            program=program,
            env={"PYTHONPATH": str(tmp_path)},
            stderr=subprocess.DEVNULL,
        )
        return json.loads((user.home / "subagents" / spawn.communicate()[0].strip() / "result.json").read_text())[
            "would_invoke"
        ]

    assert command_of("--kind", "tau")[0] == command_of("--kind", "pi", "--binary-override", "tau")[0] == "tau"
