"""The four model protocols, as far as the gateway must know them: paths, keys and usage."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any

from runner.contract.kind import Api
from runner.contract.providers import Provider
from runner.gateway.meter import Tokens

BYTES_PER_TOKEN = 4
LONGEST_EVENT = 64 * 2**20
# Only these get the real key. Batches, files and the like would spend money that no reply accounts for.
PATHS: dict[Api, re.Pattern[str]] = {
    "anthropic": re.compile(r"/v1/messages(?P<free>/count_tokens)?"),
    "responses": re.compile(r"/v1/responses(?:/compact|(?P<free>/input_tokens))?"),
    "chat": re.compile(r"/v1/chat/completions"),
    "gemini": re.compile(
        r"/v1(?:beta)?/models/(?P<model>[\w.-]+):(?:generateContent|streamGenerateContent|(?P<free>countTokens))"
    ),
}
# The fields in which the protocols stream what the model writes.
WRITTEN = ("text", "thinking", "partial_json", "delta", "content", "reasoning", "reasoning_content", "arguments")


@dataclass(frozen=True)
class Route:
    api: Api
    url: str
    free: bool
    model: str | None  # When the path names it.


def route(provider: Provider, path: str) -> Route | None:
    # At OpenRouter pi picks the protocol by the model, and its Anthropic client adds the version once more.
    path = path.replace("/v1/v1/", "/v1/", 1)
    for api in provider.apis:
        if match := PATHS[api].fullmatch(path):
            # By custom an OpenAI base URL holds the version, and the others do not.
            if api in ("chat", "responses"):
                url = provider.base_url + path.removeprefix("/v1")
            else:
                url = re.sub(r"/v1(beta)?$", "", provider.base_url) + path
            return Route(api, url, bool(match.groupdict().get("free")), match.groupdict().get("model"))
    return None


class Tally:
    """Finds the usage in one reply as it passes, be it an event stream or one JSON document."""

    def __init__(self, api: Api, request_bytes: int) -> None:
        self.exact = False  # Whether the provider's final count has been seen.
        self.cut_short = False
        self._api = api
        self._streamed: bool | None = None
        self._request_bytes = request_bytes
        self._buffer = bytearray()
        self._usage: dict[str, Any] = {}
        self._written = 0

    def feed(self, chunk: bytes) -> None:
        self._buffer += chunk
        if self._streamed is None and (start := self._buffer.lstrip()):  # ChatGPT's streams may have no content type.
            self._streamed = not start.startswith((b"{", b"["))
        if self._streamed and b"\n" in chunk:
            *lines, self._buffer = self._buffer.split(b"\n")
            for line in lines:
                if line.startswith(b"data:"):
                    self._read(line[5:])
        if len(self._buffer) > LONGEST_EVENT:
            self._written += len(self._buffer)
            self._buffer.clear()

    def finish(self) -> Tokens:
        """Return the provider's count, with an estimate for whatever it left out."""
        self._read(self._buffer.removeprefix(b"data:"))
        tokens = tokens_of(self._api, self._usage)
        if self.exact:
            return tokens
        if not (tokens.input or tokens.cache_read or tokens.cache_write):
            tokens = replace(tokens, input=self._request_bytes // BYTES_PER_TOKEN)
        return replace(tokens, output=max(tokens.output, self._written // BYTES_PER_TOKEN))

    def _read(self, data: bytearray) -> None:
        try:
            document = json.loads(data)
        except ValueError:
            return
        self._written += _written(document)
        for event in document if isinstance(document, list) else [document]:
            if not isinstance(event, dict):
                continue
            self.cut_short |= bool(
                re.search(
                    r'"(stop_reason|reason|finish_?[rR]eason)": "(max_tokens|max_output_tokens|length|MAX_TOKENS)"',
                    json.dumps(event),
                )
            )
            holder = event.get("message") or event.get("response") or event
            usage = (holder.get("usage") or holder.get("usageMetadata")) if isinstance(holder, dict) else None
            if isinstance(usage, dict):
                self._usage |= {name: value for name, value in usage.items() if value is not None}
            if self._api == "gemini":  # Every chunk has a running count.
                finished = any(candidate.get("finishReason") for candidate in event.get("candidates") or ())
                self.exact |= finished and bool(self._usage)
            else:
                self.exact |= bool(usage) and event.get("type") != "message_start"


def tokens_of(api: Api, usage: dict[str, Any]) -> Tokens:
    """Read a provider's count of tokens.

    Only Anthropic leaves the cache out of its input count, and only Gemini leaves reasoning out of its output.
    """

    def count(*path: str) -> int:
        value: Any = usage
        for name in path:
            value = (value or {}).get(name)
        return int(value or 0)

    if api == "anthropic":
        return Tokens(
            count("input_tokens"),
            count("output_tokens"),
            count("cache_read_input_tokens"),
            count("cache_creation_input_tokens"),
        )
    if api == "gemini":
        sent = count("promptTokenCount") + count("toolUsePromptTokenCount")
        output = count("candidatesTokenCount") + count("thoughtsTokenCount")
        read, written = count("cachedContentTokenCount"), 0
    else:
        into, out = ("prompt_tokens", "completion_tokens") if api == "chat" else ("input_tokens", "output_tokens")
        sent, output = count(into), count(out)
        read, written = count(f"{into}_details", "cached_tokens"), count(f"{into}_details", "cache_write_tokens")
    return Tokens(max(sent - read - written, 0), output, read, written)


def _written(value: Any, name: str = "") -> int:
    if isinstance(value, dict):
        return sum(_written(item, key) for key, item in value.items())
    if isinstance(value, list):
        return sum(_written(item, name) for item in value)
    return len(value) if isinstance(value, str) and name in WRITTEN else 0
