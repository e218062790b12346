"""Finding where a job's Python project is also installed, so that no such copy is run in place of the workspace."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from runner.contract.job import Repo

_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg")
_SOURCE_FOLDERS = ("src", "lib", "python")


@dataclass
class Copies:
    """The values are relative to the workspace."""

    modules: dict[Path, Path] = field(default_factory=dict)  # Installed packages and modules, each with its source.
    editable: dict[Path, Path] = field(default_factory=dict)  # Folders that an editable install points to.
    roots: list[Path] = field(default_factory=list)  # The folders from which all of them would be imported.


def find_copies(repo: Repo, workspace: Path, site_folders: Iterable[str]) -> Copies:
    """Call this before any command has run in the workspace."""
    copies, sites = Copies(), [Path(folder) for folder in site_folders]
    around = [Path(repo.folder), *Path(repo.folder).parents]
    names = {name: folder for folder in reversed(around) for name in _project_names(workspace / folder)}
    projects = [folder for folder in around if any((workspace / folder / name).is_file() for name in _MANIFESTS)]
    for name, source, is_editable in _installed_from_folders(sites):
        in_checkout = repo.path and source.resolve().is_relative_to(repo.path)
        folder = source.resolve().relative_to(str(repo.path)) if in_checkout else names.get(name)
        if folder is not None and is_editable:
            copies.editable[source] = folder
            copies.roots += [folder / name for name in _SOURCE_FOLDERS if (workspace / folder / name).is_dir()] or [
                folder
            ]
        elif folder is not None:
            projects.append(folder)
    for root in (folder / name for folder in dict.fromkeys(projects) for name in (*_SOURCE_FOLDERS, ".")):
        for site in sites:
            for installed, source in _twins(site, workspace / root):
                copies.modules.setdefault(installed, source.relative_to(workspace))
                copies.roots.append(root)
    copies.roots = list(dict.fromkeys(copies.roots))
    return copies


def _project_names(folder: Path) -> set[str]:
    manifests = (folder / name for name in _MANIFESTS if (folder / name).is_file())
    text = "\n".join(path.read_text(errors="replace") for path in manifests)
    return set(map(_normal, re.findall(r"""\bname\s*=\s*["']?([\w.-]+)""", text)))


def _installed_from_folders(sites: Iterable[Path]) -> Iterator[tuple[str, Path, bool]]:
    """Yield the name and source of each package that was installed from a folder, and whether it is editable."""
    for record in (path for site in sites for path in site.glob("*.dist-info/direct_url.json")):
        with suppress(OSError, ValueError, KeyError):
            origin = json.loads(record.read_bytes())
            name, source = _normal(record.parent.name.partition("-")[0]), unquote(urlsplit(origin["url"]).path)
            yield name, Path(source), bool(origin["dir_info"].get("editable"))


def _twins(site: Path, root: Path) -> Iterator[tuple[Path, Path]]:
    """Yield each package or module of the site folder whose source is in this folder of the workspace."""
    if root.is_symlink() or not root.is_dir():
        return
    for name in sorted(set(os.listdir(root)) & set(os.listdir(site))):
        installed, source = site / name, root / name
        if installed.is_symlink():
            continue
        if name.endswith(".py") and name != "__init__.py" and source.is_file():
            yield installed, source
        elif (source / "__init__.py").is_file() and (installed / "__init__.py").is_file():
            # A name alone proves nothing: an app's `alembic` folder is no copy of Alembic.
            files = [path.relative_to(installed) for path in installed.rglob("*.py")]
            if 2 * sum((source / path).is_file() for path in files) >= len(files):
                yield installed, source
        elif installed.is_dir() and not (installed / "__init__.py").exists():  # A namespace package.
            yield from _twins(installed, source)


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()
