"""`retry`, `resume`, `verify`, `pr`, `diff` and `rm` for a whole group."""

import json

import pytest

from dispatcher.spawn import submit
from runner.errors import BadInput
from tests.code.conftest import project  # noqa: F401
from tests.pulls.conftest import Story
from tests.rig.github import FINE_GRAINED
from tests.rig.user import until


def batch(user, *items, options=(), code=None):
    file = user.write(user.folder / "batch.jsonl", "\n".join(json.dumps({"kind": "shell"} | item) for item in items))
    return user.run("spawn", "--batch", file, "--group", "g", *options, code=code)


def job_json(user, job):
    with user.api() as jobs:
        return json.loads((jobs.files(job) / "job.json").read_text())


def states(outcome):
    return {job: entry["status"] for job, entry in outcome["results"].items()}


@pytest.mark.slow
def test_retry_starts_each_failure_once_and_leaves_what_a_person_has_decided(user):
    mendable = 'test -n "$MENDED"'
    batch(
        user,
        {"id": "fine", "task": "true"},
        {"id": "first", "task": mendable},
        {"id": "other", "task": mendable},
        {"id": "both", "task": "true", "after": ["first", "other"]},
        {"id": "asks", "task": """echo '{"status": "question", "summary": "Which?"}'"""},
        {"id": "held", "task": "true", "hold": True},
        {"id": "behind", "task": "true", "after": ["first", "held"]},
        options=("--async", "--max-parallel", "2"),
    )
    user.run("reject", "held")
    user.run("wait", "--group", "g", code=1)

    outcome = user.run("retry", "--group", "g", "--env", "MENDED=yes", "--json").json

    assert states(outcome) == {"first": "done", "other": "done", "both": "done"}
    new = {job: entry["id"] for job, entry in outcome["results"].items()}
    assert outcome["results"]["both"]["after"] == [new["first"], new["other"]]
    assert job_json(user, new["first"])["limits"]["max_parallel"] == 2
    assert outcome["skipped"].keys() == {"fine", "asks", "held", "behind"}
    assert outcome["skipped"]["held"] == "rejected"
    again = user.run("retry", "--group", "g")
    assert not again.stdout and "nothing to retry" in again.stderr and "Skipped 4 jobs (fine, " in again.stderr


@pytest.mark.slow
def test_resume_takes_what_was_cut_short_and_leaves_the_rest_to_retry(user):
    batch(
        user,
        {"id": "slow", "task": "test -f half || { touch half; echo half; sleep 200; }"},
        {"id": "next", "task": "test -f half", "after": ["slow"]},
        {"id": "broken", "task": "false"},
        options=("--async",),
    )
    until(lambda: "half" in user.run("logs", "slow", code=None).stdout)
    user.run("cancel", "slow")
    user.run("wait", "--group", "g", code=1)

    outcome = user.run("resume", "--group", "g", "--json").json

    assert states(outcome) == {"slow": "done", "next": "done"}
    assert "retry --group" in outcome["skipped"]["broken"]
    assert "nothing to resume" in user.run("resume", "--group", "g").stderr


def test_the_groups_caps_reach_every_step_and_a_repeat_starts_nothing(user, monkeypatch):
    batch(user, {"id": "a", "task": "false"}, {"id": "b", "task": "true", "after": ["a"]})
    caps, record_part = {}, submit.record_part

    def watched(service, part, *args, **options):
        caps.update({draft.job.retry_of: draft.caps.group_budget_tokens for draft in part.drafts})
        return record_part(service, part, *args, **options)

    monkeypatch.setattr(submit, "record_part", watched)
    user.run("retry", "--group", "g", "--group-budget-tokens", "500", "--hold", "--async")

    assert caps == {"a": 500, "b": 500}
    assert set(user.run("retry", "--group", "g", "--json").json["skipped"].values()) == {"still open"}


@pytest.mark.usefixtures("project")
@pytest.mark.slow
def test_diff_verify_and_rm_on_a_groups_patches(user):
    batch(
        user,
        {"id": "one", "task": "echo 1 > one.txt; rm old.txt", "verify": "false"},
        {"id": "two", "task": "printf '2\\n2\\n' > 'twö.txt'; printf '\\0' > blob"},
        {"id": "none", "task": "true"},
        options=("--repo", "."),
    )

    whole = user.run("diff", "--group", "g")
    assert whole.stdout.startswith(f"# {user.project}, job one, failed/verify\n" + user.run("diff", "one").stdout)
    assert "Skipped 1 job (none): no changes." in whole.stderr
    stat = user.run("diff", "two", "--stat").stdout
    assert [line.split() for line in stat.splitlines()[:2]] == [["blob", "|", "Bin"], ["twö.txt", "|", "2", "++"]]
    summed = user.run("diff", "--group", "g", "--stat")
    assert stat in summed.stdout and summed.lines[-1] == "# 2 jobs: 4 files changed, 3 insertions(+), 1 deletion(-)"
    assert user.run("diff", "--group", "g", "--stat", "--json").json["results"]["two"]["stat"] == stat

    checked = user.run("verify", "--group", "g", "--verify", "test -f one.txt", "--json", code=1).json
    assert states(checked) == {"one": "done", "two": "failed"}
    assert {entry["group"] for entry in checked["results"].values()} == {"g"}
    assert user.run("retry", "--group", "g", "--json").json["results"] == {}

    cleared = user.run("rm", "--all", "--json").json
    assert "none" in cleared["results"] and {"one", "two"} <= cleared["skipped"].keys()
    user.run("apply", "one")
    assert "one" in user.run("rm", "--all", "--json").json["results"]
    assert "two" in user.run("rm", "--all", "--force", "--json").json["results"]
    assert "no finished job" in user.run("rm", "--all").stderr
    assert "Skipped 3 jobs (one, two, none): removed." in user.run("diff", "--group", "g").stderr


