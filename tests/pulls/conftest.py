"""A repo on GitHub, its reviewers, and an agent that needs no model: `scribe` runs the `DO:` lines of its task."""

import json

import pytest

from tests.code.conftest import project  # noqa: F401
from tests.rig.github import FINE_GRAINED
from tests.rig.user import STATE_REPO, until

APP = "octo/app"
SCRIBE = """
import json, re, subprocess, sys
task = sys.stdin.read().rpartition("Your task now")[2]
for command in re.findall(r"(?m)^(?:> )?DO: (.*)", task):
    subprocess.run(["bash", "-ec", command], check=True)
said = dict(re.findall(r"(?m)^(?:> )?SAY (\\w+): (.*)", task))
print(said.pop("words", "I did it."))
print(json.dumps({"status": "done", "summary": "Did the work. It was easy."} | said))
"""
POEM = "".join(f"line {number}\n" for number in range(1, 21))


class Story:
    def __init__(self, user, github, substrate):
        self.user, self.github, self.substrate = user, github, substrate
        self.app = github.create_repo(APP)
        self.app.commit({"poem.txt": POEM, "other.txt": "other\n"})
        self.app.roles |= {"wanda": "write", "rita": "triage"}
        self.token = github.add_token(FINE_GRAINED, login="octo", repos=[APP])
        user.env |= github.env()
        kind = {"kind": "scribe", "binary": "python3", "args": ["-c", SCRIBE], "default_budget_tokens": 100}
        user.write(user.config / "kinds/scribe.yaml", json.dumps(kind | {"uses_repo": True}))
        if substrate == "gha":
            self.state = github.repos[STATE_REPO]
            self.state.secrets["REPO_TOKEN"] = self.token
            user.run("init", "--secret", "REPO_TOKEN")

    def spawn(self, task, *args, **options):
        job = self.user.spawn(task, "--repo", APP, *args, kind="scribe", **options)
        if "--async" not in args:
            self.rest()
        return job

    def rest(self):
        """Wait until the runners have made their last poll."""
        self.github.wait_idle()
        until(lambda: not self.user.processes())

    def go_on(self, job, *args, **options):
        return self.user.run("continue", job, *args, **options).stdout.strip()

    def poll(self):
        """Poll as it is done with nobody online, let all that follows end, and return the jobs that are new."""
        before = {job["id"] for job in self.user.run("list", "--json").json}
        if self.substrate == "gha":
            run = self.github.trigger(self.state, "branchrun-poll.yml", "schedule").wait()
            assert run.conclusion == "success", run.log
            self.github.wait_idle()
        else:
            self.user.run("poll")
        new = [job for job in self.user.run("list", "--json").json if job["id"] not in before]
        if running := [job["id"] for job in new if job["reason"] != "approval"]:
            self.user.run("wait", *running, code=None)
        self.rest()
        return [job["id"] for job in new]

    @property
    def pull(self):
        [pull] = self.app.pulls
        return pull

    @property
    def head(self):
        return self.app.tip(self.pull["head"])

    def commits(self):
        """The subjects on the pull request, oldest first."""
        return self.app.git("log", "--reverse", "--format=%s", f"main..{self.head}").splitlines()

    def read(self, path):
        return self.app.read(self.head, path)

    def push(self, files):
        return self.app.commit(files, self.pull["head"], "By a person")

    def status(self):
        ours = [each for each in self.app.statuses if each["sha"] == self.head and each["context"] == "branchrun"]
        return ours and f"{ours[-1]['state']} {ours[-1]['description']}"

    def replies(self, issue=None):
        return [
            each["body"]
            for each in (issue or self.pull)["comments"]
            if "branchrun" in each["body"][:10] and not each["body"].startswith("/")
        ]

    def task(self, job):
        with self.user.api() as jobs:
            return (jobs.files(job) / "prompt.txt").read_text().rpartition("Your task now")[2]


@pytest.fixture
def story(user, github, substrate):
    return Story(user, github, substrate)


@pytest.fixture
def local(user, github):
    user.env["BRANCHRUN_SUBSTRATE"] = "local"
    return Story(user, github, "local")


@pytest.fixture
def hosted(user, github, state):
    github.mode, user.env["BRANCHRUN_SUBSTRATE"] = "direct", "gha"
    return Story(user, github, "gha")
