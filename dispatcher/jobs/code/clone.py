"""The user's own clone, seen as their git sees it. Its index, objects and refs are only ever read."""

import os
import shutil
from collections.abc import Collection
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from dispatcher.config.addresses import name_in_url
from dispatcher.config.project import remotes_of
from dispatcher.config.userfiles import MB
from dispatcher.jobs.code.scratch_repo import ScratchRepo, open_scratch_repo
from runner.contract.filetypes import is_for_packages
from runner.errors import BadInput
from runner.git import git_as_user, lazy_fetch_settings
from runner.work.trees import TreeEntry, as_names, names_in, staged_in

# Checked before any file is read. The patch that comes of them has a smaller limit of its own.
MAX_UNCOMMITTED_BYTES = 200 * MB
_SIGNS_OF_A_VENV = ("pyvenv.cfg", "conda-meta")


def global_ignore_rules(folder: Path) -> tuple[str, ...]:
    """Return the rules of the user's own ignore file, as git finds it from this folder."""
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git/ignore")
    named = git_as_user(folder, "config", "--path", "core.excludesFile", check=False).stdout
    return _rules(folder / os.fsdecode(named[:-1]) if named else usual)


def _rules(path: Path) -> tuple[str, ...]:
    lines = path.read_text("utf-8-sig", "replace").split("\n") if path.is_file() else []
    return tuple(line for line in lines if line.strip() and not line.startswith("#"))


