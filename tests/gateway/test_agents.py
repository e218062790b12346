"""The real CLIs behind a provider in trouble."""

from dataclasses import replace

import pytest

from runner.contract.pins import PINS
from runner.gateway import server
from tests.agents.harness import make_job, running
from tests.agents.test_logins import TOKEN, logged_in
from tests.gateway.client import QUICK, in_turn
from tests.rig.model import KEYS, call, http_error, in_stream, run, say, stall

pytestmark = pytest.mark.slow
TROUBLE = (in_stream(http_error(529)), http_error(429), stall("head"), in_stream(http_error(429)))


@pytest.fixture(autouse=True)
def pinging_at_once(monkeypatch):
    monkeypatch.setattr(server, "TIMING", replace(QUICK, ping=0, tick=0.1, silence=1))


def outlasts_trouble(job, model, environ, tmp_path):
    model.script(in_turn(*TROUBLE, run("echo hi > a.txt")), say("Done."))
    with running(job, tmp_path, environ) as agent_run:
        outcome = agent_run.session.ask("Hello")
    assert (outcome.answer, outcome.failure) == ("Done.", None)
    assert (agent_run.workspace / "a.txt").exists()
    assert any(step.startswith("Waiting for") for step in agent_run.steps)


@pytest.mark.in_ci("gemini")
@pytest.mark.parametrize("agent", PINS)
def test_an_agent_outlasts_refusals_and_a_silence(agent, model, tmp_path):
    outlasts_trouble(make_job(agent=agent), model, model.env(), tmp_path)


@pytest.mark.whole
@pytest.mark.parametrize("api", ["anthropic", "responses", "chat", "gemini"])
@pytest.mark.parametrize("agent", ["pi", "opencode", "openclaw"])
def test_in_each_protocol(agent, api, model, tmp_path):
    entry = {"name": "own", "base_url": f"{model.url}/v1", "secret": "MY_KEY", "api": api, "model": "tiny"}
    outlasts_trouble(make_job(agent=agent, providers=[entry]), model, {"MY_KEY": KEYS["openai"][1]}, tmp_path)


@pytest.mark.in_ci("codex")
@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_on_a_subscription(agent, model, tmp_path):
    model.keys = {TOKEN}
    urls = {name: url for name, url in model.env().items() if name.endswith("_URL")}
    outlasts_trouble(make_job(agent=agent), model, logged_in(tmp_path) | urls, tmp_path)


@pytest.mark.whole
def test_gemini_goes_on_when_its_search_is_forbidden(model, tmp_path):
    search = call("google_web_search", {"query": "news"})
    model.script(lambda request: http_error(403) if "googleSearch" in str(request.body) else search, say("Done."))
    with running(make_job(agent="gemini", tools=["WebSearch"]), tmp_path, model.env()) as agent_run:
        outcome = agent_run.session.ask("Hello")
    assert (outcome.answer, outcome.failure, len(model.requests)) == ("Done.", None, 3)


@pytest.mark.whole
@pytest.mark.parametrize(("agent", "name"), [("pi", "own"), ("openclaw", "openrouter")])
def test_claude_is_cached_over_chat(agent, name, model, tmp_path):
    model.script(run("echo hi"), say("Done."))
    entry = {"name": name, "base_url": f"{model.url}/v1", "secret": "MY_KEY", "model": "anthropic/claude-sonnet-5.5"}
    with running(make_job(agent=agent, providers=[entry]), tmp_path, {"MY_KEY": KEYS["openai"][1]}) as agent_run:
        assert agent_run.session.ask("Hello").failure is None
    assert all("cache_control" in request.messages[-1]["content"][-1] for request in model.requests)
