"""What format 1 said in names, threads and sentences still holds. `features-1` is a home that 0.1.0 left."""

import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from runner.store.branches import Branches
from tests.missions.test_missions import GROUNDS

SAVED = Path(__file__).parent / "features-1"


@pytest.fixture(autouse=True, params=["with its ledger", "from its branches"])
def saved_home(request, user):
    shutil.copytree(SAVED / "home", user.home)
    Branches(user.home / "state.git").git("fast-import", input=(SAVED / "state.git.export").read_bytes())
    if request.param == "from its branches":
        (user.home / "queue/tasks.jsonl").unlink()
    user.run("poll")


def test_outside_text_is_still_known_two_jobs_on(user):
    assert user.state(user.spawn("true", "--after", "after-mail", "--async")) == "queued/approval"


def test_the_queue_releases_what_it_would_have_and_the_heartbeat_beats(user):
    [ran] = user.run("queue", "run", "--json").json
    assert user.result(ran["id"])["output"] == "allowed\n"

    with user.api() as jobs:
        last = jobs.service.ledger.heartbeats()[0]
        jobs.wait(last)  # By now a later round may have fallen due.
        jobs.service.clock = lambda: last.created + timedelta(weeks=53)
        waiting, beat = jobs.queue.list()
    assert "not declared" in waiting.denial
    assert (beat.job.round, user.run("wait", beat.job.id).code) == (last.round + 1, 0)


def test_threads_and_groups_go_on(user):
    assert "exist already" in user.run("spawn", "--kind", "shell", "--group", "nightly", "echo item").stderr
    assert (
        "--verify"
        in user.run("spawn", "--kind", "shell", "--group", "nightly", "--verify", "false", "echo item", code=2).stderr
    )
    file = user.write("notes.md", (SAVED / "context.md").read_text())
    assert user.run("context", "show", file, "--json").json["entries"][-1]["text"] == "answer"
    [question] = [job["id"] for job in user.run("list", "--json").json if job["thread_type"] == "ask"]
    assert question not in [job["id"] for job in user.run("gc", "--done-days", 0, "--dry-run", "--json").json]

    assert "First question" in user.run("ask", "oracle", "Second question").stdout


def test_a_mission_moves_to_its_branch_with_its_decisions(user):
    [folder] = (user.home / "missions").iterdir()
    user.run("mission", "status", "--run", folder.name)
    shutil.rmtree(folder)

    first, second = user.run("mission", "status", "--run", folder.name, "--json").json["children"]

    assert (first["state"], second["state"]) == ("paused", "held")
    assert "Skip them?" in first["question"] and '"drop table"' in second["question"].splitlines()[1]
    assert "mission decide" in user.run("continue", first["job"], "true", code=2).stderr
    grounds = [f"--{name.replace('_', '-')}={value}" for name, value in GROUNDS.items()]
    [job] = user.run(
        "mission", "decide", "--run", folder.name, "--target", 1, "--message", "cat work.txt", *grounds
    ).lines
    user.run("wait", job)
    assert user.result(job)["output"] == "one\n"
