"""Writing a spawn's new jobs to one state repo, together with their reservations."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from threading import Thread

from dispatcher.config.disk import locked
from dispatcher.reconcile import workdir
from dispatcher.reconcile.budget.groups import Account, read_account
from dispatcher.reconcile.budget.shared import BRANCH as BUDGET_BRANCH
from dispatcher.reconcile.plan import Plan
from dispatcher.reconcile.poll import catch_up, commit, open_records
from dispatcher.reconcile.sync import note
from dispatcher.spawn.admission import Draft
from dispatcher.spawn.repeats import place_again, require_same
from dispatcher.state.editing import until_no_conflict
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.missions import joining
from dispatcher.state.service import Service
from dispatcher.state.substrates.base import Substrate
from runner.admit.usage_limits.branch import BRANCH as LIMITS_BRANCH
from runner.contract.job import QUEUE_GROUP
from runner.errors import BadInput, BranchrunError, OverBudget, PushInDoubt
from runner.pages.words import some
from runner.store.branches import Conflict, Update

# After a lost race for the budget, a spawn comes back within so many `poll_interval`s. Only one push wins each race,
# so a crowd that came back at once would need pushes by the square of its size.
CROWD = 3


@dataclass
class Part:
    """The drafts that go to one state repo."""

    substrate: Substrate
    drafts: list[Draft]
    trouble: Exception | None = None  # What went wrong after its jobs could no longer be taken back.


def record_part(
    service: Service, part: Part, tickets: ExitStack, wait_for_budget: bool, *, check_only: bool = False
) -> Plan:
    """Commit the drafts that are new, in one step. Most spawns on GitHub need no fetch for that."""
    substrate, jobs = part.substrate, [draft.job for draft in part.drafts]
    branches, here = substrate.store.branches, "gha" if substrate.state_repo else "local"
    spends = any(job.limits.budget_tokens and not job.dry_run for job in jobs)
    # A group's cap, and the list of its jobs that goes to the polls, need all that other machines have added.
    groups = {job.group for job in jobs} - {None, QUEUE_GROUP}
    joins_a_group = any(service.ledger.select(group=group, limit=1) for group in groups)
    has_relatives = joins_a_group or any(draft.may_exist or draft.job.after or draft.mission for draft in part.drafts)
    look_first = has_relatives or (spends and not substrate.state_repo)
    is_fresh = False  # Whether the budget has just been read, so that a conflict is a race.

    def crowd_seconds() -> float:
        return CROWD * service.settings.poll_interval if is_fresh else 0

    for attempt in until_no_conflict(crowd_seconds=crowd_seconds):
        tickets.close()
        with attempt, locked(substrate.lock):
            # A push that got no answer may have arrived just as its repeat lost the race.
            if attempt.retry_state.attempt_number > 1 and substrate.store.tips(job.id for job in jobs):
                look_first = True
            if look_first:
                catch_up(service, substrate)
            elif spends and (attempt.retry_state.attempt_number > 1 or not branches.tips(BUDGET_BRANCH)):
                branches.refresh(BUDGET_BRANCH, LIMITS_BRANCH)
                is_fresh = True
            is_fresh = bool(substrate.state_repo and spends and (is_fresh or look_first))
            new, repeats = _sorted_out(service, part.drafts)
            others = (
                open_records(service, substrate) if look_first and any(job.limits.max_parallel for job in jobs) else []
            )
            with locked(service.home.locks / "budget"):
                plan = Plan(service, substrate, tickets)
                plan.also = _mission_updates(substrate, new)
                for account in _group_caps(part.drafts).values():
                    plan.allowance.set_caps(account)
                plan.add([draft.change for draft in new], {}, others)
                unfunded = [change.record for change in plan.changes if change.record.reason == "budget"]
                if used_up := [record.result.summary for record in unfunded if record.result]:
                    raise OverBudget(used_up[0])
                short = [record.job for record in unfunded if plan.allowance.shortfall(record.job)]
                # A dry run for gha is recorded here too, but this is not the budget that it would draw on.
                starting = (d.job for d in new if d.job.substrate == here and not d.change.record.cancel)
                never = [job for job in starting if plan.allowance.shortfall(job, ever=True)]
                is_limited = any(change.record.waits_until for change in plan.changes)
                if (short or never or is_limited) and not look_first:
                    # Jobs may have ended since we last looked, and freed budget or lifted a limit.
                    look_first, is_fresh = True, False
                    raise Conflict
                if never or (short and not wait_for_budget):
                    raise OverBudget(str(plan.allowance.shortfall((never or short)[0])))
                for draft in new:
                    workdir.prepare(draft.placement, draft.change.files)
                if not check_only:
                    place_again(service, substrate, repeats)
                    part.trouble = _commit(service, plan, new)
    return plan


def _group_caps(drafts: Sequence[Draft]) -> dict[str, Account]:
    """Return the caps that these jobs give their groups."""
    found: dict[str, Account] = {}
    for draft in drafts:
        group, tokens, usd = draft.job.group, draft.caps.group_budget_tokens, draft.caps.group_budget_usd
        if group and (tokens or usd) and not draft.job.dry_run:
            account = Account(group=group, cap_tokens=tokens, cap_usd=usd)
            if found.setdefault(group, account) != account:
                raise BadInput(f"The jobs give group {group} different caps. Give its cap once, on the command line.")
    return found


def require_one_account(service: Service, parts: Sequence[Part]) -> None:
    """Refuse to spread a group that has a cap over state repos, each of which would grant the whole of it."""
    places: dict[str, set[str | None]] = {}
    for part in parts:
        for draft in part.drafts:
            if draft.job.group and draft.job.limits.budget_tokens and not draft.job.dry_run:
                places.setdefault(draft.job.group, set()).add(part.substrate.state_repo)
    given = _group_caps([draft for part in parts for draft in part.drafts])
    for group, repos in places.items():
        repos |= {e.state_repo for e in service.ledger.select(group=group) if e.budget_tokens and not e.dry_run}
        accounts = (read_account(service.substrate(repo).store.branches, group) for repo in repos)
        if len(repos) > 1 and (group in given or any(accounts)):
            raise BadInput(
                f"A group with a cap keeps its agents' jobs in one place, and {group} would have them in "
                f"{' and in '.join(sorted(repo or 'this home' for repo in repos))}. Give all the same --substrate."
            )


def _sorted_out(service: Service, drafts: Sequence[Draft]) -> tuple[list[Draft], list[tuple[Draft, Entry]]]:
    """Return the drafts that are new, and those that repeat a user's earlier command, each with its job."""
    existing = service.ledger.get_many(draft.job.id for draft in drafts)
    repeats = [(draft, existing[draft.job.id]) for draft in drafts if draft.must_match and draft.job.id in existing]
    require_same(service, repeats)
    return [draft for draft in drafts if draft.job.id not in existing], repeats


