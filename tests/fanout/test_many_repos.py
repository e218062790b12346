"""One task in many repos."""

import json

import pytest

from tests.code.conftest import project  # noqa: F401
from tests.rig.github import FINE_GRAINED
from tests.rig.user import STATE_REPO

SPAWN = ("spawn", "--kind", "shell")
HELD = (*SPAWN, "--hold", "--async", "--json")
TWO = ("--repo", "octo/a", "--repo", "octo/b")


def create(github, *names):
    repos = [github.create_repo(f"octo/{name}") for name in names]
    for repo in repos:
        repo.commit({"name.txt": f"{repo.full_name}\n"})
    return repos


@pytest.fixture
def repos(user, github):
    user.env |= github.env()
    return create(github, "a", "b", "c")


def test_each_repo_gets_one_job_and_a_repeat_starts_only_what_is_missing(user, github, repos):
    first = user.run(*SPAWN, "--repo", "octo/a", "--group", "my day", "cat name.txt").stdout.strip()
    user.write("repos.txt", f"octo/b\nOCTO/B\n{github.url}/octo/b.git\nocto/b@main\n")

    ran = user.run(*SPAWN, "--repo", "Octo/A", "--repos", "repos.txt", "--group", "my day", "cat name.txt")

    assert ran.lines[0] == first and [user.run("result", job).stdout for job in ran.lines] == ["octo/a\n", "octo/b\n"]
    assert "`branchrun list --group 'my day'`" in ran.stderr and "1 of 2 jobs exist" in ran.stderr
    assert {job["id"] for job in user.ledger() if job["group"] == "my day"} == set(ran.lines)
    [alone] = user.run(*HELD, "--repos", "-", "true", stdin="octo/c\n").json
    assert alone["repo"] == "octo/c" and alone["group"].startswith("batch-")


def test_each_repo_gets_its_own_copy_of_a_batch(user, repos):
    items = [{"task": "1", "name": "one"}, {"task": "2", "after": "one"}, {"task": "3", "repo": "octo/c"}]
    user.write("batch.jsonl", "\n".join(map(json.dumps, items)))

    jobs = user.run(*HELD, *TWO, "--batch", "batch.jsonl").json

    assert [(job["repo"], job["after"]) for job in jobs] == [
        ("octo/a", []),
        ("octo/b", []),
        ("octo/a", [jobs[0]["id"]]),
        ("octo/b", [jobs[1]["id"]]),
        ("octo/c", []),
    ]
    assert len({job["group"] for job in jobs}) == 1


def test_python_takes_folders_and_two_of_one_checkout_are_two_jobs(user, project):  # noqa: F811
    project.commit({"api/a.txt": "a", "web/a.txt": "a"})
    user.write("lists/repos.txt", "../api\n../web\n../web/../api\n")
    with user.api() as jobs:
        requests = [{"task": "true", "kind": "shell", "hold": True}]
        entries = jobs.spawn_many(requests, repos=jobs.read_repos("lists/repos.txt"))
        folders = [json.loads((jobs.files(each) / "job.json").read_text())["repo"]["folder"] for each in entries]
    assert folders == ["api", "web"]


def test_all_repos_that_cannot_be_used_are_named_at_once(user, github, repos):
    github.create_repo("octo/empty")
    [taken, _] = create(github, "taken", "hidden")
    taken.git("branch", "bump", "main")
    repos[1].private = False
    user.env["MINE"] = github.add_token(FINE_GRAINED, repos=["octo/a", "octo/c", "octo/empty", "octo/taken"])
    names = ["octo/a", "octo/b", "octo/c@v9", "octo/gone", "octo/hidden", "octo/empty", "octo/taken", "./nowhere"]
    user.write("batch.yaml", json.dumps([{"task": "true", "repo": name} for name in names], indent=0))
    options = ("--pr", "--branch", "bump", "--repo-secret", "MINE")

    for source in (("--batch", "batch.yaml"), (*(f"--repo={name}" for name in names), "true")):
        head, *lines = user.run(*SPAWN, *options, *source, code=2).stderr.splitlines()
        said = {line.split()[0].rstrip(":"): line for line in lines}
        assert "7 of 8 repos" in head and said.keys() == {*names[1:]} and user.ledger() == []
        assert "Contents: write" in said["octo/b"] and "no branch or tag v9" in said["octo/c@v9"]
        assert "is empty" in said["octo/empty"] and "has a branch bump" in said["octo/taken"]


