"""Deciding held gha jobs from a phone."""

import json
from datetime import timedelta

import cmarkgfm
import pytest

from dispatcher.features.approval.comment import Verdict, read_verdict
from dispatcher.spawn.request import Request
from dispatcher.spawn.submit import spawn
from runner.contract.base import now
from tests.rig.github.access import EVERYTHING
from tests.rig.user import STATE_REPO

TRICKY = "echo 'ran ``` @someone #1 <img src=x> ![a](b) ${{ secrets.X }}'"


def hold(user, task="true", *args, **options):
    return user.run("spawn", "--kind", "shell", "--substrate", "gha", "--hold", "--async", *args, task, **options)


def comment(github, issue, login, text, mode="direct", *, association="NONE", fails=False):
    state = github.repos[STATE_REPO]
    state.add_comment(issue, text, login)
    event = {
        "action": "created",
        "issue": {"number": issue["number"], "body": issue["body"], "user": {"login": issue["user"]}},
        "comment": {"body": text, "user": {"login": login}, "author_association": association},
        "sender": {"login": login},
    }
    run = github.trigger(state, "branchrun-approve.yml", "issue_comment", event, mode).wait()
    assert (run.conclusion == "failure") == fails, run.log
    return run


def job_runs(state):
    return [run for run in state.runs if run.workflow == "branchrun-job.yml"]


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("/approve", Verdict(True, None)),
        (" \r\n/APPROVE\r\n", Verdict(True, None)),
        ("/Reject: too\r\nrisky 太贵", Verdict(False, "too risky 太贵")),
        ("/reject no\n\n> comment `/approve` to start", Verdict(False, "no")),
        ("/approve " + "x" * 60_000, Verdict(True, "x" * 500)),
        ("/approved", None),
        ("/approve?", None),
        ("do not /approve", None),
        ("> /approve", None),
    ],
    ids=range(9),
)
def test_a_verdict_is_the_first_word(text, verdict):
    assert read_verdict(text) == verdict


@pytest.mark.whole
def test_an_approvers_comment_starts_the_job_under_act(user, github, state):
    user.run("init", env={"BRANCHRUN_APPROVERS": "mona"})
    job = hold(user, TRICKY).stdout.strip()
    [issue] = state.issues
    page = cmarkgfm.github_flavored_markdown_to_html(issue["body"])
    assert "@mona" in page and "<img" not in page
    assert "<code>echo 'ran ``` @someone #1 &lt;img src=x&gt;" in page

    assert "no approver" in comment(github, issue, "octo", "/approve").log
    run = comment(github, issue, "Mona", "/APPROVE $(echo x) ${{ github.token }}\r\n", "act")

    assert f"Mona approved {job}" in run.log
    [started] = job_runs(state)
    assert issue["state"] == "closed"
    assert issue["comments"][-1]["body"] == "Approved by `Mona`: `$(echo x) ${{ github.token }}`"
    started.start().wait()
    assert user.result(job)["output"].startswith("ran ```")
    assert (len(state.issues), len(issue["comments"])) == (1, 3)


def test_one_issue_decides_a_group_and_nothing_else(user, github, state):
    user.write("batch.jsonl", "".join(json.dumps({"task": f"echo {n} " + "x" * 3000}) + "\n" for n in range(30)))
    ids = hold(user, "batch.jsonl", "--group", "many", "--batch").lines
    later = hold(user, "echo later", "--group", "many").stdout.strip()
    issue, second = state.issues
    assert issue["title"] == "Approve 30 jobs of group `many`"
    assert "The task goes on" in issue["body"] and "more did not fit here" in issue["body"]
    copy = state.add_issue(second["title"], second["body"], "stranger")

    assert comment(github, issue, "octo", "Looks fine").conclusion == "skipped"
    assert "no approver" in comment(github, issue, "stranger", "/approve").log
    assert "No held job" in comment(github, copy, "octo", "/approve").log
    assert [one["user"] for one in issue["comments"]] == ["octo", "stranger"]
    assert "No held job" in copy["comments"][-1]["body"]
    comment(github, issue, "octo", "/reject too many")

    states = {entry["id"]: entry["reason"] for entry in user.run("list", "--json").json}
    assert states == {**dict.fromkeys(ids, "cancelled"), later: "approval"}
    assert issue["comments"][-1]["body"] == "Rejected by `octo`: `too many`"
    assert [one["state"] for one in state.issues] == ["closed", "open", "open"]
    assert not job_runs(state)

    user.run("cancel", later)

    assert (second["state"], second["comments"][0]["body"]) == ("closed", "Cancelled by `octo`.")


