"""Starting, feeding and ending commands."""

import secrets

import pytest

from runner.box.base import Command
from runner.box.open import open_box
from tests.rig.tools import tool
from tests.work.bench import running


@pytest.fixture
def box(either):
    with open_box(either.job(), either.folder / "box", either.environ) as box:
        yield box


def run(box, script, stdin=b"", end_on=None):
    said = bytearray()
    argv = ["bash", "-c", script] if isinstance(script, str) else script
    code = box.run(Command(argv, said.extend, said.extend, lambda: bool(end_on and end_on in said), stdin=stdin))
    return code, said.decode()


def hiders(word):
    """Children that stay, that leave the session, and that drop their environment. All ignore SIGTERM."""
    python = f"{tool('python3')} -I -S -c"
    rest = "import signal, time; signal.signal(15, signal.SIG_IGN); open(sys.argv[2], 'w'); time.sleep(600)"
    return f"""
        {python} "import sys; {rest}" {word} 1 &
        ({python} "import os, sys; os.setsid(); {rest}" {word} 2 &)
        (env -i {python} "import sys; {rest}" {word} 3 &)
        until [ -e 1 -a -e 2 -a -e 3 ]; do sleep 0.01; done; echo ready
    """


def test_a_large_input_is_fed_while_the_output_is_read(box):
    assert run(box, "cat", stdin=b"x" * 3_000_000) == (0, "x" * 3_000_000)


def test_input_that_is_never_read_does_no_harm(box):
    assert run(box, "exec <&-; echo fine", stdin=b"x" * 3_000_000) == (0, "fine\n")


def test_exit_codes_are_a_shells(box):
    assert [run(box, script)[0] for script in ("exit 7", "kill -KILL $$", ["no-such-program"])] == [7, 137, 127]


def test_a_closed_pipe_ends_its_writer_quietly(box):
    assert run(box, "yes | head -1") == (0, "y\n")


def test_a_command_is_asked_to_end_before_it_is_killed(box):
    script = "trap 'echo tidied; exit 5' TERM; sleep 600 & echo ready; wait"

    assert run(box, script, end_on=b"ready") == (5, "ready\ntidied\n")


def test_a_shell_is_asked_to_end_before_its_children_are(box):
    script = "for _ in $(seq 30); do sleep 600 & done; trap 'exit 5' TERM; echo ready; wait -n"

    assert run(box, script, end_on=b"ready") == (5, "ready\n")


def test_nothing_outlives_a_command_that_exits(box):
    word = secrets.token_hex(8)

    assert run(box, hiders(word)) == (0, "ready\n")
    assert not running(word)


def test_nothing_outlives_a_command_that_will_not_end(box):
    word = secrets.token_hex(8)

    assert run(box, f"trap '' TERM; {hiders(word)} sleep 600", end_on=b"ready") == (137, "ready\n")
    assert not running(word)
