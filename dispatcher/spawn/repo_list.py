"""Reading a list of repos: one to a line, or whatever `gh repo list` prints."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from dispatcher.config.addresses import Address
from dispatcher.config.disk import expand
from dispatcher.config.userfiles import MB, decode, read_bytes
from dispatcher.spawn.place import Folder, place_of
from dispatcher.spawn.request import shown
from dispatcher.state.service import Service
from runner.errors import BadInput

LIMIT = 5 * MB
MOST_LINES = 10_000
MOST_NAMED = 10
GH_LIMIT = 30  # What `gh repo list` stops at, without --limit.
_FIELDS = ("nameWithOwner", "url", "sshUrl")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_TITLE = re.compile(r"Showing (\d{1,9}) of (\d{1,9}) repositor\w+ in @.*")
_NO_ROWS = re.compile(r"No results( match your search)?|There are no repositories in @\S+")
_HEADER = re.compile(r"NAME\s+DESC.*")
# gh's last two columns. The time is a date when piped, and in a terminal an age.
_COLUMNS = re.compile(r"\s(public|private|internal)(, \w+)*\s+(about |less than |[A-Z][a-z]{2} \d|\d|now)")
_COMMENT = re.compile(r"\s#(?!\d+$).*")  # `octo/app #12` may be meant as a pull request.


def read_repos(service: Service, file: str | Path | BinaryIO) -> list[str]:
    """Return each repo as --repo takes it. Paths start at the file, and those of a stream at the project."""
    if isinstance(file, str | Path):
        path = service.folder / expand(file)
        source, data = str(file), read_bytes(path, LIMIT)
        is_pipe = not path.is_file() or path.is_relative_to("/dev")
        start = service.folder if is_pipe else path.parent
    else:
        source, data, start = str(getattr(file, "name", "<stdin>")), file.read(LIMIT + 1), service.folder
        if len(data) > LIMIT:
            raise BadInput(f"{source} is over the limit of {LIMIT // MB} MB. Shorten it or split it.")
    text = _COLOUR.sub("", decode(data, source))
    is_json = text.lstrip().startswith(("[", "{"))
    repos, problems = [], []
    for where, given, is_from_gh in _in_json(text, source) if is_json else _in_lines(service, text, source, start):
        try:
            repos.append(_hosted(service, given) if is_from_gh else _as_option(service, given, start))
        except BadInput as error:
            problems.append(f"{source}, {where}: {error}")
        if len(repos) + len(problems) > MOST_LINES:
            raise BadInput(f"{source} has more than {MOST_LINES:,} entries. Split it.")
    if problems:
        more = [f"And {len(problems) - MOST_NAMED:,} more."] if len(problems) > MOST_NAMED else []
        raise BadInput("\n".join([*problems[:MOST_NAMED], *more]))
    if not repos:
        raise BadInput(f"{source} names no repo. Write one OWNER/NAME to a line, or save what `gh repo list` prints.")
    return repos


def _in_lines(service: Service, text: str, source: str, start: Path) -> Iterator[tuple[str, str, bool]]:
    """Yield where each entry stands, its text, and whether gh has written it."""
    has_header, has_title, rows = False, False, 0
    for number, line in enumerate(map(str.strip, re.split(r"[\r\n]", text)), 1):
        if not line or line.startswith("#") or _NO_ROWS.fullmatch(line):
            continue
        first, *others = line.split(maxsplit=1)
        has_columns = _COLUMNS.search(line) or (has_header and line.startswith(f"{first}  "))
        if title := _TITLE.fullmatch(line):
            has_title = True
            if int(title[1]) < int(title[2]):
                service.tell(f"{source} has only {title[1]} of {title[2]} repos. `gh repo list --limit N` lists more.")
        elif _HEADER.fullmatch(line):
            has_header = True
        elif has_columns and ("\t" in line or not others[0].startswith("#")):
            rows += 1
            yield f"line {number}", first, True
        else:
            is_folder = os.path.isdir(start / expand(line))
            yield f"line {number}", line if is_folder else _COMMENT.sub("", line).strip(), False
    if rows == GH_LIMIT and not has_title:
        service.tell(f"{source} has {GH_LIMIT} repos, which is where `gh repo list` stops without --limit N.")


def _in_json(text: str, source: str) -> Iterator[tuple[str, str, bool]]:
    """Yield the entries of one list, or of several lists or objects in a row, as `--jq` and `>>` leave them."""
    items: list[Any] = []
    decoder, end = json.JSONDecoder(), 0
    while (found := re.compile(r"\S").search(text, end)) and len(items) <= MOST_LINES:
        try:
            value, end = decoder.raw_decode(text, found.start())
        except (ValueError, RecursionError) as error:
            line, cause = getattr(error, "lineno", 1), getattr(error, "msg", "it is too large")
            raise BadInput(f"{source}, line {line}: not valid JSON: {cause}. Save gh's output again.") from error
        items += value if isinstance(value, list) else [value]
    for number, item in enumerate(items, 1):
        given = next(filter(None, map(item.get, _FIELDS)), None) if isinstance(item, dict) else item
        if not isinstance(given, str):
            raise BadInput(f"{source}, item {number}: it names no repo. Use `gh repo list --json nameWithOwner`.")
        yield f"item {number}", given.strip(), isinstance(item, dict)


def _hosted(service: Service, given: str) -> str:
    """Return the repo on GitHub, although a folder may have the same name."""
    if given.endswith(("...", "…")):
        raise BadInput(f"the terminal has cut {shown(given)} short. Use `gh repo list > FILE`.")
    return _as_option(service, given, Path(os.devnull))


def _as_option(service: Service, given: str, start: Path) -> str:
    """Return what names the same place from the project's folder."""
    is_plain = given and given.isprintable() and given.lower() != "none"
    place = place_of(service, given, start) if is_plain else None
    has_several = bool(re.search(r"[\s,;]", given))
    if isinstance(place, Address) and not has_several:
        is_shadowed = isinstance(place_of(service, given, service.folder), Folder)
        return place.url(service.access.server_url) if is_shadowed else given
    if isinstance(place, Folder) or (is_plain and given.startswith((".", "/", "~"))):  # The spawn names a missing one.
        return str(start / expand(given))
    if has_several:
        raise BadInput(
            f"{shown(given)!r} is not one repo. Write one to a line, a branch as @REF, and a remark after #."
        )
    raise BadInput(
        f"{shown(given)!r} is neither a folder nor OWNER/NAME on {service.access.host}. Mend it, or put # before it."
    )
