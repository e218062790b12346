"""Checking a finished job's patch again, as a job with no agent."""

from collections.abc import Mapping
from typing import Any

from dispatcher.config.userfiles import validate
from dispatcher.jobs.code.patches import Patches
from dispatcher.spawn.going_on import Start
from dispatcher.spawn.request import Request
from dispatcher.spawn.submit import OnDurable, spawn
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.files import ATTACHMENTS, OUTPUT, earlier_output, under
from runner.contract.kind import Kind
from runner.contract.record import Record
from runner.errors import BadInput

# What the check and its box take from the job's own kind.
_KEPT = {
    *("setup", "services", "verify", "protect", "tests", "may_edit_tests"),
    *("env", "secrets", "sandbox", "network_policy_preset"),
}


def checking_kind(kind: Kind, checked: Record, *, keeps_globs: bool = True) -> Kind:
    """Return the kind that runs this one's check on a job's patch."""
    # A patch that is done has met its own globs, also where earlier rounds changed such files.
    kept = kind.model_dump(include=_KEPT if keeps_globs and checked.status != "done" else _KEPT - {"protect"})
    if checked.job.kept_from_code:  # The check has the code, and may run what the job wrote.
        kept["network_policy_preset"] = "packages"
    return Kind(kind="verify", binary="bash", default_budget_tokens=0, **kept)


def recheck(service: Service, entry: Entry, options: Mapping[str, Any], on_durable: OnDurable | None) -> Entry:
    """Start the check. What the `options` leave out stays as the job had it."""
    service.refuse_inside_job()
    return spawn(service, [check_request(service, entry, options)], on_durable)[0]


def check_request(service: Service, entry: Entry, options: Mapping[str, Any]) -> Request:
    if entry.dry_run or entry.is_foreign:
        raise BadInput(f"Job {entry.id} has no patch to check: it is a dry run, or another tool's job.")
    patches = Patches(service, entry)
    job, given = patches.job, dict(options)
    patches.changes()  # Raises if it is still to come, or is not whole.
    if not (patches.record.result and patches.record.result.started_at):
        raise BadInput(f"Job {job.id} never started, so it has no patch. `branchrun retry {job.id}` starts it again.")

    files = service.substrate(entry.state_repo).store.files(patches.record)
    outputs = {earlier_output(job.id) + name.removeprefix(OUTPUT): data for name, data in under(files, OUTPUT).items()}
    own = {
        "task": f"Check the patch of job {job.id}.",
        "excerpt": job.excerpt,
        "kind": checking_kind(job.kind, patches.record, keeps_globs="protect" not in given),
        "substrate": job.substrate,
        "timeout": job.limits.timeout,
        "allow": [*service.kinds.added_hosts(job), *given.pop("allow", ())],
        "project": job.project,
        "continues": job.id,
        "checks_only": True,
        "files": under(files, ATTACHMENTS) | outputs,
    }
    if job.pull and entry.reason == "verify":  # Its pull request has only waited for a verdict that lets it be done.
        own["start"] = Start(None, job.pull.model_copy(update={"automatic": False}), job.subject, job.write_secret)
    return validate(Request, own | given, None)
