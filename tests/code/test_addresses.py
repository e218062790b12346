"""The addresses that people copy from a browser name the code that the page showed."""

import json

import pytest

from dispatcher.config.addresses import Address, parse_address, repo_name
from runner.errors import BadInput

SERVER = "https://github.com"
APP = f"{SERVER}/octo/app"


@pytest.mark.parametrize(
    "text",
    [
        "octo/app.git",
        "github.com/octo/app/",
        " HTTP://www.GitHub.com/octo/app.git/\n",
        f"{APP}?tab=readme-ov-file#usage",
        f"{APP}#readme",
        f"{APP}#1-install",
        f"{APP}/issues?q=is%3Aopen",
        f"{APP}/actions/workflows/ci.yml",
        "git@github.com:octo/app.git",
        "ssh://git@ssh.github.com:443/octo/app",
        "https://me:token@github.com/octo/app",
    ],
)
def test_the_whole_repo(text):
    assert repo_name(text, SERVER) == "octo/app"


@pytest.mark.parametrize(
    ("rest", "fields"),
    [
        ("/tree/fix%2Fcaf%C3%A9%231/src?x=1", {"ref": "fix/café#1/src", "page": "tree"}),
        ("/tree/pkg@1.0", {"ref": "pkg@1.0", "page": "tree"}),
        ("/blob/main/a.py#L3", {"ref": "main/a.py", "page": "blob"}),
        ("/commits/main/", {"ref": "main", "page": "commits"}),
        ("/commit/abc.patch", {"ref": "abc", "page": "commits"}),
        ("/releases/tag/v1%2B2", {"ref": "refs/tags/v1+2"}),
        ("/pull/7/files#diff-1", {"number": 7}),
        ("@fix/issues/1", {"ref": "fix/issues/1"}),
        ("/pull/7/commits/abc", {"number": 7, "unclear": "pull/7/commits/abc"}),
        *((f"/{page}", {"unclear": page}) for page in ("compare/a...b", "releases/latest", "actions/runs/5", "wiki")),
    ],
)
def test_a_page_of_a_repo(rest, fields):
    address = parse_address(APP + rest, SERVER)

    assert address == Address("octo/app", **fields) == parse_address(address.url(SERVER), SERVER)
    with pytest.raises(BadInput, match="takes a whole repo"):
        repo_name(APP + rest, SERVER)


def test_only_the_configured_server_counts():
    for text in ("git.example:8443/octo/app", "https://git.example:8443/octo/app", "git@git.example:octo/app"):
        assert repo_name(text, "https://git.example:8443") == "octo/app"
    for text in (APP, "https://git.example:9/octo/app", "https://git.example@other.example/octo/app"):
        with pytest.raises(BadInput, match="your GitHub is"):
            parse_address(text, "https://git.example:8443")
    for text in (f"{SERVER}/orgs/octo/repositories", f"{SERVER}/octo", f"{APP}/tree/%00", "src/app/lib", "../a/b"):
        assert parse_address(text, SERVER) is None


def test_a_job_starts_from_what_the_page_showed(user, github):
    user.env |= github.env()
    repo, page = github.create_repo("octo/app"), f"{github.env()['GITHUB_SERVER_URL']}/octo/app"
    main = repo.commit({"web/which": "main"})
    fix = repo.commit({"web/which": "fix", "web/.branchrun/config.yaml": "env: {PART: web}\n"}, "fix/it")
    repo.git("tag", "--annotate", "-m", "One", "v1", main)
    repo.git("branch", "v1/web", fix)

    def spawn(rest, **options):
        return user.run("spawn", "--kind", "shell", "--repo", page + rest, "--dry-run", "true", **options)

    for rest, expected in {
        "?tab=readme-ov-file": (main, "main", ""),
        "/tree/fix/it": (fix, "fix/it", ""),
        "/tree/refs/heads/fix%2Fit/web": (fix, "fix/it", "web"),
        "/blob/fix/it/web/which#L1": (fix, "fix/it", ""),
        f"/commit/{fix}": (fix, None, ""),
        "/releases/tag/v1": (main, None, ""),
        "/tree/v1": (main, None, ""),
    }.items():
        found = json.loads((user.home / "subagents" / spawn(rest).stdout.strip() / "job.json").read_text())["repo"]
        assert (found["base"], found.get("branch"), found.get("folder", "")) == expected, rest
    for rest, cause in {
        "/tree/gone/web": "no branch or tag",
        "/tree/main/gone": "no folder gone",
        "/tree/v1/web": "both a branch and a tag",
        "/compare/main...fix/it": "does not say which code",
    }.items():
        assert cause in spawn(rest, code=2).stderr
    job = user.spawn('echo "$(cat which) $PART"', "--repo", f"{page}/tree/fix/it/web")
    assert user.result(job)["output"].strip() == "fix web"


def test_the_advice_to_trust_a_folders_settings_works(user, github):
    user.env |= github.env() | {"BRANCHRUN_STATE_REPO": f"{github.env()['GITHUB_SERVER_URL']}/octo/jobs/"}
    github.create_repo("octo/app").commit({"web/.branchrun/config.yaml": "allow: [db.example]\n"})
    page = f"{user.env['GITHUB_SERVER_URL']}/octo/app/tree/main/web"
    spawn = ("spawn", "--kind", "shell", "--repo", page, "--dry-run", "true")

    advice = user.run(*spawn, code=2).stderr.partition("`branchrun ")[2].partition("`")[0]
    user.run(*advice.split())

    user.run(*spawn)
    with user.api() as jobs:
        assert jobs.settings.state_repo == "octo/jobs"
