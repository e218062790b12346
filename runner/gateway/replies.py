"""Reads a reply as it passes: whether it has begun, whether it is an error, how it stopped and what it used."""

import json
from dataclasses import replace
from typing import Any

from runner.contract.kind import Api
from runner.gateway.usage import Bill, bill_of, searches_in
from runner.gateway.wire import Json, at, objects

BYTES_PER_TOKEN = 4
LONGEST_EVENT = 64 * 2**20
# The fields in which the protocols stream what the model writes.
WRITTEN = ("text", "thinking", "partial_json", "delta", "content", "reasoning", "reasoning_content", "arguments")
AT_LIMIT = ("max_tokens", "model_context_window_exceeded", "max_output_tokens", "length", "MAX_TOKENS")
OPENING_RESPONSES = ("response.created", "response.queued", "response.in_progress", "response.metadata")


class Tally:
    """Follows one reply, be it an event stream or one JSON document."""

    def __init__(self, api: Api, request_bytes: int) -> None:
        self.begun = False  # Whether any content came, and before any error.
        self.error: Json | None = None
        self.exact = False  # Whether the provider's final count has been seen.
        self.stop_reason: str | None = None
        self.streamed: bool | None = None
        self._api = api
        self._request_bytes = request_bytes
        self._buffer = bytearray()
        self._usage: Json = {}
        self._searches = 0
        self._written = 0

    @property
    def cut_short(self) -> bool:
        return self.stop_reason in AT_LIMIT

    def feed(self, chunk: bytes) -> None:
        self._buffer += chunk
        if self.streamed is None and (start := self._buffer.lstrip()):  # ChatGPT's streams may have no content type.
            self.streamed = not start.startswith((b"{", b"["))
        if self.streamed and b"\n" in chunk:
            *lines, self._buffer = self._buffer.split(b"\n")
            for line in lines:
                if line.startswith(b"data:") and not self._read(line[5:]):
                    self.begun |= b"{" in line and not self.error  # What cannot be read may be content.
        if len(self._buffer) > LONGEST_EVENT:
            self._written += len(self._buffer)
            self._buffer.clear()

    def end(self) -> None:
        """Read what is left when no more will come."""
        self._read(self._buffer.removeprefix(b"data:"))
        self._buffer.clear()

    def bill(self) -> Bill:
        """Return the provider's count, with an estimate for whatever it left out."""
        self.end()
        bill = bill_of(self._api, self._usage, self._searches)
        if self.exact:
            return bill
        tokens = bill.tokens
        if not (tokens.input or tokens.cache_read or tokens.cache_write):
            tokens = replace(tokens, input=self._request_bytes // BYTES_PER_TOKEN)
        tokens = replace(tokens, output=max(tokens.output, self._written // BYTES_PER_TOKEN))
        return Bill(((None, tokens),), estimated=True)

    def _read(self, data: bytearray) -> bool:
        """Take in one event or document, and return whether it was JSON."""
        try:
            document = json.loads(data)
        except ValueError:
            return False
        for event in objects(document):
            self.error = self.error or error_in(event)
            if not (self.begun or self.error):
                self.begun = not self.streamed or _has_content(self._api, event)
            if self.begun:
                self._written += _written(event)
            self.stop_reason = _stop_reason(event) or self.stop_reason
            self._searches = max(self._searches, searches_in(event))
            self._count(event)
        return True

    def _count(self, event: Json) -> None:
        holder = event.get("message") or event.get("response") or event
        usage = at(holder, "usage") or at(holder, "usageMetadata")
        if isinstance(usage, dict):
            self._usage |= {name: value for name, value in usage.items() if value is not None}
        if self._api == "gemini":  # Every chunk has a running count.
            self.exact |= bool(self.stop_reason and self._usage)
        else:
            self.exact |= bool(usage) and event.get("type") != "message_start"


def error_in(event: Json) -> Json | None:
    """Return the error that an event or a document reports, if it does."""
    choices = objects(event.get("choices"))
    places = (event.get("error"), at(event, "response", "error"), *(choice.get("error") for choice in choices))
    if error := next(filter(None, places), None):
        return error if isinstance(error, dict) else {"message": str(error)}
    if "error" in (event.get("type"), event.get("object")):
        return event
    if event.get("type") == "response.failed" or _stop_reason(event) == "error":
        return {"message": "the reply failed"}
    return None


def _has_content(api: Api, event: Json) -> bool:
    """Return whether an event does more than open a reply or keep it alive. How a reply stops is content too."""
    kind = str(event.get("type"))
    if api == "chat":
        deltas = [delta for choice in objects(event.get("choices")) for delta in objects(choice.get("delta"))]
        said = any(value for delta in deltas for name, value in delta.items() if name != "role")
        return said or bool(_stop_reason(event))
    if api == "gemini":
        parts = [part for each in objects(event.get("candidates")) for part in objects(at(each, "content", "parts"))]
        return any(any(part.values()) for part in parts) or bool(_stop_reason(event))
    if kind in ("content_block_start", "response.output_item.added", "response.content_part.added"):
        part = event.get("content_block") or event.get("item") or event.get("part")
        is_text = at(part, "type") in ("text", "thinking", "message", "reasoning", "output_text")
        return not is_text or bool(_written(part))
    if kind == "response.output_text.delta":
        return bool(event.get("delta"))
    if api == "anthropic":
        return kind not in ("ping", "message_start")
    return kind.startswith("response.") and kind not in OPENING_RESPONSES


def _stop_reason(event: Json) -> str | None:
    reasons = (
        event.get("stop_reason"),
        at(event, "delta", "stop_reason"),
        at(event.get("response") or event, "incomplete_details", "reason"),
        at(event, "promptFeedback", "blockReason"),
        *(choice.get("finish_reason") for choice in objects(event.get("choices"))),
        *(candidate.get("finishReason") for candidate in objects(event.get("candidates"))),
    )
    return next((reason for reason in reasons if reason and isinstance(reason, str)), None)


def _written(value: Any, name: str = "") -> int:
    if isinstance(value, dict):
        return sum(_written(item, key) for key, item in value.items())
    if isinstance(value, list):
        return sum(_written(item, name) for item in value)
    return len(value) if isinstance(value, str) and name in WRITTEN else 0
