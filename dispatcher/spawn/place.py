"""What the text of a --repo names."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from dispatcher.config.addresses import Address, is_url, parse_address
from dispatcher.state.service import Service
from runner.errors import BadInput


class Folder(NamedTuple):
    path: Path
    ref: str


def place_of(service: Service, given: str, start: Path) -> Folder | Address | None:
    """Return the folder that the text names from `start`, or else the repo on GitHub. Nothing is asked of that."""
    readings = [(given, ""), *((given[: at.start()], given[at.end() :]) for at in re.finditer("@", given))]
    for place, ref in () if is_url(given) else readings:
        if os.path.isdir(folder := start / os.path.expanduser(place)):
            return Folder(folder, ref)
    address = parse_address(given, service.access.server_url)
    if address and address.unclear:
        name, number = address.name, address.number or "N"
        raise BadInput(
            f"The page {address.unclear[:100]} of {name} does not say which code to start from. "
            f"Write {name}, {name}@REF for a branch, tag or commit, or {name}#{number} for a pull request."
        )
    return address
