import socket
from contextlib import ExitStack
from dataclasses import replace

import pytest

from runner.contract.job import Limits
from runner.contract.providers import Provider
from runner.gateway.credentials import Credential
from runner.gateway.meter import Meter
from runner.gateway.server import Gateway
from tests.gateway.client import PATHS, QUICK, REAL_KEY, Client
from tests.rig.model import ScriptedModel


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture
def connect(model):
    """Start a gateway. Other keywords replace fields of its `Timing`."""
    with ExitStack() as cleanup:

        def connect(tokens=100_000, usd=None, url=model.url, key=REAL_KEY, own="gpt-5", provider=None, **timing):
            provider = provider or Provider("test", f"{url}/v1", "TEST_KEY", tuple(PATHS), price_list="openai")
            meter = Meter(Limits(timeout=600, budget_tokens=tokens, budget_usd=usd))
            listener = socket.create_server(("127.0.0.1", 0))
            port, steps = listener.getsockname()[1], []
            credential = Credential.key(provider, key)
            gateway = Gateway(listener, provider, credential, meter, own, steps.append, replace(QUICK, **timing))
            return Client(cleanup.enter_context(gateway), meter, port, steps)

        yield connect
