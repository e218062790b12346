"""Commands about missions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from dispatcher import Entry, StillPending
from dispatcher.api.missions import Budget, Child, Summary
from dispatcher.cli.amounts import amount_option
from dispatcher.cli.options import Async, Lead, Options, takes_options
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
from dispatcher.cli.strict import StrictCommand
from dispatcher.cli.text import stdin_text, text_or_stdin
from dispatcher.cli.waiting import wait_aloud

HELP = """\
Run children towards a written goal, under hard limits and with a record of every decision.

\b
  branchrun mission run goals.md
  RUN=$(branchrun mission init goals.md)
  branchrun mission spawn --run $RUN --brief brief.md
  branchrun mission events --run $RUN --follow
"""
BREACH_EXIT_CODE = 2


class TakesText(StrictCommand):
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
SHARED_CAPS = {
    "budget_tokens": "The round's cap. By default an equal part of what the hard limits leave.",
    "budget_usd": "Its cap in dollars. By default an equal part too.",
}


@mission.command(cls=TakesText)
def init(given: Mission = None, as_json: Json = False) -> None:
    """Check a mission, start a run of it, and print the run's id. With --json, also its terms and your profile."""
    started = dispatcher().missions.init(text_or_stdin(given)).state
    if as_json:
        print_json({**dict(started.terms), "profile": started.profile})
        return
    print(started.terms.run)
    if profile := started.profile.as_markdown():
        say(f"The owner's profile:\n\n{profile}")


@mission.command()
@takes_options("mission spawn", verify="Must pass after each round.", **SHARED_CAPS)
def spawn(
    options: Options,
    run_id: RunId,
    brief: Annotated[Path, Option(metavar="FILE", help="The child's task in Markdown, or - for stdin.")],
    kind: Annotated[str | None, Option(help="Who does the work. By default claude.")] = None,
    as_json: Json = False,
) -> None:
    """Start a child, and print its name at once."""
    missions = dispatcher().missions

    def announce(entries: list[Entry]) -> None:
        if not as_json:
            print(entries[0].child, flush=True)

    entry = missions.spawn(
        run_id, stdin_text() if str(brief) == "-" else brief, on_durable=announce, kind=kind, **options
    )
    child = next(child for child in missions.status(run_id).children if child.name == entry.child)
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
    timeout: Annotated[
        float | None, amount_option("--timeout", "TIME", "Stop following after this long, such as 10m.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Changes nothing: the lines are always JSON.")] = True,
) -> None:
    """Print the run's events as JSON lines."""
    for event in dispatcher().missions.events(run_id, follow=follow, timeout=timeout):
        print_json(event.model_dump(exclude_none=True), indent=None)


@mission.command()
@takes_options("mission decide", **SHARED_CAPS)
def decide(
    options: Options,
    run_id: RunId,
    mission_quote: Annotated[str, Option(help="The mission's own words that this rests on.")],
    rationale: Annotated[str, Option(help="Why. For an escalation: the evidence that conflicts.")],
    target: Annotated[str, Option(help="The child.")] = "",
    decision: Annotated[str, Option(help="keep, discard, merge, revise, directive or escalation.")] = "directive",
    message: Annotated[str, Option(help="The directive, or the question for the owner. - reads stdin.")] = "",
    option: Annotated[list[str] | None, Option(help="For an escalation: one thing the owner can choose.")] = None,
    recommendation: Annotated[str, Option(help="For an escalation: what you would choose.")] = "",
    as_json: Json = False,
) -> None:
    """Record a decision, and continue the child with its message. An escalation pauses it and prints the question.

    \b
      branchrun mission decide --run R --target child-01 --decision revise --message 'Put the tests back.' \\
        --mission-quote 'without dropping any test' --rationale 'It skips three.'
    """
    made, child = dispatcher().missions.decide(
        run_id,
        mission_quote=mission_quote,
        rationale=rationale,
        target=target,
        decision=decision,
        message=text_or_stdin(message) or "",
        choices=option or (),
        recommendation=recommendation,
        **options,
    )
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
    children = dispatcher().missions.stop(run_id, child, soft=soft)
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
@takes_options(
    "mission run",
    model="The lead's model.",
    timeout="Seconds for the lead and all its children.",
    budget_tokens="Spend less than the mission's tokens_hard.",
    budget_usd="Spend less than its usd_hard.",
    setup="Runs in each child's box before its agent.",
    verify="Must pass after each round of each child.",
)
def run_(
    options: Options,
    given: Mission = None,
    kind: Annotated[list[str] | None, Option(help="A kind that the children may have. By default claude.")] = None,
    lead: Lead = None,
    detach: Async = False,
    as_json: Json = False,
) -> None:
    """Have a lead agent run the mission by itself. Prints the run's id, and at the end the summary."""
    jobs = dispatcher()

    def announce(entries: list[Entry]) -> None:
        (say if as_json else print_text)(str(entries[0].mission))

    entry = jobs.missions.run(text_or_stdin(given), kinds=kind or (), lead=lead, on_durable=announce, **options)
    ended = [] if detach else wait_aloud(jobs, [entry])
    if ended or as_json:
        _print_summary(jobs.missions.status(str(entry.mission)), as_json)
    exit_as(ended)


def _report(run_id: str) -> Summary:
    return dispatcher().missions.status(run_id)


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
