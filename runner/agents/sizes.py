"""Refuses a provider entry whose context size or output limit an agent cannot work with.

The size tells an agent when to summarize its conversation, and some obey only in part. claude assumes at least 100,000
tokens for a Claude model that it knows. gemini summarizes only what came before a prompt, so never within a job's first
run. Without a size, an output limit can only lower the one in opencode's catalog.
"""

from runner.agents.adapters import ADAPTERS
from runner.contract.kind import Kind
from runner.contract.providers import Provider
from runner.errors import BadInput


def check_sizes(kind: Kind, provider: Provider, agents: list[str | None]) -> None:
    if not (size := provider.context_size):
        return
    if (provider.output_limit or 0) >= size:
        raise BadInput(
            f"Kind {kind.kind}: the `output_limit` of {provider.name} leaves no room for a prompt. "
            "Make it less than its `context_size`."
        )
    needs = {name: each.least_context for name, each in ADAPTERS.items() if set(each.apis) & set(provider.apis)}
    if cramped := [name for name in agents if name and needs.get(name, 0) > size]:
        able = " or ".join(name for name, least in needs.items() if least <= size)
        raise BadInput(
            f"Kind {kind.kind}: {cramped[0]} needs a `context_size` of at least {needs[cramped[0]]:,} tokens, and "
            f"{provider.name} has {size:,}. Serve the model with a larger one{f', or use {able}' if able else ''}."
        )
