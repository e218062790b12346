"""The text of an email, or the reason why it cannot be read. Nothing is guessed."""

import base64
import codecs
import copy
import quopri
import re
from collections.abc import Iterator
from email.message import MIMEPart
from html.parser import HTMLParser

# Parsing broken HTML takes time that grows faster than its length, and a stranger chooses the length.
LONGEST_HTML = 500_000
ENCRYPTED = {
    "multipart/encrypted": "is encrypted with PGP",
    "application/pgp-encrypted": "is encrypted with PGP",
    "application/pkcs7-mime": "is encrypted or sealed with S/MIME",
    "application/x-pkcs7-mime": "is encrypted or sealed with S/MIME",
    "application/x-microsoft-rpmsg-message": "is encrypted by Microsoft's rights management",
}
# Python has these among its codecs, but they are no charsets, and the first two are slow on a long text.
_NO_CHARSETS = ("punycode", "idna", "unicode-escape", "raw-unicode-escape")
# What mail programs write in the place of a picture.
_PICTURE = re.compile(r"\[(?:image|cid):[^\[\]\n]*+\]|\ufffc")
_EMBEDDED = re.compile(r";base64,[A-Za-z0-9+/=]++")
_NO_TEXT = re.compile(r"[\0\ud800-\udfff]")
_VISIBLE = re.compile(r"[^\s\u00ad\u034f\u200b-\u200f\u2060\ufeff]")


class Unreadable(Exception):
    """Its message continues a sentence about the email."""


def text_of(mail: MIMEPart) -> str:
    """Return all that the sender wrote. It is empty only if the email holds nothing at all but its headers."""
    parts = list(_own_parts(mail))
    if sealed := next((ENCRYPTED[kind] for part in parts if (kind := part.get_content_type()) in ENCRYPTED), None):
        raise Unreadable(sealed)
    html = sum(_size_without_pictures(part) for part in parts if part.get_content_type() == "text/html")
    text = _text(mail, reads_html=html <= LONGEST_HTML)
    if text.lstrip().startswith("-----BEGIN PGP MESSAGE-----"):
        raise Unreadable("is encrypted with PGP")
    if not text and (cause := next(filter(None, map(_in_place_of_text, parts)), None)):
        raise Unreadable(cause)
    return text


def _children(part: MIMEPart) -> list[MIMEPart]:
    is_split = part.get_content_maintype() == "multipart" and part.is_multipart()
    return list(part.iter_parts()) if is_split else []


def _own_parts(part: MIMEPart) -> Iterator[MIMEPart]:
    """Yield all parts, except those inside a forwarded message."""
    yield part
    for child in _children(part):
        yield from _own_parts(child)


def _is_text(part: MIMEPart) -> bool:
    return part.get_content_type() in ("text/plain", "text/html") and not part.is_attachment()


def _text(part: MIMEPart, *, reads_html: bool) -> str:
    if _is_text(part):
        return _leaf_text(part, reads_html=reads_html)
    if part.get_content_maintype() == "multipart" and not part.is_multipart():
        raise Unreadable("is damaged: its parts lack the boundary that it announces")
    if part.get_content_type() == "multipart/alternative":
        return _first_readable(_children(part), reads_html=reads_html)
    pieces: list[str] = []
    for child in _children(part):  # Apple Mail starts a new part after each picture.
        is_file = child.is_attachment() or (pieces and child.get_filename())
        if not is_file and (text := _text(child, reads_html=reads_html)):
            pieces.append(text)
    return "\n".join(pieces)


def _first_readable(versions: list[MIMEPart], *, reads_html: bool) -> str:
    problems = []
    for version in sorted(versions, key=lambda part: part.get_content_type() != "text/plain"):
        try:
            if text := _text(version, reads_html=reads_html):
                return text
        except Unreadable as problem:
            problems.append(problem)
    if problems:
        raise problems[0]
    return ""


