"""The HTTP server that stands between an agent and its provider."""

import asyncio
import secrets
import socket
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, Self

from aiohttp import web

from runner.contract.providers import Provider
from runner.gateway import wire
from runner.gateway.caller import Caller, HungUp
from runner.gateway.credentials import KEY_HEADERS, Credential
from runner.gateway.exchange import Exchange
from runner.gateway.meter import Meter
from runner.gateway.patience import Timing
from runner.gateway.questions import Question, Unusable
from runner.stop import JobFailure

LARGEST_REQUEST = 64 * 2**20
MOST_REQUESTS = 16
SETTLE_SECONDS = 1.0
TIMING = Timing()


class Gateway:
    """Serves from its own thread, inside a `with`.

    Once `failure` is set every request is refused. Ending the agent is left to the caller, so that a CLI gets its
    refusal first and can close its files. A request for another model than `model` is a side request.
    """

    def __init__(
        self,
        listener: socket.socket,
        provider: Provider,
        credential: Credential,
        meter: Meter,
        model: str | None = None,
        on_step: Callable[[str], None] = lambda step: None,
        timing: Timing | None = None,
    ) -> None:
        self.key = "branchrun-" + secrets.token_hex(16)
        self._listener = listener
        self._provider = provider
        self._meter = meter
        self._timing = timing or TIMING
        self._exchange = Exchange(provider, credential, meter, model, on_step, self._timing)
        self._handlers: dict[asyncio.Task[Any], int] = {}  # Each with the bytes of the body that it holds.
        self._reading = asyncio.Lock()

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="gateway", daemon=True)
        self._thread.start()
        self._run(self._start())
        return self

    def __exit__(self, *error: object) -> None:
        self._run(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @property
    def busy(self) -> bool:
        return bool(self._handlers)

    @property
    def failure(self) -> JobFailure | None:
        return self._exchange.failure

    @property
    def unanswered(self) -> JobFailure | None:
        """Why the last request that mattered got no whole reply. If the agent then fails, this is the cause."""
        return self._exchange.unanswered

    @property
    def asked(self) -> int:
        """How many requests for the job's own model have arrived."""
        return self._exchange.asked

    @property
    def cut_short(self) -> bool:
        """Whether the last reply of the job's own model stopped at the output limit."""
        return self._exchange.cut_short

    @property
    def notes(self) -> tuple[str, ...]:
        notes = [self._exchange.caching.note(self._provider.name)]
        if count := self._meter.estimated:
            notes.append(f"The usage of {count} of the requests is an estimate: their replies had no count.")
        return tuple(filter(None, notes))

    def allow_turns(self, count: int | None) -> None:
        """Begin a run of the agent."""
        self._exchange.start_run(count)

    def settle(self) -> None:
        """Bring the meter up to date after the agent has gone. A reply that is still on its way is estimated."""
        self._run(self._settle())

    def _run(self, work: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _start(self) -> None:
        self._exchange.upstream.open()
        app = web.Application(client_max_size=LARGEST_REQUEST)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._server = web.AppRunner(app, access_log=None, shutdown_timeout=SETTLE_SECONDS)
        await self._server.setup()
        await web.SockSite(self._server, self._listener).start()

    async def _settle(self) -> None:
        if self._handlers:
            _, late = await asyncio.wait(self._handlers, timeout=SETTLE_SECONDS)
            for handler in late:
                handler.cancel()
            await asyncio.gather(*late, return_exceptions=True)

    async def _close(self) -> None:
        await self._settle()
        await self._server.cleanup()
        await self._exchange.upstream.close()

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        if request.headers.get("upgrade", "").lower() == "websocket":  # After any other status codex tries again.
            return _error(426, "The gateway cannot meter a websocket. Use HTTP.")
        route = wire.route(self._provider, request.path) if request.method == "POST" else None
        if route is None:
            return _error(404, f"The gateway does not pass on {request.method} {request.path}.")
        offered = [request.query.get("key", ""), *(request.headers.get(name, "") for name in KEY_HEADERS)]
        if self.key not in (value.removeprefix("Bearer ") for value in offered):
            return _error(401, "This is not the job's key. Use the one in the environment.")
        handler = asyncio.current_task()
        assert handler
        self._handlers[handler] = 0
        try:
            question = await self._read(request, route)
            self._handlers[handler] = len(question.body)
            caller = Caller(request, question, self._timing)
            with suppress(HungUp):
                await self._exchange.answer(caller, question)
            return _error(400, "The client hung up.") if caller.response is None else caller.response
        except Unusable as error:
            return _error(400, str(error))
        except ConnectionError:
            return _error(400, "The client hung up before its request was passed on.")
        finally:
            del self._handlers[handler]

    async def _read(self, request: web.Request, route: wire.Route) -> Question:
        """Read bodies in turn, and only while few are held, which bounds the memory that they take."""
        async with self._reading:
            while self._is_full():
                await asyncio.sleep(self._timing.tick)
            return Question.read(self._provider, route, await request.read(), request.query.get("alt"))

    def _is_full(self) -> bool:
        sizes = [size for size in self._handlers.values() if size]
        return len(sizes) >= MOST_REQUESTS or sum(sizes) >= LARGEST_REQUEST


def _error(status: int, message: str) -> web.Response:
    return web.json_response({"type": "error", "error": wire.own_error(status, message)}, status=status)
