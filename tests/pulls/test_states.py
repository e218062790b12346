"""A group's pull requests, in its table and in its summary."""

import pytest

from tests.approval.test_notify import inbox  # noqa: F401
from tests.pulls.conftest import APP
from tests.rig.github import FINE_GRAINED
from tests.rig.github.messages import GRAPHQL_PATH


def test_list_asks_github_once_and_says_what_it_could_not_read(local, user, github):
    lib = github.create_repo("octo/lib")
    lib.commit({"other.txt": "other\n"})
    options = ("--group", "bump", "--pr", "--async")
    for repo in (APP, "octo/lib"):
        user.spawn("DO: echo new >> other.txt", "--repo", repo, *options, kind="scribe")
    progress = user.run("wait", "--group", "bump").stderr
    local.rest()
    lib.merge(lib.pulls[0])
    github.requests.clear()

    table = user.run("list", "--group", "bump")

    assert " octo/lib done" in progress
    assert "octo/app/pull/1 draft" in table.lines[1] and "octo/lib/pull/1 merged" in table.lines[2]
    assert "Changes: 2 files +2 -0." in table.lines and "Pull requests: 1 draft, 1 merged." in table.lines
    assert [each.path for each in github.requests if "/pulls" in each.path or "graphql" in each.path] == [GRAPHQL_PATH]
    narrow = github.add_token(FINE_GRAINED, login="octo", repos=[APP])
    table = user.run("list", "--group", "bump", env={"GH_TOKEN": narrow, "GITHUB_TOKEN": narrow})
    assert "pull/1 draft" in table.lines[1] and "pull/1 last seen open" in table.lines[2]
    assert "1 pull request could not be read" in table.stderr


@pytest.mark.whole
def test_a_summary_waits_for_the_pull_request_and_a_follow_up_sends_no_second(story, user, inbox):  # noqa: F811
    if story.substrate == "gha":
        story.state.secrets["BRANCHRUN_NOTIFY"] = user.env.pop("BRANCHRUN_NOTIFY")
    story.spawn("DO: echo new >> other.txt", "--group", "bump", "--pr", "--follow-up", "2", "--async")
    story.rest()
    assert len(inbox) == 1 and "None needs a person." in inbox[0] and "Pull requests: 1 draft." in inbox[0]

    story.app.add_review(story.pull, "CHANGES_REQUESTED", "DO: echo more >> other.txt", "wanda")
    [second] = story.poll()
    story.poll()
    assert user.state(second) == "done" and len(inbox) == 1

    story.go_on(second, "DO: echo last >> other.txt")
    story.rest()
    assert len(inbox) == 2 and "1 file +3 -0" in inbox[1]
