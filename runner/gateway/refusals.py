"""What a provider's error means for the job.

An error may quote the prompt or the model's output, so it is judged by its status and its typed fields.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from runner.contract.providers import Provider
from runner.gateway.credentials import Credential
from runner.gateway.replies import error_in
from runner.gateway.waits import named_wait, window_reset
from runner.gateway.wire import Json, at, objects
from runner.stop import JobFailure

Cause = Literal[
    "outage",  # An overload, a fault, or no connection.
    "silence",
    "throttled",  # A rate limit, which passes.
    "used_up",  # A limit that waiting here does not mend.
    "bad_key",
    "forbidden",
    "moderation",
    "bad_address",
    "bad_request",  # The agent may mend it, as when the conversation has grown too long.
]
PASSING: tuple[Cause, ...] = ("outage", "silence", "throttled")

# The status that an error in a stream would have had. For any other code that is 500, unless it blames the request.
BLAMES_REQUEST = re.compile(
    r"invalid|bad_?request|context|length|too_(large|long)|not_?found|unsupported|filter|policy|moderation|refus"
    r"|precondition|out_of_range|validation",
    re.IGNORECASE,
)
STATUSES = {
    401: ("authentication_error", "invalid_api_key", "UNAUTHENTICATED"),
    403: ("permission_error", "PERMISSION_DENIED"),
    429: ("rate_limit_error", "rate_limit_exceeded", "too_many_requests", "slow_down", "RESOURCE_EXHAUSTED"),
    500: ("api_error", "server_error", "internal_error", "internal_server_error", "INTERNAL"),
    503: ("overloaded_error", "server_is_overloaded", "service_unavailable_error", "no_capacity", "UNAVAILABLE"),
    504: ("timeout", "timeout_error", "request_timeout", "DEADLINE_EXCEEDED"),
}
USED_UP = {
    "billing_error",
    "billing_hard_limit_reached",
    "billing_not_active",
    "credit_balance_exhausted",
    "enforced_spend_limit_reached",
    "insufficient_quota",
    "usage_limit_reached",
    "usage_not_included",
}
# Limits that have no code. A quotation cannot be how a message begins.
USED_UP_OPENINGS = {
    400: ("Your credit balance is too low", "You have reached your specified"),  # Anthropic
    403: ("Key limit exceeded",),  # OpenRouter
}
TOO_LARGE = "Request too large for"  # OpenAI's 429 for one request that is over the limit for a minute.
MODERATION = {"content_policy_violation", "content_filter", "moderation_blocked"}


@dataclass(frozen=True)
class Refusal:
    cause: Cause
    message: str
    status: int | None = None  # None when no error came.
    error: Json = field(default_factory=dict)
    wait: float | None = None  # The seconds that the provider asks for.
    body: str | None = None  # None unless it came with its status.

    @classmethod
    def of_reply(cls, status: int, body: str, headers: Mapping[str, str], now: datetime) -> "Refusal":
        """Judge a reply whose status is not 200. The names of `headers` are in lower case."""
        try:
            documents = objects(json.loads(body))
        except ValueError:
            documents = []
        error = next(filter(None, map(error_in, documents)), {"message": body})
        return cls._judged(status, error, headers, now, body)

    @classmethod
    def in_stream(cls, error: Json, headers: Mapping[str, str], now: datetime) -> "Refusal":
        """Judge an error that came with status 200."""
        return cls._judged(_implied_status(error), error, headers, now, None)

    @classmethod
    def _judged(
        cls, status: int, error: Json, headers: Mapping[str, str], now: datetime, body: str | None
    ) -> "Refusal":
        cause = _cause(status, error)
        wait = named_wait(error, headers, now, is_limit=cause in ("throttled", "used_up"))
        if cause == "used_up" and window_reset(error, headers, now):
            cause = "throttled"  # It passes, and the wait says whether that is soon enough.
        if _is_daily(error) and wait and wait <= 60:
            wait = None  # Gemini names the rest of the minute even then.
        message = " ".join(str(error.get("message", error)).split()[:60])[:600]
        return cls(cause, message, status, error, wait, body)

    @property
    def may_pass(self) -> bool:
        return self.cause in PASSING

    @property
    def said(self) -> str:
        return self.message if self.body is None else f"HTTP {self.status}: {self.message}"

    def failure(
        self, provider: Provider, credential: Credential, model: str, now: datetime, *, told_to_wait: bool = False
    ) -> JobFailure | None:
        """Return what it means for the job if it stands, or None for an error that the agent may mend."""
        name, said = provider.name, self.said
        if self.cause in ("throttled", "used_up") or told_to_wait:
            resets_at = now + timedelta(seconds=self.wait) if self.wait else None
            when = f" It resets at {resets_at:%Y-%m-%d %H:%M} UTC." if resets_at else ""
            summary = f"A usage limit at {name} was reached ({said}).{when}"
            return JobFailure("rate_limit", summary, resets_at=resets_at)
        if self.cause == "bad_key":
            return JobFailure(
                "auth", f"{name} refused {credential.name} ({said}). {credential.mend} and retry the job."
            )
        if self.cause == "forbidden":
            advice = "Give it access, or choose another model with --model."
            return JobFailure("auth", f"{name} does not let {credential.name} use {model} ({said}). {advice}")
        if self.cause == "moderation":
            advice = "Reword the task, or choose another model with --model."
            return JobFailure("agent", f"The moderation at {name} turned the request down ({said}). {advice}")
        if self.cause == "bad_request":
            return None
        advice = "Check the address and the provider's status."
        summary = f"{name} gave no usable answer at {provider.base_url} ({said}). {advice}"
        return JobFailure("agent", summary, resumable=True)


def _cause(status: int, error: Json) -> Cause:
    codes = set(_codes(error))
    if status == 401 or "API_KEY_INVALID" in codes:  # Gemini says so with a 400.
        return "bad_key"
    opens_as_limit = str(error.get("message")).startswith(USED_UP_OPENINGS.get(status, ()))
    if status == 402 or codes & USED_UP or opens_as_limit or _is_daily(error):
        return "used_up"
    if status == 403:
        flagged = any(at(error, "metadata", name) for name in ("reasons", "flagged_input", "patterns"))
        return "moderation" if flagged or codes & MODERATION else "forbidden"
    if status == 429:
        return "bad_request" if str(error.get("message")).startswith(TOO_LARGE) else "throttled"
    if status < 400 or status in (501, 505):
        return "bad_address"
    return "outage" if status in (408, 498) or status >= 500 else "bad_request"


def _codes(error: Json) -> list[str]:
    """Return the error's typed names, the most exact first."""
    details = objects(error.get("details"))
    names = (
        *(detail.get("reason") or detail.get("error_code") for detail in details),
        error.get("code"),
        at(error, "metadata", "error_type"),
        error.get("status"),
        error.get("type"),
    )
    return [name for name in names if isinstance(name, str) and name not in ("", "error")]


def _implied_status(error: Json) -> int:
    for value in (str(error.get(name)) for name in ("code", "status_code", "status")):
        if value.isdecimal() and 400 <= int(value) < 600:
            return int(value)
    codes = _codes(error)
    known = (status for code in codes for status, names in STATUSES.items() if code in names)
    return next(known, 400 if BLAMES_REQUEST.search(" ".join(codes)) else 500)


def _is_daily(error: Json) -> bool:
    violations = (each for detail in objects(error.get("details")) for each in objects(detail.get("violations")))
    return any("PerDay" in str(violation.get("quotaId")) for violation in violations)
