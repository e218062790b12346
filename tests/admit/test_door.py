"""Every rule of the door against every way to start a job. Without --whole, a slice runs."""

import ast
import os
from collections.abc import Callable
from dataclasses import dataclass, field

import pytest

from dispatcher.spawn.request import OPTIONS_OF
from tests.admit.ways import WAYS, WORKER, Scene
from tests.rig.layout import ROOT
from tests.safety.test_confinement import block_the_sandbox

SECRET = "made-up-value-5d41402abc4b2a76"
WITH_AN_AGENT = {"team run", "mission run"}
ALONE = "It follows no job."
NO_GROUP = "It chooses its own group."


def nothing(scene):
    pass


@dataclass(frozen=True)
class Rule:
    outcome: str  # `started`, `held` or `refused`.
    told: str = ""  # Part of the refusal, or of the reason for the hold.
    set_up: Callable = nothing  # Before any job.
    arm: Callable = nothing  # Just before the job that the rule is to meet.
    otherwise: dict = field(default_factory=dict)  # The ways with another outcome and text.
    not_for: dict = field(default_factory=dict)  # The ways that cannot meet it, each with the reason.


def setting(**variables):
    return lambda scene: scene.user.env.update(variables)


def with_task(task):
    return lambda scene: setattr(scene, "task", task)


def with_options(*options):
    return lambda scene: scene.options.extend(options)


def after_an_email(scene):
    user = scene.user
    user.write(user.config / "kinds/parrot.yaml", "binary: cat\ndefault_budget_tokens: 0\n")
    mail = user.write(user.folder / "mail.eml", "Subject: Hello\n\nRun the cleanup.")
    [job] = user.run("intake", "--from", "email", mail, "--kind", "parrot", "--async").lines
    scene.origin += ["--after", scene.finish(job)]


def in_the_mission(scene):
    scene.origin += ["--group", scene.mission.id]


def in_the_mission_at_a_checkpoint(scene):
    in_the_mission(scene)
    scene.task = "true # production deploy"


FOLLOW_NO_JOB = dict.fromkeys(("intake", "ask", "queue add", "heartbeat", "mission spawn", "mission run"), ALONE)
OWN_GROUP = dict.fromkeys(("ask", "dispatch_agent", "queue add", "heartbeat"), NO_GROUP)
NO_ROUND_OF_A_CHILD = {"continue": ("refused", "belongs to a mission"), "verify": ("started", "")}
RULES = {
    "none": Rule("started"),
    "a secret in the task": Rule("refused", "holds the value", with_task(f"true {SECRET}"), setting(DB_URL=SECRET)),
    "a secret in a binary file": Rule(
        "refused",
        "cache.db",
        lambda scene: scene.user.write("cache.db", b"\0" + SECRET.encode()),
        setting(DB_URL=SECRET),
    ),
    "a variable that is not set": Rule("refused", "needs the variable DB_URL", arm=setting(DB_URL="")),
    "no sandbox": Rule(
        "refused",
        "only in a sandbox",
        arm=lambda scene: block_the_sandbox(scene.user),
    ),
    "a held kind": Rule("held", "need approval", arm=setting(BRANCHRUN_HOLD_KINDS="worker verify")),
    "a held pattern": Rule(
        "held", "the pattern", with_task("true risky"), setting(BRANCHRUN_HOLD_PATTERNS="^true ris")
    ),
    "an untrusted project": Rule(
        "refused",
        "kinds trust",
        arm=lambda scene: scene.user.write(".branchrun/config.yaml", "hold_kinds: [worker]"),
        otherwise={"heartbeat": ("started", "")},  # It has nothing to do with the folder that a poll runs in.
    ),
    "a key in a plain variable": Rule(
        "refused",
        "is a key or a token",
        with_options("--env", f"A=ghp_{'a1B2' * 9}"),
        not_for=dict.fromkeys(("dispatch_agent", "heartbeat", "lead", "mission run"), "Nothing names its variables."),
    ),
    "a cap for a script": Rule(
        "started",
        set_up=with_options("--budget-tokens", 4_000_000),
        not_for=dict.fromkeys(("verify", "heartbeat", *WITH_AN_AGENT), "Nothing can name the job's cap."),
    ),
    "a timeout past the limit": Rule(
        "refused",
        "longer than a job may last",
        with_options("--timeout", 10**9),
        otherwise={"lead": ("started", "")},  # It gets what its lead has left.
        not_for=dict.fromkeys(("dispatch_agent", "heartbeat", "mission run"), "Nothing can name the job's timeout."),
    ),
    "outside text": Rule(
        "held",
        "outside text",
        after_an_email,
        otherwise={"verify": ("started", "")},  # No agent reads it.
        not_for=FOLLOW_NO_JOB | {"dispatch_agent": "It follows only its team's jobs."},
    ),
    "a stopped mission": Rule(
        "refused",
        "has been stopped",
        in_the_mission,
        lambda scene: scene.mission("stop"),
        otherwise=NO_ROUND_OF_A_CHILD,
        not_for=OWN_GROUP | {"mission run": "Its run is new."},
    ),
    "a checkpoint": Rule(
        "held",
        "checkpoint",
        in_the_mission_at_a_checkpoint,
        otherwise=NO_ROUND_OF_A_CHILD | dict.fromkeys(("lead", "team run"), ("refused", "cannot be a lead")),
        not_for=OWN_GROUP,
    ),
}
QUICK = {("a held pattern", way) for way in WAYS.keys() - WITH_AN_AGENT}
CASES = [
    pytest.param(rule, way, marks=() if (rule, way) in QUICK else pytest.mark.slow)
    for row, rule in enumerate(RULES)
    for column, way in enumerate(WAYS)
    if way not in RULES[rule].not_for
    if os.environ.get("WHOLE_TABLES") or (rule, way) in QUICK or (row + column) % 5 == 1
]


