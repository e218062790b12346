"""Who serves models: the known providers, and those a kind defines."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from urllib.parse import parse_qsl, urlsplit

from runner.contract.kind import Api, Prices, ProviderSpec
from runner.errors import BadInput


@dataclass(frozen=True)
class Provider:
    name: str
    base_url: str  # Without its query.
    secret: str | None  # None for a server that wants no key.
    apis: tuple[Api, ...]  # The preferred one first.
    url_variable: str | None = None
    price_list: str | None = None  # Its id in genai-prices.
    model: str | None = None  # The kind's choice for this provider.
    context_size: int | None = None
    output_limit: int | None = None
    prices: Prices | None = None
    query: str = ""
    headers: tuple[tuple[str, str], ...] = ()  # Their names are in lower case.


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
        "low": "nvidia/nemotron-3.5-lightning-30b-a3b",
        "normal": "nvidia/nemotron-3.5-super-vl-120b-a12b",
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

SECRET_PLACEHOLDER = re.compile(r"\{\{\s*secret\s*\}\}")
# The names of headers and query parameters that carry a key, and how keys begin.
KEY_NAME = re.compile(r"(.*[-_])?((api)?key|auth|authorization|token|secret|password|cookie|sig|signature)", re.I)
KEY_VALUE = re.compile(r"((bearer|basic) +\S|sk-|nvapi-|AIza|gsk_|hf_|gh[opsu]_)", re.I)
FRAMING_HEADERS = ("host", "connection", "content-length", "content-encoding", "transfer-encoding", "accept-encoding")


def resolve(entry: str | ProviderSpec, environ: Mapping[str, str]) -> Provider:
    """Return one entry of a kind's `providers`, with the usual *_BASE_URL variables applied."""
    spec = ProviderSpec.model_construct(name=entry) if isinstance(entry, str) else entry
    known = PROVIDERS.get(spec.name)
    if known is None and not spec.base_url:
        raise BadInput(
            f"There is no provider {spec.name!r}. Use one of {', '.join(PROVIDERS)}, "
            "or define it with `name`, `base_url`, `secret` and `model`."
        )
    usual = known or Provider(spec.name, "", None, ("chat",))
    secret = spec.secret or usual.secret
    if spec.base_url:
        _check_address(spec.name, spec.base_url)
    for name, value in spec.headers.items():
        _check_header(spec.name, name, value, secret)
    address, _, query = (spec.base_url or environ.get(usual.url_variable or "") or usual.base_url).partition("?")
    # Azure's portal shows the address of the call itself.
    base_url = re.sub(r"/(chat/completions|responses)$", "", address.rstrip("/"))
    # Most servers that stand in for OpenAI speak only chat, so there it goes first.
    apis = usual.apis if base_url == usual.base_url else _first("chat", usual.apis)
    return replace(
        usual,
        base_url=base_url,
        query=query,
        secret=secret,
        apis=(spec.api,) if spec.api else apis,
        headers=tuple((name.lower(), value) for name, value in spec.headers.items()),
        **{name: getattr(spec, name) for name in ("model", "context_size", "output_limit", "prices")},
    )


def apis_for(provider: Provider, model: str | None) -> tuple[Api, ...]:
    """Return the provider's protocols, the best for this model first.

    OpenAI's own models take tools only by Responses, whoever stands in between.
    """
    return _first("responses", provider.apis) if OWN_MODELS["openai"].fullmatch(model or "") else provider.apis


def _first(api: Api, apis: tuple[Api, ...]) -> tuple[Api, ...]:
    return tuple(sorted(apis, key=lambda each: each != api))


def _check_address(provider: str, url: str) -> None:
    try:
        address = urlsplit(url)
        is_url = address.scheme in ("http", "https") and address.hostname and address.port != 0
    except ValueError:
        is_url = False
    if not is_url or re.search(r"[\s#]", url):
        raise BadInput(f"The base_url of provider {provider} is no URL. Write it like https://llm.example/v1.")
    if "@" in address.netloc or any(_looks_like_key(*pair) for pair in parse_qsl(address.query)):
        raise BadInput(
            f"The base_url of provider {provider} seems to hold a key, and would be recorded with the job. "
            "Put the key in a variable, name that in `secret`, and if it needs a header of its own, "
            'write it like `headers: {api-key: "{{secret}}"}`.'
        )


def _check_header(provider: str, name: str, value: str, secret: str | None) -> None:
    if not re.fullmatch(r"[A-Za-z0-9_.-]+", name):
        raise BadInput(f"A header of provider {provider} has a bad name. Use letters, digits and dashes.")
    header = f"The header {name} of provider {provider}"
    has_secret = bool(SECRET_PLACEHOLDER.search(value))
    if name.lower() in FRAMING_HEADERS:
        raise BadInput(f"{header} is one that the gateway sets. Remove it.")
    if not (value.isascii() and value.isprintable()):
        raise BadInput(f"{header} cannot be sent. Write it in ASCII, on one line.")
    if re.search(r"\{\{|\$\{|(^| )\$[A-Z_]", SECRET_PLACEHOLDER.sub("", value)):
        raise BadInput(f"{header} names a variable. Only {{{{secret}}}} is filled in: name the variable in `secret`.")
    if has_secret and not secret:
        raise BadInput(f"{header} holds {{{{secret}}}}, but the entry has none. Name the key's variable in `secret`.")
    if not has_secret and _looks_like_key(name, value):
        raise BadInput(
            f"{header} seems to hold a key, and would be recorded with the job. "
            "Put the key in a variable, name that in `secret`, and write {{secret}} in its place."
        )


def _looks_like_key(name: str, value: str) -> bool:
    return bool(KEY_NAME.fullmatch(name) or KEY_VALUE.match(value.strip()))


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
