"""Which changed files `--protect` covers."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from fnmatch import translate
from pathlib import PurePosixPath

from runner.contract.job import Repo


def protected(paths: Iterable[str], globs: Sequence[str], repo: Repo) -> list[str]:
    """Return the paths that the globs protect.

    A glob covers a file or a folder. It starts at the job's folder or the root, and with no slash at any depth.
    """
    if not globs:
        return []
    readings = {reading for glob in globs for reading in _readings(glob, repo)}
    readings |= {reading.replace("[", "[[]") for reading in readings}  # As in `app/[id].tsx`.
    pattern = re.compile("|".join(map(translate, readings)))
    return [path for path in paths if any(pattern.match(str(place)) for place in (path, *PurePosixPath(path).parents))]


def _readings(glob: str, repo: Repo) -> set[str]:
    if repo.path and glob.startswith(f"{repo.path}/"):
        glob = glob.removeprefix(repo.path)
    if "/" not in glob.rstrip("/") and glob.rstrip("/") not in (".", ".."):
        glob = f"**/{glob}"
    forms = {glob.lstrip("/"), glob.lstrip("/").replace("**/", "")}  # `**/` also stands for no folder at all.
    return {posixpath.normpath(posixpath.join(start, form)) for form in forms for start in ("", repo.folder)}
