"""The variable that holds the URLs of notifications. Each URL is a secret."""

import re

NOTIFY_SECRET = "BRANCHRUN_NOTIFY"


def split_urls(text: str) -> list[str]:
    """Split at line ends, and at commas or spaces that a scheme follows. Other commas belong to their URL."""
    parts = re.split(r"[\r\n]+|[\s,;]+(?=[A-Za-z][A-Za-z0-9+]*://)", text)
    return list(filter(None, (part.strip(" \t,") for part in parts)))
