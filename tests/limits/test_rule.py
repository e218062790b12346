"""What a usage limit means for a job, and which accounts a job has."""

from datetime import timedelta
from types import SimpleNamespace

import pytest

from runner.admit.usage_limits.branch import BRANCH, FILE, UsageLimits
from runner.admit.usage_limits.rule import Go, Wait, decide, with_probe, with_result
from runner.admit.variables import as_spawned, marks_for, with_other_values
from runner.agents.choice import accounts, choose
from runner.contract.base import now
from runner.contract.result import Result, Usage
from runner.store.branches import Branches, Update
from tests.agents.harness import make_job

START = now()
JOB = make_job(agent="pi").model_copy(update={"created": START})
KEYS = {"ANTHROPIC_API_KEY": "one", "OPENAI_API_KEY": "two", "OPENROUTER_API_KEY": "three"}
OWN = {"name": "own", "base_url": "https://llm.example/v1"}


def at(minutes):
    return START + timedelta(minutes=minutes)


def job(**fields):
    return JOB.model_copy(update=fields)


def ended(started, finished, reason="rate_limit", *, resets=None, replied=False, id="job-1"):
    times = {"started_at": at(started), "finished_at": at(finished), "resets_at": resets and at(resets)}
    return Result.of(job(id=id), reason, "", provider="p", usage=Usage(output_tokens=int(replied)), **times)


KNOWN = with_result({}, "a", ended(1, 2, resets=60))
UNKNOWN = with_result({}, "a", ended(1, 2))


def test_a_job_waits_until_the_reset_unless_it_has_another_account():
    assert decide(JOB, ["a"], KNOWN, at(59)) == Wait(KNOWN["a"])
    assert decide(JOB, ["a"], KNOWN, at(60)) == Go()
    assert decide(JOB, ["a", "b"], KNOWN, at(3)) == Go(frozenset("a"))
    assert decide(JOB, ["b", "a"], KNOWN, at(3)) == decide(JOB, [], KNOWN, at(3)) == Go()


def test_a_job_waits_for_the_first_of_its_limits_to_end():
    limits = with_result(KNOWN, "b", ended(1, 2, resets=30))
    assert decide(JOB, ["a", "b"], limits, at(3)).limit.until == at(30)


def test_one_job_probes_at_growing_gaps():
    limits, probes = UNKNOWN, []
    for minute in range(2, 24 * 60):
        if decide(JOB, ["a"], limits, at(minute)) == Go(probes="a"):
            probes.append(minute)
            limits = with_probe(limits, "a", JOB.id, at(minute))
            assert decide(JOB, ["a"], limits, at(minute)) == Go()
            assert isinstance(decide(job(id="other"), ["a"], limits, at(minute)), Wait)
            limits = with_result(limits, "a", ended(minute, minute + 1))
    assert probes == [17, 32, 62, 122, 242, 482, 842, 1202]


def test_a_probe_that_never_asked_the_provider_makes_way_for_the_next():
    limits = with_result(with_probe(UNKNOWN, "a", JOB.id, at(17)), "a", ended(17, 18, "setup"))
    assert decide(job(id="other"), ["a"], limits, at(18)) == Go(probes="a")


def test_a_limit_that_nobody_probes_is_forgotten():
    assert decide(JOB, ["a"], UNKNOWN, at(25 * 60)) == Go()


@pytest.mark.parametrize(
    ("result", "is_lifted"),
    [
        (ended(3, 4, None, replied=True), True),
        (ended(3, 4, "verify", replied=True), True),
        (ended(1.5, 4, None, replied=True), False),
        (ended(3, 4, "setup"), False),
        (ended(3, 4, replied=True), False),
    ],
)
def test_only_a_reply_after_the_limit_lifts_it(result, is_lifted):
    limits = with_result(KNOWN, "a", result)
    assert (decide(JOB, ["a"], limits, at(5)) == Go()) == is_lifted
    assert with_result(limits, "a", result) == limits
    assert with_result(KNOWN, "b", result)["a"] == KNOWN["a"]


def test_a_retry_starts_unless_a_job_has_met_the_limit_since_the_user_asked():
    retry = job(retry_of="earlier", created=at(3))
    assert decide(retry, ["a"], KNOWN, at(3)) == Go()
    assert decide(retry, ["a", "b"], KNOWN, at(3)) == Go(frozenset("a"))
    assert decide(retry, ["a"], with_result(KNOWN, "a", ended(1, 4)), at(5)) == Go()
    assert isinstance(decide(retry, ["a"], with_result(KNOWN, "a", ended(4, 5)), at(5)), Wait)


