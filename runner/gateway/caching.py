"""Claude models cache a prompt only up to a mark, and not every agent sets one."""

import json
import re

from runner.gateway.meter import Tokens
from runner.gateway.questions import Question
from runner.gateway.wire import Json, objects

MARK = {"cache_control": {"type": "ephemeral"}}
HAS_MARK = re.compile(rb'"cache_control"\s*:')
MARKABLE = ("text", "tool_result", "image", "document")
SMALLEST_CACHED = 1000  # Tokens. Providers cache no shorter prompt.
MANY = 5


class Caching:
    """Knows whether marks should be added for one job, and whether its prompts are cached."""

    def __init__(self) -> None:
        self.wanted = True  # Until the agent sets marks of its own, or the server refuses ours.
        self.accepted = False
        self._requests = 0
        self._misses = 0

    def marked(self, question: Question) -> bytes | None:
        """Return the body with marks, or None if it should go as it is."""
        api = question.route.api
        if not self.wanted or question.route.free or api == "gemini" or "claude" not in question.model.lower():
            return None
        if HAS_MARK.search(question.body):  # Where this agent sets none, it expects no second request.
            self.wanted = False
            return None
        fields = json.loads(question.body)
        if api == "responses":  # It has no marks on parts. With this one the provider picks the place.
            fields |= MARK
        else:
            _mark_prompt(fields)
        return json.dumps(fields).encode()

    def count(self, tokens: Tokens) -> None:
        if tokens.input + tokens.cache_write + tokens.cache_read >= SMALLEST_CACHED:
            self._requests += 1
            self._misses += not tokens.cache_read

    def note(self, provider: str) -> str | None:
        if self._misses < MANY or self._misses * 2 <= self._requests:
            return None
        return (
            f"{provider} reported no prompt cache for {self._misses} of {self._requests} long requests, "
            "so each of them counted in full against the cap."
        )


def _mark_prompt(fields: Json) -> None:
    """Mark the system prompt, the end of the conversation, and where the previous request ended."""
    messages = objects(fields.get("messages"))
    systems = [message for message in messages if message.get("role") in ("system", "developer")]
    if systems:
        _mark(systems[-1], "content")
    else:
        _mark(fields, "system")
    followers = [message.get("role") for message in messages[1:]] + ["assistant"]
    ends = [
        message
        for message, follower in zip(messages, followers, strict=False)
        if message.get("role") in ("user", "tool") and follower == "assistant"
    ]
    for message in ends[-2:]:
        _mark(message, "content")


def _mark(holder: Json, name: str) -> None:
    content = holder.get(name)
    if isinstance(content, str) and content.strip():
        holder[name] = [{"type": "text", "text": content} | MARK]
    elif parts := [part for part in objects(content) if part.get("type") in MARKABLE and part.get("text") != ""]:
        parts[-1].update(MARK)
