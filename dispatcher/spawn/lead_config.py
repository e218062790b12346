"""The files that tell a lead's runner what the lead may spawn."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from dispatcher.config.settings import hold_rules
from dispatcher.jobs.find import find, record_of
from dispatcher.spawn import inputs
from dispatcher.state.service import Service
from runner.agents.choice import check
from runner.contract.base import Substrate
from runner.contract.files import LEAD_CONFIG
from runner.contract.job import Job
from runner.contract.kind import Kind
from runner.contract.lead import MEMBER_FILES, LeadConfig, Member, Role, fits_inside
from runner.contract.mission import Terms
from runner.errors import BadInput


def member_of(service: Service, kind: Kind, substrate: Substrate, team: Sequence[str] = ()) -> Member:
    check(kind, substrate)
    if kind.kind == "brain":
        raise BadInput("The kind brain searches this home, which a lead's runner cannot read. Leave it out.")
    return Member(kind=kind, policy=service.kinds.policy(kind.network_policy_preset), team=tuple(team))


def config_files(
    service: Service, role: Role, members: Mapping[str, Member], offered: Sequence[str], mission: Terms | None = None
) -> dict[str, bytes]:
    holds = hold_rules(service.settings)
    config = LeadConfig(role=role, members=dict(members), offered=tuple(offered), holds=holds, mission=mission)
    files = {LEAD_CONFIG: config.to_bytes()}
    for name, member in members.items():
        files |= {f"{MEMBER_FILES}/{name}/{path}": data for path, data in _skills(member.kind).items()}
    return files


def usual_config(service: Service, lead: Job, files: Mapping[str, bytes]) -> dict[str, bytes]:
    """What a lead's branch needs besides these files. The next round of a team's lead keeps its members."""
    if LEAD_CONFIG in files:
        return {}
    if lead.continues:
        entry = find(service, lead.continues)
        earlier = service.substrate(entry.state_repo).store.files(record_of(service, entry))
        config = LeadConfig.model_validate_json(earlier[LEAD_CONFIG]) if LEAD_CONFIG in earlier else None
        if config and config.mission:
            run = config.mission.run
            raise BadInput(f"A mission's lead has one round. `branchrun mission decide --run {run}` continues a child.")
        if config and config.role == "team":
            return config_files(service, "team", config.members, config.offered)
    return _free_config(service, lead)


def _free_config(service: Service, lead: Job) -> dict[str, bytes]:
    """Every kind that may run, and that needs nothing which the lead lacks."""
    members = {}
    for file in service.kinds.visible():
        with suppress(BadInput):  # A broken or untrusted kind is no reason to refuse a lead that may never want it.
            kind = service.kinds.get(file.name)
            if fits_inside(kind, lead.kind):
                _skills(kind)
                members[file.name] = member_of(service, kind, lead.substrate)
    return config_files(service, "free", members, list(members))


def lead_kind(service: Service, name: str, base: str | None, **fields: object) -> Kind:
    """An agent that only directs others. `base` names a kind whose agent, model and providers it takes."""
    driver: dict[str, object] = {"agent": "claude", "fallback_agents": ("pi",)}
    if base:
        kind = service.kinds.get(base)
        if not kind.adapter:
            raise BadInput(f"Kind {kind.kind} is no agent, so it cannot lead. Choose one such as claude or pi.")
        kept = ("agent", "fallback_agents", "binary", "install", "model", "thinking", "providers", "substrate")
        driver = {field: getattr(kind, field) for field in kept}
    return Kind.model_validate({"kind": name, **driver, **fields})


def _skills(kind: Kind) -> dict[str, bytes]:
    return inputs.skills(Path(folder) for folder in kind.skills)
