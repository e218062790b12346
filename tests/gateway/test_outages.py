"""Providers that refuse, stall and break off."""

import http.client
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from runner.contract.base import STOPS, now
from runner.contract.result import Usage
from tests.gateway.client import PATHS, every_api, in_turn
from tests.rig.model import cut_off, delay, http_error, in_stream, say, stall

SIDE = "gpt-5-mini"
SILENCES = {"before-the-headers": delay(3600, say("Late")), "after-the-head": stall("head")}
every_silence = pytest.mark.parametrize("silence", SILENCES.values(), ids=SILENCES)


def announcing(arrived, step):
    return lambda request: (arrived.set(), step)[1]


@every_api
def test_refusals_are_free_and_the_agent_sees_only_the_reply(api, model, connect):
    client = connect()
    model.script(in_turn(in_stream(http_error(529)), in_stream(http_error(429)), http_error(503), say("Hello")))
    status, text = client.post(PATHS[api])
    assert (status, "Hello" in text, "Scripted error" in text) == (200, True, False)
    assert max(text.count("event: message_start"), text.count("event: response.created")) <= 1
    assert client.meter.usage.model_dump(exclude={"cost_usd"}) == model.usage
    assert (client.gateway.failure, client.gateway.unanswered, client.gateway.notes) == (None, None, ())
    assert [step.partition(" (")[0] for step in client.steps] == ["Waiting for test"]


def test_so_is_an_error_in_a_document_with_status_200(model, connect):
    client = connect()
    model.script(in_turn(in_stream(http_error(502)), say("Hello")))
    assert "Hello" in client.post(stream=False)[1]
    assert client.meter.usage.requests == 1


@pytest.mark.parametrize("api", ["chat", "gemini", "responses"])
def test_and_a_stream_that_ends_before_any_content(api, model, connect):
    client = connect()
    model.script(in_turn(cut_off(say("")), say("Hello")))
    assert "Hello" in client.post(PATHS[api])[1]
    assert client.meter.usage.requests == 1


@every_api
def test_an_error_in_a_stream_that_the_agent_can_mend_reaches_it(api, model, connect):
    client = connect()
    model.script(in_stream(http_error(400, "prompt is too long")))
    status, text = client.post(PATHS[api])
    assert (status, "prompt is too long" in text) == (200 if api == "responses" else 400, True)
    assert (client.gateway.failure, len(model.requests), client.meter.usage) == (None, 1, Usage.nothing())


@pytest.mark.parametrize(
    ("error", "reason", "words"),
    [
        (http_error(401), "auth", "Replace it"),
        (http_error(403), "auth", "does not let the key in TEST_KEY use gpt-5"),
        (http_error(403, metadata={"reasons": ["violence"]}), "agent", "moderation"),
        (http_error(402), "rate_limit", "usage limit"),
        (in_stream(http_error(429, type="insufficient_quota")), "rate_limit", "usage limit"),
        (http_error(307), "agent", "Check the address"),
    ],
)
def test_errors_that_end_the_job_at_once(error, reason, words, model, connect):
    client = connect()
    model.script(error)
    assert [client.post()[0], client.post()[0]] == [400, 400]
    assert (client.gateway.failure.reason, len(model.requests)) == (reason, 1)
    assert words in client.gateway.failure.summary
    assert client.meter.usage == Usage.nothing()


@pytest.mark.parametrize("status", [429, 503])
def test_a_long_wait_is_a_usage_limit_with_its_end(status, model, connect):
    client, before = connect(), now()
    model.script(http_error(status, retry_after=3600))
    client.post()
    assert client.gateway.failure.reason == "rate_limit"
    assert before <= client.gateway.failure.resets_at - timedelta(hours=1) <= now()


@pytest.mark.parametrize(("status", "reason"), [(429, "rate_limit"), (529, "agent")])
def test_an_outage_that_outlasts_the_patience_can_be_resumed(status, reason, model, connect):
    client = connect(patience=0.05)
    model.script(http_error(status))
    assert client.post()[0] == 400
    assert client.gateway.failure.reason == reason
    assert client.gateway.failure.resumable or reason in STOPS


