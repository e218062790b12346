"""What a request's options change in a kind, a policy and the choice of models."""

from pathlib import PurePosixPath

from dispatcher.config.userfiles import validate
from dispatcher.spawn.plain_variables import refuse_keys
from dispatcher.spawn.request import OPTIONS_OF, SpawnRequest
from dispatcher.state.service import Service
from runner.contract.base import Substrate
from runner.contract.environment import allowed_server, split_variables
from runner.contract.kind import Kind
from runner.contract.policy import Policy
from runner.contract.providers import STAKE_MODELS
from runner.errors import BadInput


def substrate_for(service: Service, request: SpawnRequest, kind: Kind) -> Substrate:
    return request.substrate or service.settings.substrate or kind.substrate


def overridden(kind: Kind, policy: Policy, request: SpawnRequest) -> tuple[Kind, Policy]:
    """Apply the options. One that is named like a field of the kind replaces that, but `env` and `protect` add."""
    changes: dict[str, object] = {}
    for name in Kind.model_fields.keys() & set(OPTIONS_OF["spawn"]) - {"substrate", "env"}:
        value = getattr(request, name)
        if value != SpawnRequest.model_fields[name].default:
            changes[name] = _joined(kind.protect, value) if name == "protect" else value
    if request.stake and not request.model:
        changes["model"] = None
    if request.env:
        plain, secrets = split_variables(request.env)
        refuse_keys(plain.items(), kind.secrets)  # Nothing later knows of a secret that a plain value has replaced.
        changes["env"] = {name: value for name, value in kind.env.items() if name not in secrets} | plain
        changes["secrets"] = tuple(name for name in _joined(kind.secrets, tuple(secrets)) if name not in plain)
    if binary := request.binary_override:
        if PurePosixPath(binary).name not in policy.binaries and binary not in policy.binaries:
            allowed = ", ".join(policy.binaries) or "none"
            raise BadInput(f"The preset {policy.name} does not allow the binary {binary}. It allows: {allowed}.")
        changes |= {"binary": binary, "agent": None, "fallback_agents": (), "install": None, "args": ()}
        changes["invocation"] = "prompt-stdin"
    for host in request.allow:
        try:
            allowed_server(host)
        except ValueError as error:
            raise BadInput(f"--allow {error}.") from error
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
