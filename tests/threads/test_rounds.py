"""`continue` and `ask`: each round knows all that came before."""

import json

import pytest

from dispatcher import BranchrunError, StillPending
from dispatcher.spawn.rounds import next_round, start_round
from tests.code.conftest import Project

TRICKY = "```` $INPUT {{task}} $(touch pwned) 任务"


def continued(user, job, task, *args, **options):
    return user.run("continue", job, task, *args, **options).stdout.strip()


def test_a_thread_carries_history_and_code_between_substrates_and_machines(user, new_user, github, state):
    github.mode = "direct"
    Project(user).publish(github)
    user.write("seed.txt", "seed\n")
    notes = user.write(user.folder / "notes.txt", "notes\n")
    opening = f"cat seed.txt > one.txt; echo '{TRICKY}'"
    first = user.spawn(opening, "--repo", ".", "--timeout", 77, "--attach", notes, "--allow", "localhost:9")
    user.write("seed.txt", "edited since\n")
    second = continued(user, first, "echo two > two.txt; echo half; exit 1", "--substrate", "gha", code=1)
    other = new_user(**github.env())

    third = continued(other, second, "cat seed.txt one.txt two.txt $BRANCHRUN_INPUT/{notes.txt,history.md}")

    result = other.result(third)
    assert result["output"].startswith("seed\nseed\ntwo\nnotes\nTask of round 1:")
    for said in (opening, f"\n{TRICKY}\n", "exit 1", "half", "Round 2 failed"):
        assert said in result["output"]
    assert (result["files_changed"], result["substrate"]) == (["one.txt", "two.txt"], "gha")
    job = json.loads(state.read(f"job/{third}", "job.json"))
    assert (job["thread"], job["round"], job["limits"]["timeout"]) == (first, 3, 77)
    assert "localhost:9" in job["policy"]["hosts"]

    ran = user.run("continue", first, "What now?", "--kind", "echo", "--substrate", "local", "--json")
    assert ran.json["round"] == 4 and f"moved on to round 3, job {third}" in ran.stderr
    prompt = user.result(ran.json["id"])["output"]
    assert prompt.index(opening) < prompt.index(result["output"]) and prompt.endswith("in round 4:\n\nWhat now?")


def test_two_continues_at_once_do_not_fork_the_thread(user):
    first = user.spawn("true")
    user.run("continue", first, "true", "--dry-run")

    racers = [user.start("continue", first, f"echo {word}", "--hold", "--async") for word in ("left", "right")]

    said = [racer.communicate() for racer in racers]
    assert sorted(racer.returncode for racer in racers) == [0, 8]
    [winner] = [out.strip() for out, _ in said if out]
    assert any(f"branchrun wait {winner}" in err for _, err in said)


def test_another_machine_that_was_quicker_keeps_its_round(user, new_user, github, state):
    first = user.spawn("true", "--substrate", "gha", "--async")
    user.run("cancel", first)
    with user.api() as jobs:
        late = next_round(jobs.service, jobs.status(first), "echo late")

    quick = continued(new_user(**github.env()), first, "echo quick", "--async")

    with user.api() as jobs, pytest.raises(StillPending, match=f"started round 2 of this thread, as job {quick}"):
        start_round(jobs.service, first, lambda: late, None)
    assert state.read(f"job/{quick}", "task.txt") == "echo quick"


def test_a_thread_outlives_the_removal_of_its_rounds(user):
    long_task = "echo one > one.txt; echo first # " + "x" * 3000
    first = user.spawn(long_task)
    second = continued(user, first, "echo second")
    user.run("rm", first)
    third = continued(user, second, "cat one.txt $BRANCHRUN_INPUT/history.md")
    assert user.result(third)["output"].startswith(f"one\nTask of round 1:\n\n````\n{long_task}\n")

    user.run("rm", second, third)

    assert "--repo none" in user.run("continue", third, "true", code=2).stderr
    ran = user.run("continue", third, "And now?", "--repo", "none", "--kind", "echo")
    assert f"Job {first} has been removed, so the history has only the start" in ran.stderr
    prompt = user.result(ran.stdout.strip())["output"]
    assert "first\n" in prompt and "echo second" in prompt and "already in the current folder" not in prompt


def test_what_cannot_be_continued_is_refused(user):
    dry, held = user.spawn("true", "--dry-run"), user.spawn("true", "--hold", "--async")

    assert "dry run" in user.run("continue", dry, "x", code=2).stderr
    assert "still queued" in user.run("continue", held, "x", code=8).stderr
    assert "empty" in user.run("continue", held, code=2).stderr
    user.run("continue", "nobody", "x", code=2)
    user.run("continue", held, "x", env={"BRANCHRUN_JOB_ID": "inside"}, code=3)


def test_a_kind_answers_a_question(user):
    assert user.run("ask", "echo", "-", "--caller", "cron", stdin=TRICKY).stdout == f"cron asks:\n{TRICKY}\n"
    with user.api() as jobs, pytest.raises(BranchrunError, match=r"gave no answer \(agent\)"):
        jobs.ask("shell", "exit 1", "cron")

    assert "did you mean `echo`" in user.run("ask", "ecko", "x", code=2).stderr
    assert "cannot name a thread" in user.run("ask", "shell", "x", "--kind", "echo", code=2).stderr
    assert "cannot name a thread" in user.run("ask", "../x", "x", "--kind", "echo", code=2).stderr


def test_a_named_thread_remembers_and_takes_questions_in_turn(user, substrate):
    with user.api() as jobs:
        assert jobs.ask("Планер", "We ship on Friday.", kind="echo") == "We ship on Friday."

    askers = [user.start("ask", "планер", f"Question {name}?", "--caller", name) for name in "AB"]

    earlier, later = sorted((asker.communicate()[0] for asker in askers), key=len)
    assert "We ship on Friday." in earlier and earlier.count("asks:") == 1
    assert earlier.strip() in later and "A asks:\nQuestion A?" in later and "B asks:\nQuestion B?" in later
