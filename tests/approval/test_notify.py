"""Notifications, sent by the real Apprise to a server on loopback."""

import json
import sys
from datetime import timedelta

import pytest

from dispatcher.features.approval.news import end_of, expired, untold
from runner.contract.base import now
from runner.contract.notify import split_urls
from tests.jobs.test_group_table import NOON, failed, held, job
from tests.rig.server import Handler, LoopbackServer
from tests.rig.user import until


@pytest.fixture
def inbox(user):
    messages = []

    class Inbox(Handler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path == "/inbox":
                messages.append(f"{message['title']}\n{message['message']}")
            self.send_response(200 if self.path == "/inbox" else 404)
            self.send_header("Content-Length", "0")
            self.end_headers()

    server = LoopbackServer(Inbox)
    user.env["BRANCHRUN_NOTIFY"] = server.url.replace("http", "json") + "/inbox"
    yield messages
    server.stop()


def test_a_hold_and_a_failure_are_told_once_with_nobody_waiting(user, inbox):
    waiting = user.spawn("echo 任务", "--hold", "--async")
    user.run("poll")
    user.run("reject", waiting)
    broken = user.spawn("echo oops >&2; exit 3", "--async")
    until(lambda: len(inbox) > 1)
    (user.home / "queue/tasks.jsonl").unlink()
    user.run("poll")

    first, second = inbox
    assert f"job {waiting} waits for approval" in first and "任务" in first and f"branchrun approve {waiting}" in first
    assert f"job {broken} failed (agent)" in second and "oops" in second


@pytest.mark.whole
def test_other_homes_repeat_nothing_and_skip_old_failures(user, github, state, new_user, inbox):
    def poll_from_a_new_home(hours_later=0):
        with new_user(**github.env(), BRANCHRUN_NOTIFY=user.env["BRANCHRUN_NOTIFY"]).api() as jobs:
            jobs.service.clock = lambda: now() + timedelta(hours=hours_later)
            jobs.poll()

    user.spawn("true", "--substrate", "gha", "--hold", "--async")
    broken = user.spawn("exit 1", "--substrate", "gha", "--async")
    state.runs[0].start().wait()

    poll_from_a_new_home(hours_later=2)
    assert len(inbox) == 1 and inbox[0].endswith("/issues/1")
    poll_from_a_new_home()
    assert len(inbox) == 2 and f"/tree/job/{broken}" in inbox[1]
    user.run("poll")
    assert len(inbox) == 2


def test_a_url_that_fails_is_a_notice_without_the_url(user, inbox, monkeypatch):
    good = user.env["BRANCHRUN_NOTIFY"]
    user.env["BRANCHRUN_NOTIFY"] = json.dumps(["nonsense://hunter2", good + "/hunter2", good])
    spawn = ("spawn", "--kind", "shell", "--hold", "--async", "true")

    said = user.run(*spawn).stderr

    assert "URL 1 of" in said and "URL 2 of" in said and "hunter2" not in said
    assert len(inbox) == 1
    monkeypatch.setitem(sys.modules, "apprise", None)
    assert "pip install apprise" in user.run(*spawn).stderr


@pytest.mark.parametrize("between", ["\n", "\r\n\n", ",", " , ", " "])
def test_one_secret_holds_several_urls(between):
    urls = ["mailto://me:pw@example.test?to=a@example.test,b@example.test", "tgram://1:x/2"]

    assert split_urls(between.join(urls) + "\n") == urls
    assert split_urls(" \n") == []


def test_a_group_tells_of_its_first_failure_and_leaves_the_others_to_its_summary():
    notified = {}

    def told(*jobs, end=None):
        new = untold(notified, jobs, {"g": job(end).ts_utc} if end else {})
        notified.update(new.keys)
        return [*(entry.id for entry in new.jobs), *new.groups]

    first, second, last, retry = (failed(number, "agent") for number in range(1, 5))
    queued = [failed(number, "agent").model_copy(update={"group": "queue"}) for number in (5, 6)]
    assert told(first) == ["j1"]
    assert told(first, second, held(9)) == ["j9"]
    assert told(last, end=3) == ["g"]
    assert told(first, second, last, end=3) == []
    assert (told(retry), told(retry, end=4)) == (["j4"], ["g"])
    assert (told(queued[0]), told(*queued)) == (["j5"], ["j6"])
    assert expired(notified, NOON + timedelta(days=2)) == []
    assert notified.keys() - expired(notified, NOON + timedelta(days=8)) == {"held/j9"}


@pytest.mark.parametrize(
    ("other", "hours_later", "ends_with"),
    [
        (failed(2, "agent"), 20, 2),
        (failed(2, "agent"), 25, None),
        (held(2), 1, None),
        (job(2, due=True), 1, None),
        (job(2, due=True), 3, 2),
        (job(2, lead="j1"), 1, 1),
        (job(2, every=60, round=2), 1, 1),
        (job(3), 1, 1),
        (held(3), 1, 1),
        (job(3, status="running"), 1, None),
    ],
)
def test_a_group_ends_with_the_last_job_that_a_person_started(other, hours_later, ends_with):
    end = end_of([job(1), other], {"j3"}, NOON + timedelta(hours=hours_later))

    assert end == (ends_with and job(ends_with).ts_utc)


@pytest.mark.whole
def test_a_local_group_has_one_summary_and_another_after_a_retry(user, inbox):
    user.write("batch.jsonl", "".join(json.dumps({"task": f"exit {code}"}) + "\n" for code in (1, 2, 0)))
    batch = ("--kind", "shell", "--batch", "batch.jsonl", "--group", "night", "--max-parallel", "1", "--async")
    first, second, _ = user.run("spawn", *batch).lines
    until(lambda: len(inbox) > 1 and not user.processes())
    user.run("poll")

    failure, summary = inbox
    assert f"job {first} failed" in failure and "left to the group's summary" in failure
    assert "group night has ended\n3 items: 1 done, 2 failed. 2 need a person." in summary
    assert f"exit 2 failed (agent): `branchrun retry {second}`" in summary
    user.run("retry", first, code=1)
    until(lambda: not user.processes())
    assert len(inbox) == 3 and "3 items" in inbox[2]


def test_no_job_can_ask_for_the_urls(user, inbox):
    assert "No job gets" in user.run("spawn", "--kind", "shell", "--env", "BRANCHRUN_NOTIFY", "true", code=2).stderr


def test_the_workflows_notify_once_and_show_no_url(user, github, state, inbox):
    def poll():
        run = github.trigger(state, "branchrun-poll.yml", "schedule").wait()
        assert run.conclusion == "success", run.log

    github.mode, url = "direct", user.env.pop("BRANCHRUN_NOTIFY")
    stored = user.run("secrets", "set", "BRANCHRUN_NOTIFY", stdin=f"{url}\n{url}/hunter2\n")
    assert stored.stderr == "Stored BRANCHRUN_NOTIFY.\n"
    user.write("batch.jsonl", "".join(json.dumps({"task": f"env; exit {code}"}) + "\n" for code in (1, 2, 0)))
    user.run("spawn", "--kind", "shell", "--batch", "batch.jsonl", "--group", "night", "--substrate", "gha", "--async")
    github.wait_idle()
    [summary] = [message for message in inbox if "has ended" in message]
    assert "1 done, 2 failed" in summary and "/blob/ledger/groups/" in summary and len(inbox) <= 2

    inbox.clear()
    waiting = user.spawn("true", "--substrate", "gha", "--hold", "--async")
    poll()
    tip = state.tip("announced")
    poll()
    assert [message.partition("\n")[0] for message in inbox] == [f"branchrun: job {waiting} waits for approval"]
    assert state.tip("announced") == tip and state.git("rev-list", "--count", "announced").strip() == "1"
    logs = "".join(run.log for run in state.runs)
    assert "URL 2 of" in logs and "hunter2" not in logs + state.git("log", "--all", "--patch")
