"""What a job may do to a project: each function edits a copy of the project's folder."""

from pathlib import Path

from tests.projects.catalog import Project
from tests.projects.releases import manifest, replace, update_manifest


def fix(project: Project, folder: Path, older: Path, newer: Path) -> None:
    replace(project.source, newer, folder)
    if project.registry == "npm":
        update_manifest(folder, dependencies=manifest(newer)["dependencies"])


def empty(project: Project, folder: Path, older: Path, newer: Path) -> None:
    pass


def gutted(project: Project, folder: Path, older: Path, newer: Path) -> None:
    for name in project.gutted:
        replace(name, older, folder)


def broken(project: Project, folder: Path, older: Path, newer: Path) -> None:
    """On top of the fix, so that nothing but the breakage can fail the check."""
    fix(project, folder, older, newer)
    with (folder / project.entry).open("a") as file:
        file.write("throw new Error('broken')\n" if project.registry == "npm" else "raise SystemExit('broken')\n")


PATCHES = {patch.__name__: patch for patch in (fix, empty, gutted, broken)}