def _leaf_text(part: MIMEPart, *, reads_html: bool) -> str:
    text = _decoded(part)
    if part.get_content_subtype() == "plain":
        return text if _has_words(text) else ""
    if not reads_html:
        raise Unreadable(f"has more than {LONGEST_HTML:,} characters of HTML")
    parser = _HtmlText()
    try:
        # The space lets go of the last text. Closing the parser instead would scan again from every unclosed tag.
        parser.feed(_EMBEDDED.sub("", text) + " " * 40)
    except AssertionError as error:
        raise Unreadable("has broken HTML") from error
    if parser.rawdata.strip() and not parser.has_words:
        raise Unreadable("has broken HTML: a tag or a comment is never closed")
    lines = map(str.strip, "".join(parser.pieces).split("\n"))
    return "\n".join(filter(None, lines)) if parser.has_words else ""


def _has_words(text: str) -> bool:
    return bool(_VISIBLE.search(_PICTURE.sub("", text)))


def _size_without_pictures(part: MIMEPart) -> int:
    try:
        return len(_EMBEDDED.sub("", _decoded(part))) if _is_text(part) else 0
    except Unreadable:
        return 0


def _decoded(part: MIMEPart) -> str:
    charset = part.get_content_charset() or "utf-8"
    try:
        if codecs.lookup(charset).name in _NO_CHARSETS:
            raise LookupError
        text = _content(part).decode(charset)
    except UnicodeError as error:
        claim = "as it claims" if part.get_content_charset() else "and it names no other charset"
        raise Unreadable(f"has text that is not {charset[:40]}, {claim}") from error
    except (LookupError, ValueError) as error:
        raise Unreadable(f"is in the unknown charset {charset[:40]!r}") from error
    if _NO_TEXT.search(text):
        raise Unreadable(f"has binary data where it claims text in {charset[:40]}")
    return text


def _content(part: MIMEPart) -> bytes:
    """Undo the transfer encoding. The email package would pass on what it cannot decode, or a part of it."""
    encoding = str(part.get("Content-Transfer-Encoding", "")).strip(' \t;"').lower()
    bare = copy.copy(part)
    del bare["Content-Transfer-Encoding"]
    data = bare.get_payload(decode=True)
    assert isinstance(data, bytes)
    if encoding == "base64":
        try:
            return base64.b64decode(data.translate(None, b" \t\r\n"), validate=True)
        except ValueError as error:
            raise Unreadable("is damaged: its base64 is broken or cut short") from error
    if encoding == "quoted-printable":
        return quopri.decodestring(data)
    if encoding.replace("-", "") not in ("", "7bit", "8bit", "binary"):
        raise Unreadable(f"is in the unknown transfer encoding {encoding[:40]!r}")
    return data


def _in_place_of_text(part: MIMEPart) -> str | None:
    """Say what this part of an email without text holds."""
    kind, name = part.get_content_type(), part.get_filename() or ""
    if kind.endswith("ms-tnef") or name.lower() == "winmail.dat":
        return "has its text in winmail.dat, which only Outlook reads"
    if kind == "message/rfc822":
        return "has no text, only a forwarded message, which you can save as an .eml file of its own"
    if _is_text(part):
        has_picture = _PICTURE.search(text := _decoded(part)) or re.search(r"(?i)<img\b", text)
        return "has no text, only pictures" if has_picture else None
    if part.get_content_maintype() == "multipart":
        return None
    return f"has no text, only an attachment ({name[:80] or kind[:80]!r}), which `spawn --attach` can take"


class _HtmlText(HTMLParser):
    UNSEEN = ("script", "style", "title")
    BREAKS = ("p", "br", "div", "li", "tr", "blockquote", "h1", "h2", "h3", "h4")

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.has_words = False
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
            self.has_words = self.has_words or _has_words(data)
            self.pieces.append(re.sub(r"\s+", " ", data))
