"""The loopback GitHub's pull requests, reviews, checks and GraphQL."""

import re
import subprocess

import httpx2
import pytest

from tests.rig.github import FINE_GRAINED
from tests.rig.github.repo import GIT, GIT_ENV

pytestmark = pytest.mark.gha

CI = """
name: CI
on: pull_request
jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - {id: setup, uses: actions/checkout@v4}
      - run: echo "$(tail -n 1 a.txt) at $GITHUB_SHA of $GITHUB_HEAD_REF"; false
"""
THREADS = """query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) { reviewThreads(first: 100, after: $after) {
    pageInfo { hasNextPage endCursor }
    nodes { isResolved isOutdated path line startLine originalLine diffSide
      comments(last: 100) { nodes { id body state diffHunk createdAt author { __typename login } } } } } } } }"""
ISSUE = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) {
    title body state lastEditedAt author { __typename login }
    timelineItems(last: 100, itemTypes: [LABELED_EVENT, RENAMED_TITLE_EVENT]) { nodes { __typename
      ... on LabeledEvent { createdAt actor { __typename login } label { name } }
      ... on RenamedTitleEvent { createdAt } } }
    comments(first: 100) { nodes { body createdAt lastEditedAt author { __typename login } } } } } }"""


@pytest.fixture
def repo(github):
    repo = github.create_repo("octo/app")
    repo.git("branch", "job/a", repo.commit({"a.txt": "one\n", ".github/workflows/ci.yml": CI}))
    repo.commit({"a.txt": "one\ntwo\nthree\n"}, "job/a")
    return repo


@pytest.fixture
def pull(repo):
    return repo.add_pull("Count on", "job/a", "main")


@pytest.fixture
def api(github, repo):
    url = f"{github.api_url}/repos/octo/app"
    with httpx2.Client(base_url=url, headers=bearer(github.token), trust_env=False) as client:
        yield client


@pytest.fixture
def ask(github, api):
    def ask(query, token=github.token, **variables):
        body = {"query": query, "variables": {"owner": "octo", "name": "app", "number": 1, **variables}}
        return api.post(f"{github.url}/api/graphql", json=body, headers=bearer(token)).json()

    return ask


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_an_etag_holds_for_one_body_and_one_token(github, repo, pull, api):
    known = {"If-None-Match": api.get("pulls/1").headers["ETag"]}
    assert api.get("pulls/1", headers=known).content == b""
    assert (github.requests[-1].status, github.requests[-1].headers["If-None-Match"][:3]) == (304, 'W/"')
    assert api.get("pulls/1", headers=known | bearer(github.add_token())).status_code == 200
    repo.add_review(pull, "APPROVED")
    assert api.get("pulls/1", headers=known).status_code == 200


def test_a_permission_is_checked_before_the_body(github, repo, pull, api):
    def status(path, body, permission):
        return api.post(path, json=body, headers=bearer(github.add_token({permission: "write"}))).status_code

    for path, body, permission in [
        ("pulls", {"title": "x", "head": "main", "base": "main"}, "pull_requests"),
        (f"statuses/{'0' * 40}", {"state": "success"}, "statuses"),
        ("issues/1/comments", {"body": ""}, "pull_requests"),
        ("issues/1/comments", {}, "issues"),
    ]:
        assert (status(path, body, "contents"), status(path, body, permission)) == (403, 422)
    assert (repo.pulls, repo.statuses, pull["comments"]) == ([pull], [], [])
    repo.add_issue("Bug")
    assert [status(f"issues/{n}/labels", {"labels": ["x"]}, "pull_requests") for n in (1, 2)] == [200, 403]
    github.issues_cover_pulls = False
    assert status("issues/1/comments", {"body": "x"}, "issues") == 403


def test_roles_and_names(github, repo, api, ask):
    repo.roles |= {"Mona": "maintain", "tom": "triage"}
    found = [api.get(f"collaborators/{login}/permission").json() for login in ("octo", "mona", "tom", "eve")]
    assert [one["permission"] for one in found] == ["admin", "write", "read", "none"]
    assert found[1]["role_name"] == "maintain"
    assert api.get(f"{github.api_url}/user").json()["name"] is None
    login = ask("query { viewer { login } }", github.add_token(login="app-7[bot]"))["data"]["viewer"]["login"]
    assert api.get(f"{github.api_url}/users/{login}").json()["type"] == "Bot"


def test_a_pull_follows_its_branch_until_it_is_merged(repo, pull, api):
    head = repo.commit({"b.txt": "b"}, "job/a")
    repo.commit({"c.txt": "c"})
    assert api.patch("pulls/1", json={"title": "New"}).json()["head"]["sha"] == head
    assert [len(api.get("pulls", params={"head": f"{owner}:job/a"}).json()) for owner in ("OCTO", "eve")] == [1, 0]
    compared = api.get("compare/main...job/a").json()
    assert (compared["status"], compared["ahead_by"], len(compared["commits"])) == ("diverged", 2, 2)
    assert compared["merge_base_commit"]["sha"] == repo.git("rev-parse", "main~")
    for other in (repo.commit({"x": ""}, "orphan"), "1" * 40):
        assert api.get(f"compare/main...{other}").status_code == 404
    repo.merge(pull)
    repo.commit({"late.txt": ""}, "job/a")
    merged = api.get("pulls/1").json()
    assert (merged["state"], merged["merged"], merged["head"]["sha"], merged["title"]) == ("closed", True, head, "New")
    assert repo.read("main", "b.txt") == "b" and api.get(f"compare/main...{head}").json()["status"] == "behind"
    assert api.patch("pulls/1", json={"state": "open"}).status_code == 422


def test_a_forks_head_is_in_the_base_repo_even_when_its_branch_is_gone(github, repo, api, tmp_path):
    repo.private = False
    fork = github.fork(repo, "mona/app")
    api.post("pulls", json={"title": "Mine", "head": "mona:job/a", "base": "main"}).raise_for_status()
    head = fork.commit({"b.txt": "b"}, "job/a")
    fork.git("branch", "-D", "job/a")
    seen = api.get("pulls/1").json()
    assert (seen["state"], seen["head"]["sha"], seen["head"]["repo"]["full_name"]) == ("closed", head, "mona/app")
    for command in (["init", "-q"], ["fetch", "-q", f"{github.url}/octo/app", head, "refs/pull/1/head"]):
        subprocess.run([GIT, *command], cwd=tmp_path, env=GIT_ENV, check=True)


def test_the_latest_status_of_each_context_counts(repo, api):
    sha = repo.tip("job/a")
    assert api.get(f"commits/{sha}/status").json()["state"] == "pending"
    repo.add_status(sha, "failure", "lint")
    for size, code in [(141, 422), (140, 201)]:
        body = {"state": "success", "context": "lint", "description": "x" * size}
        assert api.post(f"statuses/{sha}", json=body).status_code == code
    combined = api.get("commits/job/a/status").json()
    assert (combined["state"], combined["total_count"], len(repo.statuses)) == ("success", 1, 2)


def test_checks_and_their_logs(github, repo, api):
    sha = repo.tip("job/a")
    red, busy = (
        repo.add_check(sha, "test", "failure", "one\ntwo\n"),
        repo.add_check(sha, "lint", None, workflow="l.yml"),
    )
    repo.add_app_check(sha, "scan", "failure", "A leak")
    runs = api.get("actions/runs", params={"head_sha": sha}).json()["workflow_runs"]
    assert [(run["name"], run["conclusion"]) for run in runs] == [(".github/workflows/l.yml", None), ("CI", "failure")]
    checks = api.get(f"commits/{sha}/check-runs").json()["check_runs"]
    apps = {"scan": "other-ci", "lint": "github-actions", "test": "github-actions"}
    assert {check["name"]: check["app"]["slug"] for check in checks} == apps
    assert api.get(f"commits/{sha}/check-runs", headers=bearer(github.add_token(FINE_GRAINED))).status_code == 403
    assert api.get(f"actions/jobs/{busy.job_id}/logs").status_code == 404
    [job] = api.get(f"actions/runs/{red.id}/jobs").json()["jobs"]
    log = api.get(f"actions/jobs/{job['id']}/logs", follow_redirects=True)
    assert re.fullmatch(r"\ufeff\S{19}\.\d{7}Z one\n\S{28} two\n", log.content.decode())
    assert api.get(log.url).status_code == 401 and "Authorization" in github.problems.pop()


@pytest.mark.parametrize("mode", ["direct", pytest.param("act", marks=pytest.mark.whole)])
def test_a_real_check_runs_on_the_head(github, repo, pull, api, mode):
    run = github.trigger(repo, "ci.yml", "pull_request", mode=mode, ref="job/a").wait()
    [check] = api.get("commits/job/a/check-runs").json()["check_runs"]
    assert (check["name"], check["conclusion"], run.payload["number"]) == ("test", "failure", 1)
    log = api.get(f"actions/jobs/{check['id']}/logs", follow_redirects=True).text
    assert f"three at {repo.tip('job/a')} of job/a" in log


def test_reviews_and_their_threads(github, repo, pull, api, ask):
    def threads(**more):
        return ask(THREADS, **more)["data"]["repository"]["pullRequest"]["reviewThreads"]

    comments = [{"path": "a.txt", "line": 2, "body": "Why?"}]
    [thread] = repo.add_review(pull, "CHANGES_REQUESTED", "No", comments=comments)["threads"]
    repo.add_line_comment(pull, "a.txt", 2, "So", "helper[bot]", reply_to=thread)
    repo.add_review(pull, "PENDING", user="mona", comments=comments * 100)
    thread["outdated"] = True
    [seen] = threads()["nodes"]
    assert (seen["line"], seen["originalLine"], seen["isResolved"]) == (None, 2, False)
    first, reply = seen["comments"]["nodes"]
    assert first["diffHunk"] == "@@ -1 +1,3 @@\n one\n+two"
    assert reply["author"] == {"__typename": "Bot", "login": "helper"}
    assert [review["state"] for review in api.get("pulls/1/reviews").json()] == ["CHANGES_REQUESTED", "COMMENTED"]
    assert api.get("pulls/1").json()["review_comments"] == 2
    mona = github.add_token(login="mona")
    assert api.get("pulls/1/reviews", headers=bearer(mona)).json()[-1]["state"] == "PENDING"
    [last] = threads(token=mona, after=threads(token=mona)["pageInfo"]["endCursor"])["nodes"]
    assert last["comments"]["nodes"][0]["state"] == "PENDING"


def test_an_issues_history_is_in_order(repo, api, ask):
    issue = repo.add_issue("Bug", "Old", "mona", labels=["bug"])
    repo.label(issue, "go")
    repo.edit(issue, body="New")
    repo.edit(issue, title="Crash")
    repo.edit(repo.add_comment(issue, "Old", at="2020-01-01T00:00:00Z"), body="New")
    seen = ask(ISSUE)["data"]["repository"]["issue"]
    bug, go, renamed = seen["timelineItems"]["nodes"]
    [comment] = seen["comments"]["nodes"]
    assert (bug["actor"]["login"], go["label"]["name"], seen["title"]) == ("mona", "go", "Crash")
    assert bug["createdAt"] < go["createdAt"] < seen["lastEditedAt"] < renamed["createdAt"] < comment["lastEditedAt"]
    assert api.get("issues/1").json()["updated_at"] == renamed["createdAt"]


def test_graphql_errors(github, pull, ask):
    assert ask(ISSUE)["errors"][0]["type"] == "NOT_FOUND", "a pull request is no issue here"
    assert ask(THREADS, github.add_token(repos=[]))["errors"][0]["type"] == "NOT_FOUND"
    assert ask(THREADS, github.add_token({"issues": "read"}))["errors"][0]["type"] == "FORBIDDEN"
    assert ask(THREADS.replace("100", "101"))["errors"][0]["type"] == "EXCESSIVE_PAGINATION"
    assert list(ask("{ viewer { nonsense } }")) == ["errors"]
    assert ask(THREADS, "wrong")["status"] == "401"
    assert ask("{ viewer { bio } }")["errors"] and "User.bio" in github.problems.pop()
    github.fail("POST", "/graphql$", 502)
    assert ask(THREADS)["status"] == "502"
