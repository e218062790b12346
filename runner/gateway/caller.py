"""The agent's end of one request."""

import asyncio
import json
import time
from collections.abc import Iterable
from contextlib import suppress

from aiohttp import web

from runner.gateway import wire
from runner.gateway.patience import Timing
from runner.gateway.questions import Question
from runner.gateway.refusals import Refusal

EVENT_STREAM = (("content-type", "text/event-stream"),)


class HungUp(Exception):
    """The agent no longer waits for the reply."""


class Caller:
    """Keeps an agent waiting while its reply is held back.

    One that waits for long gets status 200 and pings. An error after that has to come as an event.
    """

    def __init__(self, request: web.Request, question: Question, timing: Timing) -> None:
        self.request = request
        self.response: web.StreamResponse | None = None
        self._question = question
        self._timing = timing
        self._pinged = time.monotonic()

    @property
    def gone(self) -> bool:
        return self.request.transport is None or self.request.transport.is_closing()

    async def keep_waiting(self) -> None:
        """Send a ping, if one is due."""
        if self._question.streams and time.monotonic() - self._pinged >= self._timing.ping:
            self._pinged = time.monotonic()
            await self.write(wire.PINGS[self._question.route.api])

    async def wait_a_moment(self) -> None:
        await self.keep_waiting()
        await asyncio.sleep(self._timing.tick)
        if self.gone:
            raise HungUp

    async def write(self, data: bytes, headers: Iterable[tuple[str, str]] = EVENT_STREAM, status: int = 200) -> None:
        """Send a part of the reply. The headers and the status count only for the first."""
        with suppress(ConnectionError):
            if self.response is None:
                self.response = web.StreamResponse(status=status, headers=list(headers))
                await self.response.prepare(self.request)
            if not self.gone:
                await self.response.write(data)

    def break_off(self) -> None:
        """Close the connection, so that a part of a reply does not look whole."""
        if self.request.transport:
            self.request.transport.close()

    async def turn_away(self, message: str) -> None:
        """Answer with the one status that no CLI retries."""
        await self.pass_on(Refusal("bad_request", message, 400, wire.own_error(400, message)), as_event=False)

    async def pass_on(self, refusal: Refusal, *, as_event: bool = True) -> None:
        """Give the agent a provider's error, in the form in which its client looks for it."""
        api, status = self._question.route.api, refusal.status or 502
        error = refusal.error or {"type": "api_error", "code": status, "message": refusal.message}
        # Only in an event does codex recognize that its conversation is too long.
        as_event = as_event and api == "responses" and self._question.streams and refusal.body is None
        if self.response is not None or as_event:
            await self.write(wire.error_event(api, error))
        else:
            body = refusal.body or json.dumps({"type": "error", "error": error})
            await self.write(body.encode(), [("content-type", "application/json")], status)
