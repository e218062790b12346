"""`spawn --pr`, and `pr`."""

import pytest

from tests.pages.reader import Page
from tests.pulls.conftest import APP
from tests.rig.github import FINE_GRAINED
from tests.rig.user import until

CHECK = ("--verify", "test -e new.txt")
TASK = "DO: echo new > new.txt\nSAY title: Add the new file\nSAY description: It was **missing**. Fixes #9, @octo"


def test_a_job_becomes_a_mergeable_draft_with_nobody_online(story, user, github):
    github.names["octo"] = "Octo Cat"
    start = story.app.tip("main")
    job = story.spawn(TASK, "--pr", *CHECK, "--label", "bot", "--closes", 7, "--async")
    story.app.commit({"theirs.txt": "x"})

    until(lambda: story.app.pulls and story.status())  # No command runs meanwhile.

    pull, shown = story.pull, Page(story.pull["body"])
    assert (pull["title"], pull["draft"], pull["base"], pull["labels"]) == ("Add the new file", True, "main", ["bot"])
    author, parent = story.app.git("log", "-1", "--format=%an <%ae>%n%P", story.head).splitlines()
    assert (author.startswith("Octo Cat <"), "+octo@users.noreply." in author, parent) == (True, True, start)
    assert story.status().startswith("success proven")
    assert "strong" in shown.tags and "Fixes #7" in shown.live_text
    assert "Fixes #9" not in pull["body"] and "@octo" not in shown.live_text
    assert "Before the change" in shown.text and "Budget tokens" in shown.text
    assert any(link.endswith(f"/job/{job}") for link in shown.links) == (story.substrate == "gha")
    [entry] = user.run("wait", job, "--json").json
    assert entry["pr_url"] == f"{github.url}/{APP}/pull/1" and entry["pr_url"] in user.run("list").stdout
    with user.api() as jobs:
        page = (jobs.files(job) / "README.md").read_text()
    assert entry["pr_url"] in page and "+new" in page
    assert user.run("pr", job, "--json").json["created"] is False
    assert [each["id"] for each in user.run("gc", "--done-days", 0, "--dry-run", "--json").json] == [job]


@pytest.mark.whole
def test_no_changes_and_a_failure_open_nothing_until_a_round_or_a_check_is_done(local, user):
    local.spawn("Nothing to do", "--pr")
    failed = local.spawn("DO: touch wrong.txt", "--pr", *CHECK, "--title", "Mine", "--branch", "fix/it", code=1)
    assert not local.app.pulls

    local.go_on(failed, "DO: touch new.txt")

    assert (local.pull["title"], local.pull["head"], local.commits()) == ("Mine", "fix/it", ["Mine"])
    assert local.read("wrong.txt") == ""
    checked = user.run("verify", local.spawn("DO: touch b", "--pr", *CHECK, code=1), "--verify", "test -e b")
    assert "/pull/2" in checked.stderr and len(local.app.pulls) == 2


@pytest.mark.parametrize(
    "lacking, named", [("contents", "Contents"), ("pull_requests", "Pull requests"), ("statuses", "Commit statuses")]
)
@pytest.mark.in_ci("pull_requests")
def test_a_missing_permission_is_caught_at_the_spawn(local, user, github, lacking, named):
    token = github.add_token(FINE_GRAINED | {lacking: "read"})

    ran = user.run("spawn", "--kind", "scribe", "--repo", APP, "--pr", *CHECK, "x", env={"GH_TOKEN": token}, code=4)

    assert f"`{named}: write`" in ran.stderr and not user.ledger() and not (local.app.pulls or local.app.statuses)


def test_the_secret_is_checked_before_anything_is_spent_and_never_reaches_the_agent(hosted, user, github):
    spawn = ("spawn", "--kind", "scribe", "--repo", APP, "--pr")
    reader = github.add_token({"contents": "read"})
    assert "secrets set OTHER" in user.run(*spawn, "--repo-secret", "OTHER", "x", code=2).stderr
    assert "must not get it" in user.run(*spawn, "--env", "REPO_TOKEN", "x", code=2).stderr
    assert "token in REPO_TOKEN lacks" in user.run(*spawn, "x", env={"REPO_TOKEN": reader}, code=4).stderr
    assert not user.ledger()

    hosted.state.secrets["REPO_TOKEN"] = reader
    result = user.result(job := hosted.spawn("DO: env > env.txt; cat .git/config >> env.txt", "--pr", code=1))
    assert (result["reason"], result["usage"]["budget_tokens"], result["files_changed"]) == ("auth", 0, [])

    hosted.state.secrets["REPO_TOKEN"] = hosted.token
    user.run("retry", job)
    assert "PATH=" in hosted.read("env.txt") and "TOKEN" not in hosted.read("env.txt")
    assert hosted.token not in hosted.state.git("log", "--all", "--patch")


