"""One try at a request: holds the reply back until it has content, then relays it."""

import asyncio
import json
import time
import urllib.request
from collections.abc import Awaitable
from typing import TypeVar
from urllib.parse import parse_qsl, urlsplit

import aiohttp

from runner.contract.base import now
from runner.contract.providers import Provider
from runner.gateway.caller import Caller, HungUp
from runner.gateway.credentials import Credential
from runner.gateway.patience import Timing
from runner.gateway.questions import Question
from runner.gateway.refusals import Refusal
from runner.gateway.replies import Tally
from runner.gateway.usage import Bill
from runner.gateway.wire import HOP_HEADERS

T = TypeVar("T")

LARGEST_HEAD = 8 * 2**20  # A reply that has shown no content by then is passed on as it is.
LARGEST_ERROR = 2**20
PINGS_ONLY = 4  # A provider's pings stretch the longest silence this many times, but not for ever.


class Upstream:
    """The way to a provider."""

    def __init__(self, provider: Provider, credential: Credential) -> None:
        self.has_answered = False
        self._provider = provider
        self._credential = credential
        address = urlsplit(provider.base_url)
        direct = urllib.request.proxy_bypass(address.netloc) or address.hostname in ("127.0.0.1", "localhost", "::1")
        self._proxy = None if direct else urllib.request.getproxies().get(address.scheme)

    def open(self) -> None:
        """Get ready to send, inside the event loop."""
        self._client = aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=20), cookie_jar=aiohttp.DummyCookieJar()
        )

    async def post(self, caller: Caller, question: Question, body: bytes) -> aiohttp.ClientResponse:
        request, route = caller.request, question.route
        sent = {name.lower(): value for name, value in request.headers.items() if name.lower() not in HOP_HEADERS}
        headers = self._credential.signed(sent, self._provider, route.api) | {"accept-encoding": "identity"}
        query = {name: value for name, value in request.query.items() if name != "key"}
        query.update(parse_qsl(self._provider.query, keep_blank_values=True))
        # A redirect would carry the key to another host.
        reply = await self._client.post(
            route.url, params=query, data=body, headers=headers, proxy=self._proxy, allow_redirects=False
        )
        self.has_answered = True
        return reply

    def without_key(self, text: str) -> str:
        """Take the key out of an error, since some servers quote the request."""
        for private in filter(None, (self._credential.value, *self._credential.account.values())):
            text = text.replace(private, "[the key]")
        return text

    async def close(self) -> None:
        await self._client.close()


class Silent(Exception):
    """The provider has sent nothing for too long."""


class Attempt:
    def __init__(self, upstream: Upstream, caller: Caller, question: Question, timing: Timing, silence: float) -> None:
        self.tally = Tally(question.route.api, len(question.body))
        self.relayed = False  # Whether the agent has got a part of the reply, so that it cannot be tried again.
        self.quiet = 0.0  # The longest silence that came to an end.
        self._upstream, self._caller, self._question = upstream, caller, question
        self._timing, self._silence = timing, silence
        self._refused = False
        self._started = self._caller_seen = time.monotonic()

    async def run(self, body: bytes) -> Refusal | None:
        """Return what went wrong, or None after a whole reply."""
        try:
            async with await self._watch(self._upstream.post(self._caller, self._question, body)) as reply:
                return await (self._relay(reply) if reply.status < 300 else self._read_refusal(reply))
        except Silent:
            refusal = Refusal("silence", f"it was silent for {self._silence:.0f} s")
        except aiohttp.ClientError as error:
            never_sent = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
            self._refused |= never_sent or self._ended_at_once()
            lasting = isinstance(error, aiohttp.ClientConnectorCertificateError | aiohttp.InvalidURL)
            message = self._upstream.without_key(str(error) or type(error).__name__)
            refusal = Refusal("bad_address" if lasting else "outage", message)
        if self.relayed:
            self._caller.break_off()
        return refusal

    def bill(self) -> Bill | None:
        """Return what may have been paid. A refusal is free, unless it comes with a count of what the model wrote."""
        bill = self.tally.bill()
        did_write = self.tally.exact and bill.tokens.output
        return None if self._question.route.free or (self._refused and not did_write) else bill

    async def _relay(self, reply: aiohttp.ClientResponse) -> Refusal | None:
        """Read a reply to its end even if the agent hangs up, as long as it flows: it is paid for either way."""
        headers = [(name, value) for name, value in reply.headers.items() if name.lower() not in HOP_HEADERS]
        tally, held, ended = self.tally, bytearray(), False
        while not ended:
            chunk = await self._watch(reply.content.readany())
            held += chunk
            tally.feed(chunk)
            if ended := not chunk:
                tally.end()
            if self.relayed or tally.begun or len(held) > LARGEST_HEAD:
                self.relayed = True
                await self._caller.write(bytes(held), headers, reply.status)
                held.clear()
            elif tally.error:
                self._refused = True
                break
        if tally.error:
            error = json.loads(self._upstream.without_key(json.dumps(tally.error)))
            return Refusal.in_stream(error, _lowered(reply), now())
        if self.relayed:
            return None
        self._refused = self._ended_at_once()
        if reply.content_type in ("text/html", "text/plain"):
            return Refusal("bad_address", f"it answered with {reply.content_type}, not as a model does")
        return Refusal("outage", "its reply ended before any content")

    async def _read_refusal(self, reply: aiohttp.ClientResponse) -> Refusal:
        self._refused = True
        body = b""
        while len(body) < LARGEST_ERROR and (chunk := await self._watch(reply.content.readany())):
            body += chunk
        text = self._upstream.without_key(body.decode(errors="replace"))
        return Refusal.of_reply(reply.status, text, _lowered(reply), now())

    def _ended_at_once(self) -> bool:
        """Return whether a reply that broke was in effect a refusal. After longer, the model was likely at work."""
        return not self.relayed and time.monotonic() - self._started < self._timing.at_work

    async def _watch(self, work: Awaitable[T]) -> T:
        """Wait for the provider, as long as that makes sense, and keep the agent waiting too."""
        since = time.monotonic()
        task = asyncio.ensure_future(work)
        try:
            while not task.done():
                await self._look(since)
                await asyncio.wait([task], timeout=self._timing.tick)
        finally:
            if task.cancel():
                await asyncio.wait([task])
        self.quiet = max(self.quiet, time.monotonic() - since)
        return task.result()

    async def _look(self, last_byte: float) -> None:
        moment = time.monotonic()
        last_content = last_byte if self.relayed else self._started
        if not self._caller.gone:
            self._caller_seen = moment
        elif moment - max(last_content, self._caller_seen) >= self._timing.orphan:
            raise HungUp
        if moment - last_byte >= self._silence or moment - last_content >= PINGS_ONLY * self._silence:
            raise Silent
        if not self.relayed:
            await self._caller.keep_waiting()


def _lowered(reply: aiohttp.ClientResponse) -> dict[str, str]:
    return {name.lower(): value for name, value in reply.headers.items()}
