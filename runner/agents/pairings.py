"""The agents and providers that could run a kind, in order of preference."""

from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

from runner.agents.adapters import ADAPTERS
from runner.agents.tools import tools_of
from runner.contract.kind import Api, Kind
from runner.contract.providers import PROVIDERS, Provider, likely_to_serve, resolve


def agents_of(kind: Kind) -> list[str | None]:
    """Return the kind's agents in order of preference.

    A fallback that could not keep the kind's restrictions by itself is passed over.
    """
    if kind.adapter is None:
        return [None]
    return [kind.adapter, *(name for name in kind.fallback_agents if not ADAPTERS[name].cannot(tools_of(kind)))]


def common_api(agent: str | None, provider: Provider) -> Api | None:
    return next((api for api in provider.apis if agent is None or api in ADAPTERS[agent].apis), None)


def providers_of(kind: Kind, environ: Mapping[str, str]) -> list[Provider]:
    return [resolve(entry, environ) for entry in kind.providers or (PROVIDERS if kind.adapter else ())]


def pairings(kind: Kind, environ: Mapping[str, str]) -> Iterator[tuple[str | None, Provider]]:
    providers = providers_of(kind, environ)
    for agent in agents_of(kind):
        usable = [provider for provider in providers if common_api(agent, provider)]
        if kind.model and not kind.providers:
            # A name that fits none of the first agent's providers is still tried: new models appear all the time.
            usable = likely_to_serve(kind.model, usable) or (usable if agent == kind.adapter else [])
        yield from ((agent, provider) for provider in usable)


def binary_of(kind: Kind, agent: str | None) -> str:
    """Return the program to run. With `invocation: openclaw-agent`, `binary` can only say where openclaw is."""
    if kind.invocation == "openclaw-agent" and PurePosixPath(kind.binary or "").name != "openclaw":
        return "openclaw"
    return (kind.binary if agent == kind.adapter else None) or str(agent)
