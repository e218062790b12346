"""Rounds that a poll starts by itself."""

import os
from datetime import timedelta

import pytest

from runner.contract.base import now
from tests.pulls.conftest import APP

FIRST = "DO: echo one > new.txt"


def test_each_cue_starts_one_round_with_one_reply_until_the_rounds_are_used_up(story, user):
    job = story.spawn(FIRST, "--follow-up", 3, "--verify", "test -e new.txt")
    app, pull = story.app, story.pull
    app.add_comment(pull, "/branchrun\nDO: touch evil.txt", user="rita")
    app.add_review(pull, "CHANGES_REQUESTED", "DO: touch evil.txt", user="stranger")
    app.add_comment(pull, "I wonder whether /branchrun works", user="wanda")
    assert story.poll() == []

    app.add_review(
        pull,
        "CHANGES_REQUESTED",
        "",
        user="wanda",
        comments=[{"path": "new.txt", "line": 1, "body": "DO: echo two >> new.txt"}],
    )
    [second] = story.poll()
    assert "evil" not in story.task(second) and story.poll() == []
    assert story.head in story.replies()[0] and "2 more rounds" in story.replies()[0]

    app.add_check(story.head, "test", "failure", log="DO: echo three >> new.txt")
    app.add_comment(pull, "/branchrun\r\nDO: echo four >> other.txt\r\nSAY summary: /branchrun again")
    [third] = story.poll()
    assert (story.read("new.txt"), story.read("other.txt")) == ("one\ntwo\nthree", "other\nfour")

    app.add_status(story.head, "failure", "ci/lint", "DO: rm new.txt")
    [fourth] = story.poll()
    assert user.state(fourth) == "failed/verify" and "Nothing was pushed. That was the last" in story.replies()[2]

    app.add_comment(pull, "/branchrun once more")
    assert story.poll() == [] and len(story.replies()) == len(story.commits()) == 3
    assert [user.entry(each)["reserved_on"] is not None for each in (job, second, third, fourth)] == [True] * 4


@pytest.mark.parametrize("end", ["merge", "close"])
@pytest.mark.whole
def test_a_merge_or_a_close_ends_it(local, user, github, end):
    job = local.spawn(FIRST, "--follow-up", 3)
    assert user.run("gc", "--done-days", 0, "--json").json == []
    local.app.add_comment(local.pull, "/branchrun more")
    getattr(local.app, end)(local.pull)

    assert local.poll() == [] and user.entry(job)["follow_up"] == 0

    github.requests.clear()
    user.run("poll")
    assert not [request for request in github.requests if APP in request.path]


@pytest.mark.whole
def test_a_poll_keeps_the_holds_and_the_budget_of_the_home_that_spawned(hosted, user):
    user.env["BRANCHRUN_HOLD_PATTERNS"] = "deploy"
    hosted.spawn(FIRST, "--follow-up", 3)
    del user.env["BRANCHRUN_HOLD_PATTERNS"]
    hosted.app.add_comment(hosted.pull, "/branchrun deploy it")
    [held] = hosted.poll()
    assert user.state(held) == "queued/approval"

    user.run("budget", "--set-limit", 150, "--substrate", "gha")
    user.run("approve", held)
    assert user.state(held) == "queued/budget"


def test_a_writers_reply_to_a_stranger_waits_for_approval(local, user):
    local.spawn(FIRST, "--follow-up", 3)
    thread = local.app.add_line_comment(local.pull, "new.txt", 1, "Rename it", user="stranger")
    local.app.add_line_comment(local.pull, "new.txt", 1, "/branchrun yes", user="wanda", reply_to=thread)

    [held] = local.poll()

    assert user.state(held) == "queued/approval" and "> Rename it" in local.task(held)
    assert f"branchrun approve {held}" in local.pull["comments"][-1]["body"]


def test_a_reply_whose_answer_was_lost_is_not_posted_again(local, user, github):
    local.spawn(FIRST, "--follow-up", 3)
    for arrives in (True, False):
        local.app.add_comment(local.pull, "/branchrun what does it do?")
        github.fail("POST", "/issues/1/comments$", 502, after=arrives)
        [job] = local.poll()
        user.run("poll")
        assert (len(local.replies()), user.entry(job)["due"]) == (1, not arrives)

    with user.api() as jobs:
        jobs.service.clock = lambda: now() + timedelta(minutes=3)
        jobs.poll()

    assert (len(local.replies()), user.entry(job)["due"], user.entry(job)["pr_error"]) == (2, False, None)


