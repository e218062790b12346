"""A provider's entry, and the defaults."""

import json

import pytest

from runner.contract.kind import ProviderSpec
from runner.contract.providers import PROVIDERS, STAKE_MODELS, apis_for, resolve
from runner.errors import BadInput
from runner.gateway.credentials import Credential
from tests.gateway.client import REAL_KEY
from tests.rig.layout import AGENTS
from tests.rig.tools import require


def own(**fields):
    return resolve(ProviderSpec(**{"name": "own", "base_url": "https://llm.example/v1", "secret": "KEY"} | fields), {})


@pytest.mark.slow
@pytest.mark.parametrize("provider", STAKE_MODELS)
def test_every_default_model_is_in_the_pinned_pis_catalog(provider):
    folder = require(AGENTS / "pi/node_modules/@earendil-works/pi-ai/dist/providers/data")
    catalog = json.loads((folder / f"{PROVIDERS[provider].price_list or provider}.json").read_bytes())
    listed = {model["id"] for models in catalog.values() for model in models.values()}
    assert set(STAKE_MODELS[provider].values()) - listed == set()


@pytest.mark.parametrize(
    ("entry", "model", "first"),
    [
        ("openai", "gpt-6.1-sol", "responses"),
        ("openai", "openai/o3", "responses"),
        ("openai", "gpt-oss-120b", "chat"),
        ("openai", None, "chat"),
        (ProviderSpec(name="openai", api="chat"), "gpt-6.1-sol", "chat"),
        ("openrouter", "openai/gpt-6.1-sol", "chat"),
    ],
)
def test_openais_own_models_go_by_responses_at_another_address(entry, model, first):
    assert apis_for(resolve(entry, {"OPENAI_BASE_URL": "https://llm.example/v1"}), model)[0] == first


@pytest.mark.parametrize("ending", ["", "/", "/chat/completions"])
def test_an_address_of_azures(ending, model, connect):
    provider = own(base_url=f"{model.url}/openai/deployments/x{ending}?api-version=2025-01-01", headers={"X-Team": "a"})
    assert connect(provider=provider).post("/v1/chat/completions?api-version=other&beta=true")[0] == 200
    (request,) = model.requests
    assert request.path == "/openai/deployments/x/chat/completions?api-version=2025-01-01&beta=true"
    assert (request.headers["api-key"], request.headers["x-team"]) == (REAL_KEY, "a")


def test_a_header_with_the_secret_takes_the_place_of_the_usual_one():
    provider = own(headers={"X-Auth": "Token {{ secret }}", "Anthropic-Beta": "b"})
    sent = {"authorization": "Bearer throwaway", "anthropic-beta": "a"}
    signed = Credential.key(provider, r"re\1al").signed(sent, provider, "anthropic")
    assert signed == {"x-auth": r"Token re\1al", "anthropic-beta": "a,b"}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"headers": {"Authorization": "hunter2"}}, "write {{secret}} in its place"),
        ({"headers": {"Ocp-Apim-Subscription-Key": "hunter2"}}, "seems to hold a key"),
        ({"headers": {"X-Thing": "Bearer hunter2"}}, "seems to hold a key"),
        ({"headers": {"X-Thing": "${MY_KEY}"}}, "Only {{secret}} is filled in"),
        ({"headers": {"api-key": "{{secret}}"}, "secret": None}, "the entry has none"),
        ({"headers": {"X-Thing": "hunter2\r\nX-Other: b"}}, "on one line"),
        ({"headers": {"X Thing: hunter2": ""}}, "bad name"),
        ({"headers": {"Host": "other.example"}}, "Remove it"),
        ({"base_url": "https://llm.example/v1?api-key=hunter2"}, "seems to hold a key"),
        ({"base_url": "https://sk-made-up@llm.example/v1"}, "seems to hold a key"),
        ({"base_url": "https://me:hunter2@llm.example/v1"}, "seems to hold a key"),
        ({"base_url": "https://llm.example:port/v1"}, "is no URL"),
    ],
)
def test_a_bad_entry_is_explained_and_not_quoted(fields, words):
    with pytest.raises(BadInput) as raised:
        own(**fields)
    assert (words in str(raised.value), "hunter2" in str(raised.value)) == (True, False)
