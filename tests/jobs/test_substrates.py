"""One suite for both substrates: a job behaves the same wherever it runs."""

import json
import signal

import pytest

from tests.rig.user import until

pytestmark = pytest.mark.usefixtures("substrate")
TRICKY = (
    """it's "quoted" $(touch pwned) `id` ${{ secrets.X }} {{task_id}} {{task}} ::error::no ##[error]no 任务 $INPUT"""
)


def start_sleeper(user, *args):
    """A job that has done some work, and then waits with a child in a session of its own."""
    job = user.spawn("echo half > work.txt; echo begun; setsid sleep 600 & sleep 600", "--async", *args)
    until(lambda: "begun" in user.run("logs", job).stdout)
    return job


def test_a_job_ends_done_and_leaves_its_record(user, substrate):
    ran = user.run("spawn", "--kind", "shell", "echo hello; echo aside >&2", "--result-file", "copy.json")
    [job] = ran.lines

    assert user.run("status", job[:6]).stdout == user.run("status", "--id", job).stdout == "done\n"
    assert user.run("result", job).stdout == user.run("logs", job).stdout == "hello\n"
    assert user.run("logs", job, "--stderr").stdout == "aside\n"
    result = user.result(job)
    assert (result["task_id"], result["substrate"], result["exit_code"], result["reason"]) == (job, substrate, 0, None)
    assert result["usage"]["budget_tokens"] == 0
    assert bool(result["run_url"]) == (substrate == "gha")
    folder = user.home / "subagents" / job
    assert {"job.json", "task.txt", "prompt.txt", "events.jsonl", "claim.json", "README.md"} <= {
        p.name for p in folder.iterdir()
    }
    assert (
        json.loads((folder / "result.json").read_text())
        == json.loads((user.project / "copy.json").read_text())
        == result
    )
    assert [line["status"] for line in user.ledger() if line["status"] in ("done", "failed")] == ["done"]


def test_a_failing_program_fails_the_job(user):
    job = user.spawn("echo oops >&2; exit 3", code=1)

    assert user.state(job) == "failed/agent"
    assert user.result(job)["exit_code"] == 3
    assert "oops" in user.run("result", job, code=1).stderr
    assert user.run("wait", job, code=1).lines == [f"{job} failed"]


def test_a_timeout_keeps_the_work(user):
    job = user.spawn("echo half > work.txt; sleep 600", "--timeout", 2, code=1)

    assert user.state(job) == "failed/timeout"
    assert user.result(job)["files_changed"] == ["work.txt"]


def test_a_large_and_tricky_task_arrives_as_text(user):
    user.write(user.config / "kinds/echo.yaml", "binary: cat\nprompt_template: '{{task_id}}|{{task}}'\n")
    task = TRICKY + "\n" + "x" * 1_000_000

    job = user.run("spawn", "--kind", "echo", "-", stdin=task).stdout.strip()

    assert user.result(job)["output"] == f"{job}|{task}"
    assert user.result(job)["files_changed"] == []


def test_a_missing_key_fails_before_anything_is_installed(user):
    job = user.spawn("anything", "--hold", "--async", kind="writer")  # Or a local spawn would be refused.
    user.run("approve", job)
    user.run("wait", job, code=1)

    result = user.result(job)
    assert (result["reason"], result["usage"]["budget_tokens"]) == ("auth", 0)
    assert "ANTHROPIC_API_KEY" in result["summary"]
    assert not list(user.home.glob("tools/*"))


def test_a_failed_install_leaves_a_result(user):
    user.write(user.config / "kinds/odd.yaml", "binary: no-such-program\ninstall: echo broken; false\n")

    assert user.state(user.spawn("anything", kind="odd", code=1)) == "failed/install"


def test_the_same_id_and_input_is_the_same_job(user):
    assert user.spawn("echo $RANDOM$RANDOM", "--id", "once") == "once"
    first = user.result("once")

    assert user.spawn("echo $RANDOM$RANDOM", "--id", "once") == "once"
    assert user.result("once") == first
    assert "differs in the task" in user.run("spawn", "--kind", "shell", "--id", "once", "echo else", code=2).stderr


def test_cancel_stops_a_running_job_and_keeps_its_work(user):
    job = start_sleeper(user)
    assert user.run("result", job, code=8).stdout == ""
    assert user.run("wait", job, "--timeout", 0, code=8).lines == [f"{job} running"]

    assert user.run("cancel", job, "--json").json[0]["reason"] == "cancelled"

    assert user.result(job)["files_changed"] == ["work.txt"]
    assert "Cancelled by" in user.result(job)["summary"]
    assert user.run("logs", job).stdout == "begun\n"


