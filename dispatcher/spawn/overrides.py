"""What a request's options change in a kind, a policy and the choice of models."""

import re
from pathlib import PurePosixPath

from dispatcher.config.userfiles import validate
from dispatcher.spawn.request import OPTIONS_OF, SpawnRequest
from dispatcher.state.service import Service
from runner.contract.base import Substrate
from runner.contract.kind import Kind
from runner.contract.policy import Policy
from runner.contract.providers import STAKE_MODELS
from runner.errors import BadInput

HOST = r"(\*\.)?[A-Za-z0-9_.-]+(:\d{1,5})?|\[[0-9a-fA-F:]+\]:\d{1,5}"


def substrate_for(service: Service, request: SpawnRequest, kind: Kind) -> Substrate:
    return request.substrate or service.settings.substrate or kind.substrate


def overridden(kind: Kind, policy: Policy, request: SpawnRequest) -> tuple[Kind, Policy]:
    """Apply the options. One that is named like a field of the kind replaces that, or adds to it if it is a list."""
    changes: dict[str, object] = {}
    for name in Kind.model_fields.keys() & set(OPTIONS_OF["spawn"]) - {"substrate"}:
        value = getattr(request, name)
        if value != SpawnRequest.model_fields[name].default:
            changes[name] = _joined(getattr(kind, name), value) if isinstance(value, tuple) else value
    if request.stake and not request.model:
        changes["model"] = None
    if any("=" in name for name in request.env):
        raise BadInput("--env takes a variable's name, not NAME=VALUE. Export it, then pass the name.")
    if request.env:
        changes["secrets"] = _joined(kind.secrets, request.env)
    if binary := request.binary_override:
        if PurePosixPath(binary).name not in policy.binaries and binary not in policy.binaries:
            allowed = ", ".join(policy.binaries) or "none"
            raise BadInput(f"The preset {policy.name} does not allow the binary {binary}. It allows: {allowed}.")
        changes |= {"binary": binary, "agent": None, "fallback_agents": (), "install": None, "args": ()}
        changes["invocation"] = "prompt-stdin"
    for host in request.allow:
        if not re.fullmatch(HOST, host):
            raise BadInput(f"--allow {host} is not HOST or HOST:PORT. Leave out any scheme and path.")
    if changes:
        kind = validate(Kind, dict(kind) | changes, None)
    return kind, policy.model_copy(update={"hosts": _joined(policy.hosts, request.allow)})


def _joined(own: tuple[str, ...], more: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(own + more))


def models_for(service: Service, request: SpawnRequest) -> dict[str, str]:
    """Return the model for each provider that --stake or the settings choose."""
    stake, models = request.stake or "normal", {}
    if request.stake:
        models = {provider: table[stake] for provider, table in STAKE_MODELS.items()}
    models |= {provider: table[stake] for provider, table in service.settings.models.items() if stake in table}
    return dict(sorted(models.items()))
