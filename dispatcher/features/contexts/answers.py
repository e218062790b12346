"""Bringing the answers of jobs back into the context files whose directives they ran."""

from collections.abc import Sequence
from pathlib import Path

from dispatcher.config.disk import replace_file
from dispatcher.features.contexts.file import Context, Item, append_if, read_context
from dispatcher.jobs.follow import results_of
from dispatcher.reconcile.poll import poll
from dispatcher.spawn.resolve import digest
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.errors import BranchrunError

CONTEXT = "context:"


def thread_of(context: Context) -> str:
    """Name the thread by what the file says, not by where it lies, so that it finds its jobs on another machine."""
    return CONTEXT + digest(context.slug, context.created)[:16]


def name_of(directive: Item) -> str:
    """Return what the jobs that run this very directive have as their `directive`."""
    return f"directive-{directive.round}-{digest(directive.time, directive.text)[:8]}"


def jobs_for(service: Service, context: Context) -> list[Entry]:
    """Return every try at the file's open directive."""
    name = context.open_directive and name_of(context.open_directive)
    entries = service.ledger.select(thread=thread_of(context))
    return [entry for entry in entries if name and entry.directive == name and not entry.dry_run]


def _pointer(service: Service, thread: str) -> Path:
    # In the home and not on the branch: whoever can push must not choose a file to write to.
    return service.home.path / "contexts" / digest(thread)[:16]


def remember(service: Service, context: Context) -> None:
    replace_file(_pointer(service, thread_of(context)), bytes(context.path.absolute()), sync=True)


def keep_answers(service: Service, ended: Sequence[Entry]) -> None:
    """Append to each context file the answer that it waits for. Doing so twice changes nothing."""
    for thread in {entry.thread for entry in ended if entry.thread and entry.status == "done"}:
        if (pointer := _pointer(service, thread)).exists():
            path = Path(pointer.read_bytes().decode(errors="surrogateescape"))
            try:
                _keep_answer(service, read_context(path))
            except (BranchrunError, OSError) as error:
                service.tell(f"An answer is not in its context file yet: {error} `branchrun context show` adds it.")


def _keep_answer(service: Service, context: Context) -> None:
    if done := [entry for entry in jobs_for(service, context) if entry.status == "done"]:
        answer = results_of(service, done[:1])[0].output.replace("\0", "\ufffd").rstrip("\n")
        directive = context.open_directive
        append_if(context.path, "child-output", answer, done[0].ts_utc, lambda now: now.open_directive == directive)


def caught_up(service: Service, path: Path) -> Context:
    """Return the file, with any answer that came while nobody was looking."""
    context = read_context(path)
    if not context.open_directive:
        return context
    tries = jobs_for(service, context)
    if not any(entry.status == "done" for entry in tries):
        poll(service, remote=not tries or any(entry.state_repo for entry in tries))
    _keep_answer(service, context)
    return read_context(path)
