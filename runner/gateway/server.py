"""The HTTP server that stands between an agent and its provider."""

import asyncio
import json
import re
import secrets
import socket
import threading
import urllib.request
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, Self
from urllib.parse import urlsplit

import aiohttp
from aiohttp import web
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, stop_after_attempt

from runner.contract.providers import Provider
from runner.gateway import prices, wire
from runner.gateway.credentials import KEY_HEADERS, Credential
from runner.gateway.meter import Meter
from runner.gateway.refusals import Refusal
from runner.stop import JobFailure

LARGEST_REQUEST = 64 * 2**20
ATTEMPTS = 6
FIRST_PAUSE = 1.0  # Seconds. It doubles with each attempt.
SETTLE_SECONDS = 1.0
HOP_HEADERS = ("host", "connection", "keep-alive", "upgrade", "content-length", "content-encoding", "transfer-encoding")


class Refused(Exception):
    def __init__(self, refusal: Refusal) -> None:
        self.refusal = refusal


class Gateway:
    """Serves from its own thread, inside a `with`.

    Once `failure` is set every request is refused. Ending the agent is left to the caller, so that a CLI gets its
    refusal first and can close its files.
    """

    def __init__(
        self,
        listener: socket.socket,
        provider: Provider,
        credential: Credential,
        meter: Meter,
        model: str | None = None,
        on_step: Callable[[str], None] = lambda step: None,
    ) -> None:
        self.key = "branchrun-" + secrets.token_hex(16)
        self.failure: JobFailure | None = None
        self._cut_short = False
        self._listener = listener
        self._provider = provider
        self._credential = credential
        self._meter = meter
        self._model = model  # The job's own. A request for another one is a side request.
        self._on_step = on_step
        self._max_turns: int | None = None
        self._turns = 0
        self._handlers: set[asyncio.Task[Any]] = set()
        # Requests go out one at a time: of many checked at once, all would pass the cap.
        self._turnstile = asyncio.Lock()
        address = urlsplit(provider.base_url)
        direct = urllib.request.proxy_bypass(address.netloc) or address.hostname in ("127.0.0.1", "localhost", "::1")
        self._proxy = None if direct else urllib.request.getproxies().get(address.scheme)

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
    def cut_short(self) -> bool:
        """Whether the last reply of the job's own model stopped at the output limit."""
        return self._cut_short

    @property
    def notes(self) -> tuple[str, ...]:
        if count := self._meter.estimated:
            return (f"The usage of {count} of the requests is an estimate: their replies had no count.",)
        return ()

    def allow_turns(self, count: int | None) -> None:
        self._max_turns, self._turns = count, 0

    def settle(self) -> None:
        """Bring the meter up to date after the agent has gone. A reply that is still on its way is estimated."""
        self._run(self._settle())

    def _run(self, work: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _start(self) -> None:
        self._client = aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=20), cookie_jar=aiohttp.DummyCookieJar()
        )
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
        await self._client.close()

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
        self._handlers.add(handler)
        try:
            async with self._turnstile:  # Bodies are read in turn as well, which bounds the memory they take.
                return await self._take_turn(request, route)
        except ConnectionError:
            return _error(400, "The client hung up before its request was passed on.")
        finally:
            self._handlers.discard(handler)

    async def _take_turn(self, request: web.Request, route: wire.Route) -> web.StreamResponse:
        body = await request.read()
        try:
            fields = json.loads(body)
        except ValueError:
            fields = None
        if not isinstance(fields, dict):
            return _error(400, "The request is not a JSON object.")
        if fields.get("background"):
            return _error(400, "A background response cannot be metered. Leave `background` out.")
        if route.api == "chat" and fields.get("stream") and fields.get("stream_options") != {"include_usage": True}:
            body = json.dumps(fields | {"stream_options": {"include_usage": True}}).encode()
        model = route.model or str(fields.get("model"))
        if not route.free:
            self.failure = self.failure or self._objection(model)
        if self.failure:
            return _error(400, self.failure.summary)  # The one status that no CLI retries.
        retrying = AsyncRetrying(
            retry=retry_if_exception(lambda error: isinstance(error, Refused) and error.refusal.may_pass),
            stop=stop_after_attempt(ATTEMPTS),
            wait=_pause,
            reraise=True,
        )
        try:
            return await retrying(self._forward, request, route, model, body)
        except Refused as error:
            refusal = error.refusal
        if not route.free:
            self.failure = refusal.failure(self._provider, self._credential)
        if self.failure:
            return _error(400, self.failure.summary)
        return web.Response(status=refusal.status or 502, text=refusal.text, content_type="application/json")

    def _objection(self, model: str) -> JobFailure | None:
        if self._max_turns is not None and self._turns >= self._max_turns:
            return JobFailure(
                "agent", f"The agent used its {self._max_turns} turns without finishing. Raise the kind's `max_turns`."
            )
        if self._meter.limits.budget_usd is None:
            return self._meter.exhausted()
        return self._meter.exhausted() or prices.unpriced(self._provider, model)

    async def _forward(self, request: web.Request, route: wire.Route, model: str, body: bytes) -> web.StreamResponse:
        sent = {name.lower(): value for name, value in request.headers.items() if name.lower() not in HOP_HEADERS}
        headers = self._credential.signed(sent, self._provider, route.api) | {"accept-encoding": "identity"}
        query = [(name, value) for name, value in request.query.items() if name != "key"]
        tally = wire.Tally(route.api, len(body))
        billed = not route.free
        try:
            # A redirect would carry the key to another host.
            async with self._client.post(
                route.url, params=query, data=body, headers=headers, proxy=self._proxy, allow_redirects=False
            ) as reply:
                if reply.status >= 300:
                    billed = False
                    raise Refused(await self._refusal(reply))
                return await _relay(request, reply, tally)
        except aiohttp.ClientError as error:
            billed = False
            raise Refused(Refusal(None, str(error) or type(error).__name__)) from error
        finally:
            if billed:
                tokens = tally.finish()
                self._turns += 1
                if self._model in (None, model):
                    self._cut_short = tally.cut_short
                self._meter.record(tokens, prices.price(self._provider, model, tokens), estimated=not tally.exact)

    async def _refusal(self, reply: aiohttp.ClientResponse) -> Refusal:
        text = await reply.text(errors="replace")
        for private in filter(None, (self._credential.value, *self._credential.account.values())):
            text = text.replace(private, "[the key]")  # Some servers quote the request.
        wait = re.fullmatch(r"\d+(\.\d+)?", reply.headers.get("retry-after", ""))
        return Refusal(reply.status, text, float(wait[0]) if wait else None)


async def _relay(request: web.Request, reply: aiohttp.ClientResponse, tally: wire.Tally) -> web.StreamResponse:
    """Pass a reply on, and read it to its end even if the agent hangs up: it is paid for either way."""
    headers = [(name, value) for name, value in reply.headers.items() if name.lower() not in HOP_HEADERS]
    response = web.StreamResponse(status=reply.status, headers=headers)
    with suppress(ConnectionError):
        await response.prepare(request)
    try:
        async for chunk in reply.content.iter_any():
            tally.feed(chunk)
            if request.transport:
                with suppress(ConnectionError):
                    await response.write(chunk)
    except aiohttp.ClientError:
        if request.transport:
            request.transport.close()  # A reply that broke off must not look whole.
    return response


def _pause(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    asked = error.refusal.retry_after if isinstance(error, Refused) else None
    return FIRST_PAUSE * 2.0 ** (state.attempt_number - 1) if asked is None else asked


def _error(status: int, message: str) -> web.Response:
    """Return an error in a shape that the clients of all four protocols can read."""
    error = {"type": "invalid_request_error", "code": status, "message": f"branchrun: {message}"}
    return web.json_response({"type": "error", "error": error}, status=status)
