"""Kill the process that delivers a job, before and after each request that writes. Nothing may come twice, or never.

GitHub's side does the killing, while the request waits for its reply. So the points are those of the wire. Locally a
note is no request, but each lies between two that are.
"""

import re
from contextlib import suppress
from datetime import timedelta
from itertools import count

import psutil
import pytest

from runner.pages.pull import made_by
from tests.faults import saboteur
from tests.faults.test_sweeps import runner_env
from tests.pulls.conftest import APP, story  # noqa: F401
from tests.rig.probe import later
from tests.rig.user import STATE_REPO

OPTIONS = ("--verify", "test -s notes.txt", "--label", "bot")
ROUTES = {
    rf"/{APP}.git/git-receive-pack": "branch",
    rf"/{STATE_REPO}.git/git-receive-pack": "note",
    r"/pulls": "pull request",
    r"/pulls/\d+": "description",
    r"/labels": "labels",
    r"/statuses/\w+": "status",
    r"/comments": "comment",
}
# On `gha`. The notes are the comment's claim, that it is posted, that the work is taken, and what was seen.
WRITES = {
    "first job": ["branch", "pull request", "labels", "status", "note", "comment", "note", "note"],
    "round": ["branch", "description", "status", "note", "comment", "note", "note", "note"],
}
# Where a blind repeat would make two, or a claim is left with no comment.
SLICE = {
    "first job": [("after", "pull request")],
    "round": [("before", "comment"), ("after", "comment")],
}


def write_of(request):
    if request.kind == "push" or (request.kind == "rest" and request.method != "GET"):
        return next((name for route, name in ROUTES.items() if re.search(f"{route}$", request.path)), request.path)
    return None


