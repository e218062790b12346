"""The gateway's rules, as pure functions: what an error means, how long to wait, and what a request may cost."""

import json
from datetime import UTC, datetime

import pytest

from runner.contract.providers import PROVIDERS
from runner.gateway.patience import Outage, Timing
from runner.gateway.questions import WHOLE_CONTEXT, Question, same_model
from runner.gateway.refusals import Refusal
from runner.gateway.replies import Tally
from runner.gateway.wire import Route

NOW = datetime(2027, 1, 5, 12, tzinfo=UTC)
EPOCH = int(NOW.timestamp())
UNIFIED = "anthropic-ratelimit-unified"
PER_DAY = {"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}


def refused(status, error=None, headers=None):
    return Refusal.of_reply(status, json.dumps({"error": {"message": "No"} | (error or {})}), headers or {}, NOW)


@pytest.mark.parametrize(
    ("status", "error", "cause"),
    [
        (400, {"message": "Bad call: 'API key not valid, Your credit balance is too low, PerDay'"}, "bad_request"),
        (400, {"failed_generation": "insufficient_quota API_KEY_INVALID"}, "bad_request"),
        (429, {"message": "Busy for a moment (not your usage limit)"}, "throttled"),
        (400, {"details": [{"reason": "API_KEY_INVALID"}]}, "bad_key"),
        (400, {"message": "Your credit balance is too low to go on"}, "used_up"),
        (403, {"message": "Key limit exceeded"}, "used_up"),
        (429, {"code": "insufficient_quota"}, "used_up"),
        (429, {"type": "usage_limit_reached"}, "used_up"),
        (429, {"details": [PER_DAY]}, "used_up"),
        (403, {"metadata": {"flagged_input": "..."}}, "moderation"),
        (429, {"message": "Request too large for gpt-5 on tokens per min"}, "bad_request"),
        (410, {}, "bad_request"),
        (529, {"details": 3, "metadata": [], "code": {}}, "outage"),
    ],
)
def test_an_error_is_judged_by_its_status_and_typed_fields(status, error, cause):
    assert refused(status, error).cause == cause


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ({"type": "overloaded_error"}, "outage"),
        ({"code": "rate_limit_exceeded"}, "throttled"),
        ({"type": "upstream_error"}, "outage"),
        ({"type": "invalid_request_error"}, "bad_request"),
        ({"code": "502"}, "outage"),
        ({"status": "UNAVAILABLE"}, "outage"),
        ({"message": "Something broke"}, "outage"),
        ({"code": "insufficient_quota"}, "used_up"),
        ({"code": "context_length_exceeded", "message": "overloaded_error"}, "bad_request"),
    ],
)
def test_an_error_in_a_stream_has_the_status_that_its_code_implies(error, cause):
    assert Refusal.in_stream(error, {}, NOW).cause == cause


