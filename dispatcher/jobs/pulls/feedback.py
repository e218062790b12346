"""What people and checks have said about a pull request, and what of that asks for a round. It is all pure."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

from runner.pages.comment import is_ours

_FENCE_OR_COMMAND = re.compile(r"(?ims)^ {0,3}(```|~~~).*?(?:^ {0,3}\1|\Z)|^\ufeff? {0,3}(/branchrun(?:[:,]|\s|\Z)\s*)")


def _command_in(text: str) -> re.Match[str] | None:
    return next((match for match in _FENCE_OR_COMMAND.finditer(text) if match[2]), None)


def is_command(text: str) -> bool:
    """Return whether a line starts with `/branchrun`. One that only quotes or names it asks for nothing."""
    return bool(_command_in(text)) and not is_ours(text)


class Words(NamedTuple):
    key: str  # Names it for good, whatever is edited.
    author: str
    by_writer: bool
    text: str
    asks_for_changes: bool = False  # It is a review that does, and its author has not approved since.

    @property
    def is_cue(self) -> bool:
        return self.by_writer and (self.asks_for_changes or is_command(self.text))

    @property
    def without_command(self) -> str:
        found = _command_in(self.text)
        return self.text[: found.start()] + self.text[found.end() :] if found else self.text


@dataclass(frozen=True)
class Discussion:
    """The comments at one place of the diff, which nobody has resolved."""

    path: str
    lines: str  # Such as "line 4", or empty for the whole file.
    hunk: str
    comments: tuple[Words, ...]


class Failure(NamedTuple):
    """A check that has failed on the pull request's head."""

    key: str
    name: str
    said: str = ""
    run_id: int | None = None  # Of Actions, which has the logs.


@dataclass(frozen=True)
class Feedback:
    remarks: tuple[Words, ...] = ()  # Reviews, and commands in the conversation.
    discussions: tuple[Discussion, ...] = ()
    failures: tuple[Failure, ...] = ()

    @property
    def words(self) -> list[Words]:
        return [*self.remarks, *(comment for each in self.discussions for comment in each.comments)]

    @property
    def keys(self) -> list[str]:
        return [*(words.key for words in self.words), *(failure.key for failure in self.failures)]

    def cues(self, answered: Collection[str]) -> list[str]:
        """Return the keys of all that starts a round by itself."""
        keys = [*(words.key for words in self.words if words.is_cue), *(failure.key for failure in self.failures)]
        return [key for key in keys if key not in answered]

    def for_user(self, answered: Collection[str]) -> "Feedback":
        """Return what is still open. A plain remark cannot be resolved, so it is open until a round has had it."""
        remarks = (words for words in self.remarks if words.asks_for_changes or words.key not in answered)
        return replace(self, remarks=tuple(remarks))

    def for_poll(self, answered: Collection[str]) -> "Feedback":
        """Return what is new from writers and checks. Others' words come along only where a writer has replied."""
        discussions = []
        for each in self.discussions:
            new = [at for at, words in enumerate(each.comments) if words.by_writer and words.key not in answered]
            if new:
                discussions.append(replace(each, comments=each.comments[: new[-1] + 1]))
        remarks = tuple(words for words in self.remarks if words.by_writer and words.key not in answered)
        return Feedback(remarks, tuple(discussions), tuple(each for each in self.failures if each.key not in answered))
