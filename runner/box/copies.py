"""Finding where a job's Python project is also installed, so that no such copy is run in place of the workspace."""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from glob import glob
from itertools import product
from pathlib import Path
from urllib.parse import unquote, urlsplit

from runner.contract.filetypes import is_test_file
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
    names = {
        name: folder
        for folder in (*_packages(workspace), *reversed(around))
        for name in _project_names(workspace / folder)
    }
    installed_names = {_normal(path.name.partition("-")[0]) for site in sites for path in site.glob("*-info")}
    projects = [folder for folder in around if any((workspace / folder / name).is_file() for name in _MANIFESTS)]
    projects += [names[name] for name in sorted(names.keys() & installed_names)]
    for name, source, is_editable in _installed_from_folders(sites):
        in_checkout = repo.path and source.resolve().is_relative_to(repo.path)
        folder = source.resolve().relative_to(str(repo.path)) if in_checkout else names.get(name)
        if folder is not None and is_editable:
            copies.editable[source] = folder
            roots = [folder / name for name in _SOURCE_FOLDERS if (workspace / folder / name).is_dir()]
            copies.roots += roots or [folder]
        elif folder is not None:
            projects.append(folder)
    for folder in dict.fromkeys(projects):
        for root, site in product((folder / name for name in (*_SOURCE_FOLDERS, ".")), sites):
            for installed, source in _twins(site, workspace / root, names):
                copies.modules.setdefault(installed, source.relative_to(workspace))
                copies.roots.append(root)
    copies.roots = list(dict.fromkeys(copies.roots))
    return copies


def installed_from_files(site_folders: Iterable[str]) -> Iterator[str]:
    """Yield the modules and packages that were installed from this machine's files, and so may be private code."""
    for record in (path for site in site_folders for path in Path(site).glob("*.dist-info/direct_url.json")):
        with suppress(OSError, ValueError, KeyError):
            if json.loads(record.read_bytes())["url"].startswith("file:"):
                lines = record.with_name("RECORD").read_text().splitlines()
                names = {re.split("[/,]", line)[0] for line in lines} - {"..", ""}
                yield from (str(record.parents[1] / name) for name in names)


def _packages(workspace: Path) -> list[Path]:
    """Return the folders of a monorepo that hold a Python project."""
    found = (
        Path(path)
        for depth in (1, 2, 3)
        for name in _MANIFESTS
        for path in glob("*/" * depth + name, root_dir=workspace)
    )
    return [path.parent for path in found if not is_test_file(str(path))]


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


def _twins(site: Path, root: Path, own: Collection[str]) -> Iterator[tuple[Path, Path]]:
    """Yield each package or module of the site folder whose source is in this folder of the workspace.

    `own` are the names that the repo's projects give themselves.
    """
    if root.is_symlink() or not root.is_dir():
        return
    for name in sorted(set(os.listdir(root)) & set(os.listdir(site))):
        installed, source = site / name, root / name
        if installed.is_symlink():
            continue
        if name.endswith(".py") and name != "__init__.py" and source.is_file():
            yield installed, source
        elif installed.is_dir() and source.is_dir():
            files = [(source / path.relative_to(installed)).is_file() for path in installed.rglob("*.py")]
            if not (installed / "__init__.py").exists():  # A namespace, which other projects may share.
                yield from [(installed, source)] if files and all(files) else _twins(installed, source, own)
            # A folder's name alone proves nothing: an app's `alembic` is no copy of Alembic.
            elif (source / "__init__.py").is_file() and (2 * sum(files) >= len(files) or _normal(name) in own):
                yield installed, source


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()
