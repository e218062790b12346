"""Three homes with three clocks, and the workflows, follow one repo on a GitHub that fails a fifth of all calls.

    CHAOS_JOBS=24 CHAOS_SEED=1 python3 tests/run.py --whole tests/faults/test_pull_chaos.py -s

It goes in waves. In each, everybody polls at once, and people act between one request and the next. Between waves
nothing runs, and GitHub's clock jumps past every grace. The seed fixes the faults' sequence and what people do. Which
call meets which fault also depends on timing.

People label, comment, push and break checks, also after the rounds of `--follow-up` are used up. The agent is a script.
In the run of docs/figures.md, with `--follow-up 3`, 2,332 of 11,563 calls failed and all 24 jobs were done. Of 37
comments, 28 came in time for a round. Each of the 18 automatic rounds replied once.
"""

import os
import random
import re
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from itertools import count

import pytest

from runner.contract.files import PROMPT
from runner.pages.pull import made_by
from runner.store.branches import Branches
from runner.store.jobs import JobStore
from tests.faults.skewed import poll_skewed
from tests.pulls.conftest import APP, hosted  # noqa: F401

JOBS = int(os.environ.get("CHAOS_JOBS", 3))
SEED = int(os.environ.get("CHAOS_SEED", 1))
FOLLOW_UP = 2 if JOBS < 12 else 3
ISSUES = max(1, JOBS // (1 + FOLLOW_UP))
SKEW_DAYS = (0, -2, 2)
CHAOTIC_WAVES = 3 + JOBS // 2
HEALED_WAVES = 4 * (FOLLOW_UP + 2)  # At most.
POLLS_A_WAVE = 1 + JOBS // 8  # At most, by each poller, while jobs run.
EAGERNESS = 0.1  # How likely somebody acts before any one request.


class Topic:
    """One issue, and what people do about it. After each reply they have more to say, and in the end too much."""

    def __init__(self, app, name, dice):
        self.app, self.name, self.numbers = app, name, count()
        self.issue = app.add_issue(f"Start {name}", f"DO: echo {name} >> {name}.txt", user="stranger")
        self.said, self.checks, self.pushed = {"command": [], "review": []}, [], []
        self.in_time = []  # What was said before the last round could start.
        # Each act with the replies that it waits for. The first few reach every route, even in the smallest run.
        self.plan = [(None, self.label), (0, self.push), (0, self.fail_check), (0, self.command)]
        for replies in range(1, FOLLOW_UP + 1):
            words = [self.command, self.review]
            # A push hides a failed check, so only words are sure to start a round.
            acts = [words[replies % 2], *dice.sample([self.push, self.fail_check, dice.choice(words)], 2)]
            self.plan += [(replies, act) for act in dice.sample(acts, len(acts))]

    @property
    def pulls(self):
        return [pull for pull in self.app.pulls if re.search(rf"Fixes #{self.issue['number']}\b", pull["body"])]

    @property
    def replies(self):
        return [each["body"] for pull in self.pulls for each in pull["comments"] if each["user"] == "octo"]

    @property
    def is_ready(self):
        return bool(self.plan) and (self.plan[0][0] is None or (self.pulls and len(self.replies) >= self.plan[0][0]))

    def act(self):
        self.plan.pop(0)[1]()
        if len(self.replies) < FOLLOW_UP - 1:
            self.in_time = [*self.said["command"], *self.said["review"]]

    def task(self, among):
        among.append(tag := f"{self.name}-{next(self.numbers)}x")
        return f"DO: echo {tag} >> {self.name}.txt"

    def label(self):
        self.app.label(self.issue, "branchrun", user="wanda")

    def command(self):
        self.app.add_comment(self.pulls[0], f"/branchrun\n{self.task(self.said['command'])}", user="wanda")

    def review(self):
        comment = {"path": f"{self.name}.txt", "line": 1, "body": self.task(self.said["review"])}
        self.app.add_review(self.pulls[0], "CHANGES_REQUESTED", user="wanda", comments=[comment])

    def fail_check(self):
        log = self.task(self.checks)
        self.app.add_check(self.app.tip(self.pulls[0]["head"]), "test", "failure", log, f"{self.checks[-1]}.yml")

    def push(self):
        files = {f"person-{next(self.numbers)}.txt": "mine\n"}
        branch = self.pulls[0]["head"]
        while True:
            before = self.app.tip(branch)
            try:
                self.app.commit(files, branch, "By a person")
                break
            except subprocess.CalledProcessError:
                if self.app.tip(branch) == before:  # Otherwise a round's push came between.
                    raise
        self.pushed.append((self.app.git("log", "-1", "--format=%H", branch, "--", *files), *files))


class World:
    def __init__(self, story, homes):
        self.story, self.github, self.homes = story, story.github, homes
        self.dice, self.turn = random.Random(SEED), threading.Lock()
        self.topics = [Topic(story.app, f"topic{number}", self.dice) for number in range(ISSUES)]
        self.store = JobStore(Branches(story.state.git_dir))
        self.github.meddle = self.meddle
        self.waves = 0

    def meddle(self, request, is_done):
        if not is_done and APP in request.path:
            with self.turn:
                for topic in self.topics:
                    if topic.is_ready and self.dice.random() < EAGERNESS:
                        topic.act()

    def records(self):
        return self.store.load(self.store.tips())

    def poll_workflow(self):
        self.github.trigger(self.story.state, "branchrun-poll.yml", "schedule").wait(120 + 10 * JOBS)

    def keep_polling(self, poll):
        for _ in range(POLLS_A_WAVE):
            poll()
            if not any(run.executing and run.inputs for run in self.story.state.runs):
                return

    def wave(self):
        """Return whether anything has changed."""
        repos = (self.story.state, self.story.app)
        before = [repo.git("for-each-ref", "refs/heads/job/", "refs/heads/branchrun/") for repo in repos]
        self.waves += 1
        self.github.clock_offset += timedelta(minutes=5)
        for topic in self.topics:
            if topic.is_ready:  # Nobody waits for ever.
                topic.act()
        pollers = [
            partial(poll_skewed, home, timedelta(days)) for home, days in zip(self.homes, SKEW_DAYS, strict=True)
        ]
        with ThreadPoolExecutor(len(pollers) + 1) as pool:
            list(pool.map(self.keep_polling, [self.poll_workflow, *pollers]))
        self.github.wait_idle(120 + 10 * JOBS)
        return before != [repo.git("for-each-ref", "refs/heads/job/", "refs/heads/branchrun/") for repo in repos]

    @property
    def is_over(self):
        ended = all(record.result and not record.is_due for record in self.records().values())
        return ended and not any(topic.is_ready for topic in self.topics)


def check_thread(topic, records, store):
    """Return how many of its comments, and of its checks, were given to a round."""
    app, number = topic.app, topic.issue["number"]
    [first] = [each for each in records if not each.job.continues and each.job.subject.number == number]
    rounds = sorted((each for each in records if each.job.thread == first.id), key=lambda each: each.job.round)
    rounds = [each for each in rounds if each.id != first.id]
    assert first.result.status == "done", first.result.summary
    [pull] = topic.pulls
    assert not topic.issue["comments"] and not topic.plan
    assert [each.job.pull.follow_up for each in rounds] == [*reversed(range(FOLLOW_UP))]
    assert len(topic.replies) == len(rounds)
    assert all(each.id in reply for each, reply in zip(rounds, topic.replies, strict=True))

    tasks = {each.id: store.files(each, PROMPT)[PROMPT].decode().rpartition("Your task now")[2] for each in rounds}
    tags = [*topic.said["command"], *topic.said["review"], *topic.checks]
    given = {tag: [job for job, task in tasks.items() if f"DO: echo {tag} " in task] for tag in tags}
    assert all(len(jobs) <= 1 for jobs in given.values()), given
    assert all(given[tag] for tag in topic.in_time), given
    for said in topic.said.values():  # The last round may have come too early for some, but it skips none.
        counts = [len(given[tag]) for tag in said]
        assert counts == sorted(counts, reverse=True), given
    assert all(any(jobs == [each.id] for jobs in given.values()) for each in rounds), "a round had nothing new"

    head, done = app.tip(pull["head"]), {each.id for each in rounds if each.result.status == "done"}
    lines = [topic.name, *(tag for tag in tags if done & set(given[tag]))]
    assert sorted(app.read(head, f"{topic.name}.txt").split()) == sorted(lines)
    messages, commits = app.git("log", "--format=%B", f"main..{head}"), app.git("rev-list", f"main..{head}").split()
    assert [messages.count(made_by(job)) for job in (first.id, *done)] == [1] * (1 + len(done))
    assert len(commits) == 1 + len(done) + len(topic.pushed)
    assert all(commit in commits and app.read(head, file) == "mine" for commit, file in topic.pushed)
    judged = {status["target_url"].rpartition("/")[2] for status in app.statuses if status["sha"] in commits}
    assert judged == {first.id, *done}
    for each, reply in zip(rounds, topic.replies, strict=True):
        own = app.git("log", "--format=%H", "--fixed-strings", f"--grep={made_by(each.id)}", head)
        assert each.id not in done or f"Pushed {own}." in reply
    return Counter("checks" if tag in topic.checks else "comments" for tag in tags if given[tag])


@pytest.mark.whole
@pytest.mark.timeout(280 + 30 * JOBS)
def test_each_issue_gets_one_pull_request_and_each_comment_one_round_in_chaos(hosted, user, new_user, github):  # noqa: F811
    homes = [user, *(new_user(**github.env()) for _ in SKEW_DAYS[1:])]
    user.run("connect", APP, "--kind", "scribe", "--follow-up", FOLLOW_UP, "--verify", "true", "--label", "bot")
    world = World(hosted, homes)
    github.requests.clear()
    github.chaos(0.2, SEED)

    while world.waves < CHAOTIC_WAVES and (any(topic.plan for topic in world.topics) or not world.is_over):
        world.wave()
    github.heal()
    chaotic_waves, in_chaos = world.waves, len(world.records())
    calls = Counter(request.kind for request in github.requests)
    failed = Counter(request.kind for request in github.requests if request.status is None or request.status >= 500)
    while world.wave() or not world.is_over:
        assert world.waves < chaotic_waves + HEALED_WAVES, "it does not come to rest"

    records, topics = list(world.records().values()), world.topics
    print(f"\n{ISSUES} issues; {len(records)} jobs: {dict(Counter(r.result.reason or 'done' for r in records))}")
    print(f"{in_chaos} jobs began in {chaotic_waves} waves of chaos; {world.waves - chaotic_waves} waves after")
    print("failed calls:", ", ".join(f"{failed[kind]} of {calls[kind]} {kind}" for kind in sorted(calls)))
    given = sum((check_thread(topic, records, world.store) for topic in topics), Counter())
    comments = sum(len(said) for topic in topics for said in topic.said.values())
    checks, pushes = sum(len(topic.checks) for topic in topics), sum(len(topic.pushed) for topic in topics)
    print(
        f"rounds got {given['comments']} of {comments} comments, {given['checks']} of {checks} checks; {pushes} pushes"
    )
    assert len(records) == ISSUES * (1 + FOLLOW_UP)
    assert len(hosted.app.pulls) == len(hosted.app.branches()) - 1 == ISSUES
    for pull in hosted.app.pulls:
        assert pull["labels"] == ["bot"]
    for home in homes:
        assert [(job["due"], job["pr_error"]) for job in home.run("list", "--json").json] == [(False, None)] * len(
            records
        )
    assert not [run.log for run in hosted.state.runs if "Traceback" in run.log]
    assert failed.total() > calls.total() / 10
