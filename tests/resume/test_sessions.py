"""Fix rounds, `continue` and `resume` go on in the agent's own session, with the real CLIs."""

import json
import signal

import pytest

from tests.agents.test_conformance import agents
from tests.missions.test_missions import GROUNDS, MISSION
from tests.pages.reader import Page
from tests.rig import model_wire
from tests.rig.model import at_limit, call, cut_off, delay, http_error, run, say
from tests.rig.prefix import shared_prefix
from tests.rig.probe import install_probe
from tests.rig.user import until

pytestmark = pytest.mark.slow

RESUMING = ("claude", "codex", "opencode", "pi", "gemini")
NEXT = {"target": "child-01", "message": "Go on"}
SECRET = 'hunter2-"quoted"-and-long'


@pytest.fixture(autouse=True)
def local_jobs(user):
    user.env["BRANCHRUN_SUBSTRATE"] = "local"


def started(user, *args, code=0):
    return user.run(*args, code=code).stdout.strip()


def file_of(user, job, name):
    with user.api() as jobs:
        return (jobs.files(job) / name).read_text()


@agents("claude", "codex", among=RESUMING)
def test_one_session_lasts_through_a_cap_a_fix_round_and_a_question(agent, user, model, equip):
    equip(agent)
    user.env["DB_PASSWORD"] = SECRET
    steps = (
        run("echo one > one.txt; echo notes > $BRANCHRUN_OUTPUT/notes.txt; echo worked-$((6 * 7))-out $DB_PASSWORD"),
        say("Finished, I think."),
        run("cat one.txt > two.txt"),
        say('{"status": "needs_input", "summary": "Tabs or spaces?"}\nThanks!'),
        say("Spaces it is."),
    )
    model.script(lambda request: steps[len(model.requests) - 1])  # A CLI may fill a gap with a reply of its own.
    options = ["--verify", "test -f two.txt", "--fix-rounds", 1, "--env", "DB_PASSWORD", "--repo", "none"]

    first = user.spawn("Write the files.", *options, "--budget-tokens", 1000, kind=agent, code=1)
    assert user.state(first) == "failed/budget"
    assert f"branchrun resume {first}" in user.result(first)["summary"]
    session = file_of(user, first, "session.jsonl")
    assert "worked-42-out ***" in session and "hunter2" not in session
    assert "worked-42-out ***" in (log := file_of(user, first, "stdout.log")) and "message_update" not in log

    second = started(user, "resume", first, "--budget-tokens", 50_000, code=1)
    result = user.result(second)
    assert (result["reason"], result["summary"], result["history"]) == ("question", "Tabs or spaces?", "session")
    assert (result["files_changed"], result["output_files"]) == (["one.txt", "two.txt"], ["notes.txt"])
    assert (result["usage"]["requests"], len(model.requests)) == (3, 4)
    assert "worked-42-out" in model.requests[1].text
    assert "were turned down" in model.requests[2].text
    assert shared_prefix(*model.requests[1:3]) > 0.9

    third = started(user, "continue", first, "Use spaces.")
    result = user.result(third)
    assert (result["output"], result["history"]) == ("Spaces it is.", "session")
    assert result["verification"]["verdict"] == "proven"
    assert "Use spaces." in model.requests[-1].text and "Answer of round 1" not in model.requests[-1].text

    shown = Page(file_of(user, first, "transcript.md")).text
    assert "Write the files." in shown and "Called Bash" in shown and "worked-42-out ***" in shown
    assert "(transcript.md)" in file_of(user, first, "README.md")


@pytest.mark.whole
def test_a_session_moves_between_substrates_and_machines(user, new_user, github, state, model, equip):
    github.mode = "direct"
    equip("pi")
    user.env |= model.env()
    model.script(run("echo worked-$((6 * 7))-out"), say("One."), say("Two."), say("Three."))
    first = user.spawn("Count.", "--repo", "none", "--substrate", "local", kind="pi")
    second = started(user, "continue", first, "Go on.", "--substrate", "gha")

    other = new_user(**github.env())
    result = other.result(started(other, "continue", second, "Go on again."))

    assert (result["output"], result["history"]) == ("Three.", "session")
    assert "worked-42-out" in model.requests[-1].text
    assert shared_prefix(*model.requests[-2:]) > 0.9


