"""Taking a job's changes: diff, apply, pr and --best."""

import json
import subprocess
from datetime import timedelta

import pytest

from dispatcher.features.take.best import rank
from dispatcher.spawn.request import Request
from dispatcher.spawn.submit import spawn
from runner.contract.base import now
from runner.contract.result import Result, Usage, Verification
from tests.code.conftest import POEM
from tests.rig.user import BRANCHRUN, STATE_REPO

EVERY_CHANGE = r"""
sed -i 's/line 2$/second/' poem.txt; git -c user.name=a -c user.email=a@b commit -qam Mine
mv old.txt new.txt; printf '\0\377' > blob; printf 'caf\351\r\n' > 'é x.sh'; chmod +x 'é x.sh'; ln -s blob link
"""


def batch(user, *items, code=0):
    user.write(user.folder / "batch.jsonl", "\n".join(map(json.dumps, items)))
    user.run("spawn", "--kind", "shell", "--batch", user.folder / "batch.jsonl", "--group", "g", code=code)


@pytest.mark.in_ci("local")
def test_changes_merge_into_a_checkout_that_has_moved_on(user, project, substrate):
    user.write("poem.txt", POEM.replace("line 5\n", "uncommitted\n"))
    job = user.spawn(EVERY_CHANGE, "--repo", ".")
    patch = user.start("diff", job, text=False).communicate()[0]
    assert patch == (user.home / "subagents" / job / "changes.patch").read_bytes() and b"caf\xe9\r\n" in patch
    assert "+second" in user.run("diff", job, "--json").json["patch"]

    project.commit({"poem.txt": POEM.replace("line 2\n", "mine\n")})
    before = project.everything()
    assert "in: poem.txt." in user.run("apply", job, code=1).stderr
    assert project.everything() == before

    project.git("mv", "poem.txt", "verse.txt")
    user.write("verse.txt", POEM.replace("line 4\n", "mine\n"))
    before = project.everything(".git")
    assert user.run("apply", job).lines == ["blob", "link", "new.txt", "old.txt", "verse.txt", "é x.sh"]
    assert project.read("verse.txt") == POEM.replace("line 4\n", "mine\n").replace("line 2\n", "second\n")
    assert (project.path / "link").read_bytes() == b"\0\xff" and (project.path / "link").is_symlink()
    assert (project.path / "é x.sh").stat().st_mode & 0o100 and not (project.path / "old.txt").exists()
    assert project.everything(".git") == before
    assert user.run("apply", job, "--json").json == {"applied": [job], "skipped": {}, "files": []}


def test_a_group_applies_what_passed_and_each_change_once(user, project):
    batch(
        user,
        {"id": "root", "task": "rm old.txt; echo root > shared.txt", "repo": "."},
        {"id": "left", "task": "echo left > shared.txt", "after": "root"},
        {"id": "right", "task": "echo right > right.txt", "after": "root"},
        {"id": "bad", "task": "echo bad > shared.txt; touch bad.txt", "repo": ".", "verify": "false"},
        {"id": "idle", "task": "true"},
        code=1,
    )
    before = project.everything()
    assert "in: shared.txt." in user.run("apply", "bad", "--group", "g", code=1).stderr
    assert project.everything() == before

    outcome = user.run("apply", "--group", "g", "--json").json
    assert outcome["applied"] == ["left", "right"] and outcome["skipped"].keys() == {"root", "bad", "idle"}
    assert project.git("status", "--short").split("\n") == [" D old.txt", "?? right.txt", "?? shared.txt"]
    assert project.read("shared.txt") == "left\n"
    assert "changed nothing" in user.run("diff", "idle").stderr


