"""A job for each of several issues."""

import pytest

from tests.rig.model import say

INTAKE = ("intake", "--from", "issue")


@pytest.fixture
def app(user, github):
    user.env |= github.env() | {"BRANCHRUN_SUBSTRATE": "local"}
    user.write(
        user.config / "kinds/fixer.yaml", "{kind: fixer, binary: cat, uses_repo: true, default_budget_tokens: 9}"
    )
    repo = github.create_repo("octo/app")
    repo.commit({"a.txt": "a\n"})
    return repo


def jobs_of(user, *args):
    return user.run(*INTAKE, *args, "--kind", "fixer", "--json", code=8).json


def job_file(user, job):
    with user.api() as jobs:
        return jobs.service.local.store.records([job["id"]])[job["id"]].job


def test_a_label_chooses_the_open_issues_and_a_repeat_starts_only_new_ones(user, app):
    first, closed, _, _ = (app.add_issue("Broken", "Text", labels=[name]) for name in ("bug", "bug", "idea", "bug"))
    app.close(closed)
    app.git("branch", "topic", "main")
    app.commit({"b.txt": "b"}, "topic")
    app.add_pull("A fix", "topic", "main", labels=["bug"])
    command = ("--label", "bug", "--pr", "--group", "bugs")

    before = jobs_of(user, "octo/app", *command)
    app.add_comment(first, "Me too")
    app.commit({"a.txt": "moved on\n"})
    app.add_issue("New", labels=["bug"])
    after = jobs_of(user, "Octo/App", *command)

    assert [job["id"] for job in after[:2]] == [job["id"] for job in before]
    assert {(job["group"], job["reason"], job["outside_text"]) for job in after} == {("bugs", "approval", "issue")}
    assert [(job.subject.number, job.pull.labels) for job in (job_file(user, each) for each in after)] == [
        (1, ()),
        (4, ()),
        (6, ()),
    ]


def test_named_issues_each_get_a_job_and_the_label_goes_on_their_pull_requests(user, github, app):
    for title in ("One", "Two"):
        app.add_issue(title)
    unreadable = user.run(*INTAKE, "octo/app#1", "octo/app#8", "octo/gone#1", code=2).stderr
    assert "2 of 3 issues" in unreadable and "  octo/app#8: " in unreadable and "  octo/gone#1: " in unreadable
    assert (
        "No open issue of octo/app has the label `bgu`" in user.run(*INTAKE, "octo/app", "--label=bgu", code=2).stderr
    )
    assert user.ledger() == []

    jobs = jobs_of(user, "octo/app#1", "octo/app#2", f"{github.url}/OCTO/app/issues/1", "--pr", "--label", "bot")

    assert [job_file(user, job).pull.labels for job in jobs] == [("bot",), ("bot",)]
    assert jobs[0]["group"] == jobs[1]["group"] is not None


@pytest.mark.whole
def test_issues_are_read_page_by_page_and_a_rate_limit_is_told_as_that(user, github, app):
    for number in range(120):
        app.add_issue(f"Bug {number}", labels=["bug"])
    with user.api() as jobs:
        assert len(jobs.read_issues("octo/app", label="bug", kind="fixer")) == 120
    github.fail("GET", "/issues/", 429, times=None)
    assert "rate limit" in user.run(*INTAKE, "octo/app#1", "octo/app#2", code=1).stderr


@pytest.mark.whole
def test_jobs_that_need_no_approval_are_waited_for(user, app, model, equip):
    equip("claude")
    model.script(*[say('{"status": "done", "summary": "Read."}')] * 2)
    for title in ("One", "Two"):
        app.add_issue(title)
    jobs = user.run(*INTAKE, "octo/app#1", "octo/app#2", "--kind", "writer", "--json").json
    assert [job["status"] for job in jobs] == ["done", "done"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((*INTAKE, "octo/app"), "add --label"),
        ((*INTAKE, "octo/app", "octo/lib"), "with --label"),
        ((*INTAKE, "octo/app", "--label", " "), "with --label"),
        ((*INTAKE, "octo/app", "octo/app#1", "--label", "bug"), "either issues, or repos"),
        ((*INTAKE, "octo/app#1", "2", "3"), "'2', '3' names no issue"),
        ((*INTAKE, "octo/app#1", "octo/app#2", "--pr", "--closes", "1"), "each issue gets its own"),
        (("intake", "--from", "chat", "two", "words"), "in quotes"),
    ],
)
def test_bad_input_is_refused_before_github_is_asked(user, arguments, message):
    assert message in user.run(*arguments, code=2).stderr
