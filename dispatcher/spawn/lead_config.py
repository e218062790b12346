"""What tells a lead's runner what the lead may spawn."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

from dispatcher.jobs.find import find, record_of
from dispatcher.spawn import inputs
from dispatcher.spawn.overrides import overridden
from dispatcher.spawn.request import NOT_SHARED, Box, Check, SpawnRequest
from dispatcher.spawn.screen import Screen
from dispatcher.state.service import Service
from runner.admit.confinement import stands_apart
from runner.agents.choice import check
from runner.contract.base import Substrate
from runner.contract.files import LEAD_CONFIG, MEMBERS
from runner.contract.kind import Kind
from runner.contract.lead import LeadConfig, Member, Role, fits_inside
from runner.contract.upgrade import SAFE_DEFAULTS
from runner.errors import BadInput

# The options that reach the members whom the user has named. A team's patch is its lead's, so the lead has the check.
# A mission's children each keep their own, and its lead has none.
FOR_MEMBERS: dict[Role, set[str]] = {
    "free": set(),
    "team": set(Box.model_fields),
    "mission": {*Box.model_fields, *Check.model_fields},
}
RequestT = TypeVar("RequestT", bound=SpawnRequest)
_ONLY_FOR_MEMBERS = {"mission": {"setup", "services", "verify", "may_edit_tests", "fix_rounds"}}


def member_of(service: Service, kind: Kind, substrate: Substrate, team: Sequence[str] = ()) -> Member:
    check(kind, substrate)
    if kind.kind == "brain":
        raise BadInput("The kind brain searches this home, which a lead's runner cannot read. Leave it out.")
    return Member(kind=kind, policy=service.kinds.policy(kind.network_policy_preset), team=tuple(team))


def shared_out(config: LeadConfig, request: RequestT) -> tuple[LeadConfig, RequestT]:
    """Return the config with the options that reach its members, and the request with those that reach the lead."""
    apart = {name for name, member in config.members.items() if stands_apart(member.kind, member.policy)}
    if apart == config.members.keys():  # Then the options can be meant for no other member.
        apart = set()
        if request.verify and request.repo and config.role == "mission":
            raise BadInput("Each --kind has the open network and gets no code, so --verify has nothing to check.")
    members = {}
    for name, member in config.members.items():
        names = FOR_MEMBERS[config.role] - (NOT_SHARED if name in apart else set())
        theirs = SpawnRequest(**request.model_dump(include=names, exclude_unset=True))
        kind, policy = overridden(member.kind, member.policy, theirs)
        fix_rounds = theirs.fix_rounds or member.fix_rounds
        members[name] = member.model_copy(update={"kind": kind, "policy": policy, "fix_rounds": fix_rounds})
    unset = {name: SpawnRequest.model_fields[name].default for name in _ONLY_FOR_MEMBERS.get(config.role, ())}
    return config.model_copy(update={"members": members}), request.model_copy(update=unset)


def team_of(service: Service, job_id: str) -> LeadConfig | None:
    """Return the config of a team's lead. Its next round keeps its members."""
    entry = find(service, job_id)
    record = record_of(service, entry)
    config = LeadConfig.among(service.substrate(entry.state_repo).store.files(record, LEAD_CONFIG))
    if not config or config.role != "team":
        return None
    return members_with_rules(service, config) if record.job.format < SAFE_DEFAULTS else config


def members_with_rules(service: Service, config: LeadConfig) -> LeadConfig:
    """Return an older lead's config, with its members under their presets' rules."""
    members = {
        name: member.model_copy(update={"policy": service.kinds.with_rules(member.kind, member.policy)})
        for name, member in config.members.items()
    }
    return config.model_copy(update={"members": members})


def free_config(service: Service, lead: Kind, substrate: Substrate) -> LeadConfig:
    """Offer every kind that may run, and that needs nothing which the lead lacks."""
    members = {}
    for file in service.kinds.visible():
        with suppress(BadInput):  # A broken or untrusted kind is no reason to refuse a lead that may never want it.
            kind = service.kinds.get(file.name)
            if fits_inside(kind, lead):
                inputs.skills(kind, Screen(service))
                members[file.name] = member_of(service, kind, substrate)
    return LeadConfig(role="free", members=members, offered=tuple(members))


def members_files(config: LeadConfig, screen: Screen) -> dict[str, bytes]:
    skills = {name: inputs.skills(member.kind, screen) for name, member in config.members.items()}
    return {f"{MEMBERS}{name}/{path}": data for name, files in skills.items() for path, data in files.items()}


def lead_kind(service: Service, name: str, base: str | None, **fields: object) -> Kind:
    """Return an agent that only directs others. `base` names a kind whose agent, model and providers it takes."""
    driver: dict[str, object] = {"agent": "claude", "fallback_agents": ("pi",)}
    if base:
        kind = service.kinds.get(base)
        if not kind.adapter:
            raise BadInput(f"Kind {kind.kind} is no agent, so it cannot lead. Choose one such as claude or pi.")
        kept = ("agent", "fallback_agents", "binary", "install", "model", "thinking", "providers", "substrate")
        driver = {field: getattr(kind, field) for field in kept}
    return Kind.model_validate({"kind": name, **driver, **fields})
