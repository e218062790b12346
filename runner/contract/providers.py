"""Who serves models: the known providers, and those a kind defines."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from runner.contract.kind import Api, ProviderSpec
from runner.errors import BadInput


@dataclass(frozen=True)
class Provider:
    name: str
    base_url: str
    secret: str | None  # None for a server that wants no key.
    apis: tuple[Api, ...]  # The preferred one first.
    url_variable: str | None = None
    price_list: str | None = None  # Its id in genai-prices.
    model: str | None = None  # The kind's choice for this provider.
    context_size: int | None = None
    output_limit: int | None = None


PROVIDERS = {
    provider.name: provider
    for provider in (
        Provider(
            "anthropic",
            "https://api.anthropic.com",
            "ANTHROPIC_API_KEY",
            ("anthropic",),
            "ANTHROPIC_BASE_URL",
            "anthropic",
        ),
        Provider(
            "openai", "https://api.openai.com/v1", "OPENAI_API_KEY", ("responses", "chat"), "OPENAI_BASE_URL", "openai"
        ),
        Provider(
            "gemini",
            "https://generativelanguage.googleapis.com",
            "GEMINI_API_KEY",
            ("gemini",),
            "GOOGLE_GEMINI_BASE_URL",
            "google",
        ),
        Provider(
            "openrouter",
            "https://openrouter.ai/api/v1",
            "OPENROUTER_API_KEY",
            ("chat", "anthropic"),
            None,
            "openrouter",
        ),
        Provider("nvidia", "https://integrate.api.nvidia.com/v1", "NVIDIA_API_KEY", ("chat",)),
    )
}

CLAUDE_TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
KNOWN_SECRETS = (*(provider.secret for provider in PROVIDERS.values() if provider.secret), CLAUDE_TOKEN)
GITHUB_SECRETS = ("GH_TOKEN", "GITHUB_TOKEN")

STAKE_MODELS: dict[str, dict[str, str]] = {
    "anthropic": {"low": "claude-haiku-5-5", "normal": "claude-sonnet-5-5", "high": "claude-opus-5-5"},
    "openai": {"low": "gpt-6-luna", "normal": "gpt-6.1-sol", "high": "gpt-6.3-astra"},
    "gemini": {"low": "gemini-3.5-flash-lite", "normal": "gemini-3.8-flash", "high": "gemini-3.1-pro-preview"},
    "openrouter": {
        "low": "anthropic/claude-haiku-5.5",
        "normal": "anthropic/claude-sonnet-5.5",
        "high": "anthropic/claude-opus-5.5",
    },
    "nvidia": {
        "low": "nvidia/nemotron-3-nano-30b-a3b",
        "normal": "nvidia/nemotron-3-super-120b-a12b",
        "high": "nvidia/nemotron-3-ultra-550b-a55b",
    },
}

# Claude's agent files name a size, which has neither a price nor a meaning to other agents.
SIZES = {"haiku": "low", "sonnet": "normal", "opus": "high"}
# How a model's name gives its provider away. The group is the name that the provider knows it by.
OWN_MODELS = {
    "anthropic": re.compile(r"(?:anthropic/)?(claude-.+|haiku|sonnet|opus)"),
    "openai": re.compile(r"(?:openai/)?((?:gpt-(?!oss)|o\d).*)"),
    "gemini": re.compile(r"(?:google/|gemini/)?(gemini-.+)"),
    "openrouter": re.compile(r"openrouter/(.+/.+)"),
}


def resolve(entry: str | ProviderSpec, environ: Mapping[str, str]) -> Provider:
    """Return one entry of a kind's `providers`, with the usual *_BASE_URL variables applied."""
    spec = ProviderSpec.model_construct(name=entry) if isinstance(entry, str) else entry
    if spec.base_url and not re.match(r"https?://[^/\s]", spec.base_url):
        raise BadInput(f"The base_url of provider {spec.name} is no URL. Write it like https://llm.example/v1.")
    own = {name: getattr(spec, name) for name in ("model", "context_size", "output_limit")}
    known = PROVIDERS.get(spec.name)
    if known is None:
        if not spec.base_url:
            raise BadInput(
                f"There is no provider {spec.name!r}. Use one of {', '.join(PROVIDERS)}, "
                "or define it with `name`, `base_url`, `secret` and `model`."
            )
        return Provider(spec.name, spec.base_url.rstrip("/"), spec.secret, (spec.api or "chat",), **own)
    base_url = (spec.base_url or environ.get(known.url_variable or "") or known.base_url).rstrip("/")
    # Most servers that stand in for OpenAI speak only chat, so there it goes first.
    apis = known.apis if base_url == known.base_url else tuple(sorted(known.apis, key=lambda api: api != "chat"))
    return replace(
        known,
        base_url=base_url,
        secret=spec.secret or known.secret,
        apis=(spec.api,) if spec.api else apis,
        **own,
    )


def likely_to_serve(model: str, providers: list[Provider]) -> list[Provider]:
    """Return the model's maker, then the providers that may carry anyone's models."""
    makers = [name for name, pattern in OWN_MODELS.items() if pattern.fullmatch(model)]

    def carries(provider: Provider) -> bool:
        if provider.base_url != PROVIDERS[provider.name].base_url:
            return True
        return "/" in model if provider.name in ("openrouter", "nvidia") else not makers and "/" not in model

    own = [provider for provider in providers if provider.name in makers]
    return own + [provider for provider in providers if provider not in own and carries(provider)]


def native_name(model: str, provider: Provider) -> str:
    """Spell `anthropic/claude-x` and `sonnet` as the provider itself does."""
    pattern = OWN_MODELS.get(provider.name)
    if pattern and (match := pattern.fullmatch(model)):
        model = match[1]
    if model in SIZES and provider.name in STAKE_MODELS:
        return STAKE_MODELS[provider.name][SIZES[model]]
    return model