@dataclass(frozen=True)
class Clone:
    top: Path
    objects: Path
    index: Path
    exclude: Path
    algorithm: str
    folder: str  # The one from which it was found, relative to the top.

    @classmethod
    def around(cls, folder: Path) -> Self | None:
        """Return the checkout that holds this folder, if there is one."""
        if not folder.is_dir():
            return None
        places = ("--show-toplevel", "--git-path", "objects", "--git-path", "index", "--git-path", "info/exclude")
        facts = ("--show-object-format", "--show-prefix")
        done = git_as_user(folder, "rev-parse", "--path-format=absolute", *places, *facts, check=False)
        if b"not a git repository" in done.stderr or b"must be run in a work tree" in done.stderr:
            return None
        if done.returncode:
            raise BadInput(f"git cannot read {folder}: {done.stderr.decode(errors='replace').strip()}")
        top, objects, index, exclude, algorithm, prefix = os.fsdecode(done.stdout).split("\n")[:6]
        return cls(Path(top), Path(objects), Path(index), Path(exclude), algorithm, prefix.removesuffix("/"))

    def scratch_repo(self) -> AbstractContextManager[ScratchRepo]:
        return open_scratch_repo(self.algorithm, self.objects, lazy_fetch_settings(self.top))

    def ask(self, *args: str) -> str:
        """Return what git prints, which is nothing when it does not know."""
        return git_as_user(self.top, *args, check=False).stdout.decode(errors="replace").strip()

    def commit(self, ref: str) -> str | None:
        return self.ask("rev-parse", "--quiet", "--verify", "--end-of-options", f"{ref}^{{commit}}") or None

    def full_name(self, ref: str) -> str | None:
        """Return the full name of the branch that a ref stands for, if it stands for one."""
        full = self.ask("rev-parse", "--quiet", "--verify", "--symbolic-full-name", "--end-of-options", ref)
        return full if full.startswith(("refs/heads/", "refs/remotes/")) else None

    def branch(self, ref: str) -> str | None:
        """Return the branch that a ref stands for, by the name it has on any remote."""
        full = self.full_name(ref) or ""
        if full.startswith("refs/remotes/"):
            return full.split("/", 3)[-1]
        return full.removeprefix("refs/heads/") if full.startswith("refs/heads/") else None

    def remotes(self, host: str) -> dict[str, str]:
        """Return OWNER/NAME of each remote on this host, `origin` first."""
        return {remote: name for remote, url in remotes_of(self.top).items() if (name := name_in_url(url, host))}

    def pushed_ancestor(self, commit: str, remote: str) -> str | None:
        """Return the newest commit of this history that the remote had at the last fetch or push."""
        listed = git_as_user(self.top, "rev-list", "--boundary", commit, "--not", f"--remotes={remote}", "--").stdout
        if not listed:
            return commit
        pushed = [line[1:] for line in listed.decode().split() if line.startswith("-")]
        return self.ask("merge-base", commit, *pushed) if pushed else None

    def nearest_tag(self, commit: str) -> dict[str, str]:
        """Return the tag that `git describe --tags` would start from, with its commit."""
        name = self.ask("describe", "--tags", "--abbrev=0", commit)
        tagged = name and self.commit(f"refs/tags/{name}")
        return {name: tagged} if tagged else {}

    def ignore_rules(self) -> tuple[str, ...]:
        """Return the rules that are in no commit. The later ones win."""
        return (*global_ignore_rules(self.top), *_rules(self.exclude))

    def staged(self) -> dict[str, TreeEntry]:
        return staged_in(git_as_user(self.top, "ls-files", "--stage", "-z").stdout)

    def unwatched(self) -> set[str]:
        """Return the tracked files that git was told not to look at."""
        lines = names_in(git_as_user(self.top, "ls-files", "-v", "-z").stdout)
        return {line[2:] for line in lines if line[0] == "S" or line[0].islower()}

    def hidden(self, paths: Collection[str]) -> list[str]:
        """Return those of these files whose changes `git status` does not show."""
        return sorted({*self._ignored(paths), *self.unwatched().intersection(paths)})

    def changed_submodules(self) -> list[str]:
        """Return the submodules that have uncommitted work of their own."""
        if not (self.top / ".gitmodules").exists():
            return []
        status = git_as_user(self.top, "status", "--porcelain=v2", "-z", env={"GIT_OPTIONAL_LOCKS": "0"}).stdout
        lines = (line.split(" ", 8) for line in names_in(status) if line.startswith("1 "))
        return [words[8] for words in lines if words[2].startswith("S") and words[2][2:] != ".."]

    def installed_packages(self) -> list[str]:
        """Return the venvs and `node_modules` that git neither tracks nor ignores, and the links to such folders."""
        listing = git_as_user(self.top, "ls-files", "-z", "--others", "--directory", "--exclude-standard").stdout
        found, places = [], [name.removesuffix("/") for name in names_in(listing)]
        for place in places:
            path = self.top / place
            if is_for_packages(place) or any(os.path.lexists(path / sign) for sign in _SIGNS_OF_A_VENV):
                found += [place] if path.is_dir() or path.is_symlink() else []
            elif path.is_dir() and not path.is_symlink():
                with suppress(OSError):
                    places += [f"{place}/{entry.name}" for entry in os.scandir(path) if entry.is_dir()]
        # A venv may ignore all of itself.
        ignored = self._ignored(
            [*found, *(f"{place}/pyvenv.cfg" for place in found if not (self.top / place).is_symlink())]
        )
        return sorted({*found} - {name.removesuffix("/pyvenv.cfg") for name in ignored})

    def _ignored(self, paths: Collection[str]) -> list[str]:
        if not paths:
            return []
        return names_in(
            git_as_user(self.top, "check-ignore", "-z", "--stdin", input=as_names(paths), check=False).stdout
        )

    def snapshot(
        self,
        scratch: ScratchRepo,
        leave_out: Collection[Path],
        also: Collection[str] = (),
        skipped: Collection[str] = (),
    ) -> str:
        """Return the tree of all that is in the checkout and not ignored. Its new objects go to the scratch repo.

        The files in `also` are read whether or not they are ignored. `leave_out` are such as a home inside the
        checkout, which holds other jobs' prompts and answers. `skipped` are more, from the top, and may be links.
        """
        index = scratch.folder / "snapshot-index"
        with suppress(FileNotFoundError):
            shutil.copy2(self.index, index)  # With its time, by which git knows which files it must read again.
        env = {"GIT_INDEX_FILE": str(index), "GIT_OBJECT_DIRECTORY": str(scratch.folder / "objects")}

        def git(*args: str, paths: Collection[str] = ()) -> bytes:
            return git_as_user(self.top, *args, env=env, input=as_names(sorted(paths))).stdout

        forced = {path for path in also if self._is_file(path)}
        if forced and (unwatched := forced & self.unwatched()):
            for flag in ("--no-assume-unchanged", "--no-skip-worktree"):
                git("update-index", flag, "-z", "--stdin", paths=unwatched)
        inside = [path.relative_to(self.top) for path in map(Path.resolve, leave_out) if self.top in path.parents]
        wanted = [".", *(f":(exclude,literal){path}" for path in (*inside, *skipped))]
        names = names_in(git("ls-files", "-z", "--others", "--modified", "--exclude-standard", "--", *wanted))
        self._refuse_bulk(names)
        gone = names_in(git("diff-files", "-z", "--name-only", "--diff-filter=D"))
        git("update-index", "-z", "--force-remove", "--stdin", paths=gone)
        # Only a repo inside the repo is listed as a folder.
        files = {name for name in names if not name.endswith("/")} - set(gone)
        git("update-index", "-z", "--add", "--remove", "--replace", "--stdin", paths=files | forced)
        return git("write-tree", "--missing-ok").decode().strip()

    def _is_file(self, path: str) -> bool:
        """Return whether it is a file or a link. What lies behind a link is not part of the checkout."""
        place = self.top / path
        return place.parent.resolve() == place.parent and (place.is_symlink() or place.is_file())

    def _refuse_bulk(self, names: list[str]) -> None:
        sizes = {name: (self.top / name).lstat().st_size for name in names if os.path.lexists(self.top / name)}
        if sum(sizes.values()) > MAX_UNCOMMITTED_BYTES:
            raise BadInput(
                f"The uncommitted files in {self.top} pass {MAX_UNCOMMITTED_BYTES // MB} MB. The largest is "
                f"{max(sizes, key=sizes.__getitem__)}. List it in .gitignore, or commit it."
            )
