"""Which groups an agent may add jobs to, and cap.

It can cap only a group that it starts. The ids of that group's items carry a seal, by which any machine knows it later.
"""

from dispatcher.jobs.find import listed
from dispatcher.jobs.groups import items_of
from dispatcher.reconcile.budget.groups import Account, read_account
from dispatcher.reconcile.poll import poll
from dispatcher.spawn.resolve import digest
from dispatcher.state.service import Service
from runner.contract.job import QUEUE_GROUP
from runner.errors import BadInput

_ID_LENGTH, _SEAL_LENGTH = 12, 4


def sealed(service: Service, group: str, job_id: str) -> str:
    return job_id + digest("agent", service.project.name, group, job_id)[:_SEAL_LENGTH]


def require_open_group(service: Service, group: str, tokens: int | None = None, usd: float | None = None) -> bool:
    """Refuse to join this group, or to give it these caps. Return whether it is one that the agent has capped."""
    polled = poll(service, search=True)
    entries = service.ledger.select(group=group)
    if any(entry.mission for entry in entries) and not listed(service, group=group):
        raise BadInput(f"The group {group} is taken by another project. Choose another name.")
    if polled.stale and (tokens or usd):  # The group may exist after all.
        raise polled.stale[0]
    state_repos = {entry.state_repo for entry in entries}
    accounts = list(filter(None, (read_account(service.substrate(repo).store.branches, group) for repo in state_repos)))
    if not (accounts or tokens or usd):
        return False
    firsts = [item.jobs[0].id for item in items_of(entries)]
    is_own = all(job_id == sealed(service, group, job_id[:_ID_LENGTH]) for job_id in firsts)
    if accounts and not is_own:
        raise BadInput(f"Group {group} has a budget that is not yours to spend. Start a new job, in another group.")
    if not is_own or group == QUEUE_GROUP or (not entries and service.hooks.open_mission(service, group, True)):
        raise BadInput(f"Group {group} exists, and you can cap only a new one. Choose another name.")
    if any(_would_raise(account, tokens, usd) for account in accounts):
        raise BadInput(f"Group {group} has a lower cap, which only your owner can raise. Leave yours out to join it.")
    return True


def _would_raise(account: Account, tokens: int | None, usd: float | None) -> bool:
    return any(old and new and new > old for old, new in ((account.cap_tokens, tokens), (account.cap_usd, usd)))