@agents("pi", among=RESUMING)
def test_a_session_that_the_provider_refuses_makes_way_for_the_replay(agent, user, model, equip):
    equip(agent)
    model.script(say("The first answer."), http_error(400, "Invalid signature in thinking block"))
    first = user.spawn("The first task.", "--repo", "none", kind=agent)

    result = user.result(started(user, "continue", first, "The second task."))

    assert (result["status"], result["history"], result["usage"]["requests"]) == ("done", "replay", 1)
    assert "Invalid signature" in "".join(result["notes"])
    assert all(said in model.requests[-1].text for said in ("The first task.", "The first answer.", "The second task."))


@pytest.mark.whole
def test_another_agent_gets_the_replay(user, model, equip):
    equip("pi", "claude")
    model.script(say("The first answer."))
    first = user.spawn("The first task.", "--repo", "none", kind="pi")

    result = user.result(started(user, "continue", first, "The second task.", "--kind", "claude"))

    assert (result["agent"], result["history"], model.requests[-1].turn) == ("claude", "replay", 0)
    assert "The first answer." in model.requests[-1].text


@pytest.mark.whole
def test_a_round_that_was_never_answered_loses_neither_the_session_nor_its_task(user, model, equip):
    equip("pi")
    model.script(say("One."), http_error(429, retry_after=36_000))
    first = user.spawn("The first task.", "--repo", "none", kind="pi")
    second = started(user, "continue", first, "The second task.", code=1)
    assert user.state(second) == "failed/rate_limit"
    model.script(say("One."), say("Two."))

    result = user.result(started(user, "resume", second))

    assert (result["output"], result["history"]) == ("Two.", "session")
    assert "The second task." in model.requests[-1].text


@pytest.mark.whole
def test_a_missions_child_keeps_its_session_whoever_continues_it(user, model, equip):
    equip("claude")
    user.write("goals.md", MISSION)
    waits = call("wait", {})
    lead = [call("spawn", {"brief": "Profile"}), waits, call("decide", GROUNDS | NEXT), waits, say("Led.")]
    model.script(lambda request: say(f"Turn {request.turn}.") if "Bash" in request.tools else lead[request.turn])
    run_id = user.run("mission", "run", "--kind", "claude").lines[0]
    grounds = [f"--{name.replace('_', '-')}={value}" for name, value in (GROUNDS | NEXT).items()]

    third = started(user, "mission", "decide", "--run", run_id, *grounds)

    user.run("wait", third)
    assert (user.result(third)["output"], user.result(third)["history"]) == ("Turn 2.", "session")


@pytest.mark.parametrize("how", ["cancel", "kill"])
@agents("claude", among=RESUMING)
def test_a_job_that_is_stopped_in_the_middle_is_resumed(agent, how, user, model, equip):
    equip(agent)
    model.script(run("echo worked-$((6 * 7))-out | tee one.txt"), delay(3600, say("Too late.")))
    first = user.spawn("Work.", "--repo", "none", "--async", kind=agent)
    progress = user.home / "run" / first / "spool/progress.json"
    until(lambda: len(model.requests) == 2 and progress.exists())
    until(lambda: json.loads(progress.read_text())["usage"]["requests"])
    if how == "cancel":
        user.run("cancel", first)
    else:
        home = user.home / "run" / first / "home"  # A CLI writes its session a moment later.
        until(lambda: agent == "opencode" or any("worked-42" in path.read_text() for path in home.rglob("*.jsonl")))
        for process in user.processes():
            process.send_signal(signal.SIGKILL)
    user.run("wait", first, code=1)
    model.script(say("Done."))

    result = user.result(started(user, "resume", first))

    assert (result["status"], result["files_changed"]) == ("done", ["one.txt"])
    is_lost = (agent, how) == ("opencode", "kill")  # Only its own program can export its session.
    assert (result["history"], "worked-42-out" in model.requests[-1].text) == (
        ("replay", False) if is_lost else ("session", True)
    )


