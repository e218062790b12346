"""Programs without an adapter, and agents that misbehave, in the real box."""

import json
import tracemalloc

import pytest

from runner.agents.base import Transcript
from runner.agents.streams import Ends, Events
from runner.contract.result import Usage
from tests.agents.harness import make_job, running
from tests.rig.model import KEYS, delay, say

SHELL = {"binary": "bash", "invocation": "prompt-file", "tokens": 0}
ASK_MODEL = """
import json, os, urllib.request
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
body = json.dumps({"model": os.environ["BRANCHRUN_MODEL"]}).encode()
print(os.environ["OPENAI_API_KEY"], flush=True)
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
while True:
    try:
        urllib.request.urlopen(urllib.request.Request(url, body, headers))
    except OSError:
        pass
"""


def ask(tmp_path, prompt, environ=None, **kind):
    with running(make_job(**kind), tmp_path, environ or {}, on_output=lambda chunk: None) as agent_run:
        return agent_run.session.ask(prompt), agent_run.session


def impostor(tmp_path, script, name="claude"):
    """A script in the place of an agent."""
    binary = tmp_path / name
    binary.write_text(f"#!/bin/sh\n{script}\n")
    binary.chmod(0o755)
    return {"binary": str(binary), "environ": {"ANTHROPIC_API_KEY": "made-up"}}


@pytest.mark.parametrize(
    "kind",
    [
        {"binary": "cat"},
        {"binary": "cat", "invocation": "prompt-file"},
        {"binary": "printf", "args": ["%s"], "invocation": "prompt-arg"},
    ],
)
def test_the_prompt_arrives_as_text(kind, tmp_path):
    prompt = "-n 'ü' $(exit 1) \"{{task_id}}\"\nsecond line"
    outcome, session = ask(tmp_path, prompt, **kind)
    assert (outcome.answer, outcome.exit_code, outcome.failure) == (prompt, 0, None)
    assert (session.usage, session.usage_source) == (Usage(), None)


def test_a_failing_script_keeps_its_answer_and_used_nothing(tmp_path):
    outcome, session = ask(tmp_path, "echo partial; echo 'no such table' >&2; exit 7", **SHELL)
    assert (outcome.answer, outcome.exit_code, outcome.failure.reason) == ("partial\n", 7, "agent")
    assert "code 7 (no such table)" in outcome.failure.summary
    assert session.usage == Usage.nothing()


def test_a_prompt_too_long_for_an_argument_is_explained(tmp_path):
    outcome, _ = ask(tmp_path, "x" * 200_000, binary="echo", invocation="prompt-arg")
    assert "prompt-stdin" in outcome.failure.summary


def test_a_program_that_ignores_the_refusal_is_ended_at_its_cap(model, tmp_path):
    kind = {"binary": "python3", "providers": ["openai"], "tokens": 2000}
    outcome, session = ask(tmp_path, ASK_MODEL, model.env(), **kind)
    assert outcome.failure.reason == "budget"
    assert outcome.answer.startswith("branchrun-")
    assert [request.key for request in model.requests] == [KEYS["openai"][1]] * 2
    assert session.usage.budget_tokens == model.usage["budget_tokens"]


def test_exit_0_without_an_answer_is_a_failure(tmp_path):
    outcome, _ = ask(tmp_path, "Hello", **impostor(tmp_path, """echo '{"type": "assistant", "message": 3}'"""))
    assert (outcome.exit_code, outcome.failure.reason) == (0, "agent")


def test_half_an_emoji_does_not_spoil_the_answer(tmp_path):
    outcome, _ = ask(
        tmp_path, "Hello", **impostor(tmp_path, r"""printf %s '{"type": "result", "result": "ok \ud83d"}'""")
    )
    assert outcome.answer.encode() == b"ok ?"


def test_an_agent_that_seems_done_is_not_ended_while_it_asks_its_model(model, tmp_path):
    model.script(delay(1, say("More")))
    request = "u.Request(e['ANTHROPIC_BASE_URL'] + '/v1/messages', b'{}', {'x-api-key': e['ANTHROPIC_API_KEY']})"
    script = f"""exec python3 -u - <<'END'
import urllib.request as u
from os import environ as e
print('{{"type": "result", "result": "early"}}')
u.urlopen({request}).read()
print('{{"type": "result", "result": "late"}}')
END"""
    outcome, _ = ask(tmp_path, "Hello", **impostor(tmp_path, script) | {"environ": model.env()})
    assert outcome.answer == "late"


def test_the_users_own_openclaw_gets_their_home_and_is_not_metered(tmp_path):
    own = impostor(tmp_path, 'echo "$HOME" "$@"', "openclaw") | {"environ": {"HOME": str(tmp_path)}}
    outcome, session = ask(tmp_path, "Hello", invocation="openclaw-agent", tokens=0, **own)
    assert outcome.answer == f"{tmp_path} agent --agent main --timeout 600 --session-id sub-job-1 --message Hello\n"
    assert session.usage == Usage()


@pytest.mark.parametrize("flood", ["printf {; head -c 300M /dev/zero", "yes 'a line of noise' | head -c 300M"])
@pytest.mark.parametrize("adapter", [True, False])
def test_a_flood_does_not_grow_the_memory(flood, adapter, tmp_path):
    script = f"""{flood}; echo; echo '{{"type": "result", "result": "the end"}}'"""
    kind = impostor(tmp_path, script) if adapter else SHELL
    tracemalloc.start()
    try:
        outcome, _ = ask(tmp_path, script, **kind)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert outcome.failure is None
    assert "the end" in outcome.answer[-20:]
    assert len(outcome.answer) <= 5_000_100
    assert peak < 80e6


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_events_are_found_however_the_output_is_split(size):
    wanted = [{"a": "{"}, {"b": {"c": [1, 2]}}, {"d": None}]
    text = f"noise {{}}\n{json.dumps(wanted[0])}\n{{broken\n{json.dumps(wanted[1], indent=2)}\n{json.dumps(wanted[2])}"
    found = []
    events = Events(found.append)
    for at in range(0, len(text), size):
        events.feed(text[at : at + size].encode())
    events.end_line()
    assert found == wanted


def test_cuts_never_leave_half_a_word():
    ends = Ends(limit=30)
    ends.feed(b"first words sk-SECRET-1 middle sk-SECRET-2 last words")
    assert ends.text() == "first words\n[32 bytes left out]\nlast words"
    steps = []
    Transcript(steps.append).called("Bash", {"command": "x" * 145 + "\n sk-SECRET-1"})
    assert steps == [f"Bash: {'x' * 145} ..."]


def test_a_secret_of_several_lines_reaches_neither_the_summary_nor_a_step(tmp_path):
    secret = "made-up-line-1\nmade-up-line-2"
    outcome, _ = ask(tmp_path, 'echo "$PEM" >&2; exit 1', {"PEM": secret}, secrets=["PEM"], **SHELL)
    assert "code 1 (***)" in outcome.failure.summary
    steps = []
    Transcript(steps.append, secrets=(secret,)).said(f"It is {secret}")
    assert steps == ["said: It is ***"]
