"""`resume`, with scripts for agents."""

import json

import pytest

from tests.rig.user import until

# It does one more step each time, and hangs until it has done both.
STEPWISE = (
    "echo step >> log.txt; echo $$ > $BRANCHRUN_OUTPUT/$(wc -l < log.txt); test $(wc -l < log.txt) = 2 || sleep 99"
)


@pytest.mark.in_ci("local")
@pytest.mark.slow
def test_a_chain_goes_on_from_the_work_of_its_stopped_step(user, substrate):
    batch = [
        {"id": "tests", "task": "echo expected > spec.txt; touch log.txt"},
        {"id": "work", "task": STEPWISE, "after": ["tests"], "timeout": 2, "protect": ["spec.txt"]},
        {"id": "report", "task": "cat spec.txt log.txt", "after": ["work"]},
    ]
    file = user.write("batch.jsonl", "\n".join(map(json.dumps, batch)))
    user.run("spawn", "--kind", "shell", "--batch", file, code=1)
    assert "`branchrun resume work`" in user.result("work")["summary"]
    assert "Resume the one that it waited for" in user.run("resume", "report", code=2).stderr

    work, report = user.run("resume", "work", "--timeout", 60).lines

    assert user.result(report)["output"] == "expected\nstep\nstep\n"
    assert user.result(work)["output_files"] == ["1", "2"]
    assert f"Job {report} has taken over from job report, and is done" in user.run("result", "report", code=1).stderr
    assert f"Job {work} is done" in user.run("resume", "work", code=2).stderr


def test_two_resumes_at_once_start_one_job(user):
    first = user.spawn("exit 1", code=1)

    racers = [user.start("resume", first, "--hold", "--async") for _ in range(2)]

    for racer in racers:
        racer.communicate()
    assert len(user.run("list", "--json").json) == 2


def test_a_cancel_names_resume_once_the_job_has_started(user):
    waiting = user.spawn("echo at last", "--hold", "--async")
    running = user.spawn("echo so far > a.txt; echo up; sleep 99", "--async")
    until(lambda: user.run("logs", running).stdout)
    assert "is still running" in user.run("resume", running, code=8).stderr

    user.run("cancel", waiting, running)

    assert [user.result(job)["summary"].count("branchrun resume") for job in (waiting, running)] == [0, 1]
    assert user.state(user.run("resume", waiting, "--async").stdout.strip()) == "queued/approval"


def test_a_question_is_for_continue(user):
    asks = 'echo \'{"status": "question", "question": "Which port?"}\''
    first = user.spawn(asks, "--verify", "false", "--fix-rounds", 2, code=1)
    result = user.result(first)
    assert (result["reason"], result["summary"], result["verification"]) == ("question", "Which port?", None)

    assert f"branchrun continue {first} ANSWER" in user.run("wait", first, code=1).stderr
    assert f"branchrun continue {first} ANSWER" in user.run("resume", first, code=2).stderr


def test_an_earlier_round_is_not_resumed_beside_a_later_one(user):
    first = user.spawn("exit 1", code=1)
    second = user.run("continue", first, "true").stdout.strip()

    assert f"moved on to round 2, job {second}" in user.run("resume", first, code=2).stderr


def test_a_job_is_not_resumed_beside_its_retry_but_again_once_its_resume_is_removed(user):
    first = user.spawn("echo try >> log.txt; test $WORKS = yes", "--env", "WORKS=no", code=1)
    [second] = user.run("resume", first, code=1).lines
    user.run("rm", second)

    [third] = user.run("resume", first, code=1).lines
    [again] = user.run("retry", first, "--env", "WORKS=yes").lines

    assert f"Job {third} has taken over" in user.run("result", first, code=1).stderr
    assert user.run("diff", third).lines[-2:] == ["+try", "+try"]
    assert f"Job {again} is done" in user.run("resume", first, code=2).stderr


def test_a_chain_goes_on_once_its_question_is_answered(user):
    asks = 'echo draft > $BRANCHRUN_OUTPUT/draft; echo \'{"status": "question", "summary": "Which?"}\''
    batch = [{"id": "asks", "task": asks}, {"id": "reads", "task": "cat port.txt", "after": ["asks"]}]
    file = user.write("batch.jsonl", "\n".join(map(json.dumps, batch)))
    user.run("spawn", "--kind", "shell", "--batch", file, code=1)

    answer = user.run("continue", "asks", "echo 8080 > port.txt")
    [reads] = user.run("resume", "reads").lines

    assert "`branchrun resume reads`" in answer.stderr
    assert user.result(answer.lines[0])["output_files"] == ["draft"]
    assert user.result(reads)["output"] == "8080\n"


@pytest.mark.parametrize(("options", "reason"), [((), "agent"), (("--verify", "false"), "verify")])
def test_an_agent_that_wraps_up_half_way_is_to_be_resumed(user, options, reason):
    user.write(user.config / "kinds/parrot.yaml", "binary: head\nargs: [-n1]\n")

    job = user.spawn('{"status": "partial", "summary": "Half."}', *options, kind="parrot", code=1)

    result = user.result(job)
    assert (result["reason"], result["resumable"]) == (reason, True)
    assert "only part of the task: Half." in result["summary"] and f"branchrun resume {job}" in result["summary"]
