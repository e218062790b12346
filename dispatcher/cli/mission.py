"""Commands about missions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from dispatcher import Entry, StillPending
from dispatcher.cli.output import (
    Json,
    dispatcher,
    dollars,
    exit_as,
    print_json,
    print_table,
    print_text,
    say,
    state,
    tokens,
)
from dispatcher.cli.spawn import Async, MayEditTests, Protect, Where, text_or_stdin
from dispatcher.cli.team import Lead, LeadModel, RepoSecret, TreeTimeout
from dispatcher.cli.threads import Attach, Hold, Repo, Timeout, set_options
from dispatcher.cli.waiting import wait_aloud
from dispatcher.config.userfiles import read_text, validate
from dispatcher.features.missions import events as feed
from dispatcher.features.missions import steer
from dispatcher.features.missions.files import parse_brief
from dispatcher.features.missions.lead import start_lead
from dispatcher.features.missions.runs import create_run, find_run, new_state
from dispatcher.features.missions.status import Budget, Child, Summary, look, summarise
from runner.contract.mission import Ruling

HELP = """\
Run children towards a written goal, under hard limits and with a record of every decision.

\b
  branchrun mission run goals.md
  RUN=$(branchrun mission init goals.md)
  branchrun mission spawn --run $RUN --brief brief.md
  branchrun mission events --run $RUN --follow
"""
BREACH_EXIT_CODE = 2


class TakesText(TyperCommand):
    """A mission given as text starts with `---`, which would pass for an option."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.ignore_unknown_options = any(arg.startswith("---") for arg in args)
        return super().parse_args(ctx, args)


mission = typer.Typer(help=HELP, no_args_is_help=True)
Mission = Annotated[
    str | None,
    Argument(metavar="[MISSION]", help="A path, the text, or - for stdin. By default goals.md or mission.md."),
]
RunId = Annotated[str, Option("--run", help="The run's id, or a unique start of it.")]
Cap = Annotated[int | None, Option(help="The round's cap. By default an equal part of what the hard limits leave.")]


@mission.command(cls=TakesText)
def init(given: Mission = None, as_json: Json = False) -> None:
    """Check a mission, start a run of it, and print the run's id. With --json, also its terms and your profile."""
    service = dispatcher().service
    started = new_state(service, text_or_stdin(given))
    create_run(service, started)
    if as_json:
        print_json({**dict(started.terms), "profile": started.profile})
        return
    print(started.terms.run)
    if profile := started.profile.as_markdown():
        say(f"The owner's profile:\n\n{profile}")


@mission.command()
def spawn(
    run_id: RunId,
    brief: Annotated[Path, Option(metavar="FILE", help="The child's task in Markdown, or - for stdin.")],
    kind: Annotated[str | None, Option(help="Who does the work. By default claude.")] = None,
    substrate: Where = None,
    hold: Hold = False,
    timeout: Timeout = None,
    budget_tokens: Cap = None,
    budget_usd: Annotated[float | None, Option(help="Its cap in dollars. By default an equal part too.")] = None,
    repo: Repo = None,
    repo_secret: RepoSecret = None,
    attach: Attach = None,
    verify: Annotated[str | None, Option(metavar="CMD", help="Must pass in the box after each round.")] = None,
    protect: Protect = None,
    may_edit_tests: MayEditTests = False,
    as_json: Json = False,
) -> None:
    """Start a child, and print its name at once."""
    options = set_options(locals(), without="name")
    service = dispatcher().service
    run = find_run(service, run_id)
    text = (text_or_stdin("-") or "") if str(brief) == "-" else read_text(brief)

    def announce(entries: list[Entry]) -> None:
        if not as_json:
            print(entries[0].name, flush=True)

    entry = steer.spawn_child(service, run, parse_brief(text, brief), announce, **options)
    child = look(service, run).child(str(entry.name))
    if as_json:
        print_json(child)
    say(child.question or f"{child.name} is job {child.job}.")


@mission.command()
def status(run_id: RunId, as_json: Json = False) -> None:
    """Show each child's state, and what waits for the owner."""
    report = _report(run_id)
    if as_json:
        print_json(report)
        return
    _print_children(report.children)
    lead = [f"The lead, job {report.lead.id}, is {state(report.lead)}."] if report.lead else []
    say("\n\n".join([*lead, _spending(report.budget), *report.questions]))


@mission.command()
def events(
    run_id: RunId,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on until the run is stopped or its lead ends.")] = False,
    timeout: Annotated[float | None, Option(min=0, help="Stop following after this many seconds.")] = None,
    as_json: Annotated[bool, Option("--json", help="Changes nothing: the lines are always JSON.")] = True,
) -> None:
    """Print the run's events as JSON lines."""
    service = dispatcher().service
    for event in feed.events(service, find_run(service, run_id), follow=follow, timeout=timeout):
        print_json(event.model_dump(exclude_none=True), indent=None)


