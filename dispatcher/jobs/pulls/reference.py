"""Issues and pull requests as people name them."""

import re
from urllib.parse import urlsplit

from dispatcher.config.settings import REPO_NAME
from runner.errors import BadInput

_REFERENCE = re.compile(
    r"(?:(?:https?://)?([^/\s]+)/)?([^/\s]+/[^/\s#]+)(?:#|/issues/|/pulls?/)([1-9][0-9]{0,8})([/?#].*)?", re.IGNORECASE
)


def locate(text: str, server_url: str) -> tuple[str, int] | None:
    """Return OWNER/NAME and the number, if the text is OWNER/NAME#N or such an address."""
    match = _REFERENCE.fullmatch(text.strip())
    if not (match and re.fullmatch(REPO_NAME, match[2])):
        return None
    host, named = urlsplit(server_url).netloc, (match[1] or "").rpartition("@")[2]
    if named and named.lower().removeprefix("www.") != host.lower():
        raise BadInput(f"That is on {named}, and your GitHub is {host}. Set GH_HOST and a token to use another.")
    return match[2], int(match[3])
