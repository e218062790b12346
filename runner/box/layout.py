"""The folders of a box, and the variables that every command in it gets."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from runner.box.equipment import JAVA_OPTIONS, Equipment
from runner.box.mounts import toolchain_variables
from runner.box.trust import TRUST_VARIABLES
from runner.box.variables import INPUT_VARIABLE, OUTPUT_VARIABLES
from runner.contract.files import ATTACHMENTS
from runner.contract.job import Job

_GIT_CONFIG = "[user]\n\tname = branchrun\n\temail = agent@branchrun.invalid\n"
_REFUSAL = """#!/bin/sh
echo "branchrun: refusing to recurse: job $BRANCHRUN_JOB_ID may not start jobs. Do the work in this job." >&2
exit 3
"""


@dataclass(frozen=True)
class Layout:
    root: Path

    @property
    def workspace(self) -> Path:
        return self.root / "workspace"

    @property
    def home(self) -> Path:
        return self.root / "home"

    @property
    def first_home(self) -> Path:
        """What each new home starts with. No sandbox shows it."""
        return self.root / "first-home"

    @property
    def output(self) -> Path:
        return self.root / "output"

    @property
    def inputs(self) -> Path:
        return self.root / "inputs"

    @property
    def attachments(self) -> Path:
        return self.inputs / ATTACHMENTS

    @property
    def bin(self) -> Path:
        return self.inputs / "bin"

    @property
    def certificates(self) -> Path:
        return self.inputs / "certificates"

    @property
    def mirror(self) -> Path:
        """The runner's git folder, from which the workspace's own reads its history."""
        return self.root / "mirror.git"

    @property
    def install(self) -> Path:
        """The folder of the box in which a missing binary is installed."""
        return self.root / "install"

    @property
    def installing(self) -> Path:
        """A link to where that box writes, while it does."""
        return self.root / "installing"

    def start_folder(self, job: Job) -> Path:
        """Return where the job's commands start."""
        return self.workspace / (job.repo.folder if job.repo else "")

    def create_home(self) -> None:
        self.home.mkdir(parents=True)
        (self.home / ".gitconfig").write_text(_GIT_CONFIG)
        self._fill_home()

    def equip(self, equipment: Equipment) -> None:
        """Give the home, and every later one, the files for toolchains. Call this before any command has run."""
        equipment.write(self.first_home)
        self._fill_home()

    def create(self) -> None:
        if not self.home.exists():
            self.create_home()
        for folder in (self.workspace, self.output, self.attachments, self.bin):
            folder.mkdir(parents=True, exist_ok=True)
        (self.bin / "branchrun").write_text(_REFUSAL)
        (self.bin / "branchrun").chmod(0o755)

    def _fill_home(self) -> None:
        if self.first_home.exists():
            shutil.copytree(self.first_home, self.home, symlinks=True, dirs_exist_ok=True)


def box_variables(
    job: Job, inside: Layout, environ: Mapping[str, str], proxy_url: str, equipment: Equipment
) -> dict[str, str]:
    for_tools = equipment.variables(inside.home, inside.certificates, proxy_url)
    variables = {
        "LANG": "C.UTF-8",
        **toolchain_variables(environ),
        "TERM": "dumb",
        "USER": "agent",
        "SHELL": "/bin/bash",
        **for_tools,
        **{name: environ[name] for name in job.kind.secrets if name in environ},
        **dict.fromkeys(("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"), proxy_url),
        **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1,localhost"),
        **{name: for_tools[name] for name in TRUST_VARIABLES if name in for_tools},
        **job.kind.env,
        "HOME": str(inside.home),
        **job_variables(job, inside, equipment.path(inside.home)),
    }
    if variables[JAVA_OPTIONS] != for_tools[JAVA_OPTIONS]:  # The job's own come last, and so win one by one.
        variables[JAVA_OPTIONS] = f"{for_tools[JAVA_OPTIONS]} {variables[JAVA_OPTIONS]}"
    return variables


def job_variables(job: Job, inside: Layout, path: Iterable[str]) -> dict[str, str]:
    return {
        "PATH": ":".join([str(inside.bin), *path]),
        "PWD": str(inside.start_folder(job)),
        "BRANCHRUN_JOB_ID": job.id,
        INPUT_VARIABLE: str(inside.attachments),
        **dict.fromkeys(OUTPUT_VARIABLES, str(inside.output)),
    }


def marker(root: Path) -> dict[str, str]:
    """Return a variable by which a job's processes can be found from outside, even when their parent is gone."""
    return {"BRANCHRUN_BOX": hashlib.sha256(os.fsencode(root)).hexdigest()[:24]}
