"""Fetching one email over IMAP. The mailbox stays as it is, and the email unread."""

import base64
import imaplib
import os
import re
import ssl
from pathlib import Path

from dispatcher.config.disk import expand
from dispatcher.config.settings import Settings
from dispatcher.config.userfiles import MB
from dispatcher.features.intake.mail import MAIL_LIMIT
from runner.errors import BadInput, BranchrunError

PASSWORD = "BRANCHRUN_IMAP_PASSWORD"
BRIDGE_HOST, BRIDGE_PORT = "127.0.0.1", 1143
TIMEOUT = 30
EXPORT = (
    "In Bridge, choose Settings, Advanced settings, Export TLS certificates. "
    "Then set `imap_certificate` or BRANCHRUN_IMAP_CERTIFICATE to that cert.pem."
)


def address(settings: Settings, *, proton: bool) -> tuple[str, int, bool]:
    """Return the host, the port, and whether TLS begins with STARTTLS."""
    if proton:
        return BRIDGE_HOST, settings.imap_port or BRIDGE_PORT, settings.imap_security != "tls"
    if not settings.imap_host:
        raise BadInput(
            "--message-id needs a mail server. Set `imap_host` or BRANCHRUN_IMAP_HOST, or give an .eml file."
        )
    starttls = settings.imap_security == "starttls" if settings.imap_security else settings.imap_port == 143
    return settings.imap_host, settings.imap_port or (143 if starttls else 993), starttls


def fetch_mail(settings: Settings, project: Path, message_id: str, *, proton: bool) -> bytes:
    bare = message_id.strip().removeprefix("<").removesuffix(">")
    if not re.fullmatch(r"[!-~]{1,900}", bare):
        raise BadInput("That is no Message-ID. Copy it from the email's headers, such as <1a2b@mail.example>.")
    host, port, starttls = address(settings, proton=proton)
    user, password = settings.imap_user, os.environ.get(PASSWORD)
    if not (user and password):
        whose = " Proton Bridge shows both: its password is not your account's." if proton else ""
        raise BadInput(f"--message-id needs a login. Set `imap_user` or BRANCHRUN_IMAP_USER, and {PASSWORD}.{whose}")
    if proton and not settings.imap_certificate:  # Any user of this machine can listen on the Bridge's port.
        raise BadInput(f"Proton Bridge signs its own certificate, and no password is sent without that. {EXPORT}")
    context = _tls(settings.imap_certificate and project / expand(settings.imap_certificate))
    try:
        with (
            imaplib.IMAP4(host, port, TIMEOUT)
            if starttls
            else imaplib.IMAP4_SSL(host, port, ssl_context=context, timeout=TIMEOUT)
        ) as server:
            if starttls:
                server.starttls(context)
            _log_in(server, user, password)
            return _fetch(server, settings.imap_folder, f"<{bare}>")
    except (OSError, imaplib.IMAP4.error, UnicodeError) as error:
        # A failed handshake breaks the farewell too, and then that error comes out on top.
        cause: BaseException = error
        while not isinstance(cause, ssl.SSLError | BranchrunError) and cause.__context__:
            cause = cause.__context__
        if isinstance(cause, BranchrunError):
            raise cause from None
        if isinstance(cause, ssl.SSLCertVerificationError):
            mend = EXPORT if proton else "If the server has one of its own, save that and set `imap_certificate`."
            raise BranchrunError(
                f"The certificate of {host}:{port} is not trusted ({cause.verify_message}), so no password was sent. "
                + mend
            ) from error
        advice = "Check that Proton Bridge is running" if proton else "Check `imap_host`"
        raise BranchrunError(
            f"Cannot read mail from {host}:{port}: {cause}. {advice}, and check `imap_port` and `imap_security`."
        ) from error


def _tls(certificate: Path | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=certificate)
    except OSError as error:
        raise BadInput(f"Cannot read a certificate from {certificate}: {error}. Mend `imap_certificate`.") from error


def _log_in(server: imaplib.IMAP4, user: str, password: str) -> None:
    try:
        if re.fullmatch(r"[ -~]+", user + password):
            server.login(_quoted(user), password)
        else:  # LOGIN takes only ASCII.
            server.authenticate("PLAIN", lambda _: os.fsencode(f"\0{user}\0{password}"))
    except imaplib.IMAP4.abort:
        raise
    except imaplib.IMAP4.error:
        # Without the server's own words, which may repeat the command with its password.
        raise BranchrunError(
            f"The mail server refused the login of {user}. Check `imap_user` and {PASSWORD}."
        ) from None


def _fetch(server: imaplib.IMAP4, folder: str, message_id: str) -> bytes:
    if server.select(_quoted(_folder_name(folder)), readonly=True)[0] != "OK":
        raise BadInput(f"The mailbox has no folder {folder}. Mend `imap_folder`.")
    status, found = server.uid("SEARCH", "HEADER", "Message-ID", _quoted(message_id))
    uids = (found[0] or b"").split() if status == "OK" else []
    reply = server.uid("FETCH", uids[0].decode(), f"(BODY.PEEK[]<0.{MAIL_LIMIT + 1}>)")[1] if uids else []
    data: bytes | None = next((part[1] for part in reply if isinstance(part, tuple)), None)
    if data is None:
        raise BadInput(f"{folder} holds no email {message_id}. Check the id, or set `imap_folder`.")
    if len(data) > MAIL_LIMIT:
        raise BadInput(f"The email is over the limit of {MAIL_LIMIT // MB} MB. Save it without its attachments.")
    return data


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _folder_name(folder: str) -> str:
    """Spell the name in IMAP's own variant of UTF-7."""

    def encoded(match: re.Match[str]) -> str:
        return f"&{base64.b64encode(match[0].encode('utf-16-be'), b'+,').decode().rstrip('=')}-"

    return re.sub(r"[^ -~]+", encoded, folder.replace("&", "&-"))
