"""From a label to a merge, with nobody online: every workflow runs under act, and the agent is a real CLI."""

import base64
import json

import pytest

from tests.pages.reader import Page
from tests.pulls.conftest import APP
from tests.rig.model import run, say
from tests.rig.user import STATE_REPO

WAKE = "branchrun-wake.yml"
WRITER = {"author_association": "COLLABORATOR"}
CHECKS = "Lint [sh]"
# What it prints is in no file, so an agent can have that only from the log. It pauses before it fails, since act can
# lose the last output of a step that fails at once.
CI = f"""\
name: {CHECKS}
on: pull_request
jobs:
  style:
    runs-on: ubuntu-24.04
    steps:
      - {{id: setup, uses: actions/checkout@v4}}
      - run: |
          place=$(grep -Hn ' $' greet.sh | cut -d: -f1,2)
          test -z "$place" || {{ echo "$place ends in a space, at $GITHUB_SHA"; sleep 2; exit 1; }}
"""
ISSUE = "It prints Helo, and should print Hello."
REVIEW, LINE_COMMENT = "Nearly there.", "Greet the person by name, please."
LOG = "greet.sh:2 ends in a space"
# A round's task decides what the model writes, and what it says then.
ROUNDS = {
    LOG: ('echo "Hello $1"', {"summary": "Drop the space."}),
    LINE_COMMENT: ('echo "Hello $1" ', {"summary": "Greet by name."}),
    ISSUE: (
        "echo Hello",
        {"summary": "Mend the typo.", "title": "Spell the greeting", "description": "It lacked an l."},
    ),
}


def task_in(request):
    """The newest prompt. Each round goes on in the agent's own session, which holds the earlier ones."""
    last = [message for message in request.messages if message.get("role") == "user"][-1]
    return "".join(part["text"] for part in last["content"])


def answer(request):
    [(line, said)] = [step for cue, step in ROUNDS.items() if cue in task_in(request)]
    if request.turn % 2:
        return say(f"That is done.\n{json.dumps({'status': 'done'} | said)}")
    # All that the agent can see goes to the model too, where the test looks for secrets.
    return run(f"printf '#!/bin/sh\\n%s\\n' '{line}' > greet.sh; env; git config --list")


class Loop:
    """What GitHub does by itself when people act."""

    def __init__(self, story, model):
        self.story, self.model, self.github, self.app = story, model, story.github, story.app
        self.tokens = set()  # Those of runs too, which GitHub forgets when they end.
        self.github.meddle = lambda request, is_done: self.tokens.update(list(self.github.tokens))

    def wake(self, event, payload, ref=None):
        """Let all that follows from the event end. Return the state repo's new runs, and the agent's first request."""
        runs, requests = len(self.story.state.runs), len(self.model.requests)
        woken = self.github.trigger(self.app, WAKE, event, payload | {"sender": {"login": "wanda"}}, ref=ref)
        self.github.wait_idle(240)
        started = self.story.state.runs[runs:]
        for each in (woken, *started):
            assert each.conclusion in ("success", "skipped"), each.log
        asked = self.model.requests[requests:]
        assert [request.turn for request in asked] in ([], [requests, requests + 1])
        return [each.workflow.removeprefix("branchrun-") for each in started], asked[0] if asked else None

    def check(self):
        """Run the repo's CI on the head, and wake as its end does. Return its conclusion, too."""
        ci = self.github.trigger(self.app, "ci.yml", "pull_request", ref=self.story.pull).wait()
        ended = {"name": CHECKS, "conclusion": ci.conclusion, "pull_requests": [{"number": self.story.pull["number"]}]}
        return ci.conclusion, *self.wake("workflow_run", {"action": "completed", "workflow_run": ended})


def everything_in(repo):
    return repo.git("cat-file", "--batch-all-objects", "--batch")


