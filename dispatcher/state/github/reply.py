"""A request to GitHub and its reply, in one form for both clients."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from functools import cached_property
from typing import Any

from runner.pages.markdown import clip, printable

LONGEST_QUOTE = 500


def quote(text: str) -> str:
    """Make outside text fit into a message: one printable line of bounded length."""
    return clip(" ".join(printable(text).split()), LONGEST_QUOTE)


@dataclass(frozen=True)
class Request:
    method: str
    url: str
    action: str  # Completes "GitHub would not ...".
    permission: str  # The one that it needs, in case GitHub does not say.
    by_app: bool = False
    bare_status: int | None = None  # It succeeds too with this status, which has no body: 304, or a download's 302.


class NoReply(Exception):
    """The connection failed, perhaps after the request was sent."""


class Reply:
    def __init__(self, status: int, headers: Mapping[str, str], text: str) -> None:
        self.status = status
        self.headers = {name.lower(): value for name, value in headers.items()}
        self.text = text

    @cached_property
    def data(self) -> Any:
        """Return the body's JSON, or None if it has none."""
        try:
            return json.loads(self.text)
        except ValueError:
            return None

    @property
    def said(self) -> str:
        """Return GitHub's words on an error, with their details."""
        if not isinstance(self.data, dict):
            return ""
        errors = self.data.get("errors")
        details = errors if isinstance(errors, list) else [errors]
        return quote(" ".join(_detail(part) for part in [self.data.get("message"), *details] if part))

    @property
    def sent_at(self) -> float:
        """Return the time by GitHub's clock, or by this machine's if the reply has no date."""
        fields = parsedate_tz(self.headers.get("date", ""))
        return mktime_tz(fields) if fields else time.time()


def _detail(part: object) -> str:
    if isinstance(part, dict):
        return str(part.get("message") or f"{part.get('field', '')} {part.get('code', '')}")
    return str(part)
