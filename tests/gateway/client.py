"""A plain HTTP client of the gateway, and waits that are short enough for tests."""

import http.client
import json
from dataclasses import dataclass

import pytest

from runner.gateway.meter import Meter
from runner.gateway.patience import Timing
from runner.gateway.server import Gateway
from tests.rig.model import KEYS, Step

REAL_KEY = KEYS["openai"][1]
PATHS = {
    "anthropic": "/v1/messages",
    "responses": "/v1/responses",
    "chat": "/v1/chat/completions",
    "gemini": "/v1beta/models/gpt-5:streamGenerateContent?alt=sse",
}
QUICK = Timing(first_pause=0.001, longest_pause=0.01, tick=0.005)
every_api = pytest.mark.parametrize("api", PATHS)


@dataclass
class Client:
    gateway: Gateway
    meter: Meter
    port: int
    steps: list[str]

    def send(self, path=PATHS["chat"], key=None, method="POST", **fields):
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        body = json.dumps({"model": "gpt-5", "stream": True, **fields})
        connection.request(method, path, body, {"Authorization": f"Bearer {key or self.gateway.key}"})
        return connection

    def post(self, *arguments, **fields):
        connection = self.send(*arguments, **fields)
        try:
            reply = connection.getresponse()
            return reply.status, reply.read().decode()
        finally:
            connection.close()


def in_turn(*steps: Step) -> Step:
    """A step for each request, whatever its conversation holds. The last repeats."""
    left = list(steps)
    return lambda request: left.pop(0) if len(left) > 1 else left[0]
