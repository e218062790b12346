"""`retry --latest`."""

import json

import pytest

CONFIG = ".branchrun/config.yaml"


def retried(user, job, *options, **more):
    return user.run("retry", job, "--latest", *options, "--json", **more).json


def job_json(user, job):
    with user.api() as jobs:
        return json.loads((jobs.files(job) / "job.json").read_text())


@pytest.mark.slow
def test_it_takes_the_new_commit_and_its_settings_and_keeps_uncommitted_work(user, project):
    project.commit({CONFIG: "env: {WHICH: old, GONE: old}\nverify: 'false'\n"})
    user.write("mine.txt", "mine\n")
    task = 'cat fix.txt mine.txt && echo "$WHICH$GONE"'
    job = user.spawn(task, "--repo", ".", "--id", "first", code=1)
    user.run("spawn", "--kind", "shell", "--after", job, "--id", "second", "cat fix.txt mine.txt", code=1)
    tip = project.commit({"fix.txt": "fix\n", CONFIG: "env: {WHICH: new}\nverify: 'true'\n"})
    (project.path / "mine.txt").unlink()

    first, second = retried(user, job)

    assert user.result(first["id"])["output"] == "fix\nmine\nnew\n"
    assert user.result(second["id"])["output"] == "fix\nmine\n"
    assert job_json(user, first["id"])["repo"]["base"] == tip


@pytest.mark.whole
def test_it_says_why_there_is_nothing_to_follow(user, project):
    def refusal(job):
        return user.run("retry", job, "--latest", code=2).stderr

    user.write("poem.txt", "mine\n")
    job = user.spawn("echo x > x.txt", "--repo", ".")
    step = user.spawn("true", "--after", job)
    round_two = user.run("continue", job, "true").stdout.strip()
    project.commit({"poem.txt": "theirs\n"})

    assert "work of yours that conflicts with the newest commit, in poem.txt" in refusal(job)
    assert "--rebase" in refusal(round_two)
    assert "no repo" in refusal(user.spawn("true"))
    assert "no branch to follow" in refusal(user.spawn("true", "--repo", f".@{project.first}"))
    project.commit({"poem.txt": "mine\n"})
    assert f"changes of job {job}, which belong to the old commit" in refusal(step)


def test_a_group_moves_each_repo_on_github_and_names_the_one_that_cannot(user, github):
    user.env |= github.env()
    app, pinned = github.create_repo("octo/app"), github.create_repo("octo/pinned")
    app.commit({"a.txt": "a\n"})
    for job, repo in (("app", "octo/app"), ("pinned", f"octo/pinned@{pinned.commit({'a.txt': 'a'})}")):
        user.spawn("cat package.json", "--repo", repo, "--group", "g", "--id", job, code=1)
    tip = app.commit({"package.json": '{"dependencies": {"left-pad": "1.3.0"}}', "package-lock.json": "{}"})

    ran = user.run("retry", "--group", "g", "--latest", "--json", code=1)

    [new] = ran.json["results"].values()
    repo = job_json(user, new["id"])["repo"]
    assert (new["status"], repo["base"]) == ("done", tip) and "npm" in repo["environment"]["inferred_setup"]
    assert "octo/pinned, job pinned: Job pinned started from a commit" in ran.stderr


@pytest.mark.whole
@pytest.mark.parametrize("moves", ["github", "clone"])
def test_on_gha_unpushed_and_uncommitted_work_goes_along(user, project, github, state, moves):
    github.mode = "direct"
    app = project.publish(github)
    project.commit({"unpushed.txt": "unpushed\n"})
    user.write("mine.txt", "mine\n")
    job = user.spawn("cat fix.txt unpushed.txt mine.txt", "--repo", ".", "--substrate", "gha", code=1)
    (app if moves == "github" else project).commit({"fix.txt": "fix\n"})

    [new] = retried(user, job)

    assert user.result(new["id"])["output"] == "fix\nunpushed\nmine\n"


@pytest.mark.whole
def test_a_resumed_job_starts_over_and_ignored_settings_still_count(user, project):
    project.commit({".gitignore": ".branchrun/\n"})
    user.write(CONFIG, "env: {WHICH: ignored}\n")
    job = user.spawn("ls *.half; touch $$.half; cat fix.txt && echo $WHICH", "--repo", ".", code=1)
    resumed = user.run("resume", job, code=1).stdout.strip()
    project.commit({"fix.txt": "fix\n"})

    [new] = retried(user, resumed)

    assert user.result(new["id"])["output"] == "fix\nignored\n"


@pytest.mark.whole
def test_a_job_on_a_pull_request_takes_its_new_head(user, github):
    user.env |= github.env()
    app = github.create_repo("octo/app")
    app.commit({"a.txt": "a\n"})
    url = user.run("pr", user.spawn("echo b > b.txt", "--repo", "octo/app")).stdout.strip()
    job = user.spawn("cat fix.txt", "--repo", url, code=1)
    app.commit({"fix.txt": "fix\n"}, app.pulls[0]["head"])
    github.follow_heads()

    assert retried(user, job)[0]["status"] == "done"
