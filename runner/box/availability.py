"""Whether a job gets a sandbox on this machine, and what to do where none can be made."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from runner.box.mounts import path_folders
from runner.contract.job import Job
from runner.stop import JobFailure

ISOLATION = (
    *("--unshare-all", "--unshare-user", "--uid", "1000", "--gid", "1000", "--cap-drop", "ALL"),
    *("--die-with-parent", "--new-session", "--as-pid-1", "--hostname", "box"),
    *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/dev/shm", "--tmpfs", "/tmp"),
)
_INSTALL = "Install it, for example with `sudo apt install bubblewrap`."
_APPARMOR = (
    "Ubuntu 24.04 lets it start once its AppArmor profile is loaded: `sudo apt install apparmor-profiles && "
    "sudo install -m 644 /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
    "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`."
)
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
# What bubblewrap says when AppArmor has let it make a user namespace, and taken all rights in it.
_APPARMOR_SIGNS = ("setting up uid map: Permission denied", "Failed RTM_NEWADDR")
_CONTAINER_FILES = ("/.dockerenv", "/run/.containerenv", "/run/secrets/kubernetes.io")

# Whether each bubblewrap takes `--size`. Only successes are remembered: a problem may be mended while a process lives.
_working: dict[str, bool] = {}


def find_bwrap(environ: Mapping[str, str]) -> str | None:
    return shutil.which("bwrap", path=os.pathsep.join(path_folders(environ)))


def with_sizes(command: list[str], size: int | None) -> list[str]:
    """Return bubblewrap's command with this size for each tmpfs. One that is older than 0.7 or setuid takes none."""
    if not (size and _working.get(command[0])):
        return command
    return [part for word in command for part in (("--size", str(size), word) if word == "--tmpfs" else (word,))]


def _start_problem(bwrap: str) -> str | None:
    """Return what bubblewrap says when it cannot make a sandbox on this machine."""
    said = _complaint(bwrap, "--size", "4096")
    takes_size = "--size" not in (said or "")
    if not (said := said if takes_size else _complaint(bwrap)):
        _working[bwrap] = takes_size
    return said


def _complaint(bwrap: str, *options: str) -> str | None:
    system = [word for path in ("/usr", "/bin", "/lib", "/lib64", "/nix") for word in ("--ro-bind-try", path, path)]
    try:
        command = [bwrap, *ISOLATION, *system, *options, "--tmpfs", "/run", "/bin/sh", "-c", ":"]
        done = subprocess.run(command, env={}, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        return str(error)
    return (done.stderr.decode(errors="replace").strip() or f"exit {done.returncode}") if done.returncode else None


def sandbox_problem(environ: Mapping[str, str]) -> str | None:
    """Return why bubblewrap cannot start here and what to do about it, or None when it can."""
    if sys.platform != "linux":
        return "The sandbox needs Linux. Run the job there, with --substrate gha."
    bwrap, said = find_bwrap(environ), None
    if bwrap and (bwrap in _working or not (said := _start_problem(bwrap))):
        return None
    is_restricted = os.access(_APPARMOR_SWITCH, os.R_OK) and _APPARMOR_SWITCH.read_text().strip() == "1"
    return mend(said, in_container=any(map(os.path.exists, _CONTAINER_FILES)), has_apparmor=is_restricted)


def mend(said: str | None, *, in_container: bool, has_apparmor: bool) -> str:
    """Return the problem and its mend on a Linux machine. `said` is bubblewrap's complaint, if it is installed."""
    sentences = [f"bubblewrap cannot start ({said})."] if said else ["bubblewrap is not on the PATH.", _INSTALL]
    if (has_apparmor and not in_container) or any(sign in (said or "") for sign in _APPARMOR_SIGNS):
        sentences.append(_APPARMOR)
    elif said and not in_container:
        sentences.append("Allow unprivileged user namespaces, which it needs.")
    if in_container:
        return " ".join([*sentences, "Most containers forbid the user namespaces that it needs: use --substrate gha."])
    return " ".join([*sentences, "Or use --substrate gha."])


def why_no_sandbox(job: Job, environ: Mapping[str, str]) -> str | None:
    """Return why the job gets no sandbox, or None when it gets one.

    Raise JobFailure when it must have one and cannot.
    """
    if job.kind.invocation == "openclaw-agent":
        problem: str | None = "`invocation: openclaw-agent` runs your own openclaw, in your own home, on your machine."
    elif job.kind.sandbox == "none" and not job.needs_sandbox:
        problem = "Its kind says `sandbox: none`."
    else:
        problem = sandbox_problem(environ)
    if problem and job.needs_sandbox:
        raise JobFailure("sandbox", f"This job may only run in a sandbox. {problem}")
    return problem
