"""Times, tokens and dollars are read alike wherever a person or a parent agent types them."""

import asyncio
import json
import math
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from dispatcher import BadInput
from dispatcher.config.userfiles import parse_yaml
from dispatcher.config.yaml_reader import write_document
from dispatcher.features.missions.files import read_mission
from runner.contract.amounts import count, days, dollars, price, seconds, shell_dollars, tokens, whole_seconds
from runner.contract.kind import Kind
from runner.contract.mission import Profile
from runner.contract.spelled import Spelled
from runner.lead.resolve import Order
from runner.lead.server import _plain
from tests.mcp_server.test_server import connected, tools

READERS = (seconds, whole_seconds, days, tokens, dollars, price, shell_dollars, count)
CAPS = {"timeout": 5400, "budget_tokens": 500_000, "budget_usd": 5}


@pytest.mark.parametrize(
    ("reader", "meant", "spellings"),
    [
        (whole_seconds, 90, [90, 90.0, "90", "90s", " 90 Seconds ", "1.5m", "1m30s", "090"]),
        (whole_seconds, 600, ["10m", "10 min", "10MIN", "10 minutes"]),
        (whole_seconds, 5400, ["1h30m", "1H30M", "1h 30m", "1.5h", "1 hour 30 minutes", "5,400"]),
        (whole_seconds, 14 * 86400, ["2w", "14d", "14 days"]),
        (seconds, 0.2, [0.2, "0.2", "200ms", ".2s", Spelled(0.2, "0.200")]),
        (days, 0.5, [0.5, "0.5", "12h", "720min"]),
        (tokens, 500_000, ["500k", "500K", "500,000", "500_000", "500 000", "500\u202f000", "500'000", "5e5", 5e5]),
        (tokens, 1_000_000, ["1M", "1m", "1 million", "1,000,000", "1.000.000", "1000k", "1M tokens"]),
        (tokens, 1_100_000, ["1.1M"]),
        (tokens, 100, [100, "100", "0.1k", Spelled(100.0, "100.0")]),
        (dollars, 5, [5, "5", "$5", "5$", "$ 5.00", "5 USD", "usd 5", "US$5", "5 dollars"]),
        (dollars, 1000.5, ["$1,000.50", 1000.5]),
        (dollars, 0.005, ["0.005", "$0.005", Spelled(0.005, "0.005")]),
        (dollars, 1.125, [1.125, "1.1250"]),
        (price, 3.125, ["$3.125", Spelled(3.125, "3.125")]),
        (count, 1000, [1000, "1000", "1,000"]),
    ],
)
def test_every_spelling_gives_the_number(reader, meant, spellings):
    assert [reader(spelling) for spelling in spellings] == [meant] * len(spellings)


@pytest.mark.parametrize(
    ("reader", "typed", "readings"),
    [
        (tokens, "100.000", {"100": 100, "100000": 100_000}),
        (tokens, Spelled(100.0, "100.000"), {"100": 100, "100000": 100_000}),
        (tokens, 100.0, {"100000": 100_000}),
        (tokens, "1,5M", {"1.5M": 1_500_000, "15M": 15_000_000}),
        (tokens, "1,500k", {"1.5k": 1500, "1500k": 1_500_000}),
        (dollars, "$1.500", {"1.5": 1.5, "1500": 1500}),
        (dollars, "1.125", {"1.1250": 1.125, "1125": 1125}),
        (dollars, "0,500", {"0.5": 0.5, "500": 500}),
        (price, "1,250", {"1.25": 1.25, "1250": 1250}),
        (seconds, "1:30", {"1h30m": 5400, "1m30s": 90}),
        (seconds, "10M", {"10m": 600}),
        (days, "1m", {"1min": 1 / 1440}),
        (count, "1.000", {"1": 1, "1000": 1000}),
    ],
)
def test_what_is_ambiguous_is_refused_with_spellings_that_are_not(reader, typed, readings):
    with pytest.raises(ValueError, match="is ambiguous") as refusal:
        reader(typed)

    assert f"`{getattr(typed, 'text', typed)}`" in str(refusal.value)
    assert readings.keys() <= set(str(refusal.value).split())
    assert {spelling: reader(spelling) for spelling in readings} == pytest.approx(readings)


