"""One cap for a whole group: shared out, kept across machines, and binding for retries and later rounds."""

import math

import pytest

from dispatcher.reconcile.budget.groups import Figures
from tests.rig.probe import USED, install_probe, starts

GHA = ("--substrate", "gha", "--async")


@pytest.mark.parametrize(
    ("figures", "own", "open_jobs", "granted"),
    [
        ({}, None, 50, 10),
        ({}, None, 1, 20),
        ({}, 15, 50, 15),
        ({"held": 10}, None, 50, 10),
        ({"held": 20}, None, 50, "later"),
        ({"held": 18}, 3, 50, "later"),
        ({"spent": 4, "done": [0.5], "dearest": 0.5}, None, 50, 2),
        ({"spent": 4, "done": [0.5], "dearest": 0.5}, None, 4, 4),
        ({"spent": 4, "done": [0.5], "dearest": 2}, None, 50, 4),
        ({"spent": 18.5, "done": [1, 2], "dearest": 2}, None, 30, 1.5),
        ({"spent": 19.5, "done": [1, 2], "dearest": 2}, None, 30, "never"),
        ({"spent": 18, "held": 1}, 3, 2, "never"),
        ({"spent": 21}, None, 1, "never"),
    ],
)
def test_a_job_gets_a_useful_part_of_what_is_left_or_waits_or_never_starts(figures, own, open_jobs, granted):
    assert Figures(cap=20, least=0.001, **figures).grant(own, math.inf, open_jobs) == granted


def test_a_group_stops_at_its_cap_and_goes_on_under_a_higher_one(request, user, model, substrate):
    install_probe(user, model, request.getfixturevalue("github") if substrate == "gha" else None)
    user.write("batch.yaml", "".join(f"- echo {number}\n" for number in range(4)))
    capped = ("--group", "night", "--budget-tokens", 2000, "--group-budget-tokens", 2000 + USED)

    ids = user.run("spawn", "--kind", "probe", "--batch", "batch.yaml", *capped, code=1).lines

    assert [user.state(job) for job in ids] == ["done", "done", "failed/budget", "failed/budget"]
    assert set(starts(model)) == set(ids[:2])
    assert "930 of 3,070 tokens left" in user.result(ids[2])["summary"]
    for command in (("continue", ids[0], "true"), ("retry", ids[2])):
        assert "--group-budget-tokens" in user.run(*command, code=77).stderr

    [later] = user.run("continue", ids[0], "true", "--group-budget-tokens", 5000).lines
    assert (user.entry(later)["group"], user.state(later)) == ("night", "done")


def test_other_machines_keep_to_the_cap_without_being_told(user, new_user, github, state):
    night = ("--group", "night", *GHA)
    first = user.spawn("a", *night, "--budget-usd", 6, "--group-budget-usd", 10, kind="codex")
    other = new_user(**github.env())
    second, third = (other.spawn(task, *night, "--budget-usd", 3, kind="codex") for task in "bc")

    assert [user.state(job) for job in (first, second, third)] == ["queued/runner", "queued/runner", "queued/budget"]
    assert "$10.00 of $10.00" in other.run("spawn", "--kind", "codex", *night, "--budget-usd", 11, "d", code=77).stderr
    user.could_run_agents()
    assert "in one place" in user.run("spawn", "--kind", "writer", "--group", "night", "e", code=2).stderr

    other.run("cancel", second)
    assert user.entry(third)["reserved_usd"] == 3


def test_a_part_of_the_cap_binds_the_job_that_gets_it(user, model):
    install_probe(user, model)
    again = 'curl -sf "$OPENAI_BASE_URL/chat/completions" -H "Authorization: Bearer $OPENAI_API_KEY"'
    again += """ -d '{"model": "gpt-5"}'"""
    job = user.spawn(f"{again}; {again}", "--group", "g", "--group-budget-tokens", 1000, kind="probe", code=1)

    assert (user.state(job), user.entry(job)["budget_tokens"], len(model.requests)) == ("failed/budget", 1000, 1)
    assert "1,070 of 1,000" in (user.home / "subagents" / job / "README.md").read_text()
    assert "Give --group" in user.run("spawn", "--kind", "probe", "--group-budget-usd", 1, "x", code=2).stderr


def test_the_cap_arrives_with_jobs_whose_push_was_in_doubt(user, github, state):
    user.write("batch.yaml", "- a\n- b\n")
    github.fail("POST", "git-receive-pack", times=None, drop=True)
    capped = ("--group", "g", "--budget-usd", 6, "--group-budget-usd", 10)
    ids = user.run("spawn", "--kind", "codex", "--batch", "batch.yaml", *capped, *GHA, code=8).lines
    github.heal()

    assert [user.state(job) for job in ids] == ["queued/runner", "queued/budget"]
    assert "caps" not in state.git("ls-tree", "--name-only", f"job/{ids[0]}")


@pytest.mark.whole
def test_a_deleted_jobs_reservation_counts_as_spent(user, new_user, github, state):
    deleted = user.spawn("a", "--group", "g", "--budget-usd", 6, "--group-budget-usd", 10, *GHA, kind="codex")
    state.git("branch", "-D", f"job/{deleted}")
    other = new_user(**github.env())

    assert other.entry(other.spawn("b", "--group", "g", *GHA, kind="codex"))["reserved_usd"] == 4


@pytest.mark.slow
def test_a_cap_that_is_too_low_finishes_some_and_one_resume_finishes_the_rest(user, model):
    install_probe(user, model)
    user.write("batch.yaml", "".join(f"- echo {number}\n" for number in range(6)))
    user.run("spawn", "--kind", "probe", "--batch", "batch.yaml", "--group", "g", "--group-budget-tokens", 4000, code=1)

    table = user.run("list", "--group", "g").stdout
    assert "3 done, 3 failed" in table and "resume --group g --group-budget-tokens" in table

    user.run("resume", "--group", "g", "--group-budget-tokens", 50_000)
    assert "6 done." in user.run("list", "--group", "g").stdout