def test_each_round_applies_on_top_of_the_one_before(user, new_user, project):
    first = user.spawn("echo one > old.txt; touch mistake", "--repo", ".")
    user.run("apply", first)
    with user.api() as jobs:
        request = Request(task="echo two > old.txt; rm mistake; echo x > a.log; git add -f a.log", kind="shell")
        [second] = jobs.wait(spawn(jobs.service, [request.model_copy(update={"continues": first})]))
    user.run("apply", second.id)
    assert project.read("old.txt") == "two\n" and not (project.path / "mistake").exists()

    elsewhere = new_user(BRANCHRUN_HOME=str(user.home))
    assert "no git checkout" in elsewhere.run("apply", first, code=2).stderr
    project.git("init", "--quiet", elsewhere.project)
    assert "another repo" in elsewhere.run("apply", first, code=2).stderr
    subprocess.run(f"{BRANCHRUN} diff {first} | git apply --stat", shell=True, env=user.env, check=True)


def test_a_patch_that_is_not_whole_or_still_to_come_is_not_taken_for_all_changes(user, project):
    user.env["DB_PASSWORD"] = "made-up-4e1b7c"
    leak = {"id": "leak", "task": "echo $DB_PASSWORD > leak.txt; touch rest", "repo": ".", "env": "DB_PASSWORD"}
    batch(user, leak, {"id": "next", "task": "true", "after": "leak"}, code=1)
    assert (user.state("leak"), user.state("next")) == ("failed/output", "failed/dependency")
    for command in (("apply", "leak"), ("verify", "leak", "--verify", "true")):
        assert "value of a secret" in user.run(*command, code=1).stderr
    for command in (("continue", "leak", "true"), ("spawn", "--kind", "shell", "--after", "leak", "true")):
        assert "value of a secret" in user.run(*command, code=2).stderr
    assert "is not whole" in user.run("diff", "leak").stderr
    assert "apply leak --partial" in (user.home / "subagents/leak/README.md").read_text()
    assert user.run("apply", "leak", "--partial").lines == ["rest"]

    held = user.spawn("true", "--hold", "--async")
    user.run("diff", held, code=8)
    user.run("apply", held, code=8)
    user.run("apply", code=2)
    assert "did not work on a repo on GitHub" in user.run("pr", "leak", code=2).stderr


def test_a_pull_request_holds_only_the_jobs_changes_and_is_opened_once(user, project, substrate, github):
    user.env |= github.env()
    app = project.publish(github)
    project.git("switch", "--quiet", "-c", "not-pushed")
    project.commit({"private.txt": "mine"})
    user.write("poem.txt", POEM + "uncommitted\n")
    job = user.spawn("sed -i 1d poem.txt; echo Cut a line. # @octo #1", "--repo", ".", "--verify", "test -s poem.txt")
    tip = app.commit({"theirs.txt": "x"})
    before = project.everything()

    reader = github.add_token({"contents": "read", "pull_requests": "write"})
    assert "Contents: write" in user.run("pr", job, env={"GH_TOKEN": reader}, code=4).stderr
    assert "no branch nope" in user.run("pr", job, "--base", "nope", code=2).stderr
    github.fail("POST", "/pulls$", 502, times=None)
    user.run("pr", job, code=1)
    github.heal()
    opened = user.run("pr", job, "--json").json
    assert opened["created"] and user.run("pr", job).lines == [opened["url"]]

    [pull] = app.pulls
    assert (pull["draft"], pull["base"], app.git("rev-parse", f"{pull['head']}^")) == (True, "main", tip)
    assert app.git("diff", "--numstat", "main", pull["head"]) == "0\t1\tpoem.txt"
    assert "@octo" not in pull["title"] + app.git("log", "-1", "--format=%B", pull["head"])
    for said in (
        "Cut a line.",
        "`still_passes`",
        "With the patch, on a clean tree | passed",
        "This commit has not been checked",
        job,
    ):
        assert said in pull["body"]
    assert (f"{STATE_REPO}/tree/job/{job}" in pull["body"]) == (substrate == "gha")
    assert project.everything() == before


