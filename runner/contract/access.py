"""Which requests a preset's rules allow. A rule is a method and a path, such as `GET /pages/**`."""

import re
from collections.abc import Collection, Iterable
from urllib.parse import unquote

READING_METHODS = ("GET", "HEAD", "OPTIONS")
ANY_PATH = "/**"
READING = tuple(f"{method} {ANY_PATH}" for method in READING_METHODS)
EVERYTHING = f"* {ANY_PATH}"

_WILDCARDS = {"/**/": "/(.*/)?", "**": ".*", "*": "[^/]*"}
_DOT_SEGMENT = re.compile(r"/\.\.?([/;?#\0- ]|$)")
_MAX_DECODINGS = 3


def spelled(rule: str) -> str:
    """Return a rule with its method in capitals and with a path. Raise ValueError for one that is none."""
    parts = re.fullmatch(r"([A-Za-z]+|\*)(?:\s+(/[^\s?#]*|\*\*))?", rule.strip())
    if not parts:
        raise ValueError(f"`{rule}` is not a method and a path with no query. Write it like `GET /pages/**`")
    path = parts[2] if parts[2] not in (None, "**") else ANY_PATH
    return f"{parts[1].upper()} {path}"


def permits(rules: Iterable[str], method: str, path: str) -> bool:
    return any(allowed in ("*", method) and _matches(pattern, path) for allowed, pattern in map(str.split, rules))


def common(ours: Collection[str], theirs: Collection[str]) -> tuple[str, ...]:
    """Return rules that allow only what both lists do. Paths that merely overlap are left out."""
    rules = []
    for our_method, our_path in map(str.split, ours):
        for their_method, their_path in map(str.split, theirs):
            method = their_method if our_method == "*" else our_method
            path = their_path if _covers(our_path, their_path) else our_path
            if their_method in ("*", method) and _covers(their_path, path):
                rules.append(f"{method} {path}")
    return tuple(dict.fromkeys(rules))


def _covers(wide: str, narrow: str) -> bool:
    return wide == narrow or (wide.endswith("**") and narrow.startswith(wide.rstrip("*")))


def _matches(pattern: str, path: str) -> bool:
    """Match a path both as it was sent and as a server may read it."""
    if pattern == ANY_PATH:
        return True
    decoded = _decoded(path)
    if _DOT_SEGMENT.search(decoded):
        return False
    return _fits(_capital_escapes(pattern), _capital_escapes(path)) and _fits(_decoded(pattern), decoded)


def _fits(pattern: str, path: str) -> bool:
    parts = re.split(r"(/\*\*/|\*\*|\*)", pattern)
    return bool(re.fullmatch("".join(_WILDCARDS.get(part) or re.escape(part) for part in parts), path, re.DOTALL))


def _decoded(path: str) -> str:
    for _ in range(_MAX_DECODINGS):  # Each server on the way may decode it once.
        path = unquote(path)
    return path.replace("\\", "/")


def _capital_escapes(path: str) -> str:
    return re.sub("%..", lambda escape: escape[0].upper(), path)
