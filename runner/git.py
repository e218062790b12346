"""Running git so that nothing of the caller's repo, hooks or configuration takes part."""

import base64
import errno
import os
import re
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from runner.errors import BranchrunError

# How to trust a server is the machine's business. Every other GIT_* variable belongs to some other repo.
_KEPT = ("GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "GIT_EXEC_PATH")
SILENT_SECONDS = 60
# git takes an upload for stalled while it drains from the buffers of this machine and of any proxy, which hold some MB.
SLOWEST_UPLOAD = 8_000  # Bytes a second.
BUFFERED_BYTES = 8_000_000
_FIXED = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_HTTP_LOW_SPEED_LIMIT": "1",
    "GIT_HTTP_LOW_SPEED_TIME": str(SILENT_SECONDS),
    "LC_ALL": "C",  # Messages are matched.
}


class GitError(BranchrunError):
    def __init__(self, command: str, stderr: bytes) -> None:
        self.stderr = stderr.decode(errors="replace").strip()
        super().__init__(f"git {command} failed: {self.stderr}")


def git(
    *args: str | Path,
    git_dir: Path | None = None,
    env: Mapping[str, str | None] | None = None,  # None unsets a variable.
    input: bytes = b"",
    check: bool = True,
    cwd: Path | None = None,
) -> subprocess.CompletedProcess[bytes]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_") or name in _KEPT}
    location = {"GIT_DIR": str(git_dir)} if git_dir else {}
    upload = upload_env(BUFFERED_BYTES) if args[0] == "push" else {}
    variables = {**inherited, **_FIXED, **upload, **location, **(env or {})}
    try:
        done = subprocess.run(
            ["git", *args],
            env={name: value for name, value in variables.items() if value is not None},
            input=input,
            cwd=cwd,
            capture_output=True,
        )
    except FileNotFoundError as error:
        if error.filename != "git":
            raise
        raise BranchrunError("git is not on the PATH. Install git 2.38 or newer.") from error
    if done.returncode and re.search(rb"No space left on device|Out of diskspace|Disk quota exceeded", done.stderr):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(git_dir or cwd or "git"))
    if check and done.returncode:
        raise GitError(str(args[0]), done.stderr)
    return done


def upload_env(size: int) -> dict[str, str]:
    """Return variables that let a push of this many bytes go on over a slow line."""
    return {"GIT_HTTP_LOW_SPEED_TIME": str(SILENT_SECONDS + min(size, BUFFERED_BYTES) // SLOWEST_UPLOAD)}


def git_as_user(
    folder: Path, *args: str, env: Mapping[str, str] | None = None, input: bytes = b"", check: bool = True
) -> subprocess.CompletedProcess[bytes]:
    """Run git in a clone of the user's with their configuration, which says how files are stored, but no hook."""
    variables = {name: os.environ.get(name) for name in ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM")}
    settings = {"hooksPath": os.devnull, "fsmonitor": "false", "splitIndex": "false", "safecrlf": "false"}
    variables |= config_env((f"core.{key}", value) for key, value in settings.items())
    return git(*args, cwd=folder, env={**variables, **(env or {})}, input=input, check=check)


def lazy_fetch_settings(clone: Path) -> list[tuple[str, str]]:
    """Return the settings with which another repo can fetch what a partial clone lacks. A whole clone has none."""
    wanted = r"^(credential|url|http)\.|^core\.sshcommand$|^remote\..*\.(url|promisor|partialclonefilter)$"
    listing = os.fsdecode(git_as_user(clone, "config", "-z", "--get-regexp", wanted, check=False).stdout)
    settings = [(key, value) for key, _, value in (line.partition("\n") for line in listing.split("\0")[:-1])]
    return settings if any(key.endswith(".promisor") for key, _ in settings) else []


def config_env(settings: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Return variables that give git these settings, which so stay out of arguments and config files."""
    variables = {"GIT_CONFIG_COUNT": "0"}
    for number, (key, value) in enumerate(settings):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        variables["GIT_CONFIG_COUNT"] = str(number + 1)
    return variables


def server_in(environ: Mapping[str, str]) -> str:
    """Return the address of the GitHub that this environment, and so its token, is for."""
    if host := environ.get("GH_HOST", "").strip():
        return f"https://{host}".rstrip("/")
    return (environ.get("GITHUB_SERVER_URL") or "https://github.com").rstrip("/")


def authorization(token: str) -> str:
    return f"Basic {base64.b64encode(f'x-access-token:{token}'.encode()).decode()}"


def token_env(server_url: str, token: str) -> dict[str, str]:
    """Return variables that make git send a token to one server."""
    return config_env(token_settings(server_url, token))


def token_settings(server_url: str, token: str | None) -> list[tuple[str, str]]:
    return [(f"http.{server_url.rstrip('/')}/.extraHeader", f"Authorization: {authorization(token)}")] if token else []
