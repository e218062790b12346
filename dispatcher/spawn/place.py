"""What the text of a --repo names."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from dispatcher.config.settings import REPO_NAME
from dispatcher.jobs.code.hosted import name_in_url
from dispatcher.jobs.pulls.reference import locate
from dispatcher.state.service import Service


class Folder(NamedTuple):
    path: Path
    ref: str


class OnGitHub(NamedTuple):
    name: str
    ref: str | None = None
    pull: int | None = None


def place_of(service: Service, given: str, start: Path) -> Folder | OnGitHub | None:
    """Return the folder that the text names from `start`, or else the repo on GitHub. Nothing is asked of that."""
    readings = [(given, ""), *((given[: at.start()], given[at.end() :]) for at in re.finditer("@", given))]
    for place, ref in readings:
        if os.path.isdir(folder := start / os.path.expanduser(place)):
            return Folder(folder, ref)
    if found := locate(given, service.access.server_url):
        return OnGitHub(found[0], pull=found[1])
    for place, ref in readings:
        if name := name_of(service, place):
            return OnGitHub(name, ref or None)
    return None


def name_of(service: Service, text: str) -> str | None:
    """Return OWNER/NAME, if the text is that or the repo's address."""
    return text.removesuffix(".git") if re.fullmatch(REPO_NAME, text) else name_in_url(text, service.access.host)
