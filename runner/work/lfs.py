"""Git LFS without the git-lfs program: its pointers, a clone's store, and GitHub's server.

Trees hold a pointer for content that the repo already has. Content that is new travels in patches as it is.
"""

import hashlib
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from runner.errors import BranchrunError
from runner.git import authorization, git_as_user
from runner.work.lfs_filter import POINTER, pointer_text
from runner.work.trees import TreeEntry, Trees, as_names, names_in

if TYPE_CHECKING:
    import httpx2

_LONGEST_POINTER = 1024
_BATCH = 100  # GitHub's limit.
_MEDIA_TYPE = "application/vnd.git-lfs+json"


class Pointer(NamedTuple):
    oid: str
    size: int

    @classmethod
    def to(cls, content: bytes) -> Self:
        return cls(hashlib.sha256(content).hexdigest(), len(content))

    def to_bytes(self) -> bytes:
        return pointer_text(self.oid, self.size)

    def is_at(self, path: Path) -> bool:
        """Return whether this file has the content."""
        if not (path.is_file() and path.stat().st_size == self.size):
            return False
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == self.oid


def is_pointer_file(path: Path) -> bool:
    return path.stat().st_size <= _LONGEST_POINTER and bool(re.match(POINTER, path.read_bytes()))


def tracked(trees: Trees, tree: str, paths: Collection[str]) -> set[str]:
    """Return those of these paths that the tree's attributes give to LFS."""
    if not (paths and trees.holds(tree, b"filter=lfs", "*.gitattributes")):
        return set()
    trees.git("read-tree", tree)
    words = names_in(trees.git("check-attr", "--cached", "-z", "--stdin", "filter", input=as_names(paths)))
    return {path for path, value in zip(words[::3], words[2::3], strict=True) if value == "lfs"}


def pointers(trees: Trees, entries: Mapping[str, TreeEntry]) -> dict[str, Pointer]:
    """Return those of these files that are pointers."""
    files = {path: entry.blob for path, entry in entries.items() if entry.is_file}
    sizes = trees.sizes(files.values()) if files else {}
    small = trees.read_many(blob for blob, size in sizes.items() if size <= _LONGEST_POINTER)
    matches = {path: re.match(POINTER, small.get(blob, b"")) for path, blob in files.items()}
    return {path: Pointer(match[1].decode(), int(match[2])) for path, match in matches.items() if match}


def find_in_clone(clone: Path, wanted: Collection[tuple[str, Pointer]]) -> dict[Pointer, Path]:
    """Find the content of these files in a clone: in its store, or else checked out under that name."""
    if not wanted:
        return {}
    common = git_as_user(clone, "rev-parse", "--path-format=absolute", "--git-common-dir").stdout
    storage = git_as_user(clone, "config", "--default=lfs", "lfs.storage").stdout
    store = Path(os.fsdecode(common[:-1]), os.fsdecode(storage[:-1]), "objects")
    places = [(p, store / p.oid[:2] / p.oid[2:4] / p.oid) for _, p in wanted]
    places += [(pointer, clone / path) for path, pointer in wanted]
    found: dict[Pointer, Path] = {}
    for pointer, place in places:
        if pointer not in found and pointer.is_at(place):
            found[pointer] = place
    return found


class LfsServer:
    def __init__(self, repo_url: str, token: str | None) -> None:
        self._url = f"{repo_url.removesuffix('.git')}.git/info/lfs/objects/batch"
        self._headers = {"Accept": _MEDIA_TYPE, "Content-Type": _MEDIA_TYPE}
        if token:
            self._headers["Authorization"] = authorization(token)

    def download(self, wanted: Collection[Pointer], store: Path, check_stop: Callable[[], None]) -> None:
        """Save what the server has of these, each under its id."""
        draft = store / "draft"
        with _client() as client:
            for pointer, actions in self._ask(client, "download", wanted):
                if not (action := actions.get("download")):
                    continue
                with client.stream("GET", action["href"], headers=action.get("header")) as reply:
                    with draft.open("wb") as file:
                        for chunk in reply.raise_for_status().iter_bytes():
                            check_stop()
                            file.write(chunk)
                    if pointer.is_at(draft):
                        draft.rename(store / pointer.oid)

    def upload(self, contents: Mapping[Pointer, bytes]) -> None:
        with _client() as client:
            for pointer, actions in self._ask(client, "upload", contents):
                if action := actions.get("upload"):  # There is none for what the server has.
                    headers = {"Content-Type": "application/octet-stream", **action.get("header", {})}
                    client.put(action["href"], headers=headers, content=contents[pointer]).raise_for_status()
                if action := actions.get("verify"):
                    headers = {"Accept": _MEDIA_TYPE, "Content-Type": _MEDIA_TYPE, **action.get("header", {})}
                    client.post(action["href"], headers=headers, json=pointer._asdict()).raise_for_status()

    def _ask(
        self, client: "httpx2.Client", operation: str, wanted: Collection[Pointer]
    ) -> Iterator[tuple[Pointer, dict[str, Any]]]:
        ordered = sorted(wanted)
        for start in range(0, len(ordered), _BATCH):
            batch = {pointer.oid: pointer for pointer in ordered[start : start + _BATCH]}
            body = {"operation": operation, "transfers": ["basic"], "objects": [p._asdict() for p in batch.values()]}
            reply = client.post(self._url, headers=self._headers, json=body).raise_for_status()
            for item in reply.json()["objects"]:
                if operation == "upload" and "error" in item:
                    raise BranchrunError(f"the LFS server refused a file: {item['error'].get('message')}")
                yield batch[item["oid"]], item.get("actions") or {}


@contextmanager
def _client() -> Iterator["httpx2.Client"]:
    """Yield an HTTP client. Errors leave the address out, since a download's address is a credential."""
    import httpx2

    try:
        with httpx2.Client(follow_redirects=True, timeout=60) as client:
            yield client
    except httpx2.HTTPStatusError as error:
        raise BranchrunError(f"the LFS server answered {error.response.status_code}") from error
    except (httpx2.HTTPError, ValueError, KeyError) as error:
        raise BranchrunError(f"the LFS server gave no usable answer ({type(error).__name__})") from error
