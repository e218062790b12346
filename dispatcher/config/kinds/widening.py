"""What a project's kind asks for beyond the kind that it shadows. That is what needs trust."""

from typing import Any

from runner.agents.abilities import can_change_things, is_lent_a_shell
from runner.agents.tools import Tools, tools_of
from runner.contract.environment import AUTO
from runner.contract.kind import Kind
from runner.contract.pins import PINS

# These run a program, read files, or name a secret or an address.
RISKY = ("binary", "args", "invocation", "install", "env", "mcp_servers", "skills", "secrets", "providers")
COMMANDS = ("setup", "services", "verify")  # `none` runs nothing.
_ALWAYS_TRUSTED_WITH = ("name", "base_url", "secret", "api", "model")  # Of a provider entry.
_SANDBOXES = ("required", "auto", "none")


def widened(
    kind: Kind, users: Kind | None, built_in: Kind | None, ancestor: Kind | None, *, is_agent_file: bool
) -> dict[str, Any]:
    """Return the fields that need trust, with their values, inherited ones too.

    `users` and `built_in` are the kinds of its name. `ancestor` is one that it extends, and that needs no trust.
    """
    # What the user's own kind may run or read is not the project's to use, with a prompt of its own.
    # An agent file can ask for no more than some built-in kind has.
    bounds = [users or built_in] if is_agent_file else [users, built_in]
    names: set[str] = set()
    if not is_agent_file:
        names.update(_beyond(kind, ancestor) if ancestor and not built_in else _added(kind, built_in))
    for bound in filter(None, bounds):
        names.update(_added(kind, bound), _loosened(kind, bound))
    usual = users or built_in
    if not set(kind.keywords) <= set(usual.keywords if usual else ()) and not _only_writes(kind):
        names.add("keywords")  # They take tasks from other kinds, and so shadow those.
    fields = kind.model_dump(mode="json", include=names)
    # Trust is kept as a hash of this, which a field that the file does not give must not change.
    for entry in (each for each in fields.get("providers", ()) if isinstance(each, dict)):
        for name in [name for name, value in entry.items() if not value and name not in _ALWAYS_TRUSTED_WITH]:
            del entry[name]
    return fields


def _beyond(kind: Kind, ancestor: Kind) -> list[str]:
    """Name what the kind has beyond its ancestor. What that may do comes only with the limits that it has."""
    loosened, added = _loosened(kind, ancestor), _added(kind, None)
    if ancestor.is_script:  # Under another name, nobody would expect the task to be run as a script.
        return added
    return [*loosened, *added] if loosened and added else _added(kind, ancestor)


def _only_writes(kind: Kind) -> bool:
    """Return whether it can do no more than answer."""
    reaches_out = kind.uses_repo or kind.substrate == "gha" or kind.network_policy_preset != "model-only"
    return not (reaches_out or can_change_things(kind))


def _added(kind: Kind, shadowed: Kind | None) -> list[str]:
    """Name what the kind has beyond the shadowed one, or beyond the defaults."""
    plain = Kind(kind=kind.kind, agent="claude")
    usual = shadowed or plain

    def is_new(name: str) -> bool:
        return getattr(kind, name) not in (getattr(usual, name), getattr(plain, name))

    found = {name: is_new(name) for name in (*RISKY, "network_policy_preset")}
    found |= {name: is_new(name) and bool(getattr(kind, name)) for name in COMMANDS}
    found |= {
        # A script may run without a sandbox, and so would the repo's install scripts.
        "setup": found["setup"] and (kind.setup != AUTO or kind.is_script),
        "tests": any(glob.startswith("!") and glob not in usual.tests for glob in kind.tests),
        "binary": is_new("binary") and (kind.binary or "").removeprefix("/usr/local/bin/") not in PINS,
        "prompt_template": kind.is_script and kind.prompt_template != usual.prompt_template,
        "default_timeout": kind.default_timeout > usual.default_timeout,
        "default_budget_tokens": kind.default_budget_tokens > usual.default_budget_tokens,
        "may_edit_tests": kind.may_edit_tests,
        "sandbox": kind.sandbox == "none",
    }
    return [name for name, is_added in found.items() if is_added]


def _loosened(kind: Kind, shadowed: Kind) -> list[str]:
    """Name what is harmless in a new kind, but not in the place of one that the user knows to be narrower."""
    has_more_tools = bool(shadowed.adapter) and not _fits(tools_of(kind), tools_of(shadowed))
    gains_shell = is_lent_a_shell(kind) and not (is_lent_a_shell(shadowed) or "bash" in tools_of(shadowed).whole)
    found = {
        "tools": has_more_tools,
        "disallowed_tools": has_more_tools and bool(kind.disallowed_tools or shadowed.disallowed_tools),
        "agent": gains_shell or (bool(kind.adapter) and not shadowed.adapter),
        "uses_repo": kind.uses_repo and not shadowed.uses_repo,
        "brain": kind.brain and not shadowed.brain,
        "sandbox": _SANDBOXES.index(kind.sandbox) > _SANDBOXES.index(shadowed.sandbox),
        "substrate": (kind.substrate, shadowed.substrate) == ("gha", "local"),
        **{name: getattr(shadowed, name) and not getattr(kind, name) for name in ("args", "providers", "verify")},
        "protect": not set(shadowed.protect) <= set(kind.protect),
        "tests": any(not glob.startswith("!") and glob not in kind.tests for glob in shadowed.tests),
        "max_turns": (kind.max_turns or float("inf")) > (shadowed.max_turns or float("inf")),
    }
    return [name for name, is_looser in found.items() if is_looser]


def _fits(tools: Tools, bound: Tools) -> bool:
    partly = all(rule.tool in bound.whole or rule in bound.only for rule in tools.only)
    still_denied = all(rule in tools.never or rule.tool not in tools.offered for rule in bound.never)
    return tools.whole <= bound.whole and partly and still_denied and set(bound.never_mcp) <= set(tools.never_mcp)
