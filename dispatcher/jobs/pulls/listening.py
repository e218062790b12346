"""The state repo's `listening` branch: the repos whose labels start jobs, and what polls have already seen there.

The poll workflow has a new home each time, so the ETags that make an idle poll free are kept here too.
"""

import hashlib
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from pydantic import Field, ValidationError

from dispatcher.jobs.pulls.api import RepoApi
from dispatcher.state.editing import edit_branch
from dispatcher.state.substrates.base import Substrate
from runner.contract.base import Model
from runner.errors import BranchrunError
from runner.pages.comment import signed
from runner.store.branches import Update
from runner.store.jobs import LISTENING_BRANCH

MOST_TOKENS = 4
MOST_SAID = 2_000
THREADS = 4

ETags = dict[str, str]


class Seen(Model):
    """All that is only a cache: losing it costs requests, and at worst a comment that repeats a refusal."""

    # By token, since GitHub's ETags differ by who asks, and then by job or by repo.
    etags: dict[str, dict[str, ETags]] = Field(default_factory=dict)
    said: list[str] = Field(default_factory=list)


class Listening:
    """One file of the branch, for one kind of listener. The caller has just polled."""

    def __init__(self, substrate: Substrate, file: str) -> None:
        self._substrate, self._file = substrate, file
        self._seen = self._read()
        self._news: dict[str, tuple[str, ETags]] = {}

    def unchanged(self, apis: Mapping[str, RepoApi]) -> set[str]:
        """Return the keys for which GitHub has nothing new. It takes only conditional requests, which are free."""

        def is_quiet(key: str) -> bool:
            etags, rest = self._seen.etags.get(_token_of(apis[key]), {}).get(key), apis[key].rest
            with suppress(BranchrunError):  # The full look will meet it again, and say so.
                return bool(etags and all(rest.is_unchanged(path, etag) for path, etag in etags.items()))
            return False

        with ThreadPoolExecutor(THREADS) as pool:
            return {key for key, quiet in zip(apis, pool.map(is_quiet, apis), strict=True) if quiet}

    def note_quiet(self, key: str, api: RepoApi) -> None:
        """Note that nothing in what this API has read asks for anything."""
        self._news[key] = (_token_of(api), api.watched)

    def save(self, keys: set[str]) -> None:
        """Write what was noted, and forget all but these keys."""

        def change(seen: Seen) -> Seen:
            etags = {token: dict(known) for token, known in seen.etags.items()}
            for key, (token, watched) in self._news.items():
                etags[token] = etags.pop(token, {}) | {key: watched}
            kept = {token: {key: known[key] for key in known if key in keys} for token, known in etags.items()}
            return seen.model_copy(update={"etags": dict([pair for pair in kept.items() if pair[1]][-MOST_TOKENS:])})

        if self._news:
            self._edit("Note what was seen", change)

    def say_once(self, api: RepoApi, number: int, key: str, text: str) -> None:
        """Comment, unless any poll has done so under this key."""
        mark = hashlib.sha256(f"{api.name.lower()}#{number} {key}".encode()).hexdigest()[:16]

        def change(seen: Seen) -> Seen:
            return seen if mark in seen.said else seen.model_copy(update={"said": [*seen.said, mark][-MOST_SAID:]})

        if mark not in self._seen.said and self._edit("Note a comment", change):
            api.send("POST", f"/issues/{number}/comments", "comment", "Issues: write", body=signed(text, mark))

    def _read(self) -> Seen:
        branches = self._substrate.store.branches
        tip = branches.tips(LISTENING_BRANCH).get(LISTENING_BRANCH)
        with suppress(ValidationError):
            return Seen.model_validate_json(branches.read([tip], [self._file])[0].get(self._file, b"") if tip else b"")
        return Seen()

    def _edit(self, message: str, change: Callable[[Seen], Seen]) -> bool:
        def edit(tip: str | None) -> Update | None:
            new = change(old := self._read())
            if new == old:
                return None
            if not self._substrate.state_repo:  # A home's branches need their history, since a backup never forces.
                return Update(LISTENING_BRANCH, tip, message, {self._file: new.to_bytes()})
            files = self._substrate.store.branches.read([tip])[0] if tip else {}  # Each run would fetch a history.
            return Update(LISTENING_BRANCH, tip, message, files | {self._file: new.to_bytes()}, keep_history=False)

        return edit_branch(self._substrate, LISTENING_BRANCH, edit, is_fetched=True)


def _token_of(api: RepoApi) -> str:
    return hashlib.sha256(api.rest.access.token().encode()).hexdigest()[:8]
