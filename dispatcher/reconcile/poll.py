"""One pass of the reconciler over a state repo, and over all that this home knows."""

import json
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from dispatcher.config.disk import locked, replace_file
from dispatcher.reconcile import present
from dispatcher.reconcile.budget.groups import BRANCHES as GROUP_BRANCHES
from dispatcher.reconcile.budget.shared import BRANCH as BUDGET_BRANCH
from dispatcher.reconcile.decide import End
from dispatcher.reconcile.imported import end_foreign_jobs
from dispatcher.reconcile.packs import Launch, OwnRun
from dispatcher.reconcile.plan import Plan, ended
from dispatcher.reconcile.react import react
from dispatcher.reconcile.sync import append, note, sync
from dispatcher.reconcile.workdir import Placement
from dispatcher.state.editing import until_no_conflict
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from dispatcher.state.substrates.base import RunnerState, Substrate
from runner.admit.usage_limits.branch import BRANCH as LIMITS_BRANCH
from runner.contract.files import MISSION_BRANCHES
from runner.contract.record import Record
from runner.errors import BranchrunError, CredentialsError, Unreachable
from runner.store.jobs import ARCHIVE_BRANCH, LISTENING_BRANCH, Change
from runner.store.live import BRANCHES as LIVE_BRANCHES

# How long a home remembers that the token's owner has no state repo.
NO_REPO_SECONDS = 3600

Amend = Callable[[Record], Change | None]


@dataclass
class Polled:
    changed: list[Entry] = field(default_factory=list)
    # Why the view may be out of date. The jobs concerned have kept their state.
    stale: list[BranchrunError] = field(default_factory=list)
    state_repos: list[str] = field(default_factory=list)  # Those on GitHub that were looked at.
    has_history: bool = True  # False if only the present of one of them was read.
    has_left_jobs: bool = False  # Jobs are ready that were left to runs under way.


def catch_up(service: Service, substrate: Substrate, *, history: bool = True) -> list[Entry]:
    """Fetch the jobs and note them in the ledger. The caller holds the substrate's lock.

    Without `history`, it is enough to learn of the jobs that a poll may act on, and of their relatives.
    """
    shared, noted = (BUDGET_BRANCH, LIMITS_BRANCH, LISTENING_BRANCH), []
    unconfirmed = service.ledger.unconfirmed(substrate.state_repo) if substrate.state_repo else []
    needs_all = (history and service.needs_history) or unconfirmed or present.has_history(substrate)
    if not needs_all and (ids := present.fetch_present(service, substrate, shared)) is not None:
        with locked(service.home.locks / "budget"):
            noted = sync(service, substrate, only=ids)
        if present.is_all_listed(service, substrate):
            return noted
    substrate.store.branches.refresh("job/", ARCHIVE_BRANCH, LIVE_BRANCHES, GROUP_BRANCHES, MISSION_BRANCHES, *shared)
    present.note_history(substrate)
    if not unconfirmed:
        with locked(service.home.locks / "budget"):
            return noted + sync(service, substrate)
    from dispatcher.reconcile.unconfirmed import deliver, forget

    ends = deliver(service, substrate, unconfirmed)
    with locked(service.home.locks / "budget"):
        append(service, ends)
        noted = sync(service, substrate, unconfirmed)
    left = {entry.id for entry in service.ledger.unconfirmed(str(substrate.state_repo))}
    forget(service, [entry.id for entry in unconfirmed if entry.id not in left])
    return ends + noted


def open_records(service: Service, substrate: Substrate) -> list[Record]:
    tips = {e.id: e.commit for e in service.ledger.open() if e.commit and e.state_repo == substrate.state_repo}
    if substrate.state_repo:  # The clone is only a cache: it may have been deleted, or the branch become unreadable.
        tips = substrate.store.tips(tips)
    return list(substrate.store.load(tips, on_unreadable=lambda error: service.tell(str(error))).values())


def commit(service: Service, plan: Plan, changes: Sequence[Change], placed: Mapping[str, Placement]) -> list[Entry]:
    """Write a plan's changes and note them. The caller holds the substrate's lock and the budget lock."""
    written = plan.substrate.store.write(changes, [*plan.also, *plan.allowance.updates(), *plan.limits.updates()])
    return note(service, plan.substrate, written.values(), placed)


def reconcile(
    service: Service,
    substrate: Substrate,
    amend: Amend | None = None,
    *,
    observe: bool = True,
    history: bool = True,
    own_run: OwnRun | None = None,
) -> Polled:
    """Make one pass. `amend` may first change any open job, in the same commit as what follows from that."""
    polled = Polled()
    with ExitStack() as tickets:
        for attempt in until_no_conflict():
            tickets.close()
            with attempt, locked(substrate.lock):
                polled.changed += catch_up(service, substrate, history=history)
                records = {record.id: record for record in open_records(service, substrate)}
                runners = _look(service, substrate, records.values(), polled) if observe else {}
                plan = Plan(service, substrate, tickets, own_run)
                with locked(service.home.locks / "budget"):
                    plan.add([(amend and amend(record)) or Change(record) for record in records.values()], runners)
                    changes = [change for change in plan.changes if change.record is not records[change.record.id]]
                    polled.changed += commit(service, plan, changes, {})
        refusal, unsent = launch(service, substrate, plan.launches)
    polled.has_left_jobs = plan.has_left_jobs
    if plan.has_more and not unsent:
        polled.changed += reconcile(service, substrate, observe=observe, history=history).changed
    if isinstance(refusal, CredentialsError):  # Another poller's token may do better.
        polled.stale.append(refusal)
    elif refusal:
        polled.changed += fail_unsent(service, substrate, unsent, refusal)
    return polled


