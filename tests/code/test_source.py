"""What code a job starts from."""

import json
import os
import shutil

import pytest

from dispatcher.config.addresses import name_in_url
from dispatcher.spawn.code import code_for
from dispatcher.spawn.request import Request
from dispatcher.spawn.screen import Screen
from dispatcher.spawn.submit import spawn
from runner.errors import BadInput, BranchrunError, CredentialsError

LOOK = """git rev-parse --show-prefix HEAD~; cd ..
git ls-files --cached --others | while read f; do test -e $f && echo $f; done | sort"""


def code(user, substrate="local", **fields):
    with user.api() as jobs:
        return code_for(jobs.service, Request(**fields), substrate, Screen(jobs.service))


def run(user, task, **fields):
    with user.api() as jobs:
        return jobs.wait(spawn(jobs.service, [Request(task=task, kind="shell", **fields)]))[0].id


def test_the_agent_sees_what_the_user_sees_and_the_checkout_is_untouched(user, project, substrate, request):
    if substrate == "gha":
        project.publish(request.getfixturevalue("github"))
    head = project.commit({"unpushed.txt": "1\n"})
    user.write("staged.txt", "2\n")
    project.git("add", "staged.txt")
    project.git("update-index", "--split-index")
    for name in ("sub/untracked.bin", "build.log", "private.env"):
        user.write(name, b"\0\xff")
    (project.path / "old.txt").unlink()
    project.git("init", "--quiet", "vendored")
    user.write(user.folder / "home/.gitconfig", "[core]\nexcludesFile = ~/ignored\n[diff]\nnoprefix = true\n")
    user.write(user.folder / "home/ignored", "*.env\n")
    user.write(".git/hooks/post-index-change", f"#!/bin/sh\ntouch {project.path}/hook-ran\n").chmod(0o755)
    before = project.everything()

    job = user.spawn(LOOK, "--repo", "sub")

    folder, parent, *files = user.run("result", job).lines
    assert folder == "sub/" and (parent == head) == (substrate == "local")
    assert files == [".gitignore", "poem.txt", "staged.txt", "sub/untracked.bin", "unpushed.txt"]
    assert user.result(job)["files_changed"] == []
    assert project.everything() == before


def test_the_default_is_the_repo_around_the_project(user, new_user, project):
    assert code(new_user()) == code(user, repo="None") == (None, {})
    repo, files = code(user)
    assert (repo.path, repo.base, repo.branch, files) == (str(project.path), project.first, "main", {})

    for kind, wanted in (("coder", True), ("reviewer", True), ("researcher", False)):
        job = user.spawn("Look", "--dry-run", kind=kind)
        assert bool(json.loads((user.home / "subagents" / job / "job.json").read_text())["repo"]) == wanted

    user.env["BRANCHRUN_HOME"] = str(project.path / "state")
    user.write("state/answer.txt", "of another job")
    assert code(user)[1] == {}


def test_a_ref_is_that_commit_without_the_work_in_progress(user, project):
    project.git("branch", "v@1")
    project.commit({"later.txt": "x"})
    user.write("draft.txt", "x")
    repo, files = code(user, repo=".@v@1")
    assert (repo.base, repo.branch, files) == (project.first, "v@1", {})


def test_without_a_pushed_base_every_file_goes_along(user, new_user, project):
    repo, files = code(user, "gha")
    assert repo.base is None and files["input.patch"].count(b"new file mode") == 3

    beginner = new_user()
    project.git("init", "--quiet", beginner.project)
    beginner.write("first.txt", "x")
    assert b"first.txt" in code(beginner)[1]["input.patch"]


def test_bad_repos_and_too_much_work_are_refused(user, project, tmp_path):
    for given, said in {
        "nowhere": "neither a folder nor",
        ".@--all": "no branch, tag or commit",
        str(tmp_path): "no git checkout",
        "a\0b": "takes a folder",
        "https://me:hunter2@example.invalid/a/b": "That is on example.invalid,",
    }.items():
        with pytest.raises(BadInput, match=said):
            code(user, repo=given)

    dump = user.write("dump.sql", "x" * 21 * 2**20)
    assert "dump.sql" in user.run("spawn", "--kind", "shell", "--repo", ".", "true", code=2).stderr
    os.truncate(dump, 10**11)
    assert "dump.sql" in user.run("spawn", "--kind", "shell", "--repo", ".", "true", code=2).stderr
    assert user.ledger() == []