@agents("claude", "pi", among=RESUMING)
def test_an_answer_that_meets_the_output_limit_comes_back_whole(agent, user, model, equip):
    equip(agent)
    head, tail = "Xk29fLq07Zp", "Vb4Nc8Rt1Zw"
    user.env["DB_PASSWORD"] = head + tail
    model.script(at_limit(say(f"The first part, {head}")), say(f'{tail}, and the rest.\n{{"status": "done"}}'))

    job = user.spawn("Write at length.", "--repo", "none", "--env", "DB_PASSWORD", kind=agent)

    result = user.result(job)
    assert result["output"] == 'The first part, ***, and the rest.\n{"status": "done"}'
    shown = str([result, *(file_of(user, job, name) for name in ("stdout.log", "transcript.md", "session.jsonl"))])
    assert head not in shown and tail not in shown


@agents("claude")
def test_a_fragment_is_never_done(agent, user, model, equip):
    equip(agent)
    model.script(at_limit(say("And so on. ")))

    result = user.result(user.spawn("Write without end.", "--repo", "none", kind=agent, code=1))

    assert (result["reason"], result["output"][:10]) == ("output", "And so on.")


@agents(among=RESUMING)
def test_a_reply_that_breaks_off_is_no_part_of_the_answer(agent, user, model, equip):
    equip(agent)
    model.script(lambda request: cut_off(say("Half an ans")) if len(model.requests) == 1 else say("The whole answer."))

    assert user.result(user.spawn("Write.", "--repo", "none", kind=agent))["output"] == "The whole answer."


@pytest.mark.whole
def test_a_summary_after_a_fragment_does_not_hide_it(user, model, equip, monkeypatch):
    equip("pi")
    user.write(
        user.config / "kinds/small.yaml",
        "agent: pi\nproviders: [{name: anthropic, output_limit: 2000, context_size: 32000}]",
    )
    replies = [run("head -c 30000 /dev/urandom | base64"), at_limit(say(f"{'word ' * 1600}The first pa")), say("rt.")]

    def reply(request):
        is_summary = not request.tools
        is_full = len(replies) == 2 and not is_summary
        monkeypatch.setitem(model_wire.COUNTS, "input", 27_000 if is_full else 1000)
        monkeypatch.setitem(model_wire.COUNTS, "output", 2000 if is_full else 50)
        return say("A summary.") if is_summary else replies.pop(0)

    model.script(reply)

    assert user.result(user.spawn("Write.", kind="small"))["output"].endswith("The first part.")
    assert not model.requests[2].tools


def test_a_timeout_names_the_provider_that_did_not_answer(user, model):
    install_probe(user, model)
    model.script(http_error(529, "Overloaded"))

    summary = user.result(user.spawn("true", "--timeout", 3, kind="probe", code=1))["summary"]

    assert "time limit" in summary and "HTTP 529: Overloaded" in summary and "branchrun resume" in summary


def test_a_session_that_began_without_a_sandbox_stays_marked_so(user, model, equip):
    equip("claude")
    user.write(user.config / "kinds/bare.yaml", "agent: claude\nsandbox: none\n")
    first = user.spawn("Look.", kind="bare")

    second = started(user, "continue", first, "Go on.", "--kind", "claude")

    assert (user.result(second)["sandbox"], user.result(second)["history"]) == ("bubblewrap", "session")
    assert json.loads(file_of(user, second, "session.jsonl").partition("\n")[0])["sandboxed"] is False
    started(user, "continue", second, "And on.", "--kind", "bare")
    assert model.requests[-1].turn == 2
