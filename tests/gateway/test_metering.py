"""The gateway between a plain HTTP client and the scripted model: keys, counts and caps."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from runner.contract.job import Limits
from runner.contract.result import Usage
from runner.gateway.meter import Meter, Reservation, Tokens
from runner.gateway.replies import Tally
from tests.gateway.client import PATHS, REAL_KEY, every_api
from tests.rig import model_wire
from tests.rig.model import Request, at_limit, cut_off, delay, http_error, in_stream, say


@every_api
@pytest.mark.parametrize("stream", [True, False])
def test_swaps_the_key_and_counts_exactly(api, stream, model, connect):
    client = connect()
    model.script(say("Hello there"))
    path = PATHS[api] if stream else PATHS[api].replace("streamGenerateContent?alt=sse", "generateContent")
    status, text = client.post(path, stream=stream, padding="x" * 2_000_000)
    assert (status, "Hello there" in text) == (200, True)
    assert (model.requests[0].key, model.requests[0].path) == (REAL_KEY, path)
    assert client.gateway.key not in str(model.requests[0].headers)
    assert client.meter.usage.model_dump(exclude={"cost_usd"}) == model.usage
    assert client.meter.estimated == 0


def test_prices_cached_input_apart(connect):
    client = connect()
    client.post()
    # gpt-5: $1.25 for a million of input, $0.125 of cache reads, $10 of output.
    assert client.meter.usage.cost_usd == pytest.approx((1000 * 1.25 + 200 * 0.125 + 50 * 10) / 1e6)


@every_api
def test_usage_is_found_however_the_reply_is_split(api):
    request = Request(PATHS[api], {}, {"model": "m", "stream_options": {"include_usage": True}})
    tally = Tally(api, request_bytes=0)
    for byte in "".join(model_wire.stream(request, say("héllo"))).replace("\n", "\r\n").encode():
        tally.feed(bytes([byte]))
    assert tally.bill().tokens == Tokens(1000, 50, 200, 30 if api == "anthropic" else 0)


@every_api
def test_a_stream_without_usage_is_estimated(api, model, connect):
    client = connect()
    model.script(cut_off(say("word " * 800)))
    client.post(PATHS[api], padding="x" * 4000)
    usage = client.meter.usage
    assert 1000 <= usage.input_tokens < 1100
    assert 1000 <= usage.output_tokens < 1100
    assert client.meter.estimated == 1


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ({"path": "/v1/messages/batches"}, 404),
        ({"path": "/v1/files"}, 404),
        ({"path": "/v1/messages/../files"}, 404),
        ({"method": "GET"}, 404),
        ({"key": "a-guess"}, 401),
        ({"path": PATHS["responses"], "background": True}, 400),
    ],
)
def test_passes_on_nothing_that_it_cannot_meter(arguments, status, model, connect):
    client = connect()
    assert client.post(**arguments)[0] == status
    assert model.requests == []
    assert client.post()[0] == 200


def test_counting_tokens_is_free(connect):
    client = connect()
    assert client.post("/v1/messages/count_tokens")[0] == 200
    assert client.meter.usage == Usage.nothing()


@pytest.mark.parametrize(("cap", "flag"), [({"tokens": 2000}, "--budget-tokens"), ({"usd": 0.003}, "--budget-usd")])
def test_many_requests_at_once_overrun_a_cap_by_at_most_one(cap, flag, model, connect):
    client = connect(**cap)
    model.script(delay(0.05, say("Hello")))
    with ThreadPoolExecutor(12) as pool:
        statuses = sorted(status for status, _ in pool.map(lambda _: client.post(), range(12)))
    assert statuses == [200] * 2 + [400] * 10
    assert len(model.requests) == 2
    assert client.gateway.failure.reason == "budget"
    assert flag in client.gateway.failure.summary


def test_a_model_without_a_price_runs_only_without_a_dollar_cap(model, connect):
    capped, free = connect(usd=5, own="home-made"), connect(own="home-made")
    assert capped.post(model="home-made")[0] == 400
    assert "price of home-made" in capped.gateway.failure.summary
    assert model.requests == []
    assert free.post(model="home-made")[0] == 200
    assert (free.meter.usage.cost_usd, free.meter.usage.budget_tokens) == (None, 1070)


def test_a_reply_is_counted_though_the_agent_hangs_up(model, connect):
    client = connect()
    arrived, gone = threading.Event(), threading.Event()
    model.script(lambda request: (arrived.set(), gone.wait(), delay(0.05, say("Hello")))[2])
    connection = client.send()
    arrived.wait()
    connection.close()
    gone.set()
    client.post()
    client.gateway.settle()
    assert client.meter.usage.budget_tokens == model.usage["budget_tokens"] == 2140


def test_an_error_that_the_agent_can_mend_reaches_it(model, connect):
    client = connect()
    model.script(http_error(400, "prompt is too long"))
    status, text = client.post()
    assert (status, json.loads(text)["error"]["message"], client.gateway.failure) == (400, "prompt is too long", None)


def test_a_provider_that_quotes_the_key_does_not_give_it_away(connect):
    client = connect(key="a-wrong-but-secret-key")
    _, text = client.post()
    assert "Incorrect API key provided" in text
    assert "secret-key" not in text + client.gateway.failure.summary


@every_api
def test_nor_does_an_error_in_a_stream(api, model, connect):
    model.script(in_stream(http_error(400, f"{REAL_KEY} is odd")))
    assert "[the key] is odd" in connect().post(PATHS[api])[1]


def test_a_lead_lends_part_of_its_caps_and_gets_the_rest_back():
    meter = Meter(Limits(timeout=60, budget_tokens=1000, budget_usd=1))
    meter.record(Tokens(input=100), 0.25)
    assert not meter.carve(901, 0.5)
    assert not meter.carve(900, 0.8)
    assert not meter.carve(900, None)
    assert meter.carve(900, 0.5)
    assert meter.exhausted().reason == "budget"
    meter.hand_back(900, 0.5, Usage(budget_tokens=300, cost_usd=0.25))
    assert (meter.tokens_left, meter.usd_left, meter.exhausted()) == (600, 0.5, None)
    assert meter.carve(100, 0.25)
    meter.hand_back(100, 0.25, Usage())
    assert (meter.tokens_left, meter.usd_left, meter.usage.budget_tokens) == (500, 0.25, 100)


@pytest.mark.parametrize(("each", "fit"), [(Reservation(400, 0.01), 3), (Reservation(1, 0.5), 2)])
def test_all_requests_under_way_but_one_fit_the_caps(each, fit):
    meter = Meter(Limits(timeout=60, budget_tokens=1000, budget_usd=1))
    assert [meter.reserve(each) for _ in range(4)].count(True) == fit
    assert not meter.carve(201, 0.51)
    assert meter.carve(200, 0.5)
    assert not meter.reserve(each)
    for _ in range(fit):
        meter.release(each)
    assert meter.reserve(Reservation(10**9, 1000))


@every_api
@pytest.mark.parametrize("stream", [True, False])
def test_tells_whether_the_jobs_own_model_was_cut_short(api, stream, model, connect):
    client = connect()
    path = PATHS[api] if stream else PATHS[api].replace("streamGenerateContent?alt=sse", "generateContent")
    model.script(at_limit(say("Half")))
    client.post(path, stream=stream)
    model.script(say("Whole"))
    client.post(model="gpt-5-mini")
    assert client.gateway.cut_short
    client.post(path, stream=stream)
    assert not client.gateway.cut_short


def test_turns_are_counted_though_requests_come_at_once(model, connect):
    client = connect(tokens=10**7)
    client.gateway.allow_turns(2)
    model.script(delay(0.05, say("Hello")))
    with ThreadPoolExecutor(6) as pool:
        statuses = sorted(status for status, _ in pool.map(lambda _: client.post(), range(6)))
    assert statuses == [200] * 2 + [400] * 4
    assert client.gateway.failure.resumable
