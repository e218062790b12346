"""An email's text is read whole, or the email is refused with the cause."""

import pytest

from dispatcher.features.intake.mail import parse_mail
from runner.errors import BadInput

HEAD = "From: zoe@mail.example\nSubject: Help\n"


def part(kind, content, *headers):
    return "\n".join([f"Content-Type: {kind}", *headers, "", content])


def multi(kind, *parts):
    return part(f"multipart/{kind}; boundary={kind}", "".join(f"--{kind}\n{each}\n" for each in parts) + f"--{kind}--")


def parse(rest):
    return parse_mail((HEAD + rest).encode("latin-1"), "mail.eml")


BASE64 = "Content-Transfer-Encoding: BASE64 "
EMPTY, PICTURE = part("text/plain", " "), part("image/png", "AAAA", BASE64)
HTML = part("text/html", "<p>Fix it</p>")
READABLE = {
    "empty-plain": multi("alternative", EMPTY, HTML),
    "invisible-plain": multi("alternative", part("text/plain", "\xe2\x80\x8b"), multi("related", HTML, PICTURE)),
    "broken-plain": multi("alternative", part("text/plain", "\xff"), HTML),
    "around-a-picture": multi("mixed", EMPTY, part("text/plain", "Fix"), PICTURE, part("text/plain", "it")),
    "base64": part("text/plain", "Rml4 \nIGl0\n", BASE64),
    "quoted": part("text/plain", "Fix=20=\nit", "Content-Transfer-Encoding: quoted-printable"),
    "signed": multi("signed", part("text/plain", "Fix it"), part("application/pgp-signature", "x")),
    "beside-winmail": multi("mixed", part("text/plain", "Fix it"), part("application/ms-tnef", "x")),
    "large-picture": part("text/html", f'<img src="data:image/png;base64,{"A" * 600_000}">Fix it'),
}
UNREADABLE = {
    "unknown charset 'martian'": part("text/plain; charset=martian", "x"),
    "unknown charset 'punycode'": part("text/plain; charset=punycode", "x"),
    "not utf-8, as it claims": part("text/plain; charset=utf-8", "caf\xe9"),
    "names no other charset": "\ncaf\xe9",
    "binary data": "\nF\0i\0x\0",
    "base64 is broken": part("text/plain", "!!!!", BASE64),
    "cut short": part("text/plain", "Rml4I", BASE64),
    "unknown transfer encoding": part("text/plain", "x", "Content-Transfer-Encoding: rot13"),
    "encrypted with PGP": multi("mixed", multi("encrypted", PICTURE), part("text/plain", "A list's footer")),
    "with PGP": "\n-----BEGIN PGP MESSAGE-----\n\nhQEM\n-----END PGP MESSAGE-----",
    "S/MIME": part("application/pkcs7-mime; smime-type=enveloped-data", "AAAA", BASE64),
    "winmail.dat": multi("mixed", EMPTY, part("application/ms-tnef", "x")),
    "only an attachment .'a.pdf'": multi("mixed", EMPTY, part("application/pdf; name=a.pdf", "x")),
    "only an attachment .'text/rtf'": part("text/rtf", "x"),
    "only pictures": part("text/html", '<a href="https://a.example"><img src="cid:1"></a>&nbsp;'),
    "no text, only pictures": multi("mixed", part("text/plain", "[image: shot.png]"), PICTURE),
    "only a forwarded message": multi("mixed", EMPTY, part("message/rfc822", HEAD + "\nFix it")),
    "never closed": part("text/html", "<!-- Fix it"),
    "lack the boundary": part("multipart/mixed; boundary=a", "--b\n\nFix it"),
    "is no header": "of a folded line\n" + part("text/plain", "Rml4IGl0", BASE64),
    "500,000 characters of HTML": part("text/html", "<b></b>" * 80_000 + "Fix it"),
    "1,000 parts": multi("mixed", *["X: y\n\nx"] * 1001),
    "levels deep": "Content-Type: message/rfc822\n\n" * 5000,
    "10,000 headers": "X: y\n" * 10_001,
    "500,000 lines": "\r" * 500_001,
    "headers of its parts": multi("mixed", *(part(f"text/plain; a={n}{'x' * 1900}", "x") for n in range(60))),
}


@pytest.mark.parametrize("name", READABLE)
def test_the_text_is_found(name):
    assert parse(READABLE[name]).body.split() == ["Fix", "it"]


@pytest.mark.parametrize("cause", UNREADABLE)
def test_a_subject_does_not_stand_in_for_text_that_cannot_be_read(cause):
    with pytest.raises(BadInput, match=f"^mail.eml .*{cause}"):
        parse(UNREADABLE[cause])


def test_a_subject_may_be_all_that_was_written():
    letter = parse(multi("alternative", EMPTY, part("text/html", "<div><br></div>")))

    assert (letter.subject, letter.body) == ("Help", "")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (bytes.fromhex("d0cf11e0a1b11ae1"), "Outlook's .msg"),
        (b"From a@b Mon Jan  4 10:00:00 2027\nSubject: x\n\ny\n\n" * 2, "several emails"),
        (b"Subject: caf\xe9\n\n", "subject in a wrong or unknown charset"),
    ],
)
def test_what_is_not_one_readable_email(data, cause):
    with pytest.raises(BadInput, match=cause):
        parse_mail(data, "mail.eml")
