"""Finding the values of secrets, also in the encodings that programs commonly print them in."""

import base64
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, Self
from urllib.parse import quote, quote_plus

from runner.contract.job import Job, Repo
from runner.contract.kind import Kind
from runner.contract.notify import NOTIFY_SECRET, split_urls
from runner.contract.providers import GITHUB_SECRETS, KNOWN_SECRETS

MASK = b"***"  # Shorter than any secret, so redacting never takes a text over its cap.

_BREAK = rb"(?:\r?\n|(?:\\r)?\\n)?"  # A line break, or one inside a JSON string.
_WRAPPED_LINE = re.compile(rb"[A-Za-z0-9+/_-]{60}\r?\n")

# An output limit can cut a secret anywhere. Its head then ends a text, and its tail starts one.
_AFTER_HEAD = (b'"', b'\\"', b"\n", b"\r", b"\\n", b"\\r", "…".encode(), b"...")
_BEFORE_TAIL = (b'"', b"\n", b"\\n")
_TELLING = 6  # So many of a secret's own characters, or half of them.
# A part that is one short word stays, so both halves of a short, word-like value can be readable.
_WORD = rb"[A-Za-z][a-z]{,6}|[A-Z]{,7}"
# What a secret shares with ordinary text: most of an address, a PEM's frame, JSON, and a prefix such as `sk-ant-`.
_COMMON_HEAD = (
    rb"[a-z][\w+.-]*://([^/:@]*:(?=.+@)|[^/@]*/(?=.{6}))?|-----BEGIN [^-]*-----\s*|\{\s*\"\w+\":\s*\"?"
    rb"|([a-z]{2,10}\d{,2}[-_]){1,3}(?=.{12})(?=.*[A-Z\d])|"
)
_COMMON_TAIL = rb"(?s)[a-z][\w+.-]*://.+(@.*)|.+?(\s*-----END [^-]*-----)|\{.+?((?:\":\s*\w+)?\W*)"


def is_redactable(value: str) -> bool:
    """Leave out values such as `1`, `true` or `staging`, which would wreck every log and withhold every patch."""
    value = value.strip()
    return len(value) >= 8 or (len(value) >= 6 and not value.isalpha())


def secret_names(kind: Kind | None, repo: Repo | None, environ: Mapping[str, str]) -> set[str]:
    """Return the variables whose values must stay out of a job's branch. With no kind, those that every job has."""
    names = {*KNOWN_SECRETS, *GITHUB_SECRETS, NOTIFY_SECRET}
    names.update(environ.get("BRANCHRUN_SECRET_NAMES", "").replace(",", " ").split())
    if kind:
        names.update(kind.secrets)
        names.update(spec.secret for spec in kind.providers if not isinstance(spec, str) and spec.secret)
    if repo and repo.secret:
        names.add(repo.secret)
    return names