class Sweep:
    def __init__(self, story, stage):  # noqa: F811
        self.story, self.user, self.github, self.app = story, story.user, story.github, story.app
        self.stage, self.is_hosted, self.numbers = stage, story.substrate == "gha", count()
        self.lines = []  # What the pull request's file should hold.
        if stage == "round":
            self.lines = ["start"]
            story.spawn("DO: echo start > notes.txt", "--follow-up", 20, *OPTIONS)
        self.github.mode = "manual"

    def next_job(self):
        """Bring a job to where one more command delivers it. Return that command."""
        self.line = f"line-{next(self.numbers)}"
        task, app = f"DO: echo {self.line} >> notes.txt", self.app
        if self.stage == "round":
            self.subject, self.lines, command = self.story.pull, [*self.lines, self.line], ["poll"]
            app.add_comment(self.subject, f"/branchrun\n{task}", user="wanda")
        else:
            self.subject, self.lines = app.add_issue("Take a note", task), [self.line]
            source = ("--from", "issue", f"{APP}#{self.subject['number']}")
            held = self.user.run("intake", *source, "--kind", "scribe", "--pr", "--post", *OPTIONS, code=8)
            command = ["approve", held.stdout.strip()]
        if not self.is_hosted:  # The saboteur's process is the runner too.
            return command
        self.user.run(*command)
        run = self.story.state.runs[-1]
        env = runner_env(self.user, self.github, run, REPO_TOKEN=self.story.token)
        saboteur.strike("runner", ["run"], env, self.user.project)
        run.set("completed", "success")
        return ["poll"]

    def env(self):
        """That of whoever delivers. A workflow has a new home each time, and its own token reaches no other repo."""
        if not self.is_hosted:
            return self.user.env
        own = self.github.add_token(login="github-actions[bot]", repos=[STATE_REPO])
        env = {"GITHUB_TOKEN": own, "GITHUB_REPOSITORY": STATE_REPO, "BRANCHRUN_STATE_REPO": STATE_REPO}
        env |= {"REPO_TOKEN": self.story.token, "BRANCHRUN_HOME": str(self.user.folder / f"home-{next(self.numbers)}")}
        return {name: value for name, value in self.user.env.items() if name != "GH_TOKEN"} | env

    def deliver(self, when=None, number=None):
        """Kill the next job's delivery before or after its n-th write. Return the writes that it has asked for."""
        command, writes = self.next_job(), []

        def meddle(request, is_done):
            if not (write := write_of(request)):
                return False
            if not is_done:
                writes.append(write)
            if (when, number) != ("after" if is_done else "before", len(writes) - 1):
                return False
            top = psutil.Process(process.pid)
            for victim in (top, *top.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    victim.kill()
            return True

        self.github.meddle = meddle
        process, _ = saboteur.start("branchrun", command, self.env(), self.user.project)
        process.join()
        self.github.meddle = lambda request, is_done: False
        assert process.exitcode == (-9 if when else 0), writes
        self.job = [*dict.fromkeys(line["id"] for line in self.user.ledger())][-1]  # `list` would poll, and deliver.
        return writes

    def poll(self, minutes=0):
        if self.is_hosted:
            self.github.clock_offset += timedelta(minutes=minutes)
            saboteur.strike("branchrun", ["poll"], self.env(), self.user.project)
        else:
            with later(self.user, minutes=minutes) as jobs:
                jobs.poll()

    def replies(self):
        return [text for text in self.story.replies(self.subject) if self.job in text]

    def check_pull_request(self):
        app = self.app
        branches = [
            name for name, tip in app.branches().items() if self.line in (app.read(tip, "notes.txt") or "").split()
        ]
        [pull] = [pull for pull in app.pulls if pull["head"] in branches]
        head = app.tip(pull["head"])
        assert len(branches) == 1 and app.read(head, "notes.txt").split() == self.lines
        assert int(app.git("rev-list", "--count", f"main..{head}")) == len(self.lines)
        assert made_by(self.job) in app.git("log", "-1", "--format=%B", head)
        assert pull["labels"] == ["bot"] and self.job in pull["body"]
        assert {status["state"] for status in app.statuses if status["sha"] == head} == {"success"}
        return pull

    def mend(self, how, owes_a_claimed_comment):
        if how == "pr":
            shown = self.user.run("pr", self.job, "--json").json
            assert shown["number"] == self.check_pull_request()["number"]
        self.poll()
        if owes_a_claimed_comment:  # For all that others know, its sender is still at it.
            assert not self.replies()
            self.poll(minutes=3)
        pull = self.check_pull_request()
        [reply] = self.replies()
        assert self.stage != "round" or f"Pushed {self.app.tip(pull['head'])}." in reply
        entry = self.user.entry(self.job)
        assert (entry["status"], entry["due"], entry["pr_error"]) == ("done", False, None)
        assert entry["pr_url"].endswith(f"/pull/{pull['number']}")


def sweep_over(story, stage, how, points):  # noqa: F811
    """Kill at those of the points that `points` picks, each time with a new job."""
    sweep = Sweep(story, stage)
    writes = [write for write in WRITES[stage] if sweep.is_hosted or write != "note"]
    comment = writes.index("comment")
    claimed = [("before", comment), *([("after", comment - 1)] if sweep.is_hosted else [])]
    for when, number in points(writes):
        print(f"{when} write {number}, {writes[number]}")
        assert sweep.deliver(when, number) == writes[: number + 1]
        sweep.mend(how, (when, number) in claimed)
    return sweep, writes


@pytest.mark.parametrize("stage", WRITES)
@pytest.mark.parametrize("substrate", ["gha"], indirect=True)
@pytest.mark.in_ci("first job")
def test_a_kill_where_a_repeat_would_make_two(story, stage):  # noqa: F811
    sweep_over(story, stage, "poll", lambda writes: [(when, writes.index(write)) for when, write in SLICE[stage]])


@pytest.mark.parametrize("substrate", ["local"], indirect=True)
def test_a_commit_that_a_person_pushes_after_the_kill_is_kept_and_not_taken_for_the_rounds(story):  # noqa: F811
    sweep = Sweep(story, "round")
    assert sweep.deliver("after", 0) == ["branch"]
    ours, theirs = story.head, story.push({"theirs.txt": "mine\n"})

    sweep.poll()

    [reply] = sweep.replies()
    assert story.head == theirs and story.status().startswith("pending")
    assert f"Pushed {ours}." in reply


@pytest.mark.whole
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("how", ["poll", "pr"])
@pytest.mark.parametrize("stage", WRITES)
def test_a_kill_before_and_after_every_write(story, stage, how):  # noqa: F811
    sweep, writes = sweep_over(
        story, stage, how, lambda writes: [(when, n) for n in range(len(writes)) for when in ("before", "after")]
    )

    assert sweep.deliver() == writes, "the sweep lacks a write"
    sweep.mend(how, False)
