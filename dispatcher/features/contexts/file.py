"""The context file: a thread as one Markdown file that only ever grows."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal, cast

from dispatcher.config.disk import locked
from dispatcher.config.userfiles import MB, read_text, suggestion
from runner.admit.rounds import fenced
from runner.errors import BadInput

Role = Literal["directive", "child-output", "external-message"]
TITLES: dict[Role, str] = {
    "directive": "Directive",
    "child-output": "Child Output",
    "external-message": "External Message",
}
LIMIT = 50 * MB
TITLE = re.compile(r"#\s*Subagent Context:\s*(\S+)", re.IGNORECASE)
HEADING = re.compile(
    r"##\s+(?:(Directive|Child Output)\s*[—–-]+\s*Round\s+(\d{1,9})(?:\s*[—–-]+\s*(.*))?"
    r"|External Message(?:\s*[—–-].*)?)",
    re.IGNORECASE,
)
NEXT_MESSAGE = "<!-- next message -->"
QUOTE = re.compile(r"(`{4,})verbatim")
# Text with such a line goes into a fence, where it keeps every byte and means nothing to the file.
STRUCTURE = re.compile(
    r"^[^\S\n]*(?:#+\s*(?:Subagent Context|Metadata|Standing Instructions|Background|Directive|Child Output"
    rf"|External Message)|---|```|~~~|{NEXT_MESSAGE})",
    re.IGNORECASE | re.MULTILINE,
)
HEAD = """\
# Subagent Context: {slug}

## Metadata

- created: {created}
- task: {task}
- path: {path}

## Standing Instructions

- This file is read-only to you. Your answer is added to it for you.
- Do not spawn sub-agents or jobs of your own.
- Read all of it, then carry out the latest directive.

## Background

