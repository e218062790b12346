"""A command that is run again finds its jobs. Their results hold only for the same code and options."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from dispatcher.jobs.find import latest_try, retries_in
from dispatcher.reconcile.sync import note
from dispatcher.reconcile.workdir import Placement, prepare
from dispatcher.spawn.admission import Draft
from dispatcher.spawn.request import OPTIONS_OF, flag_of
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from dispatcher.state.substrates.base import Substrate
from runner.admit.first_commit import INPUT_FILES, input_ids, without_commits
from runner.contract.environment import AUTO
from runner.contract.files import ATTACHMENTS, CODE_FILES, JOB, LEAD_CONFIG, SKILLS, TASKS
from runner.contract.lead import LeadConfig
from runner.contract.pull import PullPlan
from runner.contract.record import Record
from runner.contract.upgrade import TYPED
from runner.errors import BadInput
from runner.pages.words import some

# They say how a job is found or started, and change nothing about its result. Of skills, the files are compared.
_IGNORED = {"description", "keywords", "extends", "skills", "max_parallel", "pack", "daily_tokens", "daily_usd"}
# A job has its own fields for these, with the values that count.
_DEFAULTS = {"substrate", "default_timeout", "default_budget_tokens"}
_FILES = {"the task": TASKS, "the code": CODE_FILES, "--attach": (ATTACHMENTS,), "the kind's skills": (SKILLS,)}


class Differs(BadInput):
    """A job exists with this id, but with other code or options."""


def require_same(service: Service, repeats: Sequence[tuple[Draft, Entry]]) -> None:
    """Compare each draft with the job that has its id. The caller has just fetched."""
    records: dict[str, Record] = {}
    for state_repo in {entry.state_repo for _, entry in repeats}:
        records |= service.substrate(state_repo).store.records(e.id for _, e in repeats if e.state_repo == state_repo)
    retries = {group: retries_in(service, group) for group in {entry.group for _, entry in repeats}}
    kept = []
    for draft, entry in repeats:
        record, found = records.get(entry.id), ["what cannot be read any more"]
        if record:
            found = _differences(service, draft, entry, record, retries[entry.group])
        if found and not draft.may_differ:
            raise Differs(
                f"Job {entry.id} exists, but differs in {', '.join(found)}, and an id is never used twice. "
                "Choose another --id or --group, or add --only-missing to keep it as it is and start only the rest."
            )
        if found:
            kept.append(entry.id)
    if kept:
        service.tell(f"Kept, although spawned with other code or options: {some(kept)}.")


def _differences(service: Service, draft: Draft, entry: Entry, record: Record, retries: Mapping[str, str]) -> list[str]:
    old, new = _parts(service, record, retries), _parts(service, draft.change.record, retries)
    if entry.mission:  # It settles what is not asked for.
        asked = {
            "--budget-tokens": draft.caps.budget_tokens,
            "--budget-usd": draft.caps.budget_usd,
            "the name": draft.job.name,
        }
        new = {name: value for name, value in new.items() if asked.get(name, True)}
    found = [name for name in new if old[name] != new[name]]
    if record.commit and record.job.limits.max_depth:
        stored = service.substrate(entry.state_repo).store.files(record, LEAD_CONFIG)
        if _members(stored) != _members(draft.change.files):
            found.append("the team's members")
    if "--kind" in found:  # Then all that the kind says differs too.
        found = ["--kind"]
    if record.job.fingerprint != draft.job.fingerprint:
        found = [*_other_files(service, draft, entry, record), *found]
    return list(dict.fromkeys(found))


def _parts(service: Service, record: Record, retries: Mapping[str, str]) -> dict[str, object]:
    """Return all that decides a job's result, by what a user calls it."""
    job, repo, held = record.job, record.job.repo, record.last("held")
    fields = job.kind.model_dump(exclude=_DEFAULTS) | job.limits.model_dump()
    fields["env"] = {*fields.pop("secrets"), *job.kind.env.items()}
    fields["setup"] = None if job.kind.setup == AUTO else job.kind.setup  # That follows from the code.
    fields["allow"] = set(service.kinds.added_hosts(job))
    fields |= {"stake": job.models, "hold": bool(held and held.rule == "asked")}
    fields |= job.model_dump(include={"substrate", "dry_run", "group"})
    fields["after"] = [latest_try(other, retries) for other in job.after]
    fields["repo_secret"] = repo and repo.secret
    plan = job.pull or PullPlan()
    fields |= plan.model_dump(include={"title", "branch", "closes", "allow_workflows", "follow_up"})
    fields |= {"pr": plan.asked, "label": plan.labels, "post": job.post}
    parts: dict[str, object] = {
        "the code": repo and (repo.name or repo.path, repo.head or repo.base, repo.folder),
        "the name": job.name,
        "what `kinds trust` covers": repo and repo.trusted,
    }
    for name, value in fields.items():
        if name in _IGNORED:
            continue
        if name in (*OPTIONS_OF["spawn"], "kind"):
            parts[flag_of(name)] = value
        else:
            parts[f"the kind's `{name}`"] = value
    return parts


def _members(files: Mapping[str, bytes]) -> object:
    """Return the members that the user has named. A plain lead is offered every kind, whichever it wants."""
    config = LeadConfig.among(files)
    if not config or config.role == "free":
        return None
    return {name: member.model_dump(exclude={"kind": _IGNORED}) for name, member in config.members.items()}


def _other_files(service: Service, draft: Draft, entry: Entry, record: Record) -> list[str]:
    if not record.commit:  # It has been removed, and only a fingerprint of this format can be compared.
        is_other = record.job.format >= TYPED or record.job.excerpt != draft.job.excerpt
        return ["the task, the code or --attach"] if is_other else []
    old = service.substrate(entry.state_repo).store.branches.listing(record.tree, *INPUT_FILES)
    new = input_ids(draft.change.files, draft.job.repo)
    changed = {name for name, _ in without_commits(old, record.job.repo).items() ^ new.items()}
    return [what for what, names in _FILES.items() if any(name.startswith(names) for name in changed)]


def place_again(service: Service, substrate: Substrate, repeats: Sequence[tuple[Draft, Entry]]) -> None:
    """Copy jobs that exist to a --workdir or --result-file that is new. The caller holds both locks of `note`."""
    placed = {}
    for draft, entry in repeats:
        wanted = Placement(draft.placement.workdir or entry.workdir, draft.placement.result_file or entry.result_file)
        if wanted != Placement(entry.workdir, entry.result_file) and entry.state_repo == substrate.state_repo:
            is_ours = wanted.workdir == entry.workdir or _holds_job(Path(str(wanted.workdir)), entry.id)
            prepare(Placement(None, wanted.result_file) if is_ours else wanted, draft.change.files)
            placed[entry.id] = wanted
    if placed:
        note(service, substrate, substrate.store.records(placed).values(), placed)


def _holds_job(folder: Path, job_id: str) -> bool:
    return (folder / JOB).is_file() and f'"id": "{job_id}"'.encode() in (folder / JOB).read_bytes()