@pytest.mark.timeout(900)
@pytest.mark.whole
def test_an_idle_poll_makes_only_conditional_requests(hosted, user, github):
    """The poll workflow starts with an empty home, open pull requests and one connected repo, and pushes nothing."""
    size = 50 if os.environ.get("WHOLE_TABLES") else 3
    tasks = user.write("tasks.jsonl", "".join(f'"DO: touch {number}"\n' for number in range(size)))
    user.run("spawn", "--kind", "scribe", "--repo", APP, "--batch", tasks, "--follow-up", 1, "--pack", 50)
    user.run("connect", APP, "--kind", "scribe")
    github.wait_idle(600)
    hosted.app.add_line_comment(hosted.app.pulls[0], "0", 1, "Nice", user="wanda")
    hosted.poll()
    before = hosted.state.git("for-each-ref")
    github.requests.clear()

    github.trigger(hosted.state, "branchrun-poll.yml", "schedule").wait()

    asked = [request for request in github.requests if request.kind != "fetch" or APP in request.path]
    assert len(hosted.app.pulls) == size and len(asked) == 5 * size + 1
    assert {(request.method, request.status) for request in asked} == {("GET", 304)}
    assert hosted.state.git("for-each-ref") == before
    hosted.app.add_check(hosted.app.tip(hosted.app.pulls[1]["head"]), "test", "failure")
    assert len(hosted.poll()) == 1


@pytest.mark.whole
def test_a_poll_builds_on_no_cancelled_round_and_no_refused_workflow(local, user):
    job = local.spawn(FIRST, "--follow-up", 5)
    user.run("reject", local.go_on(job, "DO: rm poem.txt", "--hold", "--async"))
    local.app.add_comment(local.pull, "/branchrun\nDO: mkdir -p .github/workflows; touch .github/workflows/a.yml")
    assert local.poll() == []

    user.run("approve", again := local.go_on(job, "Go on", "--async"))
    user.run("wait", again)
    local.rest()
    local.poll()
    assert "--allow-workflows" in local.replies()[0] and "has moved on" in user.run("retry", again, code=2).stderr
    local.app.add_comment(local.pull, "/branchrun\nDO: touch more.txt")
    assert local.poll() == []

    user.run("pr", user.run("list", "--json").json[-1]["id"], "--allow-workflows")
    assert len(local.poll()) == 1 and local.read("more.txt") == ""


@pytest.mark.whole
def test_a_check_that_lets_a_job_be_done_hands_the_pull_request_to_its_thread(local, user):
    crashed = local.spawn("DO: touch b; exit 1", "--pr", code=1)
    user.run("verify", crashed, "--verify", "test -e b")
    assert not local.app.pulls

    job = local.spawn("DO: touch b", "--follow-up", 1, "--verify", "test -e a", code=1)
    [check] = user.run("verify", job, "--verify", "test -e b").lines

    assert [user.entry(each)["follow_up"] for each in (job, check)] == [1, 0] and local.status().startswith("success")


@pytest.mark.whole
def test_failed_work_is_pushed_only_by_who_asks_for_it(local, user):
    job = local.spawn(f"{FIRST}\nSAY description: The account.", "--follow-up", 5, "--verify", "test -e new.txt")
    local.app.add_comment(local.pull, "/branchrun\nDO: rm poem.txt\nSAY status: failed")
    [failed] = local.poll()
    local.app.add_comment(local.pull, "Never mind.\n\n/branchrun\nDO: touch note.txt")
    local.poll()
    assert local.read("poem.txt") and local.read("note.txt") == ""

    local.go_on(job, "DO: rm other.txt; exit 1", code=1)
    local.app.commit({"base.txt": "x"})
    assert "stay behind" in user.run("continue", job, "--rebase").stderr
    assert (local.read("other.txt"), local.read("base.txt")) == ("other", "x")
    assert failed in user.run("gc", "--failed-days", 0, "--dry-run").stderr

    local.rest()
    local.app.add_comment(local.pull, "/branchrun\nSAY words: Because.\nSAY description: Nothing to do.")
    local.poll()
    assert "Because." in local.replies()[-1] and local.pull["body"].split("\n")[2] == "The account."


@pytest.mark.whole
def test_a_restored_copy_of_a_thread_does_not_answer_a_comment_again(local, user, new_user, state):
    local.spawn(FIRST, "--follow-up", 3)
    user.run("backup")
    other = new_user(**local.github.env())
    other.run("restore")
    local.app.add_comment(local.pull, "/branchrun\nDO: touch more.txt")
    local.poll()

    assert "Another home" in other.run("poll").stderr and len(other.run("list", "--json").json) == 1