def test_a_provider_that_is_down_is_named(connect):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        client = connect(url=url, short_patience=0.02)
        client.post()
    assert url in client.gateway.failure.summary
    assert client.meter.usage == Usage.nothing()


@every_api
def test_a_waiting_agent_is_pinged_and_its_hanging_up_ends_the_wait(api, model, connect):
    client = connect(ping=0.01)
    model.script(http_error(429, retry_after=200))
    for _ in range(2):  # Asking again does not cut the provider's wait short.
        connection = client.send(PATHS[api])
        reply = connection.getresponse()
        assert (reply.status, bool(reply.read1())) == (200, True)
        while not client.steps:
            reply.read1()
        reply.close()
        connection.close()
        client.gateway.settle()
    assert (client.gateway.busy, client.gateway.failure, len(model.requests)) == (False, None, 1)
    assert client.gateway.unanswered.reason == "rate_limit"


@every_api
def test_after_a_ping_an_error_comes_as_an_event(api, model, connect):
    model.script(http_error(400, "prompt is too long"))
    status, text = connect(ping=0).post(PATHS[api])
    last = text.strip().splitlines()[-1]
    assert (status, last.startswith("data: "), "prompt is too long" in last) == (200, True, True)


@every_api
@every_silence
def test_a_silent_request_is_dropped_billed_and_tried_again(api, silence, model, connect):
    client = connect(silence=0.15)
    model.script(in_turn(silence, say("Hello")))
    assert "Hello" in client.post(PATHS[api], padding="x" * 4000)[1]
    assert client.meter.estimated >= 1
    assert client.meter.usage.input_tokens >= model.usage["input_tokens"] + 1000


@every_silence
def test_asking_again_gets_past_a_silent_request(silence, model, connect):
    client, arrived = connect(orphan=0), threading.Event()
    model.script(in_turn(announcing(arrived, silence), say("Hello")))
    connection = client.send()
    arrived.wait()
    connection.close()
    assert "Hello" in client.post()[1]
    assert (len(model.requests), client.meter.estimated) == (2, 1)


@every_api
def test_a_reply_that_goes_silent_midway_does_not_look_whole(api, model, connect):
    client = connect(silence=0.15)
    model.script(stall("content"))
    with pytest.raises(http.client.IncompleteRead):
        client.post(PATHS[api])
    client.gateway.settle()
    assert (client.gateway.failure, client.gateway.unanswered.resumable) == (None, True)


def test_silences_do_not_go_on_for_ever(model, connect):
    client = connect(silence=0.02)
    model.script(stall("head"))
    assert client.post()[0] == 400
    assert (client.gateway.failure.resumable, client.meter.estimated) == (True, 3)


@pytest.mark.parametrize(
    "error", [http_error(403), http_error(404), http_error(402), http_error(429), http_error(429, retry_after=3600)]
)
def test_a_side_requests_error_is_the_agents_to_handle(error, model, connect):
    client = connect(short_patience=0.02)
    model.script(lambda request: error if request.model == SIDE else say("Hello"))
    assert [client.post(model=name)[0] for name in ("gpt-5", SIDE, "gpt-5")] == [200, error.status, 200]
    assert (client.gateway.failure, client.gateway.unanswered) == (None, None)


def test_a_side_request_without_a_price_is_turned_away_alone(connect):
    client = connect(usd=5)
    assert [client.post(model=name)[0] for name in ("home-made", "gpt-5")] == [400, 200]


def test_a_program_that_asks_only_another_model_still_learns_why_it_failed(model, connect):
    client = connect()
    model.script(http_error(402))
    client.post(model=SIDE)
    assert (client.gateway.failure, client.gateway.unanswered.reason) == (None, "rate_limit")


def test_side_requests_run_at_once_while_the_caps_have_room(model, connect):
    client, together = connect(usd=1), threading.Barrier(4, timeout=60)
    model.script(lambda request: (together.wait(), say("Hello"))[1])
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: client.post(model=SIDE, max_tokens=1000)[0], range(4))) == {200}
