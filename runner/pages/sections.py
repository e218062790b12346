"""The parts of a page that tell what a job did. Each is bounded, and None when there is nothing to tell."""

from collections.abc import Sequence
from functools import partial

from runner.contract.files import PATCH
from runner.contract.filetypes import is_build_file, is_lock_file, is_test_file
from runner.contract.record import Record
from runner.contract.result import Result
from runner.pages.markdown import block, clip, code, folded, page, prose, table
from runner.pages.words import RUNS, VERDICTS, clock, count, dollars, outcome, tokens

TASK_BYTES = 3_000
ANSWER_BYTES = 20_000
DIFF_BYTES = 60_000
VERIFY_CHARACTERS = 4_000
OTHER_RUN_CHARACTERS = 800
LISTED_FILES = 30
REVIEWED_FILES = 15
STEPS = 30
OPEN_DIFF_LINES = 150


def section(title: str, *parts: str | None) -> str:
    return page(f"## {title}", *parts).rstrip("\n")


def listed(items: Sequence[str], total: int) -> str:
    return "\n".join(
        [*(f"- {item}" for item in items), *([f"- and {total - len(items):,} more"] * (total > len(items)))]
    )


def task(record: Record) -> str:
    return section("Task", prose(clip(record.job.excerpt, TASK_BYTES)))


def answer(result: Result, whole: str) -> str | None:
    """Render the agent's answer. `whole` links to the file that has all of it."""
    if not result.output.strip():
        return None
    shown = clip(result.output, ANSWER_BYTES)
    return section("Answer", prose(shown), None if shown == result.output else f"The rest is in {whole}.")


def size_of_change(result: Result) -> str:
    return f"{count(len(result.files_changed), 'file')} changed, +{result.lines_added:,} -{result.lines_removed:,}"


def changes(result: Result, patch: bytes | None, whole: str) -> str | None:
    withheld = PATCH in result.withheld
    if not (result.files_changed or withheld):
        return None
    files = listed([code(clip(name, 300)) for name in result.files_changed[:LISTED_FILES]], len(result.files_changed))
    if withheld:
        return section("Changes", "**The patch was withheld.** The notes say why.", files)
    partial = " **It is not whole.** The notes say why." if result.partial else ""
    about = f"{size_of_change(result)}. The patch is {whole}.{partial}"
    return section("Changes", about, files, _diff(patch) if patch else None)


def _diff(patch: bytes) -> str:
    lines: list[bytes] = []
    room, in_binary = DIFF_BYTES, False
    for line in patch[: 20 * DIFF_BYTES].split(b"\n"):
        in_binary = in_binary and not line.startswith(b"diff --git ")
        if not (in_binary or line.startswith(b"index ")):
            lines.append(line[:1000] + "…".encode() if len(line) > 1000 else line)
            room -= len(lines[-1]) + 1
        in_binary = in_binary or line == b"GIT binary patch"
        if room < 0:
            break
    shown = block(b"\n".join(lines).decode(errors="replace"), "diff")
    if room < 0 or len(patch) > 20 * DIFF_BYTES:
        return folded("The start of the diff", shown)
    return shown if len(lines) <= OPEN_DIFF_LINES else folded("The diff", shown)


def verification(result: Result, caveat: str | None = None) -> str | None:
    """Render the verdict and its runs. A `caveat` comes first, and takes the tick away."""
    if not (check := result.verification):
        return None
    rounds = f" after {count(check.fix_rounds, 'fix round')}" if check.fix_rounds else ""
    command, sign = code(clip(check.command, 500)), "✅" if check.passed else "❌"
    if caveat:
        sign = f"{caveat}\n\n{'' if check.passed else sign}"
    outputs = [
        ("after", check.output),
        *((run.name, run.output[-OTHER_RUN_CHARACTERS:]) for run in check.runs if run.name != "after"),
    ]
    printed = [
        folded(f"Its output {RUNS[name]}" if check.runs else "Its output", block(text[-VERIFY_CHARACTERS:]))
        for name, text in outputs
        if text.strip()
    ]
    if not check.verdict:
        return section("Verification", f"{sign} {command} {'passed' if check.passed else 'failed'}{rounds}.", *printed)
    rows = [(RUNS[run.name].capitalize(), outcome(run), clock(run.seconds)) for run in check.runs]
    meaning = VERDICTS[check.verdict]
    if check.verdict == "proven" and any(run.name == "before" and run.passed for run in check.runs):
        meaning = "The patch's new tests fail without the change, and pass with it."
    return section(
        "Verification",
        f"{sign} The verdict of {command} is {code(check.verdict)}{rounds}. {meaning}",
        table(("Run", "Outcome", "Time"), rows),
        *printed,
    )


def to_review(result: Result, tests: Sequence[str] = ()) -> str | None:
    """List the changed files that can decide what a check means."""
    lines = []
    is_test = partial(is_test_file, globs=tests)
    for title, is_one in (("Tests", is_test), ("Lock files", is_lock_file), ("Build files", is_build_file)):
        if names := list(filter(is_one, result.files_changed)):
            more = f" and {len(names) - REVIEWED_FILES:,} more" if len(names) > REVIEWED_FILES else ""
            lines.append(f"- **{title}** {', '.join(code(clip(name, 200)) for name in names[:REVIEWED_FILES])}{more}")
    return section("Changed files to read first", "\n".join(lines)) if lines else None


def cost(record: Record) -> str | None:
    usage, limits, result = record.usage, record.limits, record.result
    if not (limits.budget_tokens and (result or record.progress)) or record.job.dry_run:
        return None
    cells = {
        "Cost": dollars(usage.cost_usd),
        "Budget tokens": f"{tokens(usage.budget_tokens)} of {limits.budget_tokens:,}",
        "Input": tokens(usage.input_tokens),
        "Output": tokens(usage.output_tokens),
        "Cache reads": tokens(usage.cache_read_tokens),
        "Cache writes": tokens(usage.cache_write_tokens),
        "Requests": tokens(usage.requests),
    }
    tree = "With the jobs that it spawned." if result and result.children_usage else None
    return section("Cost" if result else "Cost so far", table(list(cells), [list(cells.values())]), tree)


def timeline(record: Record) -> str | None:
    source = record.result or record.progress
    if not (source and source.timeline):
        return None
    rows = [(clock(step.seconds), code(clip(step.text, 120))) for step in source.timeline]
    if (left_out := len(rows) - STEPS) > 1:
        rows[STEPS // 3 : STEPS // 3 + left_out] = [("", f"{left_out} more steps")]
    return section("Timeline", table(("Time", "Step"), rows))


def notes(result: Result) -> str | None:
    parts = [prose(clip("\n".join(result.notes), 4000))] if result.notes else []
    if hosts := result.refused_hosts:
        parts.append(f"The box refused to connect to {', '.join(code(clip(host, 100)) for host in hosts[:10])}.")
    return section("Notes", *parts) if parts else None