def _mission_updates(substrate: Substrate, drafts: Sequence[Draft]) -> list[Update]:
    updates = []
    for run_id, mission in {draft.job.mission: draft.mission for draft in drafts if draft.mission}.items():
        ids = [draft.job.id for draft in drafts if draft.job.mission == run_id]
        updates.append(joining(substrate, mission.rules.run, mission.tips, ids))
    return updates


def _commit(service: Service, plan: Plan, new: Sequence[Draft]) -> Exception | None:
    """Write the plan. Return what went wrong if its jobs are taken on all the same, and else raise it."""
    substrate, placed = plan.substrate, {draft.job.id: draft.placement for draft in new}
    if substrate.state_repo and plan.launches:
        Thread(target=lambda: service.rest.client, daemon=True).start()  # Loads while the push waits for GitHub.
    trouble: Exception | None = None
    try:
        entries = commit(service, plan, plan.changes, placed)
    except PushInDoubt as error:
        from dispatcher.reconcile.unconfirmed import keep

        keep(service, [draft.change for draft in new], _group_caps(new))
        # A reservation counts from now on, since it may have arrived. An end does not, since it may not have.
        records = {draft.job.id: draft.change.record for draft in new}
        records |= {change.record.id: change.record for change in plan.changes if not change.record.result}
        entries, trouble = note(service, substrate, records.values(), placed), error
    except (BranchrunError, OSError) as error:
        if not substrate.store.tips(placed):
            raise
        return error
    except KeyboardInterrupt:
        service.tell(f"The jobs may be recorded all the same, and would then run: {some(list(placed))}.")
        raise
    given = {draft.job.id: draft.change.files for draft in new}
    for entry in entries:
        if entry.workdir and not entry.is_final:
            try:
                workdir.write_files(Path(entry.workdir), given[entry.id])
            except OSError as error:
                service.tell(f"Cannot write the files of job {entry.id}: {error}.")
    return trouble
