"""Making the user's checkout, and installed copies of the project, lead to the workspace inside a sandbox.

Nothing is mounted from a path that the agent controls, since it could make that a link to any file of the user's.
"""

import os
import shutil
from collections.abc import Collection
from pathlib import Path

from runner.box.copies import find_copies, installed_from_files
from runner.box.layout import Layout
from runner.box.mounts import Mounts
from runner.contract.job import Job

_REDIRECT = '''\
"""Stands in for an installed copy of the project: the job's own files are imported instead."""
import importlib.util as _util, sys as _sys
_spec = _util.spec_from_file_location(__name__, {source!a})
_sys.modules[__name__] = _util.module_from_spec(_spec)
_spec.loader.exec_module(_sys.modules[__name__])
'''


class StandIns:
    def __init__(self, job: Job, layout: Layout, inside: Layout, mounts: Mounts) -> None:
        self.arguments: list[str] = []  # For bubblewrap, after those of the mounts.
        self._layout, self._inside = layout, inside
        self._folder = layout.root / "stand-ins"
        self._views: list[tuple[Path, Path, list[Path]]] = []
        if job.kept_from_code or (job.policy.is_open and not job.repo):
            mounts.hide(installed_from_files(mounts.site_folders()))
            return
        if not job.repo:
            return
        self._folder.mkdir(exist_ok=True)
        copies = find_copies(job.repo, layout.workspace, mounts.site_folders())
        checkout = {Path(job.repo.path): Path()} if job.repo.path and job.substrate == "local" else {}
        for place, source in (checkout | copies.editable).items():
            self._add_view(mounts, place, source)
        for installed, source in copies.modules.items():
            self._redirect(installed, inside.workspace / source)

    def refresh(self) -> None:
        """Call this before each command, since the workspace may have other files by then."""
        for view, source, mounted in self._views:
            shutil.rmtree(view)
            view.mkdir()
            self._link(view, source, mounted)

    def _add_view(self, mounts: Mounts, place: Path, source: Path) -> None:
        """Show part of the workspace at this place.

        A view is a folder of links, and not the workspace itself, so that a venv inside the checkout can stay.
        """
        view, files = self._folder / f"view-{len(self._views)}", self._layout.workspace / source
        mounted = mounts.cover(str(place), str(view), lambda name: os.path.lexists(files / name))
        if mounted is not None:
            view.mkdir(exist_ok=True)
            self._views.append((view, source, [source / name for name in mounted]))

    def _link(self, view: Path, source: Path, mounted: Collection[Path]) -> None:
        files = self._layout.workspace / source
        if os.path.realpath(files) != str(files) or not os.access(files, os.R_OK) or not files.is_dir():
            return
        for name in os.listdir(files):
            if source / name in mounted:
                continue
            if any(path.is_relative_to(source / name) for path in mounted):
                (view / name).mkdir()
                self._link(view / name, source / name, mounted)
            else:
                (view / name).symlink_to(self._inside.workspace / source / name)

    def _redirect(self, installed: Path, source: Path) -> None:
        text = _REDIRECT.format(source=str(source))
        if installed.is_dir():
            self.arguments += ["--tmpfs", str(installed)]
            installed, text = installed / "__init__.py", _REDIRECT.format(source=str(source / "__init__.py"))
            if not installed.exists():  # A namespace package.
                text = f"__path__ = [{str(source)!a}]\n"
        module = self._folder / f"module-{len(self.arguments)}.py"
        module.write_text(text)
        self.arguments += ["--ro-bind", str(module), str(installed)]