@pytest.mark.parametrize(
    ("reader", "wrong"),
    [
        (whole_seconds, ["500k", "$5", "1h30", "1 month", "1.5", "h", "1 30m"]),
        (tokens, ["$5", "1h", "1.5", "5,00,000", "500kk"]),
        (dollars, ["€5", "5 EUR", "500k", "10m", "1.000,50"]),
        (count, ["1.5", "5k"]),
    ],
)
def test_another_kind_of_amount_is_refused(reader, wrong):
    for typed in wrong:
        with pytest.raises(ValueError, match=re.escape(f"`{typed}` is not")):
            reader(typed)


@pytest.mark.parametrize("reader", READERS)
def test_what_is_no_amount_is_refused_briefly(reader):
    for typed in (True, "true", None, "", [5], math.nan, "nan", math.inf, -1, "-1", "1e99", 10**5000, "9" * 5000):
        with pytest.raises(ValueError, match=r"^.{0,220}$") as refusal:
            reader(typed)
        assert re.search("is (not|negative|too large)", str(refusal.value))


@settings(max_examples=500, derandomize=True, database=None, deadline=None)
@given(st.text("0159.,_' $:-+ekKmMhsſ\u212a²", max_size=9) | st.floats() | st.integers())
def test_any_input_gives_a_number_or_is_named_in_the_refusal(typed):
    for reader in READERS:
        try:
            said = "fine" if 0 <= reader(typed) < math.inf else "wrong"
        except ValueError as error:
            said = str(error)
        assert said.startswith(("fine", "`", "an empty value", "the number"))


def test_what_a_shell_leaves_of_dollars_is_explained(user):
    user.run("budget", "--set-usd-limit", "$25", "--set-limit", "2M")

    for left in ("", "0", "00", ".50", "bash.50", "Fix the bug"):
        assert "unquoted $5" in user.run("spawn", "x", "--budget-usd", left, code=2).stderr
    assert "unquoted $5" in user.run("spawn", "x", "--budget-usd", code=2).stderr
    assert "unquoted $5" in user.run("budget", "--set-usd-limit", ".50", code=2).stderr

    assert "of 2,000,000 tokens, and $25" in user.run("budget").stdout
    removed = user.run("budget", "--set-usd-limit", "0")
    assert "$" not in removed.stdout and "no limit in dollars" in removed.stderr


def caps_of(user, job):
    with user.api() as jobs:
        limits = json.loads((jobs.files(job) / "job.json").read_text())["limits"]
    return {name: limits[name] for name in CAPS}


def test_options_files_and_the_api_give_the_same_job(user):
    user.could_run_agents()
    user.write(user.config / "kinds/slow.yaml", "extends: writer\ndefault_timeout: 1h30m\ndefault_budget_tokens: 500k")
    batch = user.write("b.yaml", "- {task: x, kind: writer, timeout: 1.5h, budget_tokens: 500,000, budget_usd: $5}")
    options = ("--timeout", "1h30m", "--budget-tokens", "500k", "--budget-usd", "$5")

    started = [user.spawn("x", "--dry-run", *options, kind="writer")]
    with user.api() as jobs:
        started.append(jobs.spawn("x", kind="slow", budget_usd="5 USD", dry_run=True).id)
        started.append(jobs.spawn_many(jobs.read_batch(batch, dry_run=True))[0].id)
        assert jobs.wait(started, timeout="1m")[0].is_final

    assert [caps_of(user, job) for job in started] == [CAPS] * 3


def test_a_refusal_names_where_the_value_was_typed(user):
    batch = user.write("b.yaml", "- task: x\n  budget_tokens: 100.000\n")
    for arguments, name in [
        (("spawn", "--batch", batch), "line 1: `budget_tokens`"),
        (("spawn", "x", "--max-parallel", "100.000"), "`--max-parallel`"),
        (("wait", "x", "--timeout", "100.000"), "`--timeout`"),
        (("queue", "run", "--timeout", "100.000"), "`--timeout`"),
        (("queue", "add", "x", "--thread", "a", "--every", "100.000"), "`--every`"),
        (("gc", "--done-days", "100.000"), "`--done-days`"),
        (("budget", "--set-limit", "100.000"), "`--set-limit`"),
    ]:
        assert f"{name}: `100.000` is ambiguous" in user.run(*arguments, code=2).stderr
    refused = user.run("budget", env={"CHAD_DAILY_TOKEN_LIMIT": "100.000"}, code=2)
    assert "CHAD_DAILY_TOKEN_LIMIT: `daily_token_limit`: `100.000` is ambiguous" in refused.stderr
    assert user.ledger() == []


