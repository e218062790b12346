"""Waiting in front of a person: live progress on stderr, and Ctrl-C that only detaches."""

import time
from collections import Counter
from collections.abc import Sequence

import typer

from dispatcher import Dispatcher, Entry
from dispatcher.cli.output import are_in_several_repos, dollars, exit_as, print_json, say, state, tokens
from runner.contract.files import PROMPT
from runner.contract.result import Step
from runner.pages.words import count, verdict

PROGRESS_SECONDS = 0.5


class Narrator:
    """Says each change of state, and each thing that an agent does, once."""

    def __init__(self, jobs: Dispatcher) -> None:
        self._jobs = jobs
        self._states: dict[str, str] = {}
        self._causes: set[str | None] = set()
        self._steps: dict[str, list[Step]] = {}
        self._commits: dict[str, str | None] = {}
        self._next_look = time.monotonic() + PROGRESS_SECONDS

    def __call__(self, entries: list[Entry]) -> None:
        has_repos = are_in_several_repos(entries)
        names = {e.id: f"{e.id} {e.repo}" if has_repos and e.repo else e.id for e in entries}
        may_spend = [e for e in entries if e.id not in self._states and e.budget_tokens and not e.is_final]
        uncapped = self._jobs.views.uncapped(may_spend) if may_spend else set()
        terms = {entry.id: _terms(entry, is_capped=entry.id not in uncapped) for entry in may_spend}
        for entry in entries:
            latest = describe(entry) if _says_why(entry) else state(entry)  # Its time or cause may change.
            if self._states.get(entry.id) == latest:
                continue
            is_new = entry.id not in self._states
            if entry.is_final and entry.used_tokens and len(entries) == 1 and not is_new:
                self._say_steps(entry.id, self._jobs.views.timeline(entry))  # Those since the last look.
            self._states[entry.id] = latest
            is_told = _says_why(entry) and entry.summary in self._causes
            cap = terms.get(entry.id, "")
            say(f"{names[entry.id]} {state(entry) + cap if is_told else describe(entry, cap)}")
            self._causes.add(entry.summary)
        if time.monotonic() < self._next_look:
            return

        self._next_look = time.monotonic() + PROGRESS_SECONDS
        moved = [entry for entry in entries if not entry.state_repo or self._commits.get(entry.id) != entry.commit]
        self._commits |= {entry.id: entry.commit for entry in moved}
        for job_id, progress in self._jobs.views.progress(moved).items():
            self._say_steps(names[job_id], progress.timeline)

    def _say_steps(self, name: str, timeline: Sequence[Step]) -> None:
        told = self._steps.get(name, [])
        for step in timeline:
            if not told or (step.seconds >= told[-1].seconds and step not in told):
                say(f"{name}   {step.text}")
        self._steps[name] = list(timeline)


def _terms(entry: Entry, *, is_capped: bool) -> str:
    """Say what a job that may spend tokens is, where it runs and how much it may spend."""
    if not is_capped:
        return f" ({entry.kind}, {entry.substrate}, no cap on tokens)"
    in_dollars = f" or {dollars(entry.reserved_usd)}" if entry.reserved_usd else ""
    return f" ({entry.kind}, {entry.substrate}, cap {tokens(entry.budget_tokens)} tokens{in_dollars})"


def describe(entry: Entry, cap: str = "") -> str:
    if entry.reason == "approval":
        return f"{state(entry)}{cap}: `branchrun approve {entry.id}` starts it"
    if _says_why(entry):
        return f"{state(entry)}{cap}: {entry.summary}"
    if not entry.is_final:
        return f"{state(entry)}{cap} {entry.run_url or ''}".rstrip()
    used = f" ({tokens(entry.used_tokens)} tokens, {dollars(entry.cost_usd)})" if entry.used_tokens else ""
    summary = " ".join((entry.summary or "").split())
    ending = f"{state(entry)}, {verdict(entry.verdict)}" if entry.verdict else state(entry)
    return f"{ending}{used}: {summary}" if summary else f"{ending}{used}"


def _says_why(entry: Entry) -> bool:
    return entry.reason in ("rate_limit", "runner") and not entry.is_final and bool(entry.summary)


def say_why_waiting(entries: Sequence[Entry]) -> None:
    for cause, waiting in Counter(entry.summary for entry in entries if _says_why(entry)).items():
        say(f"{count(waiting, 'job')} must wait: {cause}")


def wait_aloud(jobs: Dispatcher, entries: Sequence[Entry], timeout: float | None = None) -> list[Entry]:
    try:
        entries = jobs.wait(entries, timeout=timeout, on_progress=Narrator(jobs))
    except KeyboardInterrupt:
        group = entries[0].group
        whole = len(entries) > 1 and group and all(entry.group == group for entry in entries)
        which = f"--group {group}" if whole else " ".join(entry.id for entry in entries)
        say(f"\nDetached. `branchrun wait {which}` comes back to it, and `branchrun cancel {which}` stops it.")
        raise typer.Exit(130) from None
    for entry in entries:
        if entry.pr_url:
            say(f"{entry.id} pull request: {entry.pr_url}")
        if entry.pr_error or entry.due:
            say(f"{entry.id} has not reached GitHub yet. {entry.pr_error or 'A later poll delivers it.'}")
    return entries


def announce(entries: list[Entry], as_json: bool) -> None:
    """Print the ids, as soon as the jobs are durable. They leave stdout to the JSON, if that is wanted."""
    for entry in entries:
        if as_json:
            say(entry.id)
        else:
            print(entry.id, flush=True)


def see_through(jobs: Dispatcher, entries: list[Entry], *, detach: bool, as_json: bool, single: bool) -> None:
    """Go on as every command that starts jobs does, once it has announced them."""
    if not detach:
        entries = wait_aloud(jobs, entries)
    elif jobs.settings.state_repo and any(not (entry.state_repo or entry.is_final) for entry in entries):
        say("A local job outlives this terminal, but not this machine. With --substrate gha it would.")
    if detach and (held := [entry for entry in entries if entry.reason == "approval"]):
        say(f"Waiting for approval: `branchrun approve {' '.join(entry.id for entry in held)}`.")
    say_why_waiting(entries)
    for entry in entries:
        if entry.dry_run:
            prompt = jobs.files(entry).absolute() / PROMPT
            for note in jobs.result(entry).notes:
                say(note)
            say(f"`branchrun result {entry.id}` prints the command. The prompt is in {prompt}")
    if as_json:
        print_json(entries[0] if single else entries)
    if not detach:
        exit_as(entries)
