"""Missions, led from the command line and by a real lead agent."""

import json

import pytest

from runner.store.branches import Branches, Update
from tests.leads.asker import ASKER
from tests.rig.model import call, say
from tests.rig.user import until

MISSION = """\
---
mission_id: cut-build-time
priority: high
budget: {children_max: 2, usd_hard: 20, tokens_hard: 300000}
human_checkpoints: ["production deploy", "drop table"]
---
Halve the build time without dropping any test.
"""
PROFILE = "# Me\n\n## Skills\n- profiling\n\n## User Notes\nI like small patches.\n"
GROUNDS = {"mission_quote": "Without  dropping any test", "rationale": "It skips three."}


class Mission:
    def __init__(self, user, text=MISSION):
        self.user = user
        user.write("goals.md", text)
        [self.id] = user.run("mission", "init").lines

    def __call__(self, command, *args, **options):
        return self.user.run("mission", command, "--run", self.id, *args, **options)

    def spawn(self, brief, *args, kind="shell", code=0):
        return self("spawn", "--brief", "-", "--kind", kind, *args, stdin=brief, code=code)

    def decide(self, code=0, **fields):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in (GROUNDS | fields).items()]
        return self("decide", *flags, code=code)

    def child(self, name):
        return next(child for child in self("status", "--json").json["children"] if child["name"] == name)

    def settle(self):
        self.user.run("wait", "--group", self.id, code=None)

    def events(self, *args, code=0):
        return [json.loads(line) for line in self("events", *args, code=code).lines]


def decisions_file(user, run_id):
    return user.home / "missions" / run_id / "decisions.jsonl"


def damage(user, run_id, name, content):
    branches, branch = Branches(user.home / "state.git"), f"mission/{run_id}"
    branches.write([Update(branch, branches.tips(branch)[branch], "Damage it", {name: content})])


def recorded(user, run_id):
    return [json.loads(line)["decision"] for line in decisions_file(user, run_id).read_text().splitlines()]


def test_a_mission_is_a_file_or_text(user):
    assert "There is no mission" in user.run("mission", "init", code=2).stderr
    user.write("mission.md", "\ufeff" + MISSION.replace("mission_id", "Mission-ID").replace("\n", "\r\n"))
    user.write(user.folder / "home/.claude/uberclaw/profile.md", PROFILE)

    runs = [user.run("mission", "init", "--json", *args).json for args in ([], ["mission.md"], [MISSION])]

    assert {(run["mission_id"], run["tokens_hard"]) for run in runs} == {("cut-build-time", 300000)}
    assert len({run["run"] for run in runs}) == 3
    assert (runs[0]["profile"]["skills"], runs[0]["user_notes"]) == (["profiling"], "I like small patches.")
    assert "Choose from" in user.run("mission", "status", "--run", "cut", code=2).stderr


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("Just do it", "lacks `mission_id`, `priority`, `budget`, `human_checkpoints`."),
        ("---\nmission_id: a\nbudget: {usd_hard: 1}\n---\nGo", "`human_checkpoints`, `budget.children_max`"),
        (MISSION.replace("300000", "300.000"), "`300.000` is ambiguous"),
        (MISSION.replace("usd_hard: 20", "usd_hard: -1"), "`budget.usd_hard`"),
        (MISSION.rpartition("Halve")[0], "no text below"),
        ("missing.md", "Cannot read"),
    ],
)
def test_a_faulty_mission_is_refused(user, text, complaint):
    assert complaint in user.run("mission", "init", text, code=2).stderr


