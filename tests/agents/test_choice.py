"""Which kinds are refused, and which agent, provider and model the others get."""

import subprocess
import sys

import pytest

from runner.agents.abilities import can_change_things
from runner.agents.choice import check, choose, key_names, would_invoke
from runner.agents.tools import tools_of
from runner.contract.providers import PROVIDERS, STAKE_MODELS
from runner.errors import BadInput
from runner.gateway.meter import Tokens
from runner.gateway.prices import price
from runner.stop import JobFailure
from tests.agents.harness import make_job
from tests.rig.layout import ROOT

OWN = {"name": "mine", "base_url": "https://llm.example/v1", "secret": "MY_KEY", "model": "tiny"}


def kind(**fields):
    return make_job(**fields).kind


def keys(*providers):
    return {f"{name.upper()}_API_KEY": f"key-of-{name}" for name in providers}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"agent": "codex", "providers": ["nvidia"]}, "codex cannot use nvidia.*Use opencode or pi"),
        ({"agent": "claude", "providers": [OWN]}, "speaks only the chat protocol"),
        ({"agent": "pi", "providers": ["antropic"]}, "no provider 'antropic'.*anthropic"),
        ({"agent": "pi", "providers": [OWN | {"model": None}]}, "Give it a `model`"),
        ({"agent": "pi", "providers": [OWN | {"base_url": "llm.example"}]}, "is no URL"),
        ({"agent": "pi", "providers": [OWN | {"secret": "GH_TOKEN"}]}, "would be sent GH_TOKEN"),
        ({"agent": "pi", "tools": ["Bash(git diff:*)"]}, r"pi cannot limit.*git diff.*use claude\."),
        ({"agent": "gemini", "disallowed_tools": ["Bash(rm:*)"]}, "gemini cannot limit"),
        ({"agent": "pi", "disallowed_tools": ["mcp__db__drop"]}, "single MCP tools"),
        ({"agent": "codex", "tools": ["Grep"]}, "codex cannot keep"),
        ({"agent": "opencode", "tools": ["read", "edit"]}, "only one of Edit and Write"),
        ({"agent": "claude", "tools": ["Raed"]}, "'Raed', which branchrun does not know"),
        ({"agent": "claude", "secrets": ["OPENAI_API_KEY"]}, "never holds a model key"),
        ({"agent": "pi", "providers": [OWN], "secrets": ["MY_KEY"]}, "never holds a model key"),
        ({"binary": "bash", "secrets": ["GITHUB_TOKEN"]}, "GITHUB_TOKEN"),
        ({"binary": "aider", "tools": []}, "sets `tools`"),
        ({"binary": "aider", "max_turns": 3}, "sets `max_turns`"),
        ({"invocation": "openclaw-agent", "substrate": "gha"}, "--substrate local"),
    ],
)
def test_refused_kinds(fields, message):
    job = make_job(**fields)
    with pytest.raises(BadInput, match=message):
        check(job.kind, job.substrate)


@pytest.mark.parametrize(
    ("fields", "environ", "expected"),
    [
        ({"agent": "pi", "providers": ["openai", "nvidia"]}, keys("nvidia", "openai"), "pi openai gpt-6.1-sol"),
        (
            {"agent": "pi", "providers": ["openai", {"name": "nvidia", "model": "meta/llama"}]},
            keys("nvidia") | {"OPENAI_API_KEY": ""},
            "pi nvidia meta/llama",
        ),
        ({"agent": "pi", "models": {"openai": "gpt-5"}}, keys("openai"), "pi openai gpt-5"),
        ({"agent": "pi", "model": "o3", "models": {"openai": "gpt-5"}}, keys("anthropic", "openai"), "pi openai o3"),
        ({"agent": "pi", "model": "google/gemini-2.5-pro"}, keys("openai", "gemini"), "pi gemini gemini-2.5-pro"),
        ({"agent": "pi", "model": "openai/gpt-5"}, keys("anthropic", "openrouter"), "pi openrouter openai/gpt-5"),
        ({"agent": "pi", "model": "qwen"}, keys("openai") | {"OPENAI_BASE_URL": "http://a/v1"}, "pi openai qwen"),
        ({"agent": "pi", "providers": [OWN | {"secret": None}]}, {}, "pi mine tiny"),
        ({"binary": "/opt/bin/claude", "model": "opus"}, keys("anthropic"), "claude anthropic claude-opus-5-5"),
        ({"agent": "claude", "fallback_agents": ["gemini", "codex"]}, keys("openai"), "codex openai gpt-6.1-sol"),
        (
            {"agent": "claude", "fallback_agents": ["codex", "pi"], "tools": ["read"]},
            keys("openai"),
            "pi openai gpt-6.1-sol",
        ),
    ],
)
def test_choices(fields, environ, expected):
    job = make_job(**fields)
    check(job.kind, "local")
    choice = choose(job, environ)
    assert f"{choice.agent} {choice.provider} {choice.model}" == expected


