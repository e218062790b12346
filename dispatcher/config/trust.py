"""Which files of a cloned project the user has agreed to.

Trust covers the risky values of one file. Editing a prompt keeps it; changing a command or an address does not.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path

from dispatcher.config.home import config_folder
from runner.errors import BadInput


def _marker(path: Path, risky: Mapping[str, object]) -> Path:
    content = json.dumps([str(path.absolute()), risky], sort_keys=True, default=str)
    return config_folder() / "trusted" / hashlib.sha256(content.encode()).hexdigest()


def is_trusted(path: Path, risky: Mapping[str, object]) -> bool:
    return not risky or _marker(path, risky).exists()


def was_ever_trusted(path: Path) -> bool:
    """Return whether the user has agreed to any version of this file."""
    markers = (config_folder() / "trusted").glob("*")
    return any(marker.read_bytes() == os.fsencode(f"{path.absolute()}\n") for marker in markers)


def require_trust(path: Path, risky: Mapping[str, object]) -> None:
    if not is_trusted(path, risky):
        raise BadInput(
            f"{path} sets {', '.join(f'`{name}`' for name in risky)}, which a project may do only once you trust it. "
            "Read the file, then run `branchrun kinds trust`."
        )


def grant(path: Path, risky: Mapping[str, object]) -> None:
    marker = _marker(path, risky)
    marker.parent.mkdir(parents=True, exist_ok=True)
    marker.write_text(f"{path.absolute()}\n")