def test_a_child_is_continued_by_decisions_that_quote_the_mission(user, substrate):
    mission = Mission(user)
    assert mission.spawn("echo one > work.txt").lines == ["child-01"]
    mission.settle()

    assert "does not say" in mission.decide(target="child-01", message="x", mission_quote="be quick", code=2).stderr
    assert "not UTF-8" in mission.decide(target="child-01", message="x", rationale="caf\udce9", code=2).stderr
    assert "mission decide" in user.run("continue", mission.child("child-01")["job"], "true", code=2).stderr
    assert "no child" in mission.decide(target="child-07", message="x", code=2).stderr
    asked = mission.decide(target="child-01", decision="escalation", message="Skip them?", option="Skip them").stdout
    assert "The mission says: Halve the build time" in asked and "A) Skip them" in asked and "Recommendation" in asked
    assert mission.child("child-01")["state"] == "paused"
    [job] = mission.decide(decision="keep_child-01", message="cat work.txt").lines
    mission.settle()

    assert user.result(job)["output"] == "one\n"
    assert [event["type"] for event in mission.events()] == ["child_started", "turn_completed", "child_idle"] * 2
    assert recorded(user, mission.id) == ["escalation", "keep"]
    summary = mission("summary").stdout
    assert "Children: 1 of 2. Turns: 2." in summary and "Skip them? Outcome: keep by" in summary


@pytest.mark.slow
def test_checkpoints_hold_and_stops_stop(user):
    mission = Mission(user)
    assert "branchrun approve" in mission.spawn("echo Production\\\n deploy # production\n DEPLOY").stderr
    user.run("reject", mission.child("child-01")["job"])
    mission.decide(target="child-01", message="echo as I said")
    assert mission.child("child-01")["state"] == "held"

    mission.spawn("echo half > work.txt; echo begun; sleep 600")
    assert "allows 2 children" in mission.spawn("true", code=77).stderr
    until(lambda: "begun" in user.run("logs", mission.child("child-02")["job"]).stdout)
    assert "still running" in mission.decide(target="2", message="true", code=8).stderr
    assert mission("stop", "--child", "child-02", "--soft", "--json").json[0]["state"] == "paused"
    [job] = mission.decide(target="child-02", message="cat work.txt # then drop table users").lines
    assert user.state(job) == "queued/approval"
    user.run("approve", job)
    user.run("wait", job)
    assert user.result(job)["output"] == "half\n"

    mission("stop", "--child", "child-02")
    assert "for good" in mission.decide(target="child-02", message="true", code=2).stderr
    follower = user.start("mission", "events", "--run", mission.id, "--follow")
    assert json.loads(follower.stdout.readline())["reason"] == "approval"
    mission("stop")
    assert follower.wait() == 0
    assert mission.child("child-01")["state"] == "stopped"

    decisions_file(user, mission.id).write_text('{"torn')  # Only a copy of the branch's file.
    assert "state_corrupt" not in [event["type"] for event in mission.events()]
    assert recorded(user, mission.id) == ["directive", "directive"]
    damage(user, mission.id, "decisions.jsonl", b'{"torn')
    assert mission.events()[-1]["type"] == "state_corrupt"
    damage(user, mission.id, "mission.json", b"{")
    assert [event["type"] for event in mission.events(code=1)] == ["state_corrupt"]


def test_caps_fit_inside_the_hard_limits_and_a_breach_stops_the_rest(user, equip, model):
    equip()
    user.write(user.config / "kinds/asker.yaml", ASKER)
    user.write(".claude/uberclaw/profile.md", PROFILE)
    mission = Mission(user, MISSION.replace("300000", "2000").replace("children_max: 2", "children_max: 4"))
    assert "did you mean `max_turns`" in mission.spawn("---\nmax_turn: 2\n---\nGo", kind="asker", code=2).stderr
    mission.spawn("sleep 600")
    mission.spawn("---\nmax_turns: 2\n---\nPlan the production deploy", "--budget-tokens", 1500, kind="asker")
    assert "leave 500 tokens and $5.00" in mission.spawn("More", "--budget-tokens", 501, kind="asker", code=77).stderr

    user.run("approve", job := mission.child("child-02")["job"])
    user.run("wait", job)
    assert "I like small patches." in model.requests[0].text and "Halve the build time" in model.requests[0].text
    assert mission("budget", "--json").json["free"]["tokens"] == 900
    [job] = mission.decide(target="child-02", message="Go on").lines
    assert user.entry(job)["budget_tokens"] == 300
    user.run("wait", job)  # Its one request overruns that cap.

    breach = mission("budget", code=2)
    assert "breach: 2,200 of 2,000 tokens" in breach.stdout and "tokens_hard: 2000" in breach.stderr
    assert user.state(mission.child("child-01")["job"]) == "failed/cancelled"
    assert [event["type"] for event in mission.events("--follow")][-2:] == ["budget_warn", "budget_breach"]
    mission.spawn("true", code=77)


