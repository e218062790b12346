"""Subscriptions, with made-up logins, which the gateway swaps in like a key."""

import json

import pytest

from runner.agents.choice import choose, key_names
from runner.gateway import wire
from runner.stop import JobFailure
from tests.agents.harness import make_job, running
from tests.rig.model import forever, http_error, run, say

TOKEN = "eyJtYWRlIjoidXAifQ.made-up-access-71c4.made-up-signature-0b9e"
ID_TOKEN, REFRESH, ACCOUNT = "made-up-identity-52aa", "made-up-refresh-9d17", "made-up-account-e603"
SEARCH = (
    "{ env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; find ~ /tmp /job/inputs -type f -exec cat {} +; } "
    '> "$BRANCHRUN_OUTPUT/found" 2> /dev/null; true'
)
both = pytest.mark.parametrize("agent", ["claude", "codex"])


def logged_in(tmp_path, expires=4e12):
    claude = {"claudeAiOauth": {"accessToken": TOKEN, "refreshToken": REFRESH, "expiresAt": expires}}
    codex = {"tokens": {"id_token": ID_TOKEN, "access_token": TOKEN, "refresh_token": REFRESH, "account_id": ACCOUNT}}
    for name, content in {".claude/.credentials.json": claude, ".codex/auth.json": codex}.items():
        (tmp_path / "user" / name).parent.mkdir(parents=True)
        (tmp_path / "user" / name).write_text(json.dumps(content))
    return {"HOME": str(tmp_path / "user")}


@pytest.fixture
def environ(model, tmp_path):
    model.keys = {TOKEN}
    return logged_in(tmp_path) | {name: url for name, url in model.env().items() if name.endswith("_URL")}


@pytest.mark.parametrize(
    ("agent", "path", "url"),
    [
        ("claude", "/v1/messages", "https://api.anthropic.com/v1/messages"),
        ("codex", "/v1/responses", "https://chatgpt.com/backend-api/codex/responses"),
    ],
)
def test_a_login_is_used_only_for_want_of_a_key_and_only_locally(agent, path, url, tmp_path):
    home = logged_in(tmp_path)
    choice = choose(make_job(agent=agent, usd=1, max_turns=3), home)
    assert wire.route(choice.upstream, path).url == url
    assert (choice.secret_values, choice.notes) == ((TOKEN,), ())
    keyed = choose(make_job(agent=agent), home | {"ANTHROPIC_API_KEY": "k", "OPENAI_API_KEY": "k"})
    assert (keyed.credential.value, "chatgpt" in keyed.upstream.base_url) == ("k", False)
    with pytest.raises(JobFailure):
        choose(make_job(agent=agent, substrate="gha"), home)


def test_claude_takes_a_token_on_gha():
    choice = choose(make_job(agent="claude", substrate="gha"), {"CLAUDE_CODE_OAUTH_TOKEN": f"{TOKEN}\n"})
    sent = {"x-api-key": "throwaway", "anthropic-beta": "other"}
    assert choice.credential.signed(sent, choice.upstream, "anthropic") == {
        "authorization": f"Bearer {TOKEN}",
        "anthropic-beta": "other,oauth-2025-04-20",
    }


def test_an_expired_login_counts_as_none(tmp_path):
    with pytest.raises(JobFailure, match="claude setup-token"):
        choose(make_job(agent="claude"), logged_in(tmp_path, expires=1))


@pytest.mark.parametrize(("agent", "provider"), [("claude", "anthropic"), ("codex", "openai")])
def test_a_login_never_goes_where_its_providers_key_would_not(agent, provider, tmp_path):
    job = make_job(agent=agent, providers=[{"name": provider, "base_url": "https://llm.example", "secret": "OTHER"}])
    with pytest.raises(JobFailure, match=r"Set OTHER in the environment\. Then retry the job\.$"):
        choose(job, logged_in(tmp_path) | {"CLAUDE_CODE_OAUTH_TOKEN": TOKEN})
    assert key_names(job.kind) == ["OTHER"]


@pytest.mark.slow
@both
def test_the_model_gets_the_token_and_the_box_no_part_of_it(agent, model, environ, tmp_path):
    model.script(run(SEARCH), say("Done."))
    with running(make_job(agent=agent), tmp_path, environ) as agent_run:
        outcome = agent_run.session.ask("Hello")
    assert (outcome.answer, outcome.failure) == ("Done.", None)
    found = (agent_run.workspace.parent / "output/found").read_text(errors="replace")
    assert "branchrun-" in found  # The throwaway one.
    assert [part for part in (*TOKEN.split("."), ID_TOKEN, REFRESH, ACCOUNT) if part in found] == []
    for request in model.requests:
        assert request.headers["authorization"] == f"Bearer {TOKEN}"
        assert "x-api-key" not in request.headers
        assert request.headers.get("chatgpt-account-id") == (ACCOUNT if agent == "codex" else None)
        assert agent == "codex" or request.headers["anthropic-beta"].count("oauth-2025-04-20") == 1
    assert agent_run.refused == []
    assert agent_run.session.usage.model_dump(exclude={"cost_usd"}) == model.usage
    assert (agent_run.session.usage_source, agent_run.session.notes) == ("gateway", ())


@pytest.mark.slow
@both
def test_an_endless_loop_stops_one_request_past_the_cap(agent, model, environ, tmp_path):
    model.script(forever(run("true")))
    with running(make_job(agent=agent, tokens=2500), tmp_path, environ) as agent_run:
        outcome = agent_run.session.ask("Go on for ever")
    assert (outcome.failure.reason, len(model.requests)) == ("budget", 3)
    assert agent_run.session.usage.budget_tokens == model.usage["budget_tokens"]


@pytest.mark.slow
@both
def test_a_refusal_names_the_login_and_quotes_nothing_of_it(agent, model, environ, tmp_path):
    model.script(lambda request: http_error(401, f"{request.key} {request.headers.get('chatgpt-account-id')} is old"))
    with running(make_job(agent=agent), tmp_path, environ) as agent_run:
        failure = agent_run.session.ask("Hello").failure
    assert (failure.reason, len(model.requests)) == ("auth", 1)
    assert f"refused the login of {agent}" in failure.summary
    assert [word for word in ("API_KEY", TOKEN, ACCOUNT) if word in failure.summary] == []