def replies(issue):
    return [one["body"] for one in issue["comments"] if one["user"] == "github-actions[bot]"]


def test_a_comment_that_fails_gets_the_cause_and_the_next_step(user, github, state):
    job = hold(user).stdout.strip()
    [issue] = state.issues
    state.commit({"branchrun/config.yaml": "approvers: [unclosed"})
    comment(github, issue, "octo", "/approve", association="OWNER", fails=True)
    [reply] = replies(issue)
    assert "branchrun/config.yaml" in reply and "comment again" in reply

    state.commit({"branchrun/config.yaml": None})
    state.disabled.add("branchrun-job.yml")
    comment(github, issue, "octo", "/approve", fails=True)

    assert "disabled" in replies(issue)[-1] and f"`branchrun retry {job}`" in replies(issue)[-1]


@pytest.mark.whole
def test_an_approval_whose_dispatch_is_refused_gets_a_reply(user, github, state):
    job = hold(user).stdout.strip()
    github.fail("POST", "/dispatches$", 403, times=None, message="Resource not accessible by integration")

    comment(github, state.issues[0], "octo", "/approve", fails=True)

    assert "not accessible" in replies(state.issues[0])[-1] and f"`{job}` stays queued" in replies(state.issues[0])[-1]


def test_a_failed_set_up_gets_a_plain_reply_but_not_for_a_stranger(github, state):
    issue = state.add_issue("Approve", "", "octo")
    github.fail("GET", "info/refs", 403, times=None)

    comment(github, issue, "stranger", "/approve", "act", fails=True)
    assert replies(issue) == []
    run = comment(github, issue, "mona", "/reject", "act", association="COLLABORATOR", fails=True)

    [reply] = replies(issue)
    assert f"/actions/runs/{run.id}) failed in its set-up" in reply and "`branchrun reject`" in reply
    assert [conclusion for _, conclusion in run.machine.steps] == ["failure", "skipped", "skipped", "success"]


@pytest.mark.whole
def test_a_colleague_who_is_no_approver_is_told_so(user, github, state):
    job = hold(user).stdout.strip()

    comment(github, state.issues[0], "mona", "/approve", association="MEMBER")

    assert "no approver" in replies(state.issues[0])[0] and user.state(job) == "queued/approval"


def test_the_poll_workflow_makes_up_for_a_token_without_the_permission(user, github, state):
    user.env["GH_TOKEN"] = github.add_token(EVERYTHING | {"issues": "read"})
    ran = hold(user)
    assert "Issues: write" in ran.stderr and not state.issues
    github.requests.clear()
    user.run("poll")
    assert not [request for request in github.requests if request.path.endswith(("issues", "receive-pack"))]

    github.trigger(state, "branchrun-poll.yml", "workflow_dispatch").wait()
    [issue] = state.issues
    user.run("approve", ran.stdout.strip())
    assert issue["state"] == "open"
    github.trigger(state, "branchrun-poll.yml", "workflow_dispatch").wait()

    assert (len(state.issues), issue["state"], len(issue["comments"])) == (1, "closed", 1)


def test_a_poll_mends_an_announcement_that_was_cut_short(user, github, state, new_user):
    def asks():
        return [ask["issue"] for ask in json.loads(state.read("announced", "announced.json"))["asks"].values()]

    github.fail("POST", "/issues$", 502, after=True)
    hold(user)
    assert (len(state.issues), asks()) == (1, [None])
    new_user(**github.env()).run("poll")
    assert (len(state.issues), asks()) == (1, [1])

    github.fail("POST", "/issues$", 502)
    job = hold(user).stdout.strip()
    user.run("poll")
    assert len(state.issues) == 1, "its maker might still be at work"
    with user.api() as jobs:
        jobs.service.clock = lambda: now() + timedelta(minutes=3)
        jobs.poll()
    assert job in state.issues[1]["title"] and asks() == [1, 2]

    github.fail("POST", "/issues$", 502, after=True)
    hold(user)
    state.issues[0]["body"] = state.issues[2]["body"]
    user.run("poll")
    assert asks() == [1, 2, None], "a copied mark binds no issue"


def test_the_issue_shows_the_task_and_not_its_description(user, state):
    with user.api() as jobs:
        spawn(jobs.service, [Request(task="echo real", words="Tidy up", kind="shell", substrate="gha", hold=True)])

    [issue] = state.issues
    assert "echo real" in issue["body"] and "/prompt.txt" in issue["body"] and "Tidy up" not in issue["body"]