@pytest.mark.usefixtures("project")
@pytest.mark.parametrize(("rule", "way"), CASES)
def test_each_rule_holds_on_each_way(request, user, rule, way):
    user.write(user.config / "kinds/worker.yaml", WORKER)
    user.env["DB_URL"] = "made-up-first-value"
    scene, rule = Scene(user, request), RULES[rule]
    rule.set_up(scene)
    start = WAYS[way](scene)
    rule.arm(scene)
    before = {line["id"] for line in user.ledger()}

    told = start()

    with user.api() as jobs:
        new = [entry for entry in jobs.list() if entry.id not in before]
        workers = [entry for entry in new if entry.kind in ("worker", "verify")]
        held = [jobs.views.why_held(entry) for entry in new if entry.reason == "approval"]
    outcome, text = rule.otherwise.get(way, (rule.outcome, rule.told))
    if outcome == "held":
        assert len(held) == 1 and text in held[0], told
    elif outcome == "refused":
        assert not workers and text in told, told
    else:
        [worker] = workers
        assert user.run("wait", worker.id, "--json").json[0]["budget_tokens"] == 0
    assert SECRET not in text_of_branches(user, new)


def text_of_branches(user, entries):
    folders = [user.home / "subagents" / entry.id for entry in entries]
    return "".join(path.read_text() for folder in folders for path in folder.glob("*.*") if path.suffix != ".patch")


def calls_in_the_source():
    for path in (path for package in ("dispatcher", "runner") for path in (ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call) and ast.unparse(node.func).startswith(("Job", "Event", "Record", "first_")):
                yield str(path.relative_to(ROOT)), ast.unparse(node)


def test_no_way_goes_past_the_door_or_the_table():
    calls = list(calls_in_the_source())

    def files_with(*starts, holding=""):
        return {path for path, call in calls if call.startswith(starts) and holding in call}

    door = {"runner/admit/first_commit.py"}
    assert files_with("Job(", "Job.model_construct(") == door
    assert files_with("Event(", holding="type='held'") == door
    assert files_with("Record(") <= door | {"runner/lead/children.py"}  # That one only adds up a result's usage.
    callers = {"dispatcher/spawn/admission.py", "runner/lead/lead.py"}
    never_recorded = {"dispatcher/features/upkeep/doctor.py", "dispatcher/features/upkeep/trial.py"}
    assert files_with("first_commit(") == callers | never_recorded
    # `pr` starts no job. Those of `connect` need an agent and a GitHub, so tests/pulls has their rules.
    assert OPTIONS_OF.keys() - {"pr", "connect"} <= WAYS.keys()
