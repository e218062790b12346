"""The repo's AGENTS.md and CLAUDE.md, as a part of every agent's system prompt.

Each CLI would read other files, from other folders, and some none without trust. So the runner reads them, and each
adapter turns its CLI's own search off or says what that still finds.
"""

import posixpath
import re
from collections import deque
from collections.abc import Collection, Iterable

from runner.agents.base import Setup, well_formed
from runner.agents.repo_settings import RepoFiles

NAMES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md")
OVERRIDE = "AGENTS.override.md"  # It takes the place of its folder's AGENTS.md.
LONGEST_FILE = 50_000  # Bytes.
LONGEST_TOTAL = 150_000  # Characters.
MOST_FILES = 100
LEAD = "The repo has these instructions for agents. Where two disagree, the one in the deeper folder holds."
LEAD_OF_OTHERS = "The repo has more instructions. Read each before you work on the files that it is about:"
CUT = "\n[Cut here. Read the file for the rest.]"
NO_TEXT = "[{} is not UTF-8 text. Read it yourself.]"

_IMPORT = re.compile(r"(?<!\S)@((?:\\ |\S)+)")
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_ONLY_FOR_SOME_FILES = re.compile(r"---\n(?:(?!---).*\n)*?paths:")
_INSTALLED = re.compile(r"(^|/)(\.(?!claude/|github/)[^/]*|site-packages|vendor)/")


def system_prompt(setup: Setup, *, own: Collection[str] = (), loaded: Collection[str] = ()) -> str:
    """Return the repo's instructions from its top down to where the agent starts, and then the kind's system prompt.

    `own` are more files, which only this CLI looks for. `loaded` are those that it loads whatever it is told.
    """
    repo = setup.repo
    texts = with_imports(repo, [*_usual(repo), *own])
    known = {_text(repo, name) for name in loaded}
    parts: list[str] = []
    others, room = [], LONGEST_TOTAL
    for name, text in texts.items():
        if text in known or _only_imports(repo, name, text):
            continue
        known.add(text)
        if len(text) > room or _ONLY_FOR_SOME_FILES.match(text):
            others.append(name)
        else:
            room -= len(text)
            parts.append(f'<instructions file="{setup.workspace / name}">\n{text}\n</instructions>')
    if parts:
        parts.insert(0, LEAD)
    if others := [*others, *_below(repo, texts)][:MOST_FILES]:
        parts.append(LEAD_OF_OTHERS + "".join(f"\n- {setup.workspace / name}" for name in others))
    if setup.kind.system_prompt:
        parts.append(setup.kind.system_prompt)
    return well_formed("\n\n".join(parts))


def with_imports(repo: RepoFiles, names: Iterable[str]) -> dict[str, str]:
    """Return the text of each of these files, and then of each that one of them names as @PATH."""
    texts: dict[str, str] = {}
    pending, seen = deque(names), set[str | None]()
    while pending and len(texts) < MOST_FILES:
        name = pending.popleft()
        if (real := repo.resolve(name)) not in seen and (text := _text(repo, name)):
            texts[name] = text
            mentions = list(dict.fromkeys(_IMPORT.findall(_CODE.sub(" ", text))))[:MOST_FILES]
            pending.extend(filter(None, (_imported(repo, name, mention) for mention in mentions)))
        seen.add(real)
    return texts


def _usual(repo: RepoFiles) -> list[str]:
    overrides = repo.on_the_way(OVERRIDE)
    replaced = [posixpath.join(posixpath.dirname(name), "AGENTS.md") for name in overrides]
    return [name for name in repo.on_the_way(OVERRIDE, *NAMES) if name not in replaced]


def _below(repo: RepoFiles, read: Iterable[str]) -> list[str]:
    """Return the instructions of the folders below the agent's, without those of installed packages."""
    start = posixpath.join(repo.folders[-1], "")
    names = [name for name in repo.names if name.startswith(start) and posixpath.basename(name) in NAMES]
    seen = {None, *map(repo.resolve, [*read, *repo.on_the_way(*NAMES)])}
    found = []
    for name in sorted(names, key=lambda name: (name.count("/"), name)):
        if not _INSTALLED.search(name.removeprefix(start)) and (real := repo.resolve(name)) not in seen:
            seen.add(real)
            found.append(name)
    return found


def _imported(repo: RepoFiles, importer: str, mention: str) -> str | None:
    """Return the file that a mention names, which may end a sentence or name a heading too."""
    path = mention.replace("\\ ", " ").partition("#")[0]
    for beside in (repo.resolve(importer) or importer, importer):
        for spelling in (path, path.rstrip(".,;:!?)")):
            name = repo.resolve(posixpath.join(posixpath.dirname(beside), spelling))
            if name and name in repo.names:
                return name
    return None


def _only_imports(repo: RepoFiles, name: str, text: str) -> bool:
    return not _IMPORT.sub("", text).strip() and all(_imported(repo, name, word) for word in _IMPORT.findall(text))


def _text(repo: RepoFiles, name: str) -> str:
    content = repo.read(name, LONGEST_FILE + 1) or b""
    text = content[:LONGEST_FILE].decode("utf-8-sig", errors="replace").replace("\r\n", "\n").strip()
    if "\0" in text:
        return NO_TEXT.format(name)
    return text + CUT if len(content) > LONGEST_FILE else text
