"""The files in which a repo tells an agent CLI to run programs, such as hooks and MCP servers."""

from pathlib import Path


def trusted_files(top: Path) -> dict[str, str]:
    """Return what `Repo.trusted` records for this checkout."""
    return {}
