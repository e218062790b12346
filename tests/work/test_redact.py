"""Secrets in logs, results and live progress, and the caps on what is kept."""

import base64
import json
import tempfile
import tracemalloc
from pathlib import Path
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.agents.base import Transcript
from runner.contract.job import Repo
from runner.contract.result import Usage
from runner.contract.secrets import Redactor
from runner.work import journal
from runner.work.journal import MAX_LOG_BYTES, MAX_STEPS, Journal, Log
from runner.work.spool import Spool
from tests.work.bench import KEY, TOKEN

ODD = 'p@ss/w+rd "made up"?>>~ 9f8e7d6c5b4a'
PEM = "-----BEGIN MADE UP-----\nQk9HVVMgS0VZIE9ORQ\nQk9HVVMgS0VZIFRXTw\n-----END MADE UP-----"
REDACTOR = Redactor([KEY, ODD, PEM, KEY + "-and-longer"])
FORMS = [
    *(
        value.encode()
        for value in (KEY, ODD, PEM, KEY + "-and-longer", quote(ODD), quote_plus(ODD), KEY.encode().hex())
    ),
    *(json.dumps(value).encode() for value in (ODD, PEM)),
    *(base64.b64encode(b"x" * shift + ODD.encode() + b"tail") for shift in range(3)),
    base64.urlsafe_b64encode(ODD.encode()),
    base64.encodebytes(b"x" * 40 + KEY.encode()),
    json.dumps(base64.encodebytes(b"x" * 41 + KEY.encode()).decode()).encode(),
]


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_a_secret_is_masked(form):
    redacted = REDACTOR.redact(b"before " + form + b" after")

    assert REDACTOR.holds_secret(form) and not REDACTOR.holds_secret(redacted)
    assert redacted.startswith(b"before ") and redacted.endswith(b" after") and redacted.count(b"***") == 1


@settings(deadline=None)
@given(st.lists(st.sampled_from([*FORMS, b"\n", b"plain ", b"." * 500]), max_size=8), st.integers(1, 90))
def test_a_log_is_the_same_however_its_stream_is_split(pieces, size):
    data = b" ".join(pieces)
    with tempfile.TemporaryDirectory() as folder:
        spool = Spool(Path(folder))
        log = Log(spool, "stdout.log", REDACTOR)
        for start in range(0, len(data), size):
            log.write(data[start : start + size])
        log.flush(ended=True)
        assert spool.log("stdout.log") == REDACTOR.redact(data)


def test_no_cut_of_a_capped_log_shows_part_of_a_secret(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "MAX_LOG_BYTES", 2200)
    monkeypatch.setattr(journal, "_HALF", 1000)
    spool = Spool(tmp_path)
    for shift in range(len(KEY) + 1):
        log = Log(spool, "stdout.log", Redactor([KEY]))
        for _ in range(3):
            log.write(b"." * shift + f"{KEY} ".encode() * 100 + KEY[:20].encode())
            log.flush(ended=False)
            log.write(KEY[20:].encode() + b"." * shift)
            head, gap, tail = spool.log("stdout.log").split(b"\n")
            assert set(head + tail) <= set(b".* ") and gap.startswith(b"[branchrun: left out")


def test_a_secret_that_was_cut_short_is_masked():
    assert REDACTOR.text(f"echo {KEY[:-5]}…") == "echo ***…"


URL = "postgres://app:Xk29fLq07Zp@db.example.test:5432/app"


@pytest.mark.parametrize("value", [KEY, TOKEN, ODD, PEM, URL, "hu7ter2-x", 'say-"open"-9-times', "Zq7-x9"])
def test_a_secret_that_the_output_limit_cuts_in_two_cannot_be_put_together(value):
    redactor = Redactor([value])
    for cut in range(1, len(value)):
        parts = [f"It is {value[:cut]}", f"{value[cut:]} and more."]
        lines = "".join(json.dumps({"text": part}) + "\n" for part in parts)
        logged = [json.loads(line)["text"] for line in redactor.redact(lines.encode()).splitlines()]

        for shown in (logged, [*map(redactor.text, parts)]):
            assert shown != parts, cut
            assert all("***" in half or len(half) < 45 for half in shown), cut