def test_a_fallback_has_its_own_binary_and_is_noted():
    job = make_job(binary="/opt/bin/pi", fallback_agents=["claude"])
    choice = choose(job, {"CLAUDE_CODE_OAUTH_TOKEN": "token"})
    assert choice.binary == "claude"
    assert "pi had no credentials, so claude did the work." in choice.notes


def test_a_model_is_not_sent_to_another_maker():
    with pytest.raises(JobFailure, match="Set ANTHROPIC_API_KEY in the environment"):
        choose(make_job(agent="pi", model="claude-sonnet-4-5"), keys("openai"))


def test_no_key_names_every_variable_that_would_do():
    job = make_job(agent="codex", fallback_agents=["gemini"], substrate="gha")
    with pytest.raises(JobFailure, match="OPENAI_API_KEY or GEMINI_API_KEY with `branchrun secrets set") as raised:
        choose(job, keys("anthropic"))
    assert raised.value.reason == "auth"


def test_every_secret_is_listed_for_redaction_and_none_is_in_the_repr():
    job = make_job(agent="pi", providers=[OWN], secrets=["NPM_TOKEN"])
    choice = choose(job, keys("openai") | {"MY_KEY": "key-of-mine\n", "NPM_TOKEN": "key-of-npm", "GEMINI_API_KEY": ""})
    assert set(choice.secret_values) == {"key-of-openai", "key-of-mine", "key-of-npm"}
    assert "key-of" not in repr(choice)


def test_a_dollar_cap_needs_a_price():
    with pytest.raises(JobFailure, match="price of tiny at mine is unknown"):
        choose(make_job(agent="pi", providers=[OWN], usd=1), {"MY_KEY": "key"})


@pytest.mark.parametrize("provider", [name for name in STAKE_MODELS if name != "nvidia"])
def test_default_models_have_prices_that_rise_with_the_stakes(provider):
    low, normal, high = (
        price(PROVIDERS[provider], name, Tokens(1000, 1000)) for name in STAKE_MODELS[provider].values()
    )
    assert 0 < low < normal < high


def test_key_names():
    assert key_names(kind(binary="bash")) == []
    assert key_names(kind(agent="pi", providers=["openai", OWN | {"secret": None}])) == []
    assert key_names(kind(agent="pi", providers=[OWN, "nvidia"])) == ["MY_KEY", "NVIDIA_API_KEY"]
    assert key_names(kind(agent="claude", providers=["anthropic"])) == [
        "ANTHROPIC_API_KEY",
        "CLAUDE_CODE_OAUTH_TOKEN",
    ]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"agent": "claude"}, True),
        ({"binary": "bash"}, True),
        ({"agent": "claude", "tools": ["Read", "Bash(git diff:*)"]}, True),
        ({"agent": "claude", "tools": ["READ", "Glob", "WebSearch"]}, False),
        ({"agent": "claude", "disallowed_tools": ["Bash", "Edit", "Write"]}, False),
    ],
)
def test_can_change_things(fields, expected):
    assert can_change_things(kind(**fields)) is expected


def test_web_search_must_be_named_unless_the_web_is_open():
    assert "WebSearch" not in " ".join(would_invoke(make_job(agent="claude")))
    assert "WebSearch" in " ".join(would_invoke(make_job(agent="claude", hosts=["*"])))
    assert tools_of(kind(agent="claude", tools=["websearch"]), open_web=False).offered == {"websearch"}


def test_a_dry_run_shows_the_command_line():
    command = would_invoke(make_job(agent="codex", model="gpt-5", args=["--color", "never"]))
    assert (command[:2], command[-2:]) == (["codex", "exec"], ["--color", "never"])
    assert command[command.index("--model") + 1] == "gpt-5"
    own = "openclaw agent --agent main --timeout 600 --session-id sub-job-1 --message <prompt>"
    assert would_invoke(make_job(invocation="openclaw-agent")) == own.split()


def test_a_job_without_a_model_does_not_pay_for_the_heavy_libraries():
    code = "import sys, runner.agents.session; print({'aiohttp', 'genai_prices', 'tenacity'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "set()\n"
