"""The daily budget: reserved before the start, settled to measured use, and shared by a state repo's dispatchers."""

import json
from collections import Counter

import pytest

from dispatcher.state.ledger.file import Ledger
from tests.faults import saboteur
from tests.rig.probe import CAP, USED, install_probe, later

GHA = ("--substrate", "gha", "--async")


def remaining(user):
    return [limit["remaining_tokens"] for limit in user.run("budget", "--json").json["limits"]]


@pytest.fixture
def probe(request, user, model):
    on_gha = user.env.get("BRANCHRUN_SUBSTRATE") == "gha"
    install_probe(user, model, request.getfixturevalue("github") if on_gha else None)


def test_a_cap_is_reserved_and_then_settled_to_the_use(user, substrate, probe):
    user.env["BRANCHRUN_DAILY_TOKEN_LIMIT"] = str(CAP + 2000)
    job = user.spawn("sleep 1", "--async", kind="probe")
    assert user.ledger()[0]["budget_tokens"] == CAP
    assert json.loads((user.home / "budget.json").read_text())["remaining_tokens"] == 2000

    user.run("wait", job)
    user.spawn("true", kind="probe")

    figures = json.loads((user.home / "budget.json").read_text())
    assert (figures["remaining_tokens"], figures["spent_by_kind"]) == (CAP + 2000 - 2 * USED, {"probe": 2 * USED})
    refused = user.run("spawn", "--kind", "probe", "true", code=77)
    assert "4,860 of 7,000 tokens left" in refused.stderr and "--set-limit" in refused.stderr
    assert (refused.stdout, len(user.run("list", "--json").json)) == ("", 2)
    [spend] = user.run("budget", "--json").json["days"].values()
    assert (spend["probe"]["used_tokens"], spend["probe"]["cost_usd"] > 0) == (2 * USED, True)
    user.spawn("echo shell jobs are free")


def test_the_budget_file_is_written_before_the_ledger_line_that_a_waiting_command_returns_on(user, probe, monkeypatch):
    user.run("budget", "--set-limit", 2 * CAP)
    append, seen = Ledger.append, []

    def watched(ledger, entries):
        seen.extend(json.loads((user.home / "budget.json").read_text())["spent_by_kind"] for _ in entries)
        append(ledger, entries)

    monkeypatch.setattr(Ledger, "append", watched)
    user.spawn("true", "--async", kind="probe")

    assert seen[0] == {"probe": CAP}


def test_a_new_day_has_a_new_budget_and_the_old_one_can_be_shown(user, probe):
    user.run("budget", "--set-limit", CAP)
    user.spawn("true", kind="probe")
    user.run("spawn", "--kind", "probe", "true", code=77)

    with later(user, days=1) as jobs:
        from dispatcher.jobs.spend import report

        figures = report(jobs.service, days=2)

    assert figures.limits[0].remaining_tokens == CAP
    assert [sum(spend.used_tokens for spend in kinds.values()) for kinds in figures.days.values()] == [0, USED]


def test_a_limit_from_a_variable_lasts_only_while_it_is_set(user):
    assert remaining(user) == [5_000_000]
    user.run("budget", "--set-limit", 1000)
    assert "9,000 of 9,000" in user.run("budget", env={"CHAD_DAILY_TOKEN_LIMIT": "9000"}).stdout
    assert remaining(user) == [1000]

    path = user.home / "budget.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"daily_limit": 77}))
    assert remaining(user) == remaining(user) == [77]
    path.write_text("{")
    user.could_run_agents()
    assert "not valid JSON" in user.run("spawn", "--kind", "writer", "x", code=2).stderr


def test_a_dollar_limit_gives_every_job_a_dollar_cap(user, state):
    user.run("budget", "--set-usd-limit", 10, "--substrate", "gha")

    share = user.spawn("x", *GHA, kind="codex")
    user.spawn("x", *GHA, "--budget-usd", 7.5, kind="codex")

    assert user.entry(share)["reserved_usd"] == 2
    assert "$0.50 of $10.00 left" in user.run("spawn", "--kind", "codex", "x", code=77).stderr


def test_a_fresh_sandbox_gets_no_fresh_allowance(user, new_user, github, state):
    user.run("budget", "--set-limit", 1_100_000, "--substrate", "gha")
    job = user.spawn("x", *GHA, kind="codex")
    stranger = new_user(**github.env(), BRANCHRUN_DAILY_TOKEN_LIMIT="9000000")

    assert "The state repo's budget has 100,000" in stranger.run("spawn", "--kind", "codex", *GHA, "x", code=77).stderr

    user.run("rm", job)
    new_user(**github.env()).spawn("x", *GHA, kind="codex")
    assert remaining(user) == [5_000_000, 100_000]


def test_a_cap_above_the_whole_limit_is_refused_even_if_the_job_would_wait(user):
    assert (
        "Lower --budget-tokens"
        in user.run("spawn", "--kind", "writer", "--hold", "--budget-tokens", 6_000_000, "x", code=77).stderr
    )


@pytest.mark.slow
@pytest.mark.parametrize("homes", [0, pytest.param(4, marks=pytest.mark.gha)], ids=["local", "gha from four homes"])
@pytest.mark.in_ci(4)
def test_forty_spawns_at_once_against_room_for_ten_admit_ten(request, user, new_user, homes):
    users = [user]
    if homes:
        request.getfixturevalue("state")
        users += [new_user(**request.getfixturevalue("github").env()) for _ in range(homes - 1)]
    where = ["--substrate", "gha" if homes else "local"]
    user.run("budget", "--set-limit", 1000, *where)
    for one in users:  # A program's use is unknown, so it keeps its reservation however soon it ends.
        one.write(one.config / "kinds/opaque.yaml", "binary: 'true'\ndefault_budget_tokens: 100\n")

    racers = [users[n % len(users)] for n in range(40)]
    started = [
        saboteur.start("branchrun", ["spawn", "--kind", "opaque", "--async", "x", *where], one.env, one.project)[0]
        for one in racers
    ]
    for process in started:
        process.join()

    assert Counter(process.exitcode for process in started) == {0: 10, 77: 30}
    assert (len(user.run("list", "--json").json), remaining(user)[-1]) == (10, 0)


def test_a_workflow_keeps_to_the_limit_of_the_home_that_spawned(user, new_user, github, state):
    user.run("budget", "--set-limit", 5_000_000, "--substrate", "gha")
    user.write("batch.yaml", "- a\n- b\n- c\n")
    spawn = ("spawn", "--kind", "codex", "--batch", "batch.yaml", "--budget-tokens", 1000, "--async")
    user.run(*spawn, env={"BRANCHRUN_DAILY_TOKEN_LIMIT": "2000"})

    seen = new_user(**github.env()).run("list", "--json").json

    assert [entry["reason"] for entry in seen] == ["runner", "runner", "budget"]
