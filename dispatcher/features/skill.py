"""Installing the Agent Skill that ships with branchrun."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from dispatcher.config.disk import replace_file
from dispatcher.config.userfiles import read_text
from runner.errors import BadInput

SOURCE = Path(__file__).parents[1] / "shipped/skill/branchrun/SKILL.md"
# Ends an installed copy, so that an upgrade can tell an older version from the user's edit.
SEAL = "\n<!-- installed by branchrun, sha256 "


def usual_folders(for_project: bool) -> list[Path]:
    """Return the folders in which agents look for skills.

    claude has a folder of its own, and the other agents share one.
    """
    root = Path.cwd() if for_project else Path.home()
    claude = None if for_project else os.environ.get("CLAUDE_CONFIG_DIR")
    return [Path(claude or root / ".claude") / "skills", root / ".agents/skills"]


def install(folders: Sequence[Path], *, force: bool = False) -> list[Path]:
    paths = [folder.absolute() / SOURCE.parent.name / SOURCE.name for folder in folders]
    for path in paths:
        if path.exists() and not force and (text := read_text(path)) != _sealed(text.rpartition(SEAL)[0]):
            raise BadInput(f"{path} has been edited, or is another skill. Move it away, or add --force to replace it.")
    for path in paths:
        replace_file(path, _sealed(SOURCE.read_text("utf-8")).encode())
    return paths


def _sealed(text: str) -> str:
    return f"{text}{SEAL}{hashlib.sha256(text.encode()).hexdigest()[:16]} -->\n"