@pytest.mark.whole
def test_a_failure_to_open_is_recorded_and_pr_repeats_it(story, user):
    job = story.spawn("DO: mkdir -p .github/workflows; echo 'on: push' > .github/workflows/a.yml", "--pr")

    entry = user.entry(job)
    assert (entry["status"], entry["pr_url"], entry["due"]) == ("done", None, False)
    assert "--allow-workflows" in entry["pr_error"] and "undelivered" in user.run("list").stdout
    assert story.app.git("branch", "--format=%(refname:short)") == "main"

    [url] = user.run("pr", job, "--allow-workflows").lines

    assert (user.entry(job)["pr_url"], user.entry(job)["pr_error"]) == (url, None)
    later = story.go_on(job, "DO: echo 'on: pull_request' > .github/workflows/a.yml")
    assert "--allow-workflows" in user.entry(later)["pr_error"] and story.read(".github/workflows/a.yml") == "on: push"


def test_a_conflict_with_the_base_is_recorded_and_a_rebase_opens_it(local, user):
    job = local.spawn("DO: sed -i '1s/.*/mine/' poem.txt", "--pr", "--hold", "--async")
    local.app.commit({"poem.txt": "theirs\n"})
    user.run("approve", job)
    assert "--rebase" in user.run("wait", job).stderr

    local.go_on(job, "--rebase", "DO: echo both > poem.txt")

    assert (local.read("poem.txt"), len(local.commits())) == ("both", 1)


@pytest.mark.parametrize(
    "method, path",
    [("POST", "app.git/git-receive-pack"), ("POST", "/pulls$"), ("POST", "/statuses/"), ("POST", "/labels$")],
)
@pytest.mark.in_ci("/pulls$")
def test_lost_replies_never_make_two(local, user, github, method, path):
    job = local.spawn(TASK, "--pr", *CHECK, "--label", "bot", "--hold", "--async")
    github.fail(method, path, 502, after=True, times=None)
    user.run("approve", job)
    user.run("wait", job)
    github.heal()

    user.run("poll")

    entry = user.entry(job)
    assert (len(local.commits()), entry["due"], entry["pr_error"], local.pull["labels"]) == (1, False, None, ["bot"])
    assert local.status().startswith("success") and entry["pr_url"]


@pytest.mark.whole
def test_a_pull_request_that_was_never_noted_is_found_even_when_it_is_merged(hosted, user, github):
    github.refuse_pushes("failure", times=None, when="^refs/heads/branchrun/")
    job = hosted.spawn(TASK, "--pr")
    github.wait_idle()
    assert user.entry(job)["due"] and not hosted.app.pulls
    github.heal()
    github.refuse_pushes("failure", times=None, when="^refs/heads/job/")
    user.run("poll")
    hosted.app.merge(hosted.pull, squash=True)
    hosted.app.git("branch", "-D", hosted.pull["head"])
    github.heal()

    hosted.poll()

    entry = user.entry(job)
    assert (entry["due"], entry["pr_error"], len(hosted.app.pulls)) == (False, None, 1) and entry["pr_url"]
    assert hosted.app.git("branch", "--format=%(refname:short)") == "main"


def test_bad_options_start_nothing(local, user):
    local.app.git("branch", "taken", "main")
    cases = {
        ("--repo", "none", "--pr"): "needs a repo on GitHub",
        ("--repo", APP, "--title", "x"): "Add --pr",
        ("--repo", APP, "--pr", "--branch", "taken"): "has a branch taken",
        ("--repo", APP, "--pr", "--branch", "a..b"): "no name that git takes",
        ("--repo", APP, "--pr", "--branch", "new", "--kind", "shell"): "would share --branch",
        ("--repo", APP, "--pr", "--closes", "soon"): "names no issue",
        ("--repo", APP, "--post"): "needs an issue or a pull request",
        ("--repo", APP, "--follow-up", 1, "--kind", "shell"): "as a script",
        ("--repo", APP, "--pr", "--kind", "shell", "--best"): "for the winner",
        ("--repo", f"{APP}#99"): "takes a pull request",
    }
    for options, said in cases.items():
        assert said in user.run("spawn", "--kind", "scribe", *options, "x", code=2).stderr
    assert not user.ledger()


def test_a_plain_pr_finds_what_a_failed_one_has_opened_from_a_chosen_branch(local, user, github):
    job = local.spawn(TASK)
    github.fail("POST", "/pulls$", 403, after=True)
    user.run("pr", job, "--branch", "fix/it", code=4)
    github.heal()

    assert user.run("pr", job, "--json").json["branch"] == local.pull["head"] == "fix/it"
    assert "Change its base" in user.run("pr", job, "--base", "release", code=2).stderr
    assert "Ready for review" in user.run("pr", job, "--ready").stderr and not user.entry(job)["pr_error"]


def test_a_job_that_writes_on_github_is_told_no_private_answer(local, user):
    user.run("brain", "put", "tokens", "-", stdin="The session tokens are guessable")

    def prompt(*options):
        return local.task(user.spawn("Review the session tokens", "--repo", APP, "--dry-run", *options, kind="coder"))

    assert "guessable" in prompt() and "guessable" not in prompt("--pr")