def test_jobs_on_a_repo_that_is_only_on_github(user, project, github):
    user.env |= github.env()
    app = project.publish(github, private=True)
    app.commit({"theirs.txt": "x"})
    batch(
        user,
        {"id": "edit", "task": "echo new > old.txt", "repo": "octo/app"},
        {"id": "clash", "task": "echo clash > theirs.txt", "repo": "octo/app"},
        {"id": "ci", "task": "mkdir -p .github/workflows; touch .github/workflows/a.yml", "repo": "octo/app"},
    )
    app.commit({"theirs.txt": "y"})
    assert "in: theirs.txt." in user.run("pr", "clash", code=1).stderr
    assert "repo's secrets" in user.run("pr", "ci", code=1).stderr
    assert app.git("branch", "--format=%(refname:short)") == "main"
    user.run("pr", "edit", "--ready")
    assert not app.pulls[0]["draft"]
    user.spawn("touch small; head -c 21000000 /dev/zero > huge", "--repo", "octo/app", "--id", "part", code=1)
    assert "--partial" in user.run("pr", "part", code=1).stderr
    user.run("pr", "part", "--partial")
    assert "Not all of the job's changes" in app.pulls[1]["body"]

    before = project.everything(".git")
    assert user.run("apply", "edit").lines == ["old.txt"]  # This clone has never seen the job's base.
    assert project.everything(".git") == before


def test_best_names_the_smallest_verified_change(user, project, substrate):
    project.commit({"test_it.sh": "test -e fixed\n"})
    scripts = {"wordy": "seq 9 > fixed", "neat": "seq 2 > fixed", "gutted": ": > test_it.sh", "wrong": "touch other"}
    for name, script in scripts.items():
        kind = {"kind": name, "binary": "sh", "args": ["-c", script], "default_budget_tokens": 0, "uses_repo": True}
        user.write(user.config / f"kinds/{name}.yaml", json.dumps(kind))
    kinds = [f"--kind={name}" for name in scripts]

    best = ("--repo", ".", "--verify", "sh test_it.sh", "--may-edit-tests", "--best", "Fix")
    *_, neat, wordy, gutted, wrong, verdict = user.run("spawn", *kinds, *best).lines
    assert gutted.split()[1:4] == ["gutted", "done", "tests_changed"]
    assert neat.split()[1:7] == ["neat", "done", "proven", "1", "+2", "-0"] and "wordy" in wordy
    assert wrong.split()[1:4] == ["wrong", "failed/verify", "failed"]
    assert verdict == f"Winner: {neat.split()[0]} (neat)"
    if substrate == "local":
        lost = user.run("spawn", *kinds[:2], "--verify", "false", "--best", "--json", "Fix", code=1).json
        assert lost["winner"] is None and [job["verified"] for job in lost["jobs"]] == [False, False]


def test_the_order_of_the_contenders():
    def checked(verdict):
        return Verification(command="t", passed=True, verdict=verdict)

    def result(name, lines=1, cost=1.0, seconds=1, **fields):
        given = {"status": "done", "verification": checked("proven")} | fields
        return Result(
            task_id=name,
            kind="k",
            substrate="local",
            files_changed=("a",) * bool(lines),
            lines_added=lines,
            usage=Usage(cost_usd=cost),
            finished_at=now() + timedelta(seconds=seconds),
            started_at=now(),
            **given,
        )

    results = [
        result("fast"),
        result("slow", seconds=9),
        result("dear", cost=2.0),
        result("unpriced", cost=None),
        result("large", lines=50, cost=0.1),
        result("harmless", verification=checked("still_passes")),
        result("edits tests", verification=checked("tests_changed")),
        result("idle", lines=0, verification=checked("no_change")),
        result("unchecked", verification=None),
        result("withheld", partial=True),
    ]
    assert [job.id for job in rank(reversed(results))] == [result.task_id for result in results]


def test_a_write_that_fails_half_way_loses_nothing(user, project):
    project.commit({"d/a": "a\n"})
    user.write("d/x.log", "ignored\n")
    user.write("poem.txt", POEM + "uncommitted\n")
    user.write("untracked.txt", "mine\n").chmod(0o600)
    task = "rm -r d; mkdir b; echo job | tee -a b/new d poem.txt untracked.txt"
    job = user.spawn(task, "--repo", ".")
    before = project.everything()

    assert "Nothing was changed" in user.run("apply", job, code=1).stderr

    assert project.everything() == before and not (project.path / "b").exists()
    assert (project.path / "untracked.txt").stat().st_mode & 0o777 == 0o600
