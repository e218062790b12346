"""`transcript.md`, and how `logs` shows it."""

import os
import pty

import pytest

from runner.contract.files import TRANSCRIPT
from runner.contract.secrets import Redactor
from runner.work.spool import Spool
from runner.work.transcript import MOST_BYTES, TranscriptFile
from tests.pages.reader import HOSTILE, Page
from tests.rig.model import run, say

SECRET = "made-up-secret-4f9c"


def written(tmp_path, deeds):
    spool = Spool(tmp_path)
    transcript = TranscriptFile(spool, Redactor([SECRET]))
    for deed in deeds:
        transcript.add(*deed)
    transcript.flush()
    return spool.log(TRANSCRIPT).decode()


@pytest.mark.parametrize("text", HOSTILE)
def test_what_an_agent_says_and_does_stays_text(text, tmp_path):
    page = Page(written(tmp_path, [(deed, text, text) for deed in ("told", "said", "called", "got")]))

    assert "victim" in page.text and "victim" not in page.live_text
    assert set(page.tags) == {"h1", "p", "strong", "pre", "code"}


def test_tools_have_the_same_names_for_every_agent(tmp_path):
    names = ("Bash", "bash", "run_shell_command", "exec", "read_file", "glob", "mcp__crier__shout")

    text = written(tmp_path, [("called", name, "") for name in names])

    assert text.split("`")[1::2] == ["Bash"] * 4 + ["Read", "Glob", "mcp__crier__shout"]


def test_a_long_one_keeps_its_ends_and_no_part_of_a_secret(tmp_path):
    outputs = [("got", "", f"{'x' * shift}{f'{SECRET} ' * 200}") for shift in range(len(SECRET))] * 100
    coloured = ("said", "", f"Last. {SECRET[:9]}\x1b[31m{SECRET[9:]}")

    text = written(tmp_path, [("said", "", "First."), *outputs, *[("said", "", "word " * 5000)] * 30, coloured])

    assert len(text.encode()) < MOST_BYTES + 100 and "Left out here" in text
    assert "First." in text and text.endswith("Last. ***\n")
    assert "made" not in text and "4f9c" not in text


def on_a_terminal(user, *args):
    ours, theirs = pty.openpty()
    process = user.start(*args, stdout=theirs)
    os.close(theirs)
    shown = b""
    with os.fdopen(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):  # So Linux tells of the end.
        while chunk := terminal.read(65536):
            shown += chunk
    process.communicate()
    return shown.decode()


@pytest.mark.slow
def test_a_terminal_gets_the_transcript_and_a_pipe_the_stream(user, model, equip):
    equip("claude")
    model.script(run("echo $((6 * 7))"), say("It is 42."))
    job = user.spawn("Count.", "--repo", "none", "--async", kind="claude")

    followed = on_a_terminal(user, "logs", job, "--follow")

    assert "Called** `Bash`\r\n\r\n    echo $((6 * 7))\r\n\r\nIt returned:\r\n\r\n    42\r\n" in followed
    assert followed == on_a_terminal(user, "logs", job)
    assert '"type":"result"' in user.run("logs", job).stdout
    assert '"type":"result"' in on_a_terminal(user, "logs", job, "--raw")
    assert on_a_terminal(user, "logs", user.spawn("echo plain")) == "plain\r\n"