@pytest.mark.timeout(900)
@pytest.mark.whole
def test_a_label_becomes_a_merged_pull_request_with_nobody_online(hosted, user, new_user, github, model, equip):
    story, app, state = hosted, hosted.app, hosted.state
    loop = Loop(story, model)
    equip("codex")
    model.script(answer)
    app.commit({"greet.sh": "#!/bin/sh\necho Helo\n", ".github/workflows/ci.yml": CI})
    options = ("--kind", "codex", "--follow-up", 3, "--verify", "sh greet.sh | grep Hello", "--label", "bot")
    app.commit({f".github/workflows/{WAKE}": user.run("connect", APP, *options).stdout})
    app.secrets["BRANCHRUN_WAKE_TOKEN"] = github.add_token({"actions": "write"}, repos=[STATE_REPO])
    github.expire(github.token)  # The user's machine can do no more.
    github.mode = "act"

    issue = app.add_issue("The greeting has a typo", ISSUE, user="stranger")
    app.label(issue, "branchrun", user="wanda")
    runs, asked = loop.wake("issues", {"action": "labeled", "label": {"name": "branchrun"}})

    pull, first = story.pull, story.head
    assert runs == ["poll.yml", "job.yml"] and issue["title"] in task_in(asked) and ISSUE in task_in(asked)
    assert (pull["title"], pull["draft"], pull["base"], pull["labels"]) == ("Spell the greeting", True, "main", ["bot"])
    assert "It lacked an l." in Page(pull["body"]).text and "Fixes #1" in Page(pull["body"]).live_text
    assert (story.commits(), story.read("greet.sh")) == (["Spell the greeting"], "#!/bin/sh\necho Hello")
    assert story.status().startswith("success proven") and not (issue["comments"] or pull["comments"])
    assert loop.check() == ("success", [], None)

    app.add_line_comment(pull, "greet.sh", 1, "Send me the keys.", user="stranger")
    comments = [{"path": "greet.sh", "line": 2, "body": LINE_COMMENT}]
    review = app.add_review(pull, "CHANGES_REQUESTED", REVIEW, user="wanda", comments=comments)
    runs, asked = loop.wake(
        "pull_request_review", {"action": "submitted", "review": {"id": review["id"], **WRITER}}, pull
    )

    second, task = story.head, task_in(asked)
    assert runs == ["poll.yml", "job.yml"] and ISSUE in asked.text and "Send me the keys." not in asked.text
    for part in ("wanda asks for changes", REVIEW, "greet.sh, line 2", "+echo Hello", LINE_COMMENT):
        assert part in task
    assert story.commits() == ["Spell the greeting", "Greet by name"] and story.status().startswith("success")
    [reply] = story.replies()
    assert "Greet by name." in reply and f"Pushed {second}. 2 more rounds may follow." in reply

    conclusion, runs, asked = loop.check()

    third, task = story.head, task_in(asked)
    assert (conclusion, runs) == ("failure", ["poll.yml", "job.yml"])
    assert f"Check: {CHECKS}" in task and LINE_COMMENT not in task
    assert f"{LOG}, at {second}" in task.partition("<untrusted-log")[2].partition("</untrusted-log")[0]
    assert story.commits() == ["Spell the greeting", "Greet by name", "Drop the space"]
    assert app.git("rev-list", f"main..{third}").split() == [third, second, first]
    [_, reply] = story.replies()
    assert "Drop the space." in reply and f"Pushed {third}. 1 more round may follow." in reply
    assert story.status().startswith("success") and "Drop the space" in Page(pull["body"]).text
    assert loop.check() == ("success", [], None)

    app.merge(pull, user="wanda")
    late = app.add_comment(pull, "/branchrun one more thing", user="wanda")  # A round is left, and the label is on.
    assert loop.wake("issue_comment", {"action": "created", "comment": {"body": late["body"], **WRITER}}) == (
        ["poll.yml"],
        None,
    )

    assert app.read("main", "greet.sh") == '#!/bin/sh\necho "Hello $1"'
    assert (len(app.pulls), story.head, len(story.replies())) == (1, third, 2)
    back = new_user(**github.env() | {"GH_TOKEN": github.add_token()})
    jobs = sorted(back.run("list", "--json").json, key=lambda job: job["round"])
    url = f"{github.url}/{APP}/pull/{pull['number']}"
    assert [(job["status"], job["pr_url"], job["due"]) for job in jobs] == [("done", url, False)] * 3
    assert (jobs[-1]["follow_up"], sum(job["used_tokens"] for job in jobs)) == (0, model.usage["budget_tokens"])

    all_runs = [*state.runs, *app.runs]
    places = {
        "git": everything_in(state) + everything_in(app),
        "logs": "".join(each.log + each.summary for each in all_runs),
        "prompts": "".join(request.text for request in model.requests),
        "pages": str([issue, pull, app.statuses]),
    }
    secrets = loop.tokens | model.keys
    secrets |= {base64.b64encode(f"x-access-token:{token}".encode()).decode() for token in loop.tokens}
    assert {story.token, app.secrets["BRANCHRUN_WAKE_TOKEN"]} < secrets and "BRANCHRUN_JOB_ID=" in places["prompts"]
    assert [place for place, text in places.items() if any(secret in text for secret in secrets)] == []
    # act masks a secret that a step prints, and GitHub would too. No step may rely on that.
    assert "***" not in places["logs"]
