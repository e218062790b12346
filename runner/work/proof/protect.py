"""Which changed files `--protect` covers."""

from collections.abc import Iterable, Sequence

from runner.contract.filetypes import covers
from runner.contract.job import Repo


def protected(paths: Iterable[str], globs: Sequence[str], repo: Repo) -> list[str]:
    """Return the paths that the globs protect. A glob starts at the job's folder or the root."""
    if repo.path:
        globs = [glob.removeprefix(repo.path) if glob.startswith(f"{repo.path}/") else glob for glob in globs]
    return [path for path in paths if any(covers(glob, path, ("", repo.folder)) for glob in globs)]