def test_rm_keeps_what_is_open_or_needed(user):
    batch(user, {"id": "needed", "task": "true"}, {"id": "free", "task": "true"})
    user.spawn("true", "--id", "open", "--after", "needed", "--hold", "--async")

    assert "Job open is open and needs needed" in user.run("rm", "--group", "g", code=2).stderr
    assert user.entry("free")["commit"] is None
    outcome = user.run("rm", "--all", "--force", "--json").json
    assert (outcome["results"], outcome["skipped"]) == ({}, {"needed": "needed by an open job", "open": "still open"})


@pytest.mark.whole
def test_rm_all_keeps_a_job_whose_pull_request_is_followed(user, github):
    story = Story(user, github, "local")
    followed = story.spawn("DO: echo a > a.txt", "--follow-up", "1")
    delivered = story.spawn("DO: echo b > b.txt", "--pr")

    outcome = user.run("rm", "--all", "--json").json

    assert (outcome["results"].keys(), outcome["skipped"].keys()) == ({delivered}, {followed})


def test_an_agent_reaches_only_its_own_projects_jobs(user):
    batch(user, {"id": "a", "task": "false"}, {"id": "b", "task": "false"})
    elsewhere = user.folder / "elsewhere"
    elsewhere.mkdir()

    with user.api(project=elsewhere, for_agent=True) as jobs:
        with pytest.raises(BadInput, match="There is no group g"):
            jobs.groups.retry("g")
        assert jobs.remove_finished(force=True).results == {}


@pytest.mark.parametrize("verb", ["retry", "resume", "verify", "pr", "diff"])
def test_a_command_takes_a_job_or_a_group(user, verb):
    assert "give --group" in user.run(verb, code=2).stderr
    assert "not both" in user.run(verb, "3f2a", "--group", "g", code=2).stderr
    assert "There is no group g" in user.run(verb, "--group", "g", code=2).stderr
    assert "no group's name" in user.run(verb, "--group", "", code=2).stderr


@pytest.mark.whole
def test_pr_delivers_each_item_once_and_goes_on_after_trouble(user, github):
    user.env |= github.env()
    repos = {name: github.create_repo(f"octo/{name}") for name in ("shut", "plain", "mended", "chained")}
    for repo in repos.values():
        repo.commit({"a.txt": "a\n"})
    edit = {"task": "echo b >> a.txt"}
    batch(
        user,
        *({"id": name, "repo": f"octo/{name}"} | edit for name in ("shut", "plain", "chained")),
        {"id": "mended", "repo": "octo/mended", "verify": "false"} | edit,
        {"id": "step", "after": ["chained"]} | edit,
        {"id": "fails", "repo": "octo/plain", "task": "echo b >> a.txt; false"},
    )
    user.run("verify", "mended", "--verify", "true")
    narrow = github.add_token(FINE_GRAINED, login="octo", repos=["octo/plain", "octo/mended", "octo/chained"])

    assert "in each repo" in user.run("pr", "--group", "g", "--closes", "12", code=2).stderr
    first = user.run("pr", "--group", "g", env={"GH_TOKEN": narrow}, code=1)

    assert len(first.lines) == 3 and "octo/shut, job shut: " in first.stderr
    second = user.run("pr", "--group", "g", "--json").json
    assert second["results"].keys() == {"shut"}
    assert second["skipped"]["mended"] == "delivered already, so its pull request stays as it is"
    assert [len(repo.pulls) for repo in repos.values()] == [1, 1, 1, 1]
    assert "nothing to deliver" in user.run("pr", "--group", "g").stderr


@pytest.mark.whole
def test_on_gha_a_groups_retries_and_checks_share_one_run(user, github, state):
    github.mode = "direct"
    user.env["BRANCHRUN_SUBSTRATE"] = "gha"
    items = [{"id": f"job{number}", "task": 'echo x > x.txt; test -n "$MENDED"'} for number in range(3)]
    batch(user, *items)

    for command in (("retry", "--env", "MENDED=yes"), ("verify", "--verify", "test -f x.txt")):
        github.wait_idle()
        entries = user.run(*command, "--group", "g", "--json").json["results"].values()
        assert len(entries) == 3 and len({entry["run_url"] for entry in entries}) == 1


@pytest.mark.whole
def test_a_repo_that_cannot_be_written_to_does_not_stop_the_other_retries(user, github):
    story = Story(user, github, "local")
    github.create_repo("octo/shut").commit({"a.txt": "a\n"})
    items = [{"id": name, "repo": f"octo/{name}", "task": "false"} for name in ("shut", "app")]
    batch(user, *items, options=("--pr",))
    until(lambda: not user.processes())

    ran = user.run("retry", "--group", "g", "--async", "--json", env={"GH_TOKEN": story.token}, code=1)

    assert (ran.json["results"].keys(), ran.json["errors"].keys()) == ({"app"}, {"shut"})