def test_a_forced_cancel_ends_a_job_that_ignores_signals(user):
    job = user.spawn("trap '' TERM INT; echo begun; while :; do sleep 1; done", "--async")
    until(lambda: "begun" in user.run("logs", job).stdout)

    user.run("cancel", "--all", "--force")

    assert user.state(job) == "failed/cancelled"


def test_ctrl_c_only_detaches(user):
    waiter = user.start(
        "spawn", "--kind", "shell", "sleep 600", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    job = waiter.stdout.readline().strip()
    assert any("running" in line for line in waiter.stderr)

    waiter.send_signal(signal.SIGINT)

    assert f"branchrun wait {job}" in waiter.communicate()[1]
    assert waiter.returncode == 130
    assert user.state(job) == "running"


def test_following_a_log_prints_each_line_once(user):
    job = user.spawn("for n in 1 2 3; do echo line $n; sleep 0.7; done", "--async")

    assert user.run("logs", job, "--follow").lines == ["line 1", "line 2", "line 3"]


def test_a_held_job_waits_for_a_decision(user):
    yes, no = (user.spawn("echo ran", "--hold", "--async") for _ in range(2))
    user.run("poll")
    assert user.state(yes) == "queued/approval"

    user.run("approve", yes, "--note", "fine")
    user.run("reject", no, "--note", "too risky: sk-made-up-0123", env={"OPENAI_API_KEY": "sk-made-up-0123"})

    user.run("wait", yes)
    events = [json.loads(line) for line in (user.home / "subagents" / yes / "events.jsonl").read_text().splitlines()]
    assert [(e["by"] in ("octo", "tester"), e["detail"]) for e in events if e["type"] == "approved"] == [(True, "fine")]
    assert user.state(no) == "failed/cancelled"
    assert "too risky: ***" in user.result(no)["summary"]
    assert user.result(no)["started_at"] is None
    assert "not held" in user.run("approve", no, code=2).stderr


def test_a_later_job_gets_the_answer_and_the_changes(user):
    first = user.spawn("sleep 1; echo one > a.txt; echo '$(touch pwned) \"x\"'", "--async")
    second = user.spawn('cat a.txt; echo "got $INPUT"', "--after", first[:6])

    assert user.result(second)["output"] == 'one\ngot $(touch pwned) "x"\n'
    assert user.result(second)["files_changed"] == ["a.txt"]


def test_retry_resumes_from_the_failed_job(user):
    first = user.spawn("sleep 3; echo slow", "--timeout", 1, "--async")
    second = user.spawn("echo after $INPUT", "--after", first, code=1)
    assert user.state(second) == "failed/dependency"

    again_first, again_second = user.run("retry", second, "--timeout", 60).lines

    assert (user.entry(again_first)["retry_of"], user.entry(again_second)["retry_of"]) == (first, second)
    assert user.result(again_second)["output"] == "after slow\n"
    assert user.state(first) == "failed/timeout"


def test_rm_cancels_and_leaves_the_result_readable(user):
    job = start_sleeper(user, "--id", "gone")

    user.run("rm", job)

    assert not (user.home / "subagents" / job).exists()
    assert (user.entry(job)["commit"], user.result(job)["reason"]) == (None, "cancelled")
    assert "never used twice" in user.run("spawn", "--kind", "shell", "--id", "gone", "true", code=2).stderr


def test_a_batch_keeps_to_max_parallel_and_runs_only_once(user):
    user.write("batch.jsonl", "".join(json.dumps({"task": f"echo {n}"}) + "\n" for n in range(3)))
    command = ("spawn", "--kind", "shell", "--batch", "batch.jsonl", "--group", "three", "--max-parallel", 1)

    ids = user.run(*command).lines

    results = user.run("result", "--group", "three", "--json").json
    assert [(result["task_id"], result["output"]) for result in results] == [
        (job, f"{n}\n") for n, job in enumerate(ids)
    ]
    assert (
        results[0]["finished_at"] <= results[1]["started_at"] and results[1]["finished_at"] <= results[2]["started_at"]
    )
    user.write("batch.jsonl", "".join(json.dumps({"task": f"echo {n}"}) + "\n" for n in range(4)))
    assert user.run(*command).lines[:3] == ids
    assert user.run("result", "--group", "three", "--json").json[:3] == results
    assert len(user.run("result", "--group", "three", "--out", "saved").lines) == 4
    assert (user.project / "saved" / ids[2] / "answer.md").read_text() == "2\n"


def test_a_job_cannot_spawn_jobs(user):
    job = user.spawn("branchrun spawn --kind shell true", code=1)

    assert user.result(job)["exit_code"] == 3
    assert "refusing to recurse" in user.run("spawn", "x", env={"BRANCHRUN_JOB_ID": job}, code=3).stderr
