"""One large branch of a state repo, of which only the tip and the paths that are asked for are downloaded."""

from collections.abc import Collection, Mapping, Sequence

from runner.store.branches import tree_entries
from runner.store.remote import FETCH, RemoteBranches, patiently


class SparseBranch(RemoteBranches):
    """It has a clone of its own, since git would take such a commit in the main one for a whole one.

    The caller holds the state repo's lock.
    """

    def __init__(self, main: RemoteBranches, branch: str) -> None:
        super().__init__(main.git_dir / "sparse.git", main._server_url, main.repo, main._token)
        self._branch = branch

    def refresh(self, *prefixes: str) -> None:
        refspec = f"+refs/heads/{self._branch}*:{self.namespace}{self._branch}*"
        (self.git_dir / "shallow.lock").unlink(missing_ok=True)  # Left by a git that was killed.

        def once() -> None:
            done = self.git(*FETCH, "--prune", "--depth=1", "--filter=tree:0", "origin", refspec, check=False)
            if done.returncode and (done.returncode, done.stderr) != (1, b""):  # That is how it finds no branch.
                self._unlock(done.stderr)
                raise self._explain(done.stderr, "read")

        patiently()(once)

    @property
    def tip(self) -> str | None:
        return self.tips(self._branch).get(self._branch)

    def find(self, paths: Collection[str]) -> dict[str, str]:
        """Return the object of each of these paths that exists. It takes a download for each level of folders."""
        if not (tip := self.tip):
            return {}
        found = {"": self._objects([tip])[0].split()[1].decode()}
        split = [path.split("/") for path in paths]
        for depth in range(max(map(len, split), default=0)):
            folders = list({"/".join(parts[:depth]) for parts in split if len(parts) > depth} & found.keys())
            for folder, names in zip(folders, self.folders([found[folder] for folder in folders]), strict=True):
                found |= {f"{folder}/{name}".lstrip("/"): target for name, target in names.items()}
        return {path: found[path] for path in paths if path in found}

    def folders(self, trees: Sequence[str]) -> list[dict[str, str]]:
        """Return what each of these trees holds, by name."""
        return [dict(tree_entries(tree, only_files=False)) for tree in self.contents(trees)]

    def contents(self, objects: Sequence[str]) -> list[bytes]:
        if not objects:
            return []
        present = self.git("cat-file", "--batch-all-objects", "--batch-check=%(objectname)").stdout.decode().split()
        if missing := set(objects) - set(present):
            patiently()(self.fetch, "--filter=tree:0", "--stdin", "origin", input="\n".join(missing).encode())
        return self._objects(objects)

    def _env(self) -> Mapping[str, str]:
        # For one missing tree, git would fetch all below it. With a window, a push reads the files that it replaces.
        # And a server that is told of a commit here takes all of its files to be here.
        settings = "'pack.window=0' 'fetch.negotiationAlgorithm=noop'"
        return {**super()._env(), "GIT_NO_LAZY_FETCH": "1", "GIT_CONFIG_PARAMETERS": settings}
