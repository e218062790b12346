"""What toolchains need in a box to reach their registries, and to install into its home."""

import os
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from runner.box.mounts import path_folders
from runner.box.own_venv import OwnVenv
from runner.box.routes import Routes
from runner.box.trust import JAVA_STORE, trust_variables

JAVA_OPTIONS = "JAVA_TOOL_OPTIONS"
_PREFIX = ".local"
_VENV = ".local/venv"
_COREPACK = ".local/corepack"
_INSTALLED_PROGRAMS = (f"{_PREFIX}/bin", ".cargo/bin", "go/bin")


class Equipment:
    def __init__(self, routes: Routes, environ: Mapping[str, str], *, sandboxed: bool) -> None:
        self._routes = routes
        self._sandboxed = sandboxed
        self._folders = path_folders(environ)
        path = os.pathsep.join(self._folders)
        self._venv = OwnVenv.find(path, sandboxed=sandboxed)
        self._corepack = shutil.which("corepack", path=path)
        self._is_activated = "VIRTUAL_ENV" in environ

    def write(self, home: Path) -> None:
        """Write the files that a home starts with. None of them depends on where it is."""
        for settings in self._routes.settings:
            for name, text in settings.files.items():
                if text:
                    (home / name).parent.mkdir(parents=True, exist_ok=True)
                    (home / name).write_bytes(text.encode(errors="replace"))
        if self._venv:
            self._venv.write(home / _VENV)
        if self._corepack:  # `corepack enable` writes to the folder in which the PATH has it.
            (home / _COREPACK).mkdir(parents=True)
            (home / _COREPACK / "corepack").symlink_to(self._corepack)

    def path(self, home: Path) -> list[str]:
        own = [*_INSTALLED_PROGRAMS, *([_COREPACK] if self._corepack else [])]
        folders = list(self._folders)
        if self._venv:
            place = [*map(Path, folders)].index(self._venv.python.parent)
            folders.insert(place, str(home / _VENV / "bin"))
        return [*(str(home / folder) for folder in own), *folders]

    def variables(self, home: Path, certificates: Path, proxy_url: str) -> dict[str, str]:
        variables = {
            "NODE_USE_ENV_PROXY": "1",
            "YARN_HTTPS_PROXY": proxy_url,
            "NPM_CONFIG_PREFIX": str(home / _PREFIX),
            JAVA_OPTIONS: self._java_options(home, certificates, proxy_url),
        }
        if self._sandboxed:  # No Python can be broken here.
            variables["PIP_BREAK_SYSTEM_PACKAGES"] = "1"
        if self._venv and self._venv.is_on_venv and self._is_activated:
            variables["VIRTUAL_ENV"] = str(home / _VENV)
        if self._routes.needs_trust:
            variables |= trust_variables(certificates)
        for settings in self._routes.settings:
            variables |= settings.variables
        return variables

    def _java_options(self, home: Path, certificates: Path, proxy_url: str) -> str:
        proxy = urlsplit(proxy_url)
        properties = {
            "user.home": home,  # Java does not read HOME.
            **dict.fromkeys(("http.proxyHost", "https.proxyHost"), proxy.hostname),
            **dict.fromkeys(("http.proxyPort", "https.proxyPort"), proxy.port),
            "aether.connector.http.useSystemProperties": "true",  # Or Maven 3.9 ignores those four.
        }
        if self._routes.needs_trust:
            properties["javax.net.ssl.trustStore"] = certificates / JAVA_STORE
        return shlex.join(f"-D{name}={value}" for name, value in properties.items())