def test_both_halves_of_a_secret_stay_out_of_all_that_a_job_shows(tmp_path):
    spool, body = Spool(tmp_path), PEM.split("\n")[1:3]
    record = Journal(spool, REDACTOR, lambda line: None)
    events = Transcript(record.step, record.transcript.add, (KEY, PEM))
    parts = [f"One is {KEY[:23]}", f"{KEY[23:]}, and one {PEM[:35]}", f"{PEM[35:]} too."]
    for part in parts:
        events.said(part)
        record.stdout.write(json.dumps({"text": part}).encode() + b"\n")
        for line in f"{part}\n".splitlines(keepends=True):
            record.stderr.write(line.encode())
    record.flush(Usage(), ended=True)

    shown = b"".join(spool.files().values()).decode() + str(REDACTOR.json(parts))
    assert not [piece for piece in (KEY[15:23], KEY[23:], body[0][:10], body[1]) if piece in shown]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (KEY, "sk-ant-"),
        ("sk-ant-api03-" + "Made9Up" * 12, "sk-ant-api03-"),
        ("github_pat_" + "Made9Up" * 12, "github_pat_"),
        (URL, "postgres://"),
        (URL, "postgres://app:"),
        (URL, "db.example.test:5432/app"),
        ("https://hooks.example.test/Xk29fLq07Zp", "https://hooks.example.test/"),
        (PEM, "-----BEGIN MADE UP-----"),
        (PEM, "-----END MADE UP-----"),
        ("test1234", "npm test"),
        ("message4Xk29fLq07Zp", "message"),
        ('{"type": "made-up", "key": "Xk29fLq07Zp", "on": true}', '{"type": "text", "off": true}'),
    ],
)
def test_what_a_secret_shares_with_ordinary_text_stays(value, text):
    for whole in (text, f"{text}\n", json.dumps({"text": text})):
        assert Redactor([value]).text(whole) == whole


def test_every_source_of_secrets_counts(bare):
    names = ["OPENAI_API_KEY", "GITHUB_TOKEN", "REPO_TOKEN", "KIND_SECRET", "LISTED", "ALSO_LISTED", "OWN_KEY"]
    environ = {name: f"made-up-{number}" for number, name in enumerate([*names, "PLAIN"])}
    environ["BRANCHRUN_SECRET_NAMES"] = "LISTED, ALSO_LISTED"
    provider = {"name": "own", "secret": "OWN_KEY"}
    job = bare.job(secrets=("KIND_SECRET",), repo=Repo(secret="REPO_TOKEN"), providers=(provider,))
    redactor = Redactor.for_job(job, environ)

    assert [name for name, value in environ.items() if redactor.holds_secret(value.encode())] == names


def test_nothing_that_a_job_publishes_or_says_holds_a_secret(either):
    either.environ |= {"VALUE": TOKEN, "DEBUG": "1"}
    escaped = "".join(f"\\u{ord(letter):04x}" for letter in TOKEN)
    script = r"""printf %s ${VALUE:0:9} >&2; sleep 0.1; echo ${VALUE:9} 1 >&2; touch "$BRANCHRUN_OUTPUT/$VALUE"
        printf '{"summary": "%s", "%s": ["%s"]}' $VALUE $VALUE """
    run = either.run(f"{script}'{escaped}'", secrets=("VALUE", "DEBUG"), verify=f"echo {TOKEN}; false")

    assert TOKEN not in b"".join(run.files.values()).decode() + "".join([*run.files, *run.said])
    printed = [line for line in run.files["stderr.log"].splitlines() if not line.startswith(b"[branchrun: ")]
    assert printed == [b"***", b"*** 1", b"***", b"***"]
    assert (run.result.data, run.result.verification.output) == ({"summary": "***", "***": ["***"]}, "***")
    assert any("Not redacted" in note and "DEBUG" in note for note in run.result.notes)


def test_a_log_within_the_cap_is_whole(bench):
    assert bench.run(f"head -c {MAX_LOG_BYTES} /dev/zero >&2").files["stderr.log"] == bytes(MAX_LOG_BYTES)


@pytest.mark.slow
@pytest.mark.whole
def test_two_gigabytes_of_output_keep_head_and_tail_in_bounded_memory(bench):
    tracemalloc.start()
    try:
        run = bench.run("echo first; yes 'a line of output' | head -c 2000000000; echo last", timeout=250)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    log = run.files["stdout.log"]
    assert log.startswith(b"first\n") and log.endswith(b"last\n") and len(log) <= MAX_LOG_BYTES
    assert peak < 100_000_000


def test_the_timeline_keeps_its_start_and_its_end(tmp_path):
    said = []
    record = Journal(Spool(tmp_path), REDACTOR, said.append)
    for number in range(1000):
        record.step(f"step\n\x1b{number}")
    texts = [step.text for step in record.timeline()]

    assert (len(texts), texts[0], texts[-1], len(said)) == (MAX_STEPS, "step 0", "step 999", 1000)
    assert "(801 more steps)" in texts