@mission.command()
def decide(
    run_id: RunId,
    mission_quote: Annotated[str, Option(help="The mission's own words that this rests on.")],
    rationale: Annotated[str, Option(help="Why. For an escalation: the evidence that conflicts.")],
    target: Annotated[str, Option(help="The child.")] = "",
    decision: Annotated[str, Option(help="keep, discard, merge, revise, directive or escalation.")] = "directive",
    message: Annotated[str, Option(help="The directive, or the question for the owner. - reads stdin.")] = "",
    option: Annotated[list[str] | None, Option(help="For an escalation: one thing the owner can choose.")] = None,
    recommendation: Annotated[str, Option(help="For an escalation: what you would choose.")] = "",
    budget_tokens: Cap = None,
    as_json: Json = False,
) -> None:
    """Record a decision, and continue the child with its message. An escalation pauses it and prints the question.

    \b
      branchrun mission decide --run R --target child-01 --decision revise --message 'Put the tests back.' \\
        --mission-quote 'without dropping any test' --rationale 'It skips three.'
    """
    given = locals() | {"options": option or (), "message": text_or_stdin(message)}
    ruling = validate(Ruling, {name: given[name] for name in Ruling.model_fields}, None)
    service = dispatcher().service
    made, child = steer.decide(service, find_run(service, run_id), ruling, budget_tokens)
    if as_json:
        print_json({"decision": made, "child": child})
    elif made.question or made.job:
        print_text(made.question or str(made.job))
    say(child.question if child.state == "held" and child.question else f"Recorded. {child.name} is {child.state}.")


@mission.command()
def budget(run_id: RunId, as_json: Json = False) -> None:
    """Show what the run has used of its hard limits. On a breach, stop its children and exit with 2."""
    spent = _report(run_id).budget
    if as_json:
        print_json(spent)
    else:
        print(f"{spent.state}: {_spending(spent)}")
    if spent.question:
        say(spent.question)
        raise typer.Exit(BREACH_EXIT_CODE)


@mission.command()
def stop(
    run_id: RunId,
    child: Annotated[str | None, Option(help="Only this child. By default the whole run.")] = None,
    soft: Annotated[bool, Option("--soft", help="Pause, so that `decide` can continue it.")] = False,
    as_json: Json = False,
) -> None:
    """Stop a child or the whole run. The work so far is kept."""
    service = dispatcher().service
    children = steer.stop(service, find_run(service, run_id), child, soft=soft)
    if as_json:
        print_json(children)
    else:
        _print_children(children)
    if still_open := [child.job for child in children if child.state in ("running", "queued", "held")]:
        raise StillPending(
            f"The runner has not confirmed it yet. Try `branchrun cancel --force {' '.join(still_open)}`."
        )


@mission.command()
def summary(run_id: RunId, as_json: Json = False) -> None:
    """Print the run's totals, a line for each child, and how each escalation ended."""
    _print_summary(_report(run_id), as_json)


@mission.command("run", cls=TakesText)
def run_(
    given: Mission = None,
    kind: Annotated[list[str] | None, Option(help="A kind that the children may have. By default claude.")] = None,
    lead: Lead = None,
    model: LeadModel = None,
    substrate: Where = None,
    detach: Async = False,
    hold: Hold = False,
    timeout: TreeTimeout = None,
    budget_tokens: Annotated[int | None, Option(help="Spend less than the mission's tokens_hard.")] = None,
    repo: Repo = None,
    repo_secret: RepoSecret = None,
    attach: Attach = None,
    as_json: Json = False,
) -> None:
    """Have a lead agent run the mission by itself. Prints the run's id, and at the end the summary."""
    options = set_options(locals(), without="kind")
    jobs = dispatcher()

    def announce(entries: list[Entry]) -> None:
        (say if as_json else print_text)(str(entries[0].group))

    run, entry = start_lead(jobs.service, text_or_stdin(given), announce, kinds=kind or (), lead=lead, **options)
    ended = [] if detach else wait_aloud(jobs, [entry])
    if ended or as_json:
        _print_summary(summarise(look(jobs.service, run)), as_json)
    exit_as(ended)


def _report(run_id: str) -> Summary:
    service = dispatcher().service
    return summarise(look(service, find_run(service, run_id)))


def _spending(spent: Budget) -> str:
    used, hard = spent.used, spent.hard
    return f"{tokens(used.tokens)} of {tokens(hard.tokens)} tokens, {dollars(used.usd)} of {dollars(hard.usd)}"


def _print_children(children: Sequence[Child]) -> None:
    rows = [
        (c.name, c.state, c.job, str(c.turns), tokens(c.used.tokens), dollars(c.used.usd), c.summary) for c in children
    ]
    if rows:
        print_table(("CHILD", "STATE", "JOB", "TURNS", "TOKENS", "COST", "LATEST"), rows)


def _print_summary(report: Summary, as_json: bool) -> None:
    if as_json:
        print_json(report)
        return
    lines = [
        f"Mission {report.mission_id}, run {report.run}{' (stopped)' if report.stopped else ''}",
        f"Children: {len(report.children)} of {report.children_max}. Turns: {report.turns}.",
        f"Used: {_spending(report.budget)}.",
    ]
    if lead := report.lead:
        lines.append(f"Lead: job {lead.id}, {state(lead)}. {' '.join((lead.summary or '').split())}".rstrip())
    print_text("\n".join(lines))
    _print_children(report.children)
    print("Escalations:" if report.escalations else "Escalations: none")
    for escalation in report.escalations:
        print_text(" ".join(f"- {escalation.child}: {escalation.message} Outcome: {escalation.outcome}".split()))
    for asked in report.questions:
        print_text(f"\n{asked}")
