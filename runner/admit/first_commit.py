"""The one door: the only code that builds a new job or a hold. All that it knows is passed in."""

import hashlib
import shlex
from collections.abc import Mapping
from functools import lru_cache

from runner.admit.confinement import is_kept_from_code, leave_to_run_unconfined
from runner.admit.description import Description, Earlier, Rules
from runner.admit.environment import with_environment
from runner.admit.handover import continued_from, handed_on, require_changes, require_whole, session_from
from runner.admit.holds import Case, first_hold
from runner.admit.leaks import refuse_secrets, refuse_whole_repo, without_leaking_session
from runner.admit.limits import settle_limits
from runner.admit.mission import joined_to_mission
from runner.admit.prospects import refuse_hopeless
from runner.admit.pulls import with_pull
from runner.admit.variables import marks_for
from runner.agents.choice import check, first_choice, would_invoke
from runner.contract.base import OutsideText
from runner.contract.events import Event
from runner.contract.files import (
    ATTACHMENTS,
    CODE_FILES,
    EARLIER_SESSION,
    INPUT_PATCH,
    LEAD_CONFIG,
    PROMPT,
    SKILLS,
    TASKS,
    UNCOMMITTED_PATCH,
    earlier_patch,
    is_code,
    under,
)
from runner.contract.job import EXCERPT_LENGTH, Job, JobBasics, Repo, is_safe_id
from runner.contract.record import Record
from runner.contract.result import Result, Usage
from runner.contract.template import render
from runner.errors import BadInput
from runner.pages.words import commands_of, terms_of
from runner.store.branches import blob_id
from runner.store.jobs import Change

# The files by which a repeated spawn is recognised.
INPUT_FILES = (*TASKS, *CODE_FILES, ATTACHMENTS, SKILLS)

# Outside text in which no stranger addresses the agent. It keeps its name in the jobs that build on it.
_INDIRECT: tuple[OutsideText, ...] = ("pull", "log")
_blob_id = lru_cache(maxsize=16)(blob_id)  # The jobs of a batch share their large files.


def first_commit(wanted: Description, rules: Rules, earlier: Earlier) -> Change:
    """Return the first commit of the job's branch, or raise the error that says why there can be no such job."""
    wanted = with_environment(wanted, rules, earlier)
    _check(wanted)
    wanted, rules = with_pull(wanted, rules)
    wanted = joined_to_mission(wanted, rules.mission, earlier)
    prompt, input_at = render(wanted.kind.prompt_template, wanted.task, wanted.id, wanted.input_at)
    files = {**wanted.files, wanted.task_file: wanted.task.encode(), PROMPT: (prompt + wanted.notes).encode()}
    basics = {name: getattr(wanted, name) for name in JobBasics.model_fields}
    basics["outside_text"] = _outside_text(wanted, rules, earlier)
    basics["unconfined"] = leave_to_run_unconfined(wanted, rules, earlier)
    basics["variables"] = _variables(wanted, rules)
    if wanted.retry_of:  # It runs once, so it cannot start a heartbeat again.
        basics["every"] = None
    job = Job(
        **basics,
        excerpt=(wanted.excerpt or wanted.words or wanted.task).strip()[:EXCERPT_LENGTH],
        fingerprint=hashlib.sha256(repr(sorted(input_ids(files, wanted.repo).items())).encode()).hexdigest()[:16],
        limits=settle_limits(wanted, rules),
        kept_from_code=is_kept_from_code(wanted, rules, earlier),
        input_at=tuple(input_at),
        mission=rules.mission.run.id if rules.mission else None,
    )
    files |= _earlier_work(job, files, earlier, moved=wanted.moved)
    if config := wanted.lead_config:
        files[LEAD_CONFIG] = config.model_copy(update={"holds": config.holds.joined(rules.holds)}).to_bytes()
    if not wanted.repo_option:
        refuse_whole_repo(job, files, earlier)
    if earlier.continued and (session := session_from(earlier.continued, job)):
        files[EARLIER_SESSION] = session
    files = without_leaking_session(job, files, wanted.lead_config, rules)
    refuse_secrets(job, files, wanted.lead_config, rules, earlier.searched)
    return Change(_first_record(job, prompt + wanted.notes, wanted, rules, earlier), files)


def input_ids(files: Mapping[str, bytes], repo: Repo | None) -> dict[str, str]:
    """Return git's id for each file of the task, the uncommitted work, the attachments and the skills."""
    return without_commits({name: _blob_id(data) for name, data in under(files, *INPUT_FILES).items()}, repo)


