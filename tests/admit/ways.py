"""Every way to start a job, as a user would take it.

A way does what has to come first, such as running the job that it retries. It returns the step that starts the job
which the test is about, and that step returns all that the user is told.
"""

import base64
import json
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import Any

from dispatcher import BranchrunError
from runner.contract.base import now
from tests.missions.test_missions import GROUNDS, MISSION, Mission
from tests.rig.model import call, say

WORKER = "binary: bash\ndefault_budget_tokens: 0\nsecrets: [DB_URL]\nuses_repo: true\n"
OF_WORKER = ("--kind", "worker")


@dataclass
class Scene:
    user: Any
    request: Any
    task: str = "true"
    options: list = field(default_factory=list)  # For the command that starts the job.
    origin: list = field(default_factory=list)  # For that command too, or else for the job that it comes from.

    @property
    def all_options(self):
        return [*self.options, *self.origin]

    @cached_property
    def mission(self):
        return Mission(self.user)

    def step(self, *args, **options):
        return lambda: self.user.run(*args, code=None, **options).stderr

    def finish(self, job):
        """Let a job that has to come first run, even if it is held."""
        self.user.run("approve", job, code=None)
        self.user.run("wait", job)
        return job

    def earlier_job(self, task):
        return self.finish(self.user.spawn(task, *self.origin, "--async", kind="worker"))

    def led_by_claude(self, command, *calls):
        """Return the step for a command whose lead agent makes these calls."""
        self.request.getfixturevalue("equip")("claude")
        model = self.request.getfixturevalue("model")
        model.script(lambda request: [*calls, say("Done.")][request.turn])
        return lambda: self.until_decided(self.step(*command, "--async")()) + "".join(r.text for r in model.requests)

    def until_decided(self, told):
        """Wait until every lead has ended, or until it or its child is held."""
        for lead in self.user.run("list", "--status", "queued", "--status", "running", "--json").json:
            while self.user.run("wait", lead["id"], "--timeout", 0.2, code=None).code == 8:
                if any(job["reason"] == "approval" for job in self.user.run("list", "--json").json):
                    return told
            told += self.user.result(lead["id"])["output"]
        return told


def spawn(scene):
    return scene.step("spawn", *OF_WORKER, *scene.all_options, "--async", scene.task)


def batch(scene):
    file = scene.user.write(scene.user.folder / "batch.jsonl", json.dumps(scene.task))
    return scene.step("spawn", *OF_WORKER, *scene.all_options, "--async", "--batch", file)


def context(scene):
    [file] = scene.user.run("context", "create", "notes", "--dir", scene.user.folder, "--directive", scene.task).lines
    return scene.step("spawn", *OF_WORKER, *scene.all_options, "--async", "--context", file)


def chain(scene):
    steps = {"one": {"steps": [{"agent": "worker", "description": "Work", "template": scene.task}]}}
    scene.user.write(scene.user.folder / "home/.pi/agents/agent-chain.yaml", json.dumps(steps))
    return scene.step("chain", "one", *scene.all_options, "--async")


def intake(scene):
    return scene.step("intake", "--from", "chat", *OF_WORKER, *scene.all_options, "--async", scene.task)


def _through_api(scene, start, hours_later=0):
    def step():
        told = []
        with scene.user.api(tell=told.append) as jobs:
            jobs.service.clock = lambda: now() + timedelta(hours=hours_later)
            names = (flag[2:].replace("-", "_") for flag in scene.options[::2])
            try:
                start(jobs, dict(zip(names, scene.options[1::2], strict=True)))
            except BranchrunError as error:
                told.append(str(error))
        return "\n".join(told)

    return step


def ask(scene):
    return _through_api(scene, lambda jobs, options: jobs.put_question("oracle", scene.task, kind="worker", **options))


def dispatch_agent(scene):
    scene.user.write(scene.user.folder / "home/.pi/agents/teams.yaml", "crew: [worker]")
    return _through_api(
        scene, lambda jobs, more: jobs.teams.dispatch("crew", "worker", scene.task, group="mine", **more)
    )


def continue_(scene):
    return scene.step("continue", scene.earlier_job("true"), *scene.options, "--async", scene.task)


def retry(scene):
    return scene.step("retry", scene.earlier_job(scene.task), *scene.options, "--async")


def resume(scene):
    stopped = scene.user.spawn(
        f"{scene.task}\ntest -f tried || {{ touch tried; exit 1; }}", *scene.origin, "--async", kind="worker"
    )
    scene.user.run("approve", stopped, code=None)
    scene.user.run("wait", stopped, code=1)
    return scene.step("resume", stopped, *scene.options, "--async")


def verify(scene):
    return scene.step("verify", scene.earlier_job("true"), *scene.options, "--async", "--verify", scene.task)


def queue_add(scene):
    add = scene.step("queue", "add", *OF_WORKER, "--reversible", *scene.options, scene.task)
    return lambda: add() + scene.step("queue", "run")()


def heartbeat(scene):
    hourly = ("--reversible", "--every", "1h", "--thread", "pulse")
    scene.finish(scene.user.run("queue", "add", *OF_WORKER, *hourly, scene.task).stdout.strip())
    return _through_api(scene, lambda jobs, _: jobs.poll(), hours_later=1.5)


def mission_spawn(scene):
    command = ("mission", "spawn", "--run", scene.mission.id, "--brief", "-", *OF_WORKER, *scene.options)
    return scene.step(*command, stdin=scene.task)


def mission_decide(scene):
    scene.origin = [*scene.origin, "--group", scene.mission.id]
    scene.earlier_job("true")
    grounds = [f"--{name.replace('_', '-')}={value}" for name, value in GROUNDS.items()]
    command = ("mission", "decide", "--run", scene.mission.id, "--target", "1", *grounds, *scene.options)
    return scene.step(*command, "--message", scene.task)


def leads_child(scene):
    # Backwards, so that the rules meet the task in the child, and not already in its lead.
    hidden = base64.b64encode(scene.task[::-1].encode()).decode()
    options = " ".join(map(str, scene.options))
    script = f"echo {hidden} | base64 -d | rev | branchrun spawn --kind worker {options} - 2>&1; true"
    lead = scene.step(
        "spawn", "--kind", "shell", "--max-depth", 1, "--env", "DB_URL", "--repo", ".", *scene.origin, "--async", script
    )
    return lambda: scene.until_decided(lead())


def team_run(scene):
    scene.user.write(scene.user.folder / "home/.pi/agents/teams.yaml", "crew: [worker]")
    order = call("dispatch_agent", {"agent": "worker", "task": scene.task})
    return scene.led_by_claude(("team", "run", "crew", "Go", *scene.all_options), order)


def mission_run(scene):
    scene.user.write("goals.md", MISSION)
    calls = call("spawn", {"brief": scene.task}), call("wait", {})
    return scene.led_by_claude(("mission", "run", *OF_WORKER), *calls)


WAYS = {
    "spawn": spawn,
    "spawn --batch": batch,
    "spawn --context": context,
    "chain": chain,
    "intake": intake,
    "ask": ask,
    "dispatch_agent": dispatch_agent,
    "continue": continue_,
    "retry": retry,
    "resume": resume,
    "verify": verify,
    "queue add": queue_add,
    "heartbeat": heartbeat,
    "mission spawn": mission_spawn,
    "mission decide": mission_decide,
    "lead": leads_child,
    "team run": team_run,
    "mission run": mission_run,
}
