"""Notifications, through the Apprise URLs of the `notify` setting."""

from collections.abc import Sequence
from datetime import timedelta
from importlib.util import find_spec

from dispatcher.features.approval.announced import Announced, AnnouncedBranch
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.errors import BranchrunError
from runner.pages.markdown import printable

# How old a failure may be: if this home saw the job while it was open, and if it has only just learnt of it.
FOLLOWED, FOUND = timedelta(days=1), timedelta(hours=1)
# Someone asked for the first, and the second only repeats another job's failure.
EXPECTED = ("cancelled", "dependency")
MOST_JOBS = 10


def is_worth_telling(service: Service, old: Entry | None, entry: Entry) -> bool:
    if entry.status != "failed":
        return entry.reason == "approval"
    is_recent = service.known_now(entry.state_repo) - entry.ts_utc < (FOLLOWED if old else FOUND)
    return is_recent and entry.reason not in EXPECTED and not (old and old.is_final)


def notify(service: Service, announced_branch: AnnouncedBranch, entries: Sequence[Entry]) -> None:
    """Send one message for those of these jobs that no home has told of yet."""
    if not find_spec("apprise"):
        raise BranchrunError("The `notify` setting needs Apprise. Install it with `pip install apprise`.")
    now = service.known_now(announced_branch.substrate.state_repo)
    wanted = {f"{'failed' if entry.is_final else 'held'}/{entry.id}": entry for entry in entries}

    def record(announced: Announced) -> None:
        if wanted.keys() <= announced.notified.keys():
            return
        expired = {key: key.partition("/")[2] for key, at in announced.notified.items() if now - at > 2 * FOLLOWED}
        known = service.ledger.get_many(expired.values())
        for key, job_id in expired.items():
            if job_id in known and known[job_id].is_final:
                del announced.notified[key]
        announced.notified.update({key: now for key in wanted if key not in announced.notified})

    before = announced_branch.edit("Notify", record)
    if not (new := [entry for key, entry in wanted.items() if key not in before.notified]):
        return
    issues = {job_id: ask.issue for ask in before.asks.values() for job_id in ask.jobs}
    parts = [_about(entry, announced_branch.substrate.store.web_url, issues.get(entry.id)) for entry in new[:MOST_JOBS]]
    parts += [f"And {len(new) - MOST_JOBS} more: `branchrun list` shows them."] if len(new) > MOST_JOBS else []
    subject = f"job {new[0].id} {_state(new[0])}" if len(new) == 1 else f"{len(new)} jobs need a look"
    send(service, f"branchrun: {subject}", "\n\n".join(parts))


def _state(entry: Entry) -> str:
    words = {"approval": "waits for approval", "budget": "ran out of budget"}
    return words.get(entry.reason or "", f"failed ({entry.reason})")


def _about(entry: Entry, web_url: str | None, issue: int | None) -> str:
    lines = [f"{entry.id} ({entry.kind}) {_state(entry)}: {entry.title}"]
    if entry.is_final:
        lines += [entry.summary or "", f"{web_url}/tree/job/{entry.id}" if web_url else ""]
    else:
        lines += [f"{web_url}/issues/{issue}" if issue else f"`branchrun approve {entry.id}` starts it."]
    return "\n".join(filter(None, lines))


def send(service: Service, title: str, text: str) -> None:
    """Send a message to every `notify` URL. A URL holds a secret, so a notice names it by its place in the list."""
    from apprise import Apprise, NotifyFormat

    for place, url in enumerate(service.settings.notify, 1):
        target = Apprise()
        if not target.add(url):
            service.tell(f"URL {place} of the `notify` setting is not one that Apprise knows. Correct it.")
        elif not target.notify(printable(text), title, body_format=NotifyFormat.TEXT):
            service.tell(f"The notification did not reach URL {place} of the `notify` setting. Check that URL.")
