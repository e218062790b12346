"""The thinking levels and the sizes that the CLIs are given, and what they then ask of the provider."""

import json

import pytest

from runner.agents.adapters import ADAPTERS
from runner.agents.base import CATALOGS
from runner.agents.choice import check
from runner.agents.thinking import ALL, is_adaptive, level_for, levels_of
from runner.contract.providers import PROVIDERS, STAKE_MODELS
from runner.errors import BadInput
from tests.agents.harness import make_job, running
from tests.agents.test_conformance import agents
from tests.rig import model_wire
from tests.rig.layout import ROOT
from tests.rig.model import KEYS, run, say

CATALOG = ROOT / ".tools/agents/pi/node_modules/@earendil-works/pi-ai/dist/providers/data"
HOME_PROVIDERS = {"codex": "openai", "gemini": "gemini"}  # The others go to anthropic.
LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens")


def catalog(provider):
    """Return the models that the pinned pi can talk to at this provider."""
    by_api = json.loads((CATALOG / f"{CATALOGS[provider, PROVIDERS[provider].apis[0]]}.json").read_text())
    return {model["id"]: model for models in by_api.values() for model in models.values() if "reasoning" in model}


def levels_in(entry):
    named = entry.get("thinkingLevelMap", {})
    return tuple(level for level in ALL if entry["reasoning"] and named.get(level, level != "xhigh"))


@pytest.mark.parametrize(
    ("model", "wanted", "given"),
    [
        ("claude-sonnet-5-5", None, None),
        ("claude-sonnet-5-5", "off", "low"),
        ("anthropic/claude-haiku-5.5:nitro", "off", "off"),
        ("us.anthropic.claude-haiku-5-5", "minimal", "low"),
        ("openai/gpt-6.1-sol", "minimal", "low"),
        ("gpt-7", "off", "low"),
        ("gpt-4.1", "high", None),
        ("gemini-3.5-flash-lite", "off", "minimal"),
        ("gemini-3.8-flash", "xhigh", "high"),
        ("org/tiny:7b", "off", "off"),
    ],
)
def test_a_model_that_lacks_a_level_gets_the_nearest(model, wanted, given):
    assert level_for(model, wanted) == given


@pytest.mark.slow
@pytest.mark.parametrize("provider", STAKE_MODELS)
def test_every_default_model_has_the_levels_of_pis_catalog(provider):
    for model in STAKE_MODELS[provider].values():
        entry = catalog(provider)[model]
        if entry.get("compat", {}).get("supportsReasoningEffort", True):  # Otherwise thinking is only on or off.
            assert levels_of(model) == levels_in(entry), model
        assert levels_of(model)[0] == levels_in(entry)[0], model


@pytest.mark.slow
@pytest.mark.parametrize("provider", ["anthropic", "openai", "gemini"])
def test_no_model_of_a_maker_gets_a_level_that_it_lacks(provider):
    known = {model: entry for model, entry in catalog(provider).items() if levels_of(model) != ALL}
    known.pop("gemini-2.5-pro", None)  # It takes a budget, and pi has none for `xhigh`.
    assert len(known) > 10
    for model, entry in known.items():
        assert set(levels_of(model)) <= set(levels_in(entry)), model
        assert not is_adaptive(model) or entry["compat"]["forceAdaptiveThinking"], model


def ask(agent, model, folder, entry, **kind):
    path = "" if entry["name"] in ("anthropic", "gemini") else "/v1"
    entry = {"base_url": model.url + path, "secret": "MY_KEY", "api": PROVIDERS[entry["name"]].apis[0]} | entry
    job = make_job(agent=agent, providers=[entry], tokens=1_000_000, **kind)
    with running(job, folder, {"MY_KEY": KEYS["openai"][1]}) as agent_run:
        assert agent_run.session.ask("Hello").failure is None


@pytest.mark.slow
@pytest.mark.whole
@pytest.mark.parametrize(
    ("agent", "provider", "thinking"),
    [
        ("claude", "anthropic", "off"),
        ("codex", "openai", "off"),
        ("gemini", "gemini", "minimal"),
        ("pi", "openai", "off"),
        *((agent, provider, "off") for agent in ("opencode", "openclaw") for provider in ("anthropic", "openai")),
        *((agent, "gemini", "minimal") for agent in ("opencode", "openclaw")),
        ("opencode", "openrouter", "off"),
        ("openclaw", "anthropic", None),
    ],
)
def test_a_default_model_that_always_thinks_is_not_asked_for_less(agent, provider, thinking, model, tmp_path):
    ask(agent, model, tmp_path, {"name": provider}, thinking=thinking)
    sent = json.dumps(model.requests[0].body).lower()
    level = "low" if thinking else "medium"
    assert f'effort": "{level}"' in sent or f'"thinkinglevel": "{level}"' in sent
    assert '"type": "disabled"' not in sent and "budget_tokens" not in sent


@pytest.mark.slow
@agents("pi")
def test_a_model_of_its_catalog_gets_the_entrys_sizes(agent, model, tmp_path, monkeypatch):
    """The fourth reply says that the context is nearly full, and so the CLI asks for a summary."""
    entry = {"name": HOME_PROVIDERS.get(agent, "anthropic"), "context_size": 120_000, "output_limit": 3000}

    def step(request):
        turn = len(model.requests)
        tokens = {4: 118_000}.get(turn, 1000)
        monkeypatch.setitem(model_wire.COUNTS, "input", tokens)
        monkeypatch.setattr(model_wire, "SENT", tokens + model_wire.COUNTS["cache_read"])
        return run(f"seq -f %029g {turn}000 {turn}999") if turn < 5 else say("Done.")

    model.script(step)
    ask(agent, model, tmp_path, entry)
    body = model.requests[0].body
    limits = [size for name, size in (body | body.get("generationConfig", {})).items() if name in LIMIT_FIELDS]
    assert limits == ([] if agent == "codex" else [3000])
    assert len(model.requests) > 5 or agent == "gemini"  # It summarizes only up to a prompt.


@pytest.mark.slow
def test_pi_has_room_to_answer_in_its_least_context(model, tmp_path):
    entry = {"name": "nvidia", "model": "newer-than-its-catalog", "context_size": ADAPTERS["pi"].least_context}
    ask("pi", model, tmp_path, entry)
    assert model.requests[0].body["max_tokens"] == 1024


@pytest.mark.parametrize(
    ("agent", "sizes", "words"),
    [
        ("pi", {"context_size": 2048}, "pi needs a `context_size` of at least 4,096 tokens, and mine has 2,048"),
        ("claude", {"context_size": 8192}, "or use pi or openclaw"),
        ("pi", {"context_size": 8192, "output_limit": 8192}, "leaves no room"),
    ],
)
def test_sizes_that_cannot_work_are_refused(agent, sizes, words):
    entry = {"name": "mine", "base_url": "http://127.0.0.1:1", "api": "anthropic", "model": "tiny"}
    with pytest.raises(BadInput, match=words):
        check(make_job(agent=agent, providers=[entry | sizes]).kind, "local")
    check(make_job(agent=agent, providers=[entry | {"context_size": ADAPTERS[agent].least_context}]).kind, "local")