def test_a_leads_child_waits_only_for_a_reset_that_is_near():
    assert isinstance(decide(job(lead="lead", created=at(56)), ["a"], KNOWN, at(56)), Wait)
    assert decide(job(lead="lead", created=at(54)), ["a"], KNOWN, at(56)) == Go()
    assert decide(job(lead="lead", created=at(16)), ["a"], UNKNOWN, at(16)) == Go()


def test_a_homes_branch_is_mended_and_keeps_the_history_that_a_backup_needs(tmp_path):
    branches = Branches(tmp_path / "state.git")
    branches.write([Update(BRANCH, None, "Damage it", {FILE: b"{"})])
    for result in (ended(1, 2), ended(1, 2), ended(3, 4, None, replied=True)):
        limits = UsageLimits(branches, at(4))
        limits.note_result(JOB, "a", result, {})
        branches.write(limits.updates())
    subjects = branches.git("log", "--format=%s", BRANCH).stdout.decode().splitlines()
    assert subjects == ["At the usage limit: none", "At the usage limit: p", "Damage it"]


def test_another_key_address_secret_or_login_is_another_account():
    claude = make_job(agent="claude", providers=["anthropic"])
    other = make_job(agent="claude", providers=[{"name": "anthropic", "secret": "OPENAI_API_KEY"}])
    found = [
        *accounts(claude, KEYS),
        *accounts(claude, {"ANTHROPIC_API_KEY": "new"}),
        *accounts(claude, KEYS | {"ANTHROPIC_BASE_URL": "https://llm.example"}),
        *accounts(claude, {"CLAUDE_CODE_OAUTH_TOKEN": "token"}),
        *accounts(other, KEYS),
    ]
    assert len(set(found)) == 5
    assert accounts(make_job(agent="pi"), KEYS)[0] == found[0]


def test_a_gha_account_can_be_named_without_the_runners_values():
    remote = make_job(agent="claude", providers=["anthropic"], substrate="gha")
    there = KEYS | {"ANTHROPIC_BASE_URL": "https://llm.example"}
    assert accounts(remote, there) == accounts(remote, {"ANTHROPIC_API_KEY": "?"})


@pytest.mark.parametrize(
    ("kind", "next_provider"),
    [
        ({}, "openai"),
        ({"providers": ["anthropic", "gemini", "openrouter"]}, "openrouter"),
        ({"model": "claude-x"}, None),
        ({"model": "claude-x", "providers": ["anthropic", "openai", "openrouter"]}, None),
        ({"model": "anthropic/claude-x", "providers": ["anthropic", "openai", "openrouter"]}, "openrouter"),
        ({"model": "sonnet", "providers": ["anthropic", "openai"]}, "openai"),
        ({"model": "claude-x", "providers": ["anthropic", OWN]}, "own"),
        ({"model": "claude-x", "providers": ["anthropic", OWN | {"model": "qwen"}]}, None),
        ({"usd": 1, "providers": ["anthropic", OWN | {"model": "qwen"}]}, None),
    ],
)
def test_the_next_provider_has_a_key_the_model_and_any_price_that_is_needed(kind, next_provider):
    wanted, environ = make_job(agent="pi", **kind), KEYS | {"OPENAI_BASE_URL": "https://proxy.example/v1"}
    first, *others = accounts(wanted, environ)
    assert bool(others) == bool(next_provider)
    if next_provider:
        choice = choose(wanted, environ, frozenset([first]))
        assert choice.notes == (f"anthropic was at its usage limit, so the job used {next_provider}.",)


def test_a_local_job_stands_in_only_with_the_keys_and_addresses_of_its_spawn():
    spawned = job(variables=marks_for(JOB, [JOB.kind], SimpleNamespace(environ=KEYS)))
    assert as_spawned(spawned, KEYS) == KEYS
    for later in (KEYS | {"OPENAI_API_KEY": "new"}, KEYS | {"OPENAI_BASE_URL": "https://llm.example"}):
        assert (as_spawned(spawned, later), with_other_values(spawned, later)) == ({"ANTHROPIC_API_KEY": "one"}, [])


def test_a_fallback_agent_stands_in():
    wanted = make_job(agent="claude", fallback_agents=["codex"], providers=["anthropic", "openai"])
    every = accounts(wanted, KEYS)
    assert choose(wanted, KEYS, frozenset(every[:1])).notes == (
        "anthropic was at its usage limit, so the job used openai, with codex.",
    )
    assert choose(wanted, KEYS, frozenset(every)) == choose(wanted, KEYS)
