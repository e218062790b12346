"""Reading what a repo says about its environment, from the code that the user sends."""

import os
import posixpath
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from dispatcher.config.environment import environment_of, grant
from dispatcher.config.project import SETTINGS, Project, name_at
from dispatcher.config.settings import project_fields, project_file
from dispatcher.config.userfiles import MB, decode, parse_yaml
from dispatcher.jobs.code.clone import Clone
from dispatcher.jobs.code.hosted import Hosted
from dispatcher.jobs.code.pages import shown_at
from dispatcher.spawn.place import Folder, place_of
from dispatcher.state.service import Service
from runner.contract.environment import Environment
from runner.errors import BadInput
from runner.work.trees import TreeEntry, Trees

_LARGEST_MANIFEST = 5 * MB


def in_checkout(top: Path, folder: str) -> Environment:
    """Return what the settings say as they are on disk, where they may be ignored or uncommitted."""
    return environment_of({each: project_file(top / each) for each in _way_down(folder)}, folder)


def of_tree(trees: Trees, tree: str, folder: str, *, name: str, checkout: Path | None = None) -> Environment:
    """Return what the tree's settings say, or the checkout's, with what is inferred from the tree."""
    entries = trees.entries(tree)

    @cache
    def read(path: str) -> bytes:
        entry = entries.get(path)
        content = trees.read(entry) if entry and entry.is_file else b""
        return content if len(content) <= _LARGEST_MANIFEST else b""

    if checkout:
        found = in_checkout(checkout, folder)
    else:
        found = environment_of({each: _settings(trees, entries, each, name) for each in _way_down(folder)}, folder)
    # A name that is not UTF-8 could not be recorded in a command.
    from dispatcher.spawn.inference import infer

    inferred = infer({path for path in entries if path.isprintable()}, read, folder)
    more = {"inferred_setup": inferred.setup, "inferred_gist": inferred.gist, "suggested_check": inferred.check}
    return found.model_copy(update=more)


def on_github(hosted: Hosted, commit: str, folder: str) -> Environment:
    with hosted.glance(commit) as trees:
        return of_tree(trees, commit, folder, name=f"{hosted.name}@{commit[:12]}")


def trust_environment(service: Service, repo: str | None) -> dict[Path, dict[str, Any]]:
    """Trust that of a job's --repo, or of the project around the command. Return what is new, by its file."""
    named = place_of(service, (repo or ".").strip(), service.folder)
    if isinstance(named, Folder):
        start, ref = named
        project = Project(start)
        folder = project.folders[0].relative_to(project.top).as_posix() if project.folders[1:] else ""
        name, place = project.name, project.top
        found = _at_ref(start, ref) if ref else in_checkout(project.top, folder)
    else:
        if not named or named.number:
            raise BadInput("--repo takes a folder or OWNER/NAME, either with @REF, or the address of a branch.")
        hosted = Hosted.of(service, named.name)
        commit, _, folder = shown_at(hosted, named)
        name, place = str(name_at(f"{hosted.server_url}/{named.name}")), Path(named.name)
        found = on_github(hosted, commit, folder) if commit else Environment()
    new = grant(name, found)
    return {place / SETTINGS: new} if new else {}


def _at_ref(start: Path, ref: str) -> Environment:
    if not ((clone := Clone.around(start)) and (commit := clone.commit(ref))):
        raise BadInput(f"{start} has no branch, tag or commit {ref}. Fetch it, or check the spelling.")
    with clone.scratch_repo() as scratch:
        return of_tree(scratch, commit, clone.folder, name=f"{clone.top}@{ref}")


def _way_down(folder: str) -> Iterable[str]:
    parts = folder.split("/") if folder else []
    return ("/".join(parts[:length]) for length in range(len(parts) + 1))


def _settings(trees: Trees, entries: Mapping[str, TreeEntry], folder: str, name: str) -> dict[str, Any]:
    path = posixpath.join(folder, SETTINGS)
    source = f"{path} in {name}"
    if path not in entries:
        if (misnamed := f"{os.path.splitext(path)[0]}.yml") in entries:
            raise BadInput(f"{misnamed} in {name} would not be read. Rename it to {posixpath.basename(path)}.")
        return {}
    if not entries[path].is_file or len(content := trees.read(entries[path])) > MB:
        raise BadInput(f"{source} is no plain file of at most 1 MB. Make it one.")
    return project_fields(parse_yaml(decode(content, source), source), source)
