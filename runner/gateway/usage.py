"""How each protocol says what a request used."""

from dataclasses import dataclass, replace

from runner.contract.kind import Api
from runner.gateway.meter import Tokens
from runner.gateway.wire import Json, at, number, objects


@dataclass(frozen=True)
class Bill:
    """What one request used."""

    parts: tuple[tuple[str | None, Tokens], ...]  # Each with its model, if that is not the one that was asked.
    stated_usd: float | None = None  # What the reply says that it cost.
    estimated: bool = False

    @property
    def tokens(self) -> Tokens:
        return sum((tokens for _, tokens in self.parts), Tokens())


def bill_of(api: Api, usage: Json, searches: int = 0) -> Bill:
    """Read a provider's count. `searches` are those that the reply shows outside of it."""
    total = _tokens(api, usage)
    # Anthropic's total leaves out the iterations that compact the conversation or ask an advisor.
    steps = Bill(tuple((step.get("model"), _tokens(api, step)) for step in objects(usage.get("iterations"))))
    parts = steps.parts if steps.tokens.budget >= max(total.budget, 1) else ((None, total),)
    if searches := searches or int(number(usage, "server_tool_use", "web_search_requests")):
        parts = (*parts, (None, Tokens(searches=searches)))
    return Bill(parts, _stated_usd(usage))


def searches_in(event: Json) -> int:
    """Return how many searches the whole reply has made, as far as this event of OpenAI's or Google's shows."""
    response = event.get("response") or event
    if at(response, "tool_usage", "web_search") is not None:
        return int(number(response, "tool_usage", "web_search", "num_requests"))
    calls = [item for item in objects(at(response, "output")) if item.get("type") == "web_search_call"]
    searches = sum(at(call, "action", "type") in (None, "search") for call in calls)  # Opening a page is free.
    for candidate in objects(event.get("candidates")):
        queries = at(candidate, "groundingMetadata", "webSearchQueries")
        count = len({str(query) for query in queries if query}) if isinstance(queries, list) else 0
        by_the_prompt = str(event.get("modelVersion")).startswith("gemini-2")  # Later models charge by the query.
        searches += min(count, 1) if by_the_prompt else count
    return searches


def _tokens(api: Api, usage: Json) -> Tokens:
    """Only Anthropic leaves the cache out of its input count, and only Gemini leaves reasoning out of its output."""

    def count(*path: str) -> int:
        return int(number(usage, *path))

    if api == "anthropic":
        written = count("cache_creation_input_tokens")
        tokens = Tokens(count("input_tokens"), count("output_tokens"), count("cache_read_input_tokens"), written)
        return replace(tokens, cache_write_1h=min(count("cache_creation", "ephemeral_1h_input_tokens"), written))
    if api == "gemini":
        sent = count("promptTokenCount") + count("toolUsePromptTokenCount")
        output = count("candidatesTokenCount") + count("thoughtsTokenCount")
        read, written = count("cachedContentTokenCount"), 0
    else:
        into, out = ("prompt_tokens", "completion_tokens") if api == "chat" else ("input_tokens", "output_tokens")
        sent = count(into)
        output = max(count(out), count("total_tokens") - sent)  # Over chat, Gemini has its reasoning only in the total.
        read, written = count(f"{into}_details", "cached_tokens"), count(f"{into}_details", "cache_write_tokens")
    if read + written > sent:  # For Gemini, OpenRouter reports the tokens that it has just written as read too.
        read = max(read - written, 0)
    return Tokens(max(sent - read - written, 0), output, read, written)


def _stated_usd(usage: Json) -> float | None:
    if not isinstance(usage.get("cost"), int | float):
        return None
    # With the user's own key at the model's maker, OpenRouter's cost is only its fee.
    at_maker = number(usage, "cost_details", "upstream_inference_cost") if usage.get("is_byok") else 0
    return number(usage, "cost") + at_maker
