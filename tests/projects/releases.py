"""A fetched release, as its files would be in the project's git repo."""

import json
import shutil
import tarfile
from pathlib import Path, PurePosixPath

from tests.projects.catalog import Project
from tests.rig.layout import RELEASES
from tests.rig.tools import require

# What a build adds to an archive.
GENERATED = ("PKG-INFO", "*.egg-info/*", "_version.py", "*.pyc")
# Archives seldom ship their .gitignore.
IGNORED = ".venv/\n__pycache__/\n*.egg-info/\nbuild/\nnode_modules/\ncoverage/\n"


def unpack(project: Project, version: str, folder: Path) -> Path:
    suffix = "tgz" if project.registry == "npm" else "tar.gz"
    with tarfile.open(require(RELEASES / f"{project.name}-{version}.{suffix}")) as archive:
        for member in archive:
            name = PurePosixPath(member.name.partition("/")[2])
            if member.isfile() and not any(map(name.match, GENERATED)):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(archive.extractfile(member).read())
    if not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text(IGNORED)
    if project.registry == "npm":  # The unit tests need c8. The linter and the type tests would take hundreds more.
        update_manifest(folder, devDependencies={"c8": manifest(folder)["devDependencies"]["c8"]})
    return folder


def replace(name: str, release: Path, folder: Path) -> None:
    """Make one file or folder what it is in a release."""
    if (release / name).is_dir():
        shutil.rmtree(folder / name)
        shutil.copytree(release / name, folder / name)
    else:
        shutil.copy(release / name, folder / name)


def manifest(folder: Path) -> dict:
    return json.loads((folder / "package.json").read_text())


def update_manifest(folder: Path, **fields: object) -> None:
    (folder / "package.json").write_text(json.dumps(manifest(folder) | fields, indent=2) + "\n")
