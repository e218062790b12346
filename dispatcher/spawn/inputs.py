"""Reading what a job is given: its task, attachments and skills."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from dispatcher.config.userfiles import MB, read_text
from dispatcher.spawn.request import SpawnRequest
from dispatcher.spawn.screen import Screen
from runner.admit.rounds import LONGEST_TASK_BYTES
from runner.contract.files import ATTACHMENTS, SKILLS, TASK_JSON, TASK_TEXT
from runner.contract.kind import Kind
from runner.errors import BadInput

TOTAL_LIMIT = 25 * MB
MAX_FILES = 2000


def attachments(paths: Iterable[Path], screen: Screen) -> dict[str, bytes]:
    return _gather(((ATTACHMENTS + name, file) for path in paths for name, file in _files(path, path.name)), screen)


def skills(kind: Kind, screen: Screen) -> dict[str, bytes]:
    """Read the skills. Each folder is one skill, or a folder of skills."""
    found = []
    for folder in map(Path, kind.skills):
        manifests = [*folder.glob("SKILL.md"), *sorted(folder.glob("*/SKILL.md"))]
        if not manifests:
            raise BadInput(f"{folder} holds no SKILL.md, nor do its folders. Mend `skills` in the kind.")
        found += [manifest.parent for manifest in manifests]
    named = ((SKILLS + name, file) for skill in found for name, file in _files(skill, skill.name, found))
    return _gather(named, screen)


def _files(path: Path, name: str, apart: Iterable[Path] = ()) -> Iterator[tuple[str, Path]]:
    """Yield each file with its name. Links in a folder are not followed: they could lead to any of the user's."""
    if not path.is_dir():
        yield name, path
        return
    for child in sorted(path.iterdir()):
        if child.name.lower() not in (".git", "node_modules") and not child.is_symlink() and child not in apart:
            yield from _files(child, f"{name}/{child.name}", apart) if child.is_dir() or child.is_file() else ()


def _gather(named: Iterable[tuple[str, Path]], screen: Screen) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    held_back: dict[str, Path] = {}
    size = 0
    for name, path in named:
        if name in files:
            raise BadInput(f"Two files would both be {name}. Rename one.")
        if {"", "..", ".git"} & set(name.lower().split("/")):
            raise BadInput(f"{path} cannot go along under that name. Name the file or folder itself.")
        files[name], stays_behind = screen.read(path, name, TOTAL_LIMIT)
        size += len(files[name])
        if size > TOTAL_LIMIT or len(files) > MAX_FILES:
            raise BadInput(
                f"With {path}, the job's files pass {TOTAL_LIMIT // MB} MB or {MAX_FILES} files. Send fewer."
            )
        if stays_behind:
            held_back[name] = path
    screen.tell(held_back.values(), "Attached files that")
    return {name: data for name, data in files.items() if name not in held_back}


TASK_LIMIT = LONGEST_TASK_BYTES


def read_task(request: SpawnRequest, project: Path) -> tuple[str, str]:
    """Return the task's text, and the name that it has on the branch."""
    if request.task is not None and request.task_file:
        raise BadInput("Give the task as text or as a file, not both.")
    if request.task_file:
        text, is_json = read_text(project / request.task_file, TASK_LIMIT), request.task_file.suffix.lower() == ".json"
    elif isinstance(request.task, dict | list):
        text, is_json = json.dumps(request.task, indent=2, ensure_ascii=False, default=str), True
    else:
        text, is_json = request.task or "", False
    if not text.strip():
        raise BadInput(
            f"{request.task_file or 'The task'} is empty. Give it as an argument, with --task-file, or - for stdin."
        )
    if len(text.encode(errors="replace")) > TASK_LIMIT:
        raise BadInput(f"The task is over the limit of {TASK_LIMIT // MB} MB. Pass its data with --attach.")
    if re.search("[\0\ud800-\udfff]", text):
        raise BadInput("The task is not UTF-8 text. Pass other data with --attach.")
    return text, TASK_JSON if is_json else TASK_TEXT