def without_commits(ids: Mapping[str, str], repo: Repo | None) -> dict[str, str]:
    """Keep only the uncommitted part of the code, so that it is the same before and after the user's push."""
    others = {name: blob for name, blob in ids.items() if name not in CODE_FILES}
    uncommitted = ids.get(UNCOMMITTED_PATCH if repo and repo.head else INPUT_PATCH)
    return others | {INPUT_PATCH: uncommitted} if uncommitted else others


def _check(wanted: Description) -> None:
    kind = wanted.kind
    if not is_safe_id(wanted.id):
        raise BadInput(
            f"The id {wanted.id!r} is no safe branch name. Use up to 64 letters, digits, `.`, `_` and `-`, "
            "starting with a letter or digit."
        )
    if not wanted.task.strip() or "\0" in wanted.task:
        raise BadInput("The task is empty, or is not text. Say what the job is to do.")
    check(kind, wanted.substrate)
    if wanted.checks_only and not (kind.verify or wanted.thread):  # In a thread, it has moved the changes.
        found = wanted.repo and wanted.repo.environment
        example = shlex.quote((found and (found.verify or found.suggested_check)) or "CMD")
        raise BadInput(f"There is no check to run. Give one: `branchrun verify {wanted.continues} --verify {example}`.")
    if kind.is_script and wanted.outside_text in ("issue", "email", "review"):
        raise BadInput(f"Kind {kind.kind} would run the outside text as a script. Choose an agent with --kind.")


def _variables(wanted: Description, rules: Rules) -> dict[str, str]:
    if wanted.substrate == "gha" or wanted.dry_run or wanted.cancel:
        return {}
    if wanted.variables and not wanted.retry_of:  # A heartbeat's round, which any poll may start.
        return wanted.variables
    members = wanted.lead_config.members.values() if wanted.lead_config else ()
    return marks_for(wanted, [wanted.kind, *(member.kind for member in members)], rules)


def _outside_text(wanted: Description, rules: Rules, earlier: Earlier) -> OutsideText | None:
    """Return how a stranger's words reach the job. They may have shaped all that an earlier job said and did."""
    sources = [record.job for record in earlier.records]
    if rules.lead:
        sources.append(rules.lead.job)
    if wanted.outside_text not in (None, *_INDIRECT):
        return wanted.outside_text
    found = {job.outside_text for job in (wanted, *sources)} | {
        "pull" if wanted.repo and wanted.repo.from_fork else None
    }
    if found - {None, *_INDIRECT}:
        return "earlier"
    return next((kind for kind in _INDIRECT if kind in found), None)


def _earlier_work(job: Job, given: Mapping[str, bytes], earlier: Earlier, *, moved: bool) -> dict[str, bytes]:
    """Return the answers and changes that are ready. Those of jobs that are still open follow when they are done."""
    files = continued_from(earlier.continued, job) if earlier.continued else {}
    if moved:
        files = {name: data for name, data in files.items() if not is_code(name)}
    for other in earlier.after:
        require_whole(other, job)
        if other.record.status == "done":
            if earlier_patch(other.record.id) not in given:  # A retry has its first try's copy.
                require_changes(other, job)
            files |= handed_on(job, other)
        elif job.lead:  # No reconciler waits on a child's behalf.
            raise other.not_done()
    return files


def _first_record(job: Job, prompt: str, wanted: Description, rules: Rules, earlier: Earlier) -> Record:
    if wanted.cancel:
        return Record(job, (wanted.cancel,))
    hold = first_hold(Case(job, wanted.task, wanted.words or wanted.task, wanted.hold, rules, earlier, wanted.routed))
    is_started_by_poll = bool(wanted.variables) and not wanted.retry_of
    refuse_hopeless(job, prompt, rules, starts_later=bool(hold) or job.queued or is_started_by_poll)
    if job.dry_run:
        notes = [f"{what}: {script}" for what, script in commands_of(job)]
        notes += [f"It would wait for approval. {hold.detail}"] if hold else []
        choice = first_choice(job, rules.environ) if job.substrate == "local" else None
        summary = f"A dry run: nothing was started. {terms_of(job, choice.model if choice else job.kind.model)}"
        command = would_invoke(job, choice)
        facts = {"dry_run": True, "would_invoke": command, "usage": Usage.nothing(), "notes": notes}
        return Record(job, result=Result.of(job, None, summary, finished_at=job.created, **facts))
    events = []
    if hold:
        events.append(Event(ts=job.created, type="held", rule=hold.rule, detail=hold.detail, match=hold.match))
    if job.lead:  # With no tokens, the release reserves nothing of the day's budget. The lead's reservation covers it.
        events.append(Event(ts=job.created, type="released", usd=job.limits.budget_usd))
    return Record(job, tuple(events))
