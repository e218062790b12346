"""What a reply is charged, and the prompt cache that keeps that low."""

import json

import pytest

from runner.contract.kind import ProviderSpec
from runner.contract.providers import PROVIDERS, resolve
from runner.gateway.caching import MARK, Caching
from runner.gateway.meter import Tokens
from runner.gateway.prices import cost
from runner.gateway.replies import Tally
from tests.gateway.client import PATHS
from tests.rig.model import http_error, say

CLAUDE = "claude-sonnet-4-5"  # $3 for a million of input, $15 of output, $6 of one-hour cache writes.
TALK = [{"role": role, "content": role} for role in ("user", "assistant", "user", "assistant", "user")]


def bill(api, document):
    tally = Tally(api, 0)
    tally.feed(json.dumps(document).encode())
    return tally.bill()


def test_iterations_count_each_at_its_models_price():
    steps = [
        {"type": "compaction", "input_tokens": 50_000},
        {"type": "advisor_message", "model": "claude-haiku-4-5", "input_tokens": 1000},
        {"type": "message", "input_tokens": 200, "output_tokens": 10},
    ]
    billed = bill("anthropic", {"usage": {"input_tokens": 200, "output_tokens": 10, "iterations": steps}})
    assert billed.tokens == Tokens(51_200, 10)
    assert cost(PROVIDERS["anthropic"], CLAUDE, billed) == pytest.approx((50_200 * 3 + 1000 + 10 * 15) / 1e6)


def test_one_hour_cache_writes_cost_more():
    usage = {"cache_creation_input_tokens": 3000, "cache_creation": {"ephemeral_1h_input_tokens": 1000}}
    usd = cost(PROVIDERS["anthropic"], CLAUDE, bill("anthropic", {"usage": usage}))
    assert usd == pytest.approx((2000 * 3.75 + 1000 * 6) / 1e6)


def calls(*actions):
    return [{"type": "web_search_call", "action": {"type": action}} for action in actions]


def grounded(model):
    candidate = {"finishReason": "STOP", "groundingMetadata": {"webSearchQueries": ["a", "", "b"]}}
    return {"modelVersion": model, "candidates": [candidate], "usageMetadata": {"promptTokenCount": 0}}


@pytest.mark.parametrize(
    ("provider", "model", "document", "usd"),
    [
        ("anthropic", CLAUDE, {"usage": {"server_tool_use": {"web_search_requests": 2}}}, 0.02),
        ("openai", "gpt-5", {"output": calls("search", "open_page", "search"), "usage": {"input_tokens": 0}}, 0.02),
        ("gemini", "gemini-3.8-flash", grounded("gemini-3.8-flash"), 0.028),
        ("gemini", "gemini-2.5-flash", grounded("gemini-2.5-flash"), 0.035),
        ("openrouter", "any/model", {"usage": {"cost": 0.5, "cost_details": {"upstream_inference_cost": 0.4}}}, 0.5),
        ("openrouter", "m", {"usage": {"cost": 1, "is_byok": True, "cost_details": {"upstream_inference_cost": 4}}}, 5),
        ("openai", "gpt-5", {"usage": {"cost": 7}}, 0),
    ],
)
def test_search_fees_and_openrouters_own_cost(provider, model, document, usd):
    assert cost(PROVIDERS[provider], model, bill(PROVIDERS[provider].apis[0], document)) == pytest.approx(usd)


def test_tokens_that_are_reported_as_read_and_as_written_count_once():
    usage = {"prompt_tokens": 3010, "prompt_tokens_details": {"cached_tokens": 3000, "cache_write_tokens": 3000}}
    assert bill("chat", {"usage": usage}).tokens == Tokens(10, cache_write=3000)


def test_reasoning_that_is_only_in_the_total_is_output():
    usage = {"prompt_tokens": 30, "completion_tokens": 10, "total_tokens": 100}
    assert bill("chat", {"usage": usage}).tokens == Tokens(30, 70)


def test_an_entrys_prices_make_a_dollar_cap_work(model, connect):
    entry = ProviderSpec(name="own", base_url=model.url, prices={"input": 1, "output": 10, "cache_read": 0})
    client = connect(usd=0.002, provider=resolve(entry, {}), own="home-made")
    assert [client.post(model="home-made")[0] for _ in range(3)] == [200, 200, 400]
    assert (client.meter.usage.cost_usd, client.gateway.failure.reason) == (0.003, "budget")


def marked(role):
    return {"role": role, "content": [{"type": "text", "text": role} | MARK]}


def test_claude_gets_cache_marks_in_the_form_of_its_route(model, connect):
    client = connect(own=CLAUDE)
    client.post(model=CLAUDE, messages=[{"role": "system", "content": "system"}, *TALK])
    client.post(PATHS["anthropic"], model=CLAUDE, system="system", messages=TALK)
    client.post(PATHS["responses"], model=CLAUDE, input=TALK)
    chat, anthropic, responses = (request.body for request in model.requests)
    talk = [*TALK[:2], marked("user"), TALK[3], marked("user")]
    assert chat["messages"] == [marked("system"), *talk]
    assert (anthropic["system"], anthropic["messages"]) == (marked("system")["content"], talk)
    assert (responses["cache_control"], responses["input"]) == (MARK["cache_control"], TALK)


@pytest.mark.parametrize(("name", "messages"), [("gpt-5", TALK), (CLAUDE, [marked("user"), *TALK[1:]])])
def test_other_requests_go_as_they_are(name, messages, model, connect):
    connect().post(model=name, messages=messages)
    assert model.requests[0].body["messages"] == messages


@pytest.mark.parametrize(("status", "requests"), [(400, 3), (422, 3), (500, 4)])
def test_a_server_that_refuses_the_marks_is_asked_without(status, requests, model, connect):
    client = connect(own=CLAUDE)
    model.script(lambda request: http_error(status) if "ephemeral" in request.text else say("Hello"))
    assert [client.post(model=CLAUDE, messages=TALK)[0] for _ in range(2)] == [200, 200]
    assert (len(model.requests), client.meter.usage.requests) == (requests, 2)


@pytest.mark.parametrize(("misses", "hits", "noted"), [(5, 4, True), (4, 0, False), (6, 20, False)])
def test_a_note_says_when_many_requests_had_no_cache(misses, hits, noted):
    caching = Caching()
    for tokens in [Tokens(5000)] * misses + [Tokens(100, cache_read=5000)] * hits + [Tokens(100)] * 9:
        caching.count(tokens)
    assert bool(caching.note("own")) == noted