@pytest.mark.slow
@pytest.mark.parametrize("substrate", ["gha"], indirect=True)
def test_a_lead_agent_runs_the_mission_by_itself(user, substrate, equip, model):
    equip("claude")
    user.write(user.config / "kinds/asker.yaml", ASKER)
    user.write("goals.md", MISSION)
    user.write(".claude/uberclaw/profile.md", PROFILE)
    steps = [
        call("spawn", {"brief": "Profile the build"}),
        call("spawn", {"brief": "Try a production deploy"}),
        call("spawn", {"brief": "One too many"}),
        call("wait", {"ids": ["child-01"]}),
        call("decide", {**GROUNDS, "target": "child-01", "message": "No", "mission_quote": "made up"}),
        call("decide", {**GROUNDS, "target": "child-01", "decision": "revise", "message": "Keep the tests"}),
        call("wait", {"ids": ["child-01"]}),
        call("decide", {**GROUNDS, "target": "child-01", "decision": "escalation", "message": "Drop slow tests?"}),
        call("decide", {**GROUNDS, "target": "child-01", "message": "Drop them, then"}),
        say("Half way there."),
    ]
    model.script(lambda request: steps[request.turn] if request.tools else say("The linker is slow."))

    ran = user.run("mission", "run", "--kind", "asker")

    run_id, told = ran.lines[0], model.requests[-1].text
    assert all(text in told for text in ("- profiling", "allows 2 children", "The linker is slow.", "does not say"))
    first, second = (request.text for request in model.requests if not request.tools)
    assert "I like small patches." in first
    assert all(text in second for text in ("Profile the build", "The linker is slow.", "Keep the tests"))
    assert f"Used: {model.usage['budget_tokens']:,} of 300,000 tokens" in ran.stdout
    assert "Half way there." in ran.stdout and "Drop slow tests? Outcome: open" in ran.stdout
    assert "A) Continue child-01" in ran.stdout
    assert recorded(user, run_id) == ["revise", "escalation", "directive"]
    jobs = user.run("list", "--group", run_id, "--json").json
    assert [(job["name"], job["round"]) for job in jobs if not job["started_at"]] == [("child-02", 1), ("child-01", 3)]

    owners = [
        "--target",
        "child-01",
        "--message",
        "Keep them all",
        "--mission-quote",
        "any test",
        "--rationale",
        "Mine",
    ]
    [job] = user.run("mission", "decide", "--run", run_id, *owners).lines
    assert (user.entry(job)["round"], user.state(job)) == (4, "queued/approval")  # Round 3 is in its history.


@pytest.mark.slow
@pytest.mark.parametrize("soft", [True, False])
def test_a_lead_cannot_undo_the_owners_stop(user, equip, model, soft):
    equip("claude")
    steps = [
        call("spawn", {"brief": "echo begun; sleep 600"}),
        call("wait", {"ids": ["child-01"]}),
        call("decide", {**GROUNDS, "target": "child-01", "message": "true"}),
        say("It was stopped."),
    ]
    model.script(lambda request: steps[request.turn])
    user.write("goals.md", MISSION)
    running = user.start("mission", "run", "--kind", "shell")
    run_id = running.stdout.readline().strip()

    def children():
        return [job for job in user.run("list", "--group", run_id, "--json").json if job["name"] == "child-01"]

    until(lambda: any(job["started_at"] for job in children()))
    how = ["--soft"] if soft else []
    user.run(
        "mission", "stop", "--run", run_id, "--child", "child-01", *how, code=None
    )  # 8 if round 2 is held by then.
    running.communicate()

    assert [job["round"] for job in children() if not job["started_at"]] == ([2] if soft else [])
    assert ("stopped for good" in model.requests[-1].text) != soft