class Redactor:
    def __init__(self, values: Iterable[str]) -> None:
        self._values = {os.fsencode(value.strip()) for value in values if is_redactable(value)}
        self._plain = {form for value in self._values for form in _plain_forms(value)}
        self._base64 = {form for value in self._values for form in _base64_forms(value)}
        self._of_lines = {value for value in self._values if b"\n" in value}
        self._first_lines = {value.partition(b"\n")[0] for value in self._of_lines}
        # No match is longer than this, line breaks included.
        self.reach = 2 * max(map(len, self._plain | self._base64), default=0)

    @classmethod
    def for_names(cls, names: Iterable[str], environ: Mapping[str, str], more: Iterable[str] = ()) -> Self:
        urls = split_urls(environ.get(NOTIFY_SECRET, ""))
        return cls([*(environ.get(name, "") for name in names), *urls, *more])

    @classmethod
    def for_job(cls, job: Job, environ: Mapping[str, str], more: Iterable[str] = ()) -> Self:
        return cls.for_names(secret_names(job.kind, job.repo, environ), environ, more)

    @classmethod
    def for_keys(cls, environ: Mapping[str, str]) -> Self:
        """Return a redactor for text that belongs to no job."""
        return cls.for_names(secret_names(None, None, environ), environ)

    @property
    def values(self) -> frozenset[str]:
        return frozenset(map(os.fsdecode, self._values))

    def without(self, is_public: Callable[[bytes], object]) -> Self:
        """Return a redactor of only the other values."""
        return type(self)(os.fsdecode(value) for value in self._values if not is_public(value))

    def holds_secret(self, data: bytes) -> bool:
        return any(self._matches(data))

    def shows_in_patch(self, patch: bytes) -> bool:
        """Search a patch's text, and its lines without their signs."""
        unsigned = patch.replace(b"\n+", b"\n").replace(b"\n-", b"\n").replace(b"\n ", b"\n")
        return self.holds_secret(patch) or self.holds_secret(unsigned)

    def text(self, text: str) -> str:
        return self.redact(text.encode(errors="replace")).decode(errors="replace")

    def json(self, value: Any) -> Any:
        """Return a copy of nested dicts and lists, with every key and value redacted."""
        if isinstance(value, dict):
            return {self.text(key): self.json(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.json(item) for item in value]
        if isinstance(value, int) and self.holds_secret(str(value).encode()):
            return MASK.decode()
        return self.text(value) if isinstance(value, str) else value

    def redact(self, data: bytes, start: int = 0, end: int | None = None) -> bytes:
        """Return `data[start:end]`, with the secrets masked that lie in it wholly or in part."""
        end = len(data) if end is None else end
        pieces = []
        for first, last in sorted([*self._matches(data), *self._halves(data)]):
            if first < end and last > start:
                pieces += [data[start:first], MASK] if first >= start else []
                start = last
        return b"".join([*pieces, data[start:end]])

    def settled(self, data: bytes) -> int:
        """Return how much of a stream can be published, since nothing that follows can make it part of a secret."""
        floor = max(0, len(data) - self.reach)
        end = data.rfind(b"\n") + 1
        while end > floor:
            line = data[data.rfind(b"\n", 0, end - 1) + 1 : end]
            if not (_WRAPPED_LINE.search(line[-62:]) or any(line in value for value in self._of_lines)):
                break
            end -= len(line)
        opened = [start for line in self._first_lines if (start := data.find(line, floor)) >= 0]
        return max(floor, min([end, *opened]))

    @cached_property
    def _stubs(self) -> list[tuple[bytes, bytes, bytes]]:
        return [stubs for value in self._values for stubs in _stubs_of(value)]

    def _halves(self, data: bytes) -> Iterator[tuple[int, int]]:
        """Yield the heads and tails of secrets. A log is published as it grows, so each is judged without the other."""
        for form, head, tail in self._stubs:
            if head not in data and tail not in data:
                continue
            for start in _places(head, data):
                end = start + _shared(form, data[start : start + len(form)])
                # The quote or the line break at the cut may happen to be the secret's next character.
                is_escaped = data.endswith(b"\\", 0, end - 1)
                for cut in range(end if is_escaped else max(end - 1, start + len(head)), end + 1):
                    is_cut = cut == len(data) or data.startswith(_AFTER_HEAD, cut)
                    if is_cut and not re.fullmatch(_WORD, data[start:cut]):
                        yield start, cut
                        break
            for last in _places(tail, data):
                end = last + len(tail)
                start = end - _shared(form[::-1], data[max(0, end - len(form)) : end][::-1])
                for cut in range(min(start + 1, last), start - 1, -1):
                    is_cut = cut == 0 or data.endswith(_BEFORE_TAIL, 0, cut)
                    if is_cut and not re.fullmatch(_WORD, data[cut:end]):
                        yield cut, end
                        break

    def _matches(self, data: bytes) -> Iterator[tuple[int, int]]:
        for form in self._plain | self._base64:
            yield from ((start, start + len(form)) for start in _places(form, data))
        if self._base64:
            # `base64` wraps its lines. The slow search for that is made only where it will find something.
            joined = data.replace(b"\\r", b"").replace(b"\\n", b"").translate(None, b"\r\n")
            for form in self._base64:
                if form in joined:
                    pattern = _BREAK.join(re.escape(bytes([byte])) for byte in form)
                    yield from (match.span() for match in re.finditer(pattern, data))


def _places(part: bytes, data: bytes) -> Iterator[int]:
    start = data.find(part)
    while start >= 0:
        yield start
        start = data.find(part, start + len(part))


def _shared(one: bytes, other: bytes) -> int:
    """Return the length of the start that both have."""
    differences = (at for at, (ours, theirs) in enumerate(zip(one, other, strict=False)) if ours != theirs)
    return next(differences, min(len(one), len(other)))


def _stubs_of(value: bytes) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Yield each form of a value, with its shortest head and its shortest tail that give some of it away."""
    head, tail = re.match(_COMMON_HEAD, value), re.fullmatch(_COMMON_TAIL, value)
    common_head = head.end() if head else 0
    common_tail = len(b"".join(tail.groups(b""))) if tail else 0
    own = len(value) - common_head - common_tail
    telling = min(_TELLING, (own + 1) // 2) if own > 0 else len(value)
    start, end = value[: common_head + telling], value[-common_tail - telling :]
    starts, ends = ({*_plain_forms(part), *_base64_forms(part)} for part in (start, end))
    for form in {*_plain_forms(value), *_base64_forms(value)}:
        first = max(len(start), *(_shared(form, each) for each in starts))
        last = max(len(end), *(_shared(form[::-1], each[::-1]) for each in ends))
        yield form, form[:first], form[-last:]


def _plain_forms(value: bytes) -> set[bytes]:
    text = os.fsdecode(value)
    escaped = {quote(value, safe=""), quote(value), quote(value, safe="!*'()"), quote_plus(value)}
    escaped |= {re.sub("%..", lambda match: match[0].lower(), form) for form in escaped}
    escaped |= {json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1], value.hex()}
    wide = text.encode("utf-16-le", errors="replace").removesuffix(b"\0")  # For ASCII, it finds both byte orders.
    return {value, wide, *map(os.fsencode, escaped)}


def _base64_forms(value: bytes) -> Iterator[bytes]:
    """Yield the three encodings that a value has inside a longer text, without what depends on its neighbours."""
    for shift, skipped in enumerate((0, 2, 3)):
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(bytes(shift) + value)[skipped : (shift + len(value)) * 4 // 3]
