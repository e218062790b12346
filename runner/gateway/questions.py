"""An agent's request: which model it asks, and the most that it can cost."""

import json
import re
from dataclasses import dataclass

from runner.contract.providers import SIZES, Provider
from runner.gateway.meter import Tokens
from runner.gateway.wire import Json, Route, at, number, objects

LONGEST_REPLY = 128_000  # Tokens, where neither the request nor the provider's entry sets a limit.
FRAMING = 4_000  # Tokens that a provider may add, as to explain tools.
WHOLE_CONTEXT = 1_000_000
MOST_SEARCHES = 50
OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
CLIENT_TOOLS = (None, "function", "custom", "namespace")
# Fields that bring in what is not in the request, or media, whose tokens its size does not bound.
BRINGS_MORE = re.compile(
    rb'"(previous_response_id|conversation|cached_?[cC]ontent|mcp_servers|web_search_options|plugins|url_?[cC]ontext'
    rb'|code_?[eE]xecution|file_?[sS]earch|file_id|file_url|file_?[dD]ata|inline_?[dD]ata|image_url|source)"\s*:'
    rb'|"item_reference"|:online"'
)
# What tells apart the names of one model: a date, `latest`, a revision, or a variant that a CLI picks by itself.
NAME_ENDING = re.compile(r"([-@]\d{4}-?\d\d-?\d\d|[-:]latest|-00\d|-customtools|\[1m\])+$")


class Unusable(Exception):
    """The request cannot be passed on."""


@dataclass(frozen=True)
class Question:
    route: Route
    model: str
    body: bytes
    streams: bool  # Whether it asks for server-sent events.
    worst_case: Tokens

    @classmethod
    def read(cls, provider: Provider, route: Route, body: bytes, alt: str | None) -> "Question":
        """Read a request's body. `alt` is the query parameter by which Gemini's clients ask for events."""
        try:
            fields = json.loads(body)
        except (ValueError, RecursionError):
            fields = None
        if not isinstance(fields, dict):
            raise Unusable("The request is not a JSON object.")
        if fields.get("background"):
            raise Unusable("A background response cannot be metered. Leave `background` out.")
        streams = alt == "sse" if route.api == "gemini" else bool(fields.get("stream"))
        if route.api == "chat" and streams and fields.get("stream_options") != {"include_usage": True}:
            body = json.dumps(fields | {"stream_options": {"include_usage": True}}).encode()
        model = route.model or str(fields.get("model"))
        return cls(route, model, body, streams, _worst_case(fields, body, provider.output_limit))


def same_model(asked: str, own: str) -> bool:
    """Return whether a request's model is the job's own, however a CLI spells it."""
    asked, own = (NAME_ENDING.sub("", name.lower().rpartition("/")[2]).replace(".", "-") for name in (asked, own))
    return asked == own or (own in SIZES and own in asked.split("-"))


def _worst_case(fields: Json, body: bytes, output_limit: int | None) -> Tokens:
    """Take each byte for a token that is written to the dearest cache, and the reply for as long as it may be."""
    tools = objects(fields.get("tools"))
    providers_tools = any(tool.get("type") not in CLIENT_TOOLS for tool in tools)
    sent = len(body) + FRAMING
    if providers_tools or BRINGS_MORE.search(body):
        sent += WHOLE_CONTEXT
    # Google charges for a search, but not for what it finds.
    searches = providers_tools or any(at(tool, "googleSearch") is not None for tool in tools)
    config = at(fields, "generationConfig")
    limit = max(number(config, "maxOutputTokens"), *(number(fields, name) for name in OUTPUT_LIMITS))
    replies = max(1, number(fields, "n"), number(config, "candidateCount"))
    output = int(replies * (limit or output_limit or LONGEST_REPLY))
    return Tokens(output=output, cache_write=sent, cache_write_1h=sent, searches=MOST_SEARCHES * searches)
