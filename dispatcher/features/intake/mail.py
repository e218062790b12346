"""Reading an email: its main headers, its text, and the names of its attachments."""

import codecs
import re
from email import message_from_bytes, policy
from email.errors import MissingHeaderBodySeparatorDefect
from email.headerregistry import BaseHeader, HeaderRegistry, UnstructuredHeader
from email.message import EmailMessage
from pathlib import Path
from typing import Any

from dispatcher.config.userfiles import MB
from dispatcher.features.intake.letter import Letter
from dispatcher.features.intake.mail_text import Unreadable, text_of
from runner.errors import BadInput

MAIL_LIMIT = 25 * MB
MOST_LINES = 500_000
MOST_PARTS = 1000
MOST_LEVELS = 15
MOST_HEADERS = 10_000
# Parsing a header takes time that grows faster than its length, and a stranger chooses the length.
LONGEST_HEADER = 2000
MOST_HEADER_TEXT = 100_000
SHOWN = ("From", "To", "Cc", "Date")
OUTLOOK_FILE = bytes.fromhex("d0cf11e0")
_MBOX_ENTRY = re.compile(rb"^From \S++ .{0,60}\d\d:\d\d.{0,40}\n[\w-]++:", re.MULTILINE)


class _Headers(HeaderRegistry):
    """Addresses and dates stay as they were written, since the strict parsers raise on some that are in use."""

    def __init__(self) -> None:
        super().__init__()
        self._parsed: dict[tuple[str, str], BaseHeader] = {}  # The package would parse a header at each look.
        self._length = 0
        for name in SHOWN:
            self.map_to_type(name, UnstructuredHeader)  # type: ignore[arg-type]

    def __call__(self, name: str, value: object) -> BaseHeader:
        key = name, str(value)[:LONGEST_HEADER]
        if key not in self._parsed:
            self._length += len(key[1])
            if self._length > MOST_HEADER_TEXT:
                raise Unreadable(f"has more than {MOST_HEADER_TEXT:,} characters in the headers of its parts")
            self._parsed[key] = super().__call__(*key)
        return self._parsed[key]


def _parse(data: bytes) -> EmailMessage:
    """Parse an email, and stop as soon as it passes a limit."""
    parts = headers = 0

    class Part(EmailMessage):
        level = 0

        def attach(self, payload: Any) -> None:
            nonlocal parts
            parts, payload.level = parts + 1, self.level + 1
            if parts > MOST_PARTS:
                raise Unreadable(f"has more than {MOST_PARTS:,} parts")
            if payload.level > MOST_LEVELS:
                raise Unreadable(f"is nested more than {MOST_LEVELS} levels deep")
            super().attach(payload)

        def set_raw(self, name: str, value: Any) -> None:
            nonlocal headers
            if (headers := headers + 1) > MOST_HEADERS:
                raise Unreadable(f"has more than {MOST_HEADERS:,} headers")
            super().set_raw(name, value)

    if data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n") > MOST_LINES:
        raise Unreadable(f"has more than {MOST_LINES:,} lines")
    return message_from_bytes(data, Part, policy=policy.default.clone(header_factory=_Headers()))


def parse_mail(data: bytes, source: str | Path) -> Letter:
    data = data.removeprefix(codecs.BOM_UTF8).lstrip()
    if data.startswith(OUTLOOK_FILE):
        raise BadInput(f"{source} is in Outlook's .msg format, or another of Office's. Save the email as an .eml file.")
    if data.startswith(b"From ") and _MBOX_ENTRY.search(data, 1):
        raise BadInput(f"{source} is a mailbox with several emails. Save one of them as an .eml file.")
    try:
        return _letter(_parse(data), source)
    except Unreadable as cause:
        raise BadInput(
            f"{source} {cause}. Nothing was started. Open it in your mail program, and save its text in UTF-8 as an "
            ".eml file: a `Subject:` line, an empty line, then the text."
        ) from cause
    except (LookupError, ValueError, AttributeError, TypeError, RecursionError) as error:  # From malformed headers.
        raise BadInput(f"{source} is no readable email ({error}). Save it again as an .eml file in UTF-8.") from error


def _letter(mail: EmailMessage, source: str | Path) -> Letter:
    details = {name: str(mail.get(name, "")) for name in SHOWN}
    subject = str(mail.get("Subject", ""))
    if not (details["From"] or subject):
        raise BadInput(f"{source} does not start with a From or Subject header. Save the whole email as an .eml file.")
    text = text_of(mail)
    has_stray_line = any(isinstance(defect, MissingHeaderBodySeparatorDefect) for defect in mail.defects)
    if has_stray_line and re.search(r"(?im)^Content-(Type|Transfer-Encoding):", text):
        raise Unreadable("is damaged: a line among its headers is no header")
    if not (text or subject.strip()):
        raise Unreadable("has neither a subject nor any text")
    if not text and "\ufffd" in subject:
        raise Unreadable("has no text, and a subject in a wrong or unknown charset")
    forwarded = [part for part in mail.walk() if part.get_content_type() == "message/rfc822"]
    attached = [part.get_filename() or "" for part in mail.walk()] + ["a forwarded message"] * len(forwarded)
    return Letter("email", subject, text, details | {"Attachments, not included": ", ".join(filter(None, attached))})
