"""A command that is run again finds its jobs. Their results hold only for the same code and options."""

from collections.abc import Sequence

from dispatcher.spawn.admission import Draft
from dispatcher.spawn.request import OPTIONS_OF
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.admit.first_commit import INPUT_FILES, input_ids
from runner.contract.files import ATTACHMENTS, CODE_FILES, TASKS
from runner.contract.record import Record
from runner.contract.upgrade import TYPED
from runner.errors import BadInput

# They say how a job is found or started, or differ between machines, and change nothing about its result.
_IGNORED = {"description", "keywords", "skills", "max_parallel", "pack", "daily_tokens", "daily_usd"}
# A job has its own fields for these, with the values that count.
_DEFAULTS = {"substrate", "default_timeout", "default_budget_tokens"}
_SETTLED_BY_MISSION = {"--budget-tokens", "--budget-usd", "the name"}
_FILES = {"the task": TASKS, "the code": CODE_FILES, "--attach": (ATTACHMENTS,)}


class Differs(BadInput):
    """A job exists with this id, but with other code or options."""


def require_same(service: Service, repeats: Sequence[tuple[Draft, Entry]]) -> None:
    """Compare each draft with the job that has its id. The caller has just fetched."""
    records: dict[str, Record] = {}
    for state_repo in {entry.state_repo for _, entry in repeats}:
        records |= service.substrate(state_repo).store.records(e.id for _, e in repeats if e.state_repo == state_repo)
    for draft, entry in repeats:
        record = records.get(entry.id)
        if found := _differences(service, draft, entry, record) if record else ["what cannot be read any more"]:
            raise Differs(
                f"Job {entry.id} exists, but differs in {', '.join(found)}, and an id is never used twice. "
                "Choose another --id or --group, or add --only-missing to keep it as it is and start only the rest."
            )


def _differences(service: Service, draft: Draft, entry: Entry, record: Record) -> list[str]:
    old, new = _parts(record), _parts(draft.change.record)
    found = [name for name in new if old[name] != new[name] and not (entry.mission and name in _SETTLED_BY_MISSION)]
    if "--kind" in found:  # Then all that the kind says differs too.
        found = ["--kind"]
    if record.job.fingerprint != draft.job.fingerprint:
        found = [*_other_files(service, draft, entry, record), *found]
    return list(dict.fromkeys(found))


def _parts(record: Record) -> dict[str, object]:
    """Return all that decides a job's result, by what a user calls it."""
    job, repo, held = record.job, record.job.repo, record.last("held")
    fields = job.kind.model_dump(exclude=_DEFAULTS) | job.limits.model_dump()
    fields["env"] = set(fields.pop("secrets"))
    fields |= {"allow": set(job.policy.hosts), "stake": job.models, "hold": bool(held and held.rule == "asked")}
    fields |= job.model_dump(include={"substrate", "dry_run", "group", "after"})
    fields["repo_secret"] = repo and repo.secret
    parts: dict[str, object] = {
        "the code": repo and (repo.name or repo.path, repo.base, repo.folder),
        "the name": job.name,
    }
    for name, value in fields.items():
        if name in _IGNORED:
            continue
        if name in (*OPTIONS_OF["spawn"], "kind"):
            parts[f"--{name.replace('_', '-')}"] = value
        else:
            parts[f"the kind's `{name}`"] = value
    return parts


def _other_files(service: Service, draft: Draft, entry: Entry, record: Record) -> list[str]:
    if not record.commit:  # It has been removed, and only a fingerprint of this format can be compared.
        is_other = record.job.format >= TYPED or record.job.excerpt != draft.job.excerpt
        return ["the task, the code or --attach"] if is_other else []
    old = service.substrate(entry.state_repo).store.branches.listing(record.tree, *INPUT_FILES)
    changed = {name for name, _ in old.items() ^ input_ids(draft.change.files).items()}
    return [what for what, names in _FILES.items() if any(name.startswith(names) for name in changed)]
