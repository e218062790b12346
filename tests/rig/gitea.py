"""Gitea on loopback: a git host that we did not write, with one made-up user."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import httpx2

from tests.rig.layout import TOOLCHAINS
from tests.rig.tools import clean_path, require
from tests.rig.user import until

LOGIN, PASSWORD = "octo", "made-up-password"
NOBODY = 65534
SETTINGS = """
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""
_numbers = count(1)


@dataclass(frozen=True)
class Gitea:
    url: str
    api: httpx2.Client

    def add_token(self, scope: str = "write:repository") -> str:
        wanted = {"name": f"token-{next(_numbers)}", "scopes": [scope]}
        return self.api.post(f"/users/{LOGIN}/tokens", json=wanted).raise_for_status().json()["sha1"]

    def create_repo(self, name: str | None = None, *, private: bool = True) -> str:
        """Make an empty repo, and return its full name."""
        wanted = {"name": name or f"state-{next(_numbers)}", "private": private}
        return self.api.post("/user/repos", json=wanted).raise_for_status().json()["full_name"]

    def protect(self, repo: str, pattern: str) -> None:
        """Let nobody push to the branches that match."""
        self.api.post(f"/repos/{repo}/branch_protections", json={"rule_name": pattern}).raise_for_status()


@contextmanager
def serving() -> Iterator[Gitea]:
    # Not under pytest's folder, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="gitea-") as name:
        folder, port = Path(name), _free_port()
        (folder / "custom/conf").mkdir(parents=True)
        (folder / "custom/conf/app.ini").write_text(SETTINGS.format(port=port))
        program = require(TOOLCHAINS / "gitea/bin/gitea")
        env = {"PATH": clean_path("gitea"), "HOME": name, "GITEA_WORK_DIR": name, "USER": "gitea"}
        options = {"env": env, "cwd": folder, "stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT}
        if os.geteuid() == 0:  # Gitea refuses root, and another user may be unable to enter the checkout.
            program = Path(shutil.copy(program, folder))
            for path in (folder, *folder.rglob("*")):
                os.chown(path, NOBODY, NOBODY)
            options |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}

        account = ("--username", LOGIN, "--password", PASSWORD, "--email", f"{LOGIN}@example.invalid")
        for command in (("migrate",), ("admin", "user", "create", *account, "--must-change-password=false")):
            done = subprocess.run([program, *command], stdout=subprocess.PIPE, text=True, **options)
            assert done.returncode == 0, done.stdout

        log, url = folder / "output.log", f"http://127.0.0.1:{port}"
        with log.open("w") as output:
            process = subprocess.Popen([program, "web"], stdout=output, start_new_session=True, **options)
        try:
            with httpx2.Client(base_url=f"{url}/api/v1", auth=(LOGIN, PASSWORD), trust_env=False, timeout=60) as api:
                until(lambda: _is_up(api, process, log))
                yield Gitea(url, api)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _is_up(api: httpx2.Client, process: subprocess.Popen, log: Path) -> bool:
    assert process.poll() is None, f"Gitea exited with {process.returncode}:\n{log.read_text()}"
    with suppress(httpx2.TransportError):
        return api.get("/version").is_success
    return False


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
