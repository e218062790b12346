"""Reading an email: its main headers, its text, and the names of its attachments."""

import codecs
import re
from email import message_from_bytes, policy
from email.headerregistry import BaseHeader, HeaderRegistry, UnstructuredHeader
from email.message import MIMEPart
from html.parser import HTMLParser
from pathlib import Path

from dispatcher.config.userfiles import MB
from dispatcher.features.intake.letter import Letter
from runner.errors import BadInput

MAIL_LIMIT = 25 * MB
# Parsing a header or broken HTML takes time that grows faster than its length, and a stranger chooses the length.
LONGEST_HEADER = 2000
LONGEST_HTML = 500_000
MOST_PARTS = 1000
SHOWN = ("From", "To", "Cc", "Date")


class _Headers(HeaderRegistry):
    """Addresses and dates stay as they were written, since the strict parsers raise on some that are in use."""

    def __init__(self) -> None:
        super().__init__()
        for name in SHOWN:
            self.map_to_type(name, UnstructuredHeader)  # type: ignore[arg-type]

    def __call__(self, name: str, value: object) -> BaseHeader:
        return super().__call__(name, str(value)[:LONGEST_HEADER])


class _HtmlText(HTMLParser):
    UNSEEN = ("script", "style", "title")
    BREAKS = ("p", "br", "div", "li", "tr", "blockquote", "h1", "h2", "h3", "h4")

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._unseen = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._unseen = tag in self.UNSEEN
        if tag in self.BREAKS:
            self.pieces.append("\n")
        elif tag in ("td", "th"):
            self.pieces.append(" ")
        if tag == "a" and (link := dict(attrs).get("href")):
            self.pieces.append(f"({link}) ")

    def handle_endtag(self, tag: str) -> None:
        self._unseen = False

    def handle_data(self, data: str) -> None:
        if not self._unseen:
            self.pieces.append(re.sub(r"\s+", " ", data))


def _text_of(part: MIMEPart) -> str:
    data = part.get_payload(decode=True)
    assert isinstance(data, bytes)
    text = data.decode(part.get_content_charset() or "utf-8", errors="replace")
    if part.get_content_subtype() != "html":
        return text
    parser = _HtmlText()
    # The space lets go of the last text. Closing the parser instead would scan again from every unclosed tag.
    parser.feed(text[:LONGEST_HTML] + " " * 40)
    return "\n".join(filter(None, map(str.strip, "".join(parser.pieces).split("\n"))))


def parse_mail(data: bytes, source: str | Path) -> Letter:
    if len(re.findall(rb"\n--[^\n]*+\n(?:\r?\n|[Cc][Oo])", data)) > MOST_PARTS:
        raise BadInput(f"{source} has more than {MOST_PARTS:,} parts. Save it without its attachments.")
    try:
        mail = message_from_bytes(
            data.removeprefix(codecs.BOM_UTF8).lstrip(), policy=policy.default.clone(header_factory=_Headers())
        )
        details = {name: str(mail.get(name, "")) for name in SHOWN}
        subject = str(mail.get("Subject", ""))
        body = mail.get_body(("plain", "html"))
        text = _text_of(body) if body is not None else ""
        if not text.strip() and (html := mail.get_body(("html",))) is not None:
            text = _text_of(html)
        forwarded = [part for part in mail.walk() if part.get_content_type() == "message/rfc822"]
        attached = [part.get_filename() or "" for part in mail.walk()] + ["a forwarded message"] * len(forwarded)
    except (LookupError, ValueError, AssertionError, RecursionError) as error:
        raise BadInput(f"{source} is no readable email ({error}). Save it again as an .eml file in UTF-8.") from error
    if not (details["From"] or subject):
        raise BadInput(f"{source} does not start with a From or Subject header. Save the whole email as an .eml file.")
    if not (subject.strip() or text.strip()):
        raise BadInput(f"{source} has neither a subject nor any text. `spawn --attach` takes its attachments.")
    return Letter("email", subject, text, details | {"Attachments, not included": ", ".join(filter(None, attached))})