{background}
"""


@dataclass(frozen=True)
class Item:
    """A directive, an output, or one of the messages that share a heading."""

    role: Role
    round: int | None
    time: str | None
    text: str


@dataclass(frozen=True)
class Context:
    path: Path
    text: str
    slug: str
    created: str
    items: list[Item]

    @property
    def open_directive(self) -> Item | None:
        """The latest directive, while it has no output."""
        return self.items[-1] if self.items and self.items[-1].role == "directive" else None

    def directive_to_run(self) -> Item:
        if not self.open_directive:
            why = "Its latest directive has its output" if _rounds(self.items) else "It has no directive yet"
            raise BadInput(
                f"{self.path} has nothing to run. {why}. Add one with `branchrun context append --role directive`."
            )
        return self.open_directive


def _rounds(items: list[Item]) -> int:
    return next((item.round for item in reversed(items) if item.round), 0)


def _number_for(role: Role, items: list[Item]) -> int | None:
    """Return the round of an item that comes after these, or refuse one that may not."""
    is_open = bool(items) and items[-1].role == "directive"
    if role == "external-message" and not is_open:
        return None
    latest = _rounds(items)
    if role == "child-output":
        if not is_open:
            raise BadInput(f"output {latest + 1} needs directive {latest + 1}. Add that first.")
        return latest
    if is_open:
        what = f"directive {latest + 1}" if role == "directive" else "an external message"
        raise BadInput(f"{what} needs output {latest}. Add that first, or let `spawn --context` do it.")
    return latest + 1


def _block(text: str) -> str:
    return fenced(text, "verbatim") if STRUCTURE.search(text) or text != text.strip() else text


def _stamp(time: datetime) -> str:
    return f"{time:%Y-%m-%dT%H:%M:%SZ}"


def _sections(text: str, path: Path) -> Iterator[tuple[int, str, list[str]]]:
    """Yield each heading or mark outside a fence of ours, with its line number and the lines below it."""
    start, heading, body = 1, "", list[str]()
    fence, opened = None, 0
    for number, line in enumerate(text.split("\n"), 1):
        bare = line.rstrip()
        if fence:
            fence = None if bare == fence else fence
        elif quote := QUOTE.fullmatch(bare):
            fence, opened = quote[1], number
        elif HEADING.fullmatch(bare) or bare == NEXT_MESSAGE:
            yield start, heading, body
            start, heading, body = number, bare, []
            continue
        body.append(line)
    if fence:
        raise BadInput(f"{path}, line {opened}: this fence is never closed. End its text with a line of {fence[:80]}.")
    yield start, heading, body


def _text_of(body: list[str]) -> str:
    text = "\n".join(body).strip()
    text = text.removesuffix("---").rstrip() if text.rpartition("\n")[2] == "---" else text
    first, _, rest = text.partition("\n")
    quote = QUOTE.fullmatch(first.rstrip())
    return rest.removesuffix(f"\n{quote[1]}") if quote else text


def read_context(path: Path) -> Context:
    text = read_text(path, LIMIT)
    if not (title := TITLE.match(text.lstrip())):
        raise BadInput(
            f"{path} is no context file: it does not start with `# Subagent Context:`. "
            "`branchrun context create` makes one."
        )
    (_, _, head), *sections = _sections(text, path)
    items: list[Item] = []
    for line, heading, body in sections:
        match = HEADING.fullmatch(heading)
        word, written, time = match.groups() if match else (None, None, None)
        role = cast(Role, word.lower().replace(" ", "-")) if word else "external-message"
        try:
            number = _number_for(role, items)
        except BadInput as error:
            raise BadInput(f"{path}, line {line}: {error}") from error
        if written and int(written) != number:
            raise BadInput(f"{path}, line {line}: round {written} stands where round {number} is due. Renumber it.")
        items.append(Item(role, number, time, _text_of(body)))
    created = re.search(r"^[-* ]*created[*: ]+(.*)", "\n".join(head), re.IGNORECASE | re.MULTILINE)
    return Context(path, text, title[1], created[1].strip() if created else "", items)


def create(folder: Path, slug: str, task: str, background: str, now: datetime) -> Path:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,46}[a-z0-9])?", slug):
        raise BadInput(f"{slug!r} is no slug. Use 1 to 48 of a-z, 0-9 and -, with no hyphen at either end.")
    path = folder / f"{now:%Y%m%d-%H%M%S}-{slug}.md"
    fields = {"slug": slug, "created": now.isoformat(), "task": " ".join(task.split()), "path": path}
    content = _encoded(HEAD.format(**fields, background=_block(background.rstrip("\n"))))
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("xb") as file:
            file.write(content)
    except FileExistsError as error:
        raise BadInput(f"{path} was created this very second. Use it, or choose another slug.") from error
    return path


def role_named(word: str) -> Role:
    role = word.strip().lower().replace("_", "-")
    if role not in TITLES:
        raise BadInput(f"There is no role `{word}`{suggestion(role, TITLES)}. The roles are: {', '.join(TITLES)}.")
    return role


def append(path: Path, role: Role, text: str, now: datetime) -> Item | None:
    """Return the new item, or None for a repeat of the role's latest, which is dropped."""
    text = text.replace("\r\n", "\n").rstrip("\n")
    if not text.strip():
        raise BadInput("The text is empty. Give it with --content or --content-file, or on stdin.")

    def is_new(context: Context) -> bool:
        return text != next((item.text for item in reversed(context.items) if item.role == role), None)

    return append_if(path, role, text, now, is_new)


def append_if(path: Path, role: Role, text: str, now: datetime, wanted: Callable[[Context], bool]) -> Item | None:
    """Append the item if it is `wanted`, which sees the file while nobody else can add to it."""
    if not path.is_file():  # Taking the lock would create it.
        raise BadInput(f"There is no file {path}. `branchrun context create` makes one.")
    with locked(path):
        context = read_context(path)
        if not wanted(context):
            return None
        try:
            number = _number_for(role, context.items)
        except BadInput as error:
            raise BadInput(f"{path}: {error}") from error
        item = Item(role, number, _stamp(now) if number else None, text)
        if number:
            heading = f"---\n\n## {TITLES[role]} — Round {number} — {item.time}"
        else:
            merges = context.items and context.items[-1].role == role
            heading = NEXT_MESSAGE if merges else f"---\n\n## {TITLES[role]}"
        gap = "\n" if context.text.endswith("\n") else "\n\n"
        _grow(path, _encoded(f"{gap}{heading}\n\n{_block(text)}\n"))
    return item


def _encoded(text: str) -> bytes:
    if re.search("[\0\ud800-\udfff]", text):
        raise BadInput("The text is not UTF-8. Convert it first.")
    return text.encode()


def _grow(path: Path, content: bytes) -> None:
    """Append all of it or nothing, in place, so that the file keeps its links and permissions."""
    size = path.stat().st_size
    if size + len(content) > LIMIT:
        raise BadInput(f"{path} would pass the limit of {LIMIT // MB} MB. Create a new context file.")
    try:
        with path.open("ab") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except BaseException:
        os.truncate(path, size)
        raise