def test_addresses_of_remotes():
    for url in ("https://u:p@github.com/a/b.git", "git@github.com:a/b.git", "ssh://git@ssh.github.com:443/a/b/"):
        assert name_in_url(url, "github.com") == "a/b"
    for url in ("https://github.com.example.invalid/a/b", "https://example.invalid/github.com/a/b", "/srv/a/b"):
        assert name_in_url(url, "github.com") is None


def test_a_repo_on_github_is_pinned_to_a_commit(user, github):
    user.env |= github.env()
    app = github.create_repo("octo/app")
    first = app.commit({"a.txt": "one"})
    app.git("tag", "-a", "-m", "One", "v1", first)
    app.git("branch", "fix/it", first)
    tip = app.commit({"a.txt": "two"})

    assert code(user, "gha", repo="octo/app@v1", dry_run=True)[0].base == first
    for ref, wanted in {"": (tip, "main"), "@v1": (first, None), "@fix/it": (first, "fix/it")}.items():
        repo, _ = code(user, repo=f"octo/app{ref}")
        assert (repo.base, repo.branch) == wanted
    assert user.run("result", user.spawn("cat a.txt", "--repo", f"octo/app@{first}")).lines == ["one"]
    for given in ("octo/app@v2", "octo/none"):
        with pytest.raises(BadInput):
            code(user, repo=given)
    github.expire(github.token)
    with pytest.raises(CredentialsError):
        code(user, repo="octo/app")


def test_a_private_repo_on_gha_is_read_with_a_secret_that_the_agent_never_sees(user, github, state):
    github.mode, user.env["BRANCHRUN_SUBSTRATE"] = "direct", "gha"
    github.create_repo("octo/app").commit({"a.txt": "inside\n"})
    token = github.add_token({"contents": "read"}, repos=["octo/app"])

    refused = user.run("spawn", "--kind", "shell", "--repo", "octo/app", "true", code=2)
    assert "secrets set REPO_TOKEN" in refused.stderr and not state.runs

    user.run("secrets", "set", "REPO_TOKEN", stdin=token)
    user.run("init", "--secret", "REPO_TOKEN")
    # Reversed, since the token itself would be redacted.
    job = user.spawn("cat a.txt; (env; cat .git/config; git config --list) | rev", "--repo", "octo/app")
    seen = user.run("result", job).stdout
    assert seen.startswith("inside\n") and "=HTAP" in seen
    assert token not in seen[::-1] and "REPO_TOKEN" not in seen[::-1] and "Authorization" not in seen[::-1]


def test_rounds_and_later_steps_start_from_the_changes_on_either_substrate(user, project, github, state):
    github.mode = "direct"
    project.publish(github)
    project.commit({"notes.txt": "unpushed\n"})
    user.write("notes.txt", "unpushed\nuncommitted\n")
    first = run(user, "echo one >> notes.txt", repo=".")
    user.write("notes.txt", "the user has moved on\n")

    second = run(user, "echo two >> notes.txt", continues=first, substrate="gha")
    with user.api() as jobs:
        [never_ran] = jobs.cancel(spawn(jobs.service, [Request(task=":", kind="shell", continues=second, hold=True)]))
    third = run(user, "echo three >> notes.txt", continues=never_ran.id)
    last = user.spawn("cat notes.txt", "--after", third)
    assert user.run("result", last).lines == ["unpushed", "uncommitted", "one", "two", "three"]

    shutil.rmtree(project.path / ".git")
    assert code(user, continues=second)[0].path is None
    with pytest.raises(BadInput, match="no longer there"):
        code(user, "gha", continues=first)
    user.run("rm", first)
    with pytest.raises(BranchrunError, match="removed"):
        code(user, continues=first)
    assert "removed" in user.run("spawn", "--kind", "shell", "--after", first, "true", code=1).stderr


@pytest.mark.parametrize(("name", "env"), [("ANTHROPIC_API_KEY", []), ("GH_TOKEN", []), ("DB_PASS", ["DB_PASS"])])
def test_a_secret_in_a_binary_file_is_refused(user, project, name, env):
    user.env[name] = "made-up-value-1234"
    command = ("spawn", "--kind", "shell", "--repo", ".", "--dry-run", *(f"--env={name}" for name in env), "true")
    user.write("a.bin", b"\0harmless")
    user.run(*command)
    user.write("cache.db", b"\0made-up-value-1234\0")

    assert "cache.db, in the job's input.patch, holds" in user.run(*command, code=2).stderr