def launch(
    service: Service, substrate: Substrate, launches: Sequence[Launch]
) -> tuple[BranchrunError | None, list[Launch]]:
    """Ask for each pack's runner. Return any refusal, and the packs that it or an outage has left unsent."""
    for position, pack in enumerate(launches):
        try:
            with pack.ticket:
                substrate.start(pack.ticket, pack.ids)
        except Unreachable as error:
            service.tell(f"{error} The job stays queued: a later poll finds its run or asks again.")
            return None, list(launches[position:])
        except BranchrunError as error:
            return error, list(launches[position:])
    return None, []


def fail_unsent(
    service: Service, substrate: Substrate, unsent: Sequence[Launch], refusal: BranchrunError
) -> list[Entry]:
    tickets = {pack.ticket.name for pack in unsent}

    def fail(record: Record) -> Change | None:
        is_next = record.released and not record.ticket  # It would meet the same refusal.
        is_ours = (record.ticket in tickets or is_next) and not record.claim
        return ended(Change(record), End("dispatch", str(refusal)), service, substrate) if is_ours else None

    return reconcile(service, substrate, fail, observe=False).changed


def _look(
    service: Service, substrate: Substrate, records: Iterable[Record], polled: Polled
) -> Mapping[str, RunnerState]:
    try:
        runners = substrate.observe([record for record in records if record.ticket or record.claim])
    except BranchrunError as error:
        polled.stale.append(error)
        return {}
    for url in {seen.url for seen in runners.values() if seen.state == "blocked"}:
        service.tell(f"GitHub holds a run until someone approves it: {url}")
    return runners


def poll(
    service: Service,
    *,
    remote: bool | Iterable[str] = True,
    local: bool = True,
    search: bool = False,
    listen: bool = False,
    history: bool = True,
) -> Polled:
    """Reconcile the local jobs, and those of the named state repos or of all known ones.

    `search` looks for the token owner's state repo even if there was none a short while ago. `listen` also reads the
    comments, checks and labels that start jobs, which takes too many requests for every look at a job.
    """
    polled = Polled(changed=end_foreign_jobs(service))
    if service.ledger.has_damage():
        service.tell(f"{service.home.ledger} has damaged lines. `branchrun poll --rebuild` mends it from the branches.")

    def visit(state_repo: str | None) -> None:
        try:
            found = reconcile(service, service.substrate(state_repo), history=history)
        except BranchrunError as error:
            if not state_repo:
                raise
            found = Polled(stale=[error])
        polled.changed += found.changed
        polled.stale += found.stale

    if local:
        visit(None)
    repos = known_repos(service, search) if remote is True else set(remote or ())
    polled.state_repos = sorted(repos)
    for repo in polled.state_repos:
        visit(repo)
    polled.has_history = bool(polled.stale) or all(present.has_history(service.gha(repo)) for repo in repos)
    if (
        repos
        and local
        and any(not e.state_repo and e.reason in ("dependency", "budget") for e in service.ledger.open())
    ):
        visit(None)
    current = [*([None] if local else []), *([] if polled.stale else polled.state_repos)]
    react(service, polled_repos=current)
    if listen:
        service.hooks.listen(service, current)
    for error in polled.stale:
        service.tell(f"This view may be stale. {error}")
    polled.changed = list({entry.id: entry for entry in polled.changed}.values())
    return polled


def known_repos(service: Service, search: bool) -> set[str]:
    repos = {entry.state_repo for entry in (*service.ledger.open(), *service.ledger.due()) if entry.state_repo}
    if service.settings.state_repo:
        return repos | {service.gha().repo}
    if not service.access.is_available:
        return repos
    # Plenty of people have a token and only local jobs. They should hear nothing of this, and seldom pay for it.
    memo = service.home.remotes / service.access.host / "no-state-repo"
    if not search and memo.exists() and time.time() < json.loads(memo.read_text()):
        return repos
    try:
        gha = service.gha()
        gha.default_branch()
    except BranchrunError as error:
        if search and isinstance(error, Unreachable):
            service.tell(f"This view may be stale. {error}")
        replace_file(
            memo, json.dumps(time.time() + (60 if isinstance(error, Unreachable) else NO_REPO_SECONDS)).encode()
        )
        return repos
    memo.unlink(missing_ok=True)
    return repos | {gha.repo}
