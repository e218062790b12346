"""The dashboard: on a screen of any size, in a real terminal, and in a pipe."""

import io
import json
import os
import pty
import signal
from datetime import timedelta

import pytest
from rich.cells import cell_len
from rich.console import Console

from dispatcher import Entry
from dispatcher.cli.dashboard import draw
from dispatcher.features.watch import Card, Scene, scenes
from dispatcher.reconcile.budget.allowance import Pool
from runner.contract.base import now
from tests.rig.user import until

NOW = now()


def card(job_id, status, reason=None, line="", tokens=None, cost=None, **fields):
    started = NOW - timedelta(minutes=5) if status != "queued" else None
    job = Entry(id=job_id, kind="coder", status=status, reason=reason, ts_utc=NOW, started_at=started, **fields)
    return Card(job, line, tokens, cost)


SCENE = Scene(
    NOW,
    [
        card("finished", "done", title="[red]not markup[/] \x1b[2J任务 " * 9),
        card("broken", "failed", "timeout"),
        card("step-1", "done", group="upgrade"),
        card("step-2", "running", None, "Bash: pytest", 123_456, 1.5, group="upgrade", after=("step-1",)),
        card("step-3", "queued", "dependency", group="upgrade", after=("step-2",)),
        card("asking", "queued", "approval", "Too dear."),
    ],
    [Pool("local", 1000, 5.0, 250, 1.0)],
)


def screen(scene, width, height=None, columns=None):
    console = Console(file=io.StringIO(), width=width)
    console.print(draw(scene, width, height, columns))
    return console.file.getvalue()


@pytest.mark.parametrize("width", [80, 200])
def test_held_jobs_are_on_top_and_a_chain_is_one_row(width):
    text = screen(SCENE, width)

    order = ["1 held", "750 of 1,000 tokens, $4.00 of $5.00 left", "Too dear.", "1 of 3 steps", "failed/timeout"]
    assert sorted(order, key=text.index) == order
    assert [line.count("→") for line in text.splitlines() if "Bash: pytest" in line] == [2]
    assert "5m  123k tok  $1.50" in text
    assert "[red]not markup[/] 任务" in text and "\x1b" not in text


@pytest.mark.parametrize("columns", range(1, 7))
def test_it_fits_any_screen(columns):
    many = Scene(NOW, [*SCENE.cards, *(card(f"job-{n}", "running") for n in range(500))])
    for width, height in ((12, 5), (80, 24), (200, 50)):
        lines = screen(many, width, height, columns).splitlines()
        assert len(lines) <= height and max(map(cell_len, lines)) <= width

    assert max(line.count("job-") for line in lines) == columns
    shown = sum(line.count("╭") for line in lines)
    assert f"and {len(many.cards) - shown} more" in lines[-1]


def test_a_card_follows_its_job(user, substrate):
    with user.api() as jobs:
        stream = scenes(jobs.service)
        assert not next(stream).cards
        job = jobs.spawn("echo first; echo latest; sleep 600", kind="shell")

        scene = until(lambda: (scene := next(stream)).cards[0].line == "latest" and scene)

    assert (scene.cards[0].job.id, scene.cards[0].job.status) == (job.id, "running")
    assert [pool.scope for pool in scene.budgets] == list(dict.fromkeys(["local", substrate]))


def test_a_terminal_is_live_and_a_pipe_gets_lines(user):
    assert "No job is open" in user.run("watch").stderr
    user.run("watch", "--columns", 7, code=2)
    user.run("watch", "--group", "nobody", code=2)
    job = user.spawn("echo hello", "--hold", "--async")
    assert user.run("watch", "--once").stdout.startswith(f"{job} queued/approval shell")
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as terminal:
        live = user.start(
            "watch",
            stdout=theirs,
            env={"TERM": "xterm"},
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        os.close(theirs)
        piped, seen = user.start("watch", job, "--json"), bytearray()
        assert json.loads(piped.stdout.readline())["line"] == "Spawned with --hold."
        until(lambda: seen.extend(terminal.read(9999)) or b"\x1b[35m  1 held" in seen)

        user.run("approve", job)

        until(lambda: seen.extend(terminal.read(9999)) or b"\x1b[32m  1 done" in seen)
        live.send_signal(signal.SIGINT)
        until(lambda: seen.extend(terminal.read(9999)) or b"\x1b[?1049l" in seen)
        assert (live.communicate()[1], live.returncode) == ("", 0)
    last = json.loads(piped.communicate()[0].splitlines()[-1])
    assert (last["job"]["status"], last["line"], piped.returncode) == ("done", "hello", 0)
