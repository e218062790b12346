"""A local job that waits runs only with the values that it was spawned with."""

from datetime import timedelta

import pytest

from runner.admit.variables import as_spawned
from runner.agents.choice import choose
from runner.contract.base import now
from runner.contract.job import Job
from tests.rig.model import say

TEST, PRODUCTION = "postgres://made-up-test", "postgres://made-up-production"
LENGTH = 'echo "${#DATABASE_URL}"'


@pytest.fixture(autouse=True)
def variable(user):
    user.env["DATABASE_URL"] = TEST


@pytest.mark.parametrize("other", [PRODUCTION, ""])
def test_another_terminal_does_not_start_it(user, other):
    job = user.spawn(LENGTH, "--env", "DATABASE_URL", "--hold", "--async")
    elsewhere = {"DATABASE_URL": other}

    approved = user.run("approve", job, env=elsewhere)

    entry = user.run("status", job, "--json", env=elsewhere).json
    assert (entry["status"], entry["reason"]) == ("queued", "variables")
    assert "DATABASE_URL" in approved.stderr and "DATABASE_URL" in entry["summary"]
    user.run("wait", job)
    assert user.result(job)["output"] == f"{len(TEST)}\n"
    assert not any(TEST.encode() in path.read_bytes() for path in user.home.rglob("*") if path.is_file())


def test_a_retry_takes_the_values_of_its_own_command(user):
    job = user.spawn(LENGTH, "--env", "DATABASE_URL")

    [again] = user.run("retry", job, env={"DATABASE_URL": PRODUCTION}).lines

    assert user.result(again)["output"] == f"{len(PRODUCTION)}\n"


def test_a_heartbeats_round_keeps_to_those_of_the_first(user):
    hourly = ("--reversible", "--every", "1h", "--thread", "pulse", "--env", "DATABASE_URL")
    user.run("wait", *user.run("queue", "add", "--kind", "shell", *hourly, LENGTH).lines)
    user.env["DATABASE_URL"] = PRODUCTION

    with user.api() as jobs:
        jobs.service.clock = lambda: now() + timedelta(hours=1.5)
        jobs.poll()

        assert [(entry.round, entry.reason) for entry in jobs.list()] == [(1, None), (2, "variables")]


def test_a_login_gives_way_to_no_other_key_or_address(user):
    user.write(user.folder / "home/.claude/.credentials.json", '{"claudeAiOauth": {"accessToken": "made-up-login"}}')
    job = user.spawn("Hello", "--hold", "--async", kind="writer")
    stored = Job.model_validate_json((user.home / "subagents" / job / "job.json").read_bytes())
    other = {"ANTHROPIC_API_KEY": "made-up-key", "ANTHROPIC_BASE_URL": "https://other.test", "CLAUDE_CONFIG_DIR": "/x"}

    choice = choose(stored, as_spawned(stored, user.env | other))

    assert (choice.credential.value, choice.upstream.base_url) == ("made-up-login", "https://api.anthropic.com")


def test_so_do_its_key_and_its_provider(user, model):
    ask = "curl -s -d '{}' -H \"authorization: Bearer $OPENAI_API_KEY\" $OPENAI_BASE_URL/chat/completions"
    user.write(user.config / "kinds/asker.yaml", "binary: bash\nproviders: [anthropic, openai]\n")
    model.script(lambda request: say("Hello."))
    user.env |= {name: value for name, value in model.env().items() if name.startswith("OPENAI")}
    job = user.spawn(ask, "--hold", "--async", kind="asker")

    assert "OPENAI_API_KEY" in user.run("approve", job, env={"OPENAI_API_KEY": "made-up-key-of-another"}).stderr
    assert "OPENAI_BASE_URL" in user.run("poll", env={"OPENAI_BASE_URL": ""}).stderr
    user.run("wait", job, env={"ANTHROPIC_API_KEY": "made-up-key-that-would-win"})

    assert (user.result(job)["provider"], len(model.requests)) == ("openai", 1)