@pytest.mark.parametrize(
    ("error", "headers", "seconds"),
    [
        ({}, {"retry-after": "35"}, 35),
        ({}, {"retry-after": "Tue, 05 Jan 2027 12:00:35 GMT"}, 35),
        ({}, {"retry-after": "2", "retry-after-ms": "1500"}, 1.5),
        ({"details": [{"retryDelay": "41s"}]}, {}, 41),
        ({"message": "Please try again in 1m2.5s. Or pay."}, {}, 62.5),
        ({"message": "Please try again in 250ms."}, {}, 0.25),
        ({"message": "Please retry after 20 seconds."}, {}, 20),
        ({"message": "You will regain access on 2027-01-06 at 00:00 UTC."}, {}, 43_200),
        ({}, {"x-ratelimit-remaining-tokens": "0", "x-ratelimit-reset-tokens": "6m0s"}, 360),
        ({}, {"x-ratelimit-remaining-requests": "9", "x-ratelimit-reset-requests": "20h"}, None),
        ({}, {"anthropic-ratelimit-x-remaining": "0", "anthropic-ratelimit-x-reset": "2027-01-05T12:00:09Z"}, 9),
        ({"metadata": {"headers": {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": (EPOCH + 7) * 1000}}}, {}, 7),
        ({"type": "usage_limit_reached", "resets_at": EPOCH + 9000}, {}, 9000),
        ({"type": "usage_limit_reached", "resets_in_seconds": 9000}, {}, 9000),
        ({}, {f"{UNIFIED}-status": "rejected", f"{UNIFIED}-reset": str(EPOCH + 9000)}, 9000),
        ({}, {f"{UNIFIED}-status": "allowed", f"{UNIFIED}-reset": str(EPOCH + 9000)}, None),
        ({"details": [PER_DAY, {"retryDelay": "41s"}]}, {}, None),
        *(({}, {"retry-after": odd}, None) for odd in ("0", "-5", "nan", "soon", "9" * 400, "2001-01-01")),
    ],
)
def test_the_wait_that_a_limit_names(error, headers, seconds):
    assert refused(429, error, headers).wait == seconds


def test_only_a_limit_names_a_wait_in_its_message():
    assert refused(500, {"message": "The model wrote: try again in 5h"}).wait is None


@pytest.mark.parametrize("wait", [None, 0, 35])
def test_an_outage_is_tried_by_time_and_never_sooner_than_asked(wait):
    outage, moment, pauses = Outage(Timing()), 0, []
    while (pause := outage.pause(Refusal("outage", "", wait=wait), moment, 300)) is not None:
        pauses.append(pause)
        moment += pause
        outage.note_idle(moment)  # As when the agent hangs up and asks again.
    assert 300 <= moment < 350
    assert min(pauses) >= (wait or 1)
    assert len(set(pauses)) == len(pauses) < 20
    outage.note_idle(moment + 3600)
    assert outage.pause(Refusal("outage", ""), moment + 3600, 300) < 2


def test_a_slow_server_gets_more_time_and_keeps_it():
    outage = Outage(Timing())
    assert (outage.longest_silence(streams=True), outage.longest_silence(streams=False)) == (300, 600)
    outage.pause(Refusal("silence", ""), 300, 300)
    assert outage.longest_silence(streams=True) == 600
    outage.end(quiet=500)
    assert outage.longest_silence(streams=True) == 1000


@pytest.mark.parametrize(
    ("api", "event", "begun", "failed"),
    [
        ("anthropic", {"type": "content_block_start", "content_block": {"type": "thinking", "thinking": ""}}, 0, 0),
        ("anthropic", {"type": "content_block_start", "content_block": {"type": "server_tool_use"}}, 1, 0),
        ("responses", {"type": "codex.rate_limits"}, 0, 0),
        ("responses", {"type": "response.completed", "response": {"error": None}}, 1, 0),
        ("responses", {"type": "error", "code": "server_error"}, 0, 1),
        ("chat", {"choices": [], "prompt_filter_results": [{}]}, 0, 0),
        ("chat", {"choices": [{"delta": {"reasoning": "Hm"}}]}, 1, 0),
        ("chat", {"choices": [{"delta": {}, "finish_reason": "stop"}]}, 1, 0),
        ("chat", {"choices": [{"delta": {"content": ""}, "finish_reason": "error"}]}, 0, 1),
        ("gemini", {"promptFeedback": {"blockReason": "SAFETY"}}, 1, 0),
        ("gemini", {"candidates": 3, "usageMetadata": {"promptTokenCount": "many"}}, 0, 0),
    ],
)
def test_what_counts_as_content(api, event, begun, failed):
    tally = Tally(api, 0)
    tally.feed(f"data: {json.dumps(event)}\n\n".encode())
    assert (tally.begun, bool(tally.error), tally.bill().tokens.input) == (begun, failed, 0)


@pytest.mark.parametrize(
    ("asked", "own", "same"),
    [
        ("claude-sonnet-5-5-20261001", "claude-sonnet-5-5", True),
        ("claude-sonnet-5-5", "anthropic/claude-sonnet-5.5[1m]", True),
        ("claude-opus-5-5", "opus", True),
        ("gpt-5", "gpt-5-2025-08-07", True),
        ("gemini-3.1-pro-preview-customtools", "models/gemini-3.1-pro-preview", True),
        ("gpt-5-mini", "gpt-5", False),
        ("qwen3:8b", "qwen3:32b", False),
        ("claude-haiku-5-5", "sonnet", False),
    ],
)
def test_a_model_is_known_under_its_other_names(asked, own, same):
    assert same_model(asked, own) == same


@pytest.mark.parametrize(
    ("fields", "output", "unbounded"),
    [
        ({"max_tokens": 100, "n": 3, "tools": [{"type": "function"}], "input": 'the "file_id": 3'}, 300, False),
        ({"generationConfig": {"maxOutputTokens": 64}, "tools": [{"googleSearch": {}}]}, 64, False),
        ({"max_tokens": -1, "previous_response_id": "resp_1"}, 128_000, True),
        ({"max_tokens": 9, "tools": [{"type": "web_search_20250305"}]}, 9, True),
    ],
)
def test_a_requests_worst_case(fields, output, unbounded):
    question = Question.read(PROVIDERS["openai"], Route("chat", "", False, None), json.dumps(fields).encode(), None)
    assert (question.worst_case.output, question.worst_case.budget > WHOLE_CONTEXT) == (output, unbounded)