def test_trouble_with_github_or_the_token_is_not_blamed_on_the_repos(user, github, repos):
    github.fail("GET", "/info/refs", 429, times=None)
    limited = user.run(*SPAWN, *TWO, "true", code=1).stderr
    github.heal()
    weak = github.add_token({"contents": "write"})
    lacking = user.run(*SPAWN, *TWO, "--pr", "true", env={"GH_TOKEN": weak}, code=4).stderr
    github.expire(github.token)
    expired = user.run(*SPAWN, *TWO, "true", code=4).stderr

    assert "rate-limiting" in limited and "has expired" in expired and "cannot be used" not in limited + expired
    assert lacking.count("lacks `Pull requests: write`") == 2 and user.ledger() == []


@pytest.mark.whole
def test_an_outage_ends_the_search(user, github):
    user.env |= github.env()
    github.fail("*", "", 503, times=None)
    said = user.run(*SPAWN, "--repos", "-", "true", stdin="".join(f"octo/r{n}\n" for n in range(50)), code=1).stderr
    assert "did not answer" in said and len(said.splitlines()) == 1
    assert len({request.path for request in github.requests}) < 25


def test_a_missing_secret_is_named_with_the_missing_repos(user, github, state):
    create(github, "a", "b")
    said = user.run(*SPAWN, *TWO, "--repo", "octo/gone", "--substrate", "gha", "--pr", "true", code=2).stderr
    assert "  octo/gone: " in said and "  octo/a, octo/b: On gha the job needs the secret REPO_TOKEN" in said
    assert not state.runs


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((*SPAWN, *TWO, "--id", "mine", "x"), "--id is for one job"),
        ((*SPAWN, *TWO, "--workdir", "out", "x"), "--workdir is for one job"),
        ((*SPAWN, *TWO, "--result-file", "out", "x"), "--result-file is for one job"),
        ((*SPAWN, *TWO, "--pr", "--closes", "7", "x"), "--closes N is for one job"),
        ((*SPAWN, *TWO, "--kind", "coder", "--best", "x"), "--best is about one repo"),
        ((*SPAWN, *TWO, "--context", "notes.md"), "--context is about one repo"),
        ((*SPAWN, *TWO, "--repo", "none", "x"), "`none`"),
        ((*SPAWN, *TWO, "--repo", "", "x"), "an empty name"),
        ((*SPAWN, *TWO), "The task is empty"),
        ((*SPAWN, "--repos", "-", "-"), "both come from stdin"),
        ((*SPAWN, "--repos", "absent.txt", "x"), "No such file"),
        ((*SPAWN, "--kind", "coder", "--repos", "long.txt", "x"), "these repos make 2,002"),
        *[
            ((*command.split(), *TWO), "takes one --repo")
            for command in (
                "continue j x",
                "ask shell x",
                "chain c x",
                "intake --from chat x",
                "queue add x",
                "kinds trust",
            )
        ],
    ],
)
def test_what_several_repos_cannot_share_is_refused_before_any_is_asked(user, arguments, message):
    user.write("long.txt", "".join(f"octo/r{number}\n" for number in range(1001)))
    assert message in user.run(*arguments, code=2).stderr


@pytest.mark.whole
def test_fifty_repos_get_a_pull_request_each_with_one_secret(user, github, substrate):
    repos = create(github, *(f"r{number}" for number in range(50)))
    user.env |= github.env()
    if substrate == "gha":
        github.repos[STATE_REPO].secrets["REPO_TOKEN"] = github.add_token(FINE_GRAINED)
        user.run("init", "--secret", "REPO_TOKEN")
    listed = "".join(f"{repo.full_name}\t\tprivate\t2026-03-01T10:00:00Z\n" for repo in repos)

    user.run(*SPAWN, "--repos", "-", "--pr", "--branch", "bump", "cp name.txt new.txt", stdin=listed)
    github.wait_idle(timeout=300)

    for repo in repos:
        assert [repo.read(repo.tip(pull["head"]), "new.txt") for pull in repo.pulls] == [repo.full_name]
    opening = [request for request in github.requests if request.method == "POST" and request.path.endswith("/pulls")]
    assert len(opening) < 125  # One for each repo, the runners' probes, and few that another run was faster at.