def test_settings(user):
    user.write(user.config / "config.yaml", "daily_usd_limit: $20\nhold_above_tokens: 500,000\nkeep_done_days: 2w\n")
    user.env |= {"CHAD_DAILY_TOKEN_LIMIT": "1.5M", "BRANCHRUN_POLL_INTERVAL": "1m"}
    meant = {"daily_usd_limit": 20, "hold_above_tokens": 500_000, "keep_done_days": 14}
    meant |= {"daily_token_limit": 1_500_000, "poll_interval": 60}

    with user.api() as jobs:
        assert jobs.settings.model_dump(include=set(meant)) == meant


def test_commas_between_braces_do_not_cut_a_missions_budget(tmp_path):
    def terms(budget):
        front = f"mission_id: a\npriority: low\nhuman_checkpoints: []\nbudget: {{{budget}, children_max: 2}}"
        return read_mission(tmp_path, f"---\n{front}\n---\nDo it.", Profile())

    for budget in ("usd_hard: $1,000, tokens_hard: 3,000,000", "usd_hard: 1000 USD, tokens_hard: 3M"):
        assert (terms(budget).usd_hard, terms(budget).tokens_hard) == (1000, 3_000_000)
    for unclear in ("3,5", "3,5M", "300.000"):
        with pytest.raises(BadInput, match=r"comma|ambiguous"):
            terms(f"usd_hard: 5, tokens_hard: {unclear}")


def test_a_stored_kind_has_plain_numbers_and_opens_again():
    provider = {"name": "own", "context_size": "128k", "prices": {"input": "$3.125", "output": 15}}
    kind = Kind(kind="a", agent="pi", default_timeout="10m", providers=[provider])

    stored = json.loads(kind.to_bytes())

    assert (stored["default_timeout"], stored["providers"][0]["context_size"]) == (600, 128_000)
    assert Kind.model_validate(stored) == kind


def test_a_parent_agent_types_them_too(user):
    user.could_run_agents()
    typed = {"task": "x", "kind": "writer", "timeout": "1h30m", "budget_tokens": "500k", "budget_usd": "$5"}
    offered = tools(user)["subagent_create"]["inputSchema"]
    to_a_lead = {name: _plain(each) for name, each in Order.model_json_schema()["properties"].items()}

    async def calls():
        async with connected(user) as use:
            made = await use("subagent_create", **typed, dry_run=True, wait_seconds="1m")
            return made, await use("subagent_create", task="x", budget_tokens=100.0)

    made, refused = asyncio.run(calls())

    assert caps_of(user, made["jobs"][0]["id"]) == CAPS
    assert "`budget_tokens`: `100.0` is ambiguous" in refused and "pydantic" not in refused
    for schema in (offered, {"properties": to_a_lead}):
        assert all(map(Draft202012Validator(schema).is_valid, (typed, typed | CAPS)))


def test_a_lead_types_them_in_its_box(user):
    script = """
    branchrun spawn --kind shell --timeout 1:30 true 2>&1
    branchrun spawn --kind shell --budget-usd $10 true 2>&1
    branchrun spawn --kind shell --timeout 2m --async true
    branchrun wait --timeout 1m >/dev/null
    """
    lead = user.spawn(script, "--max-depth", 1, "--budget-tokens", "5k")

    clock, dropped, child = user.result(lead)["output"].splitlines()

    assert "`timeout`: `1:30` is ambiguous" in clock
    assert "unquoted $5" in dropped
    assert caps_of(user, child)["timeout"] == 120


def test_a_number_that_is_passed_on_as_text_reads_back_the_same(user):
    with user.api(daily_usd_limit=12.345) as jobs:
        assert jobs.wait(jobs.spawn("true", kind="shell"))[0].status == "done"
    for number in (12.345, parse_yaml("12.3450", "a")):
        assert dollars(parse_yaml(write_document({"limit": number}), "a")["limit"]) == 12.345
