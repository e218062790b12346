"""Which job gets a session, and what a session may hold."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from runner.admit.description import Rules
from runner.admit.handover import EarlierJob, session_from
from runner.admit.leaks import without_leaking_session
from runner.agents import saved
from runner.agents.adapters import ADAPTERS
from runner.agents.saved import last_written, session_of
from runner.agents.streams import WholeMessages
from runner.contract.files import EARLIER_SESSION, SESSION
from runner.contract.holds import HoldSettings
from runner.contract.record import Record
from runner.contract.secrets import Redactor
from runner.contract.session import Session
from tests.agents.harness import make_job, write_all

FIRST = make_job(agent="pi")
SECRET = 'two "lines"\nof a secret'


def made(text='{"a": 1}\n', job=FIRST, sandboxed=True):
    return session_of(job, "pi", "sessions/job.jsonl", text, Path("/job/workspace"), sandboxed)


def next_job(job=FIRST, **fields):
    return job.model_copy(update={"thread": "t", "round": 2, "continues": FIRST.id} | fields)


@pytest.mark.parametrize(
    ("job", "sandboxed", "is_given"),
    [
        (next_job(), True, True),
        (next_job(), False, True),
        (next_job(substrate="gha"), True, True),
        (next_job(substrate="gha"), False, False),
        (next_job(round=1, resumes=True), True, True),
        (next_job(thread=None, round=1), True, False),  # A lead's child, or a check.
        (next_job(thread_type="context"), True, False),
        (next_job(make_job(agent="claude")), True, False),
        (next_job(make_job(agent="claude", fallback_agents=["pi"])), True, True),
        (next_job(make_job(binary="bash")), True, False),
    ],
)
def test_who_is_given_a_session(job, sandboxed, is_given):
    earlier = EarlierJob(Record(FIRST), {SESSION: made(sandboxed=sandboxed).to_bytes()})

    assert bool(session_from(earlier, job)) == is_given


def test_who_may_go_on_in_it():
    kept = next_job(kept_from_code=True)

    assert made().why_not_for(next_job(), "pi") is None
    assert made().why_not_for(next_job(), "claude") == "the session is pi's"
    assert "system prompt" in made().why_not_for(make_job(agent="pi", system_prompt="Be brief."), "pi")
    assert "open network" in made().why_not_for(kept, "pi")
    assert made(job=kept).why_not_for(kept, "pi") is None


def test_a_session_with_a_secret_of_the_new_job_stays_behind():
    files = {EARLIER_SESSION: made('{"a": "made-up-value"}\n').to_bytes()}
    job = make_job(agent="pi", secrets=["DB_URL"])

    def given(value):
        return without_leaking_session(job, files, None, Rules(HoldSettings(), {"DB_URL": value}))

    assert (given("made-up-value"), given("another-value")) == ({}, files)


def test_redaction_reaches_json_inside_json_and_leaves_other_lines_as_they_are():
    untouched = '{"a":"é\u2028",  "b":1.0}\n'
    nested = json.dumps({"output": json.dumps({"text": SECRET})})

    text = made(f'{untouched}{nested}\n{{"half": "a li').redacted(Redactor([SECRET])).text

    assert text == untouched + json.dumps({"output": '{"text": "***"}'}) + "\n"


@pytest.mark.parametrize("name", ["../up.jsonl", "/etc/x", "a/../../x", "a//x", ""])
def test_a_session_cannot_name_a_file_outside_its_folder(name):
    session = made()
    changed = replace(session, origin=session.origin.model_copy(update={"name": name}))

    assert (Session.parse(session.to_bytes()), Session.parse(changed.to_bytes())) == (session, None)


def test_only_a_plain_file_within_the_bound_is_taken(tmp_path, monkeypatch):
    write_all(tmp_path, {"private/job.jsonl": '{"private": 1}\n', "home/.pi-job/other": ""})
    sessions = tmp_path / "home/.pi-job/sessions"

    def taken():
        return last_written(FIRST, ADAPTERS["pi"], tmp_path / "home", Path("/job/workspace"), True)

    sessions.symlink_to(tmp_path / "private")
    assert taken() is None
    sessions.unlink()
    write_all(sessions, {"job.jsonl": '{"a": 1}\n'})
    assert taken() == made()
    monkeypatch.setattr(saved, "LARGEST_SESSION", 5)
    assert taken() is None


@pytest.mark.parametrize(
    ("agent", "piece", "kept"),
    [
        ("gemini", lambda text: {"type": "message", "role": "assistant", "content": text, "delta": True}, 1),
        ("pi", lambda text: {"type": "message_update", "assistantMessageEvent": {"delta": text}}, 0),
    ],
)
def test_a_log_gets_no_secret_in_pieces(agent, piece, kept):
    events = [*map(piece, ("made-", "up-se", "cret")), {"type": "result"}]
    log = bytearray()
    whole = WholeMessages(log.extend, ADAPTERS[agent].piece_of)

    for byte in "\n".join(["A warning", *map(json.dumps, events), "half a li"]).encode():
        whole.feed(bytes([byte]))
    whole.flush()

    lines = Redactor(["made-up-secret"]).redact(bytes(log)).decode().splitlines()
    assert lines == ["A warning", *[json.dumps(piece("***"))] * kept, '{"type": "result"}', "half a li"]
