"""What a sandbox sees of this machine: the system's programs and the toolchains on PATH, read-only.

Read-only is not hidden, so this is a list of what programs need, never a parent folder that happens to hold them.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from glob import escape, glob
from os.path import basename, dirname, exists, isdir, join

INSIDE = "/job"

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
_ETC = (
    *("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "localtime", "os-release", "debian_version"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "pki/tls/certs", "pki/tls/cert.pem"),
    *("pki/ca-trust", "crypto-policies", "protocols", "services", "mime.types", "fonts", "maven/m2.conf"),
)
_SYSTEM_PRIVATE = ("/usr/src", "/usr/local/etc", "/usr/etc")  # Where images keep an app's .env and npm's tokens.
_NEVER = (INSIDE, "/proc", "/sys", "/dev")
_TOO_WIDE = ("/tmp", "/var/tmp", "/var/run", "/run", "/etc", "/home")
# Beside a `bin` or `shims` folder: what installations, venvs, conda, Homebrew, JDKs and version managers are made of.
_PARTS = {
    *("bin", "sbin", "lib", "lib64", "libexec", "include", "share", "pyvenv.cfg", "conda-meta", "Cellar"),
    *("shims", "versions", "version", "installs", "plugins", "pyenv.d", "rbenv.d"),
}
# Names too common to show, unless the file on the left says what kind of folder this is.
_PARTS_OF = {
    "go.env": ("go.env", "VERSION", "pkg", "src"),
    "release": ("release", "conf", "jmods"),
    "conda-meta": ("ssl", "x86_64-conda-linux-gnu", "aarch64-conda-linux-gnu"),
    "Cellar": ("opt",),
}
_CREDENTIALS = (
    *(".env", ".netrc", ".npmrc", ".pypirc", ".git", ".ssh", ".aws", ".gnupg", ".config", ".docker", ".kube"),
    *(".branchrun", "credentials", "auth.json"),
)
_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_VARIABLES = (
    *("LANG", "LC_ALL", "LC_CTYPE", "TZ", "LD_LIBRARY_PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT"),
    *("PYENV_ROOT", "PYENV_VERSION", "RBENV_VERSION", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "DOTNET_ROOT", "SDKROOT"),
    *("DEVELOPER_DIR", *_CERTIFICATES),
)
_MAX_LINKS = 40


def path_folders(environ: Mapping[str, str]) -> list[str]:
    return [folder for folder in environ.get("PATH", os.defpath).split(os.pathsep) if os.path.isabs(folder)]


def toolchain_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """Return the few variables that a box inherits."""
    variables = {name: environ[name] for name in _VARIABLES if name in environ}
    if "HOME" in environ and isdir(rustup := join(environ["HOME"], ".rustup")):
        variables.setdefault("RUSTUP_HOME", rustup)  # The box has another HOME.
    return variables


class Mounts:
    """Paths are kept as real paths, with the links that lead to them. Strings, since this runs for every job."""

    def __init__(self, environ: Mapping[str, str], private: Iterable[str]) -> None:
        homes = {os.path.realpath(home) for home in (environ.get("HOME"), os.path.expanduser("~")) if home}
        self._homes = homes - {"/"}
        self._hidden = {*self._homes, *_SYSTEM_PRIVATE, *map(os.path.realpath, private)} - {"/"}
        self._shown: set[str] = set()
        self._links: dict[str, str] = {}
        self._covers: dict[str, str] = {}
        self._scanned: set[str] = set()
        self._real: dict[str, str] = {"/": "/"}

        for path in (*_SYSTEM, *(f"/etc/{name}" for name in _ETC), *glob("/etc/java*")):
            self.show(path)
        variables = toolchain_variables(environ)
        for name in ("RUSTUP_HOME", *_CERTIFICATES):
            self.show(variables.get(name, ""))
        homes_of_tools = [join(variables[name], "bin") for name in ("JAVA_HOME", "GOROOT") if name in variables]
        for folder in (*path_folders(environ), *homes_of_tools):
            self._show_programs_in(self._follow(folder))

    def show(self, path: str) -> None:
        if not os.path.isabs(path) or not exists(real := self._follow(path)):
            return
        if real in _SYSTEM or not any(_within(wide, real) for wide in (*self._homes, *_TOO_WIDE)):
            self._shown.add(real)

    def show_program(self, path: str) -> None:
        """Show a file, and the installation that it is part of."""
        real = self._follow(path)
        if not os.path.isfile(real):
            return
        if basename(dirname(real)) == "bin" or "/node_modules/" in real:
            self._show_programs_in(dirname(real))
        else:
            self.show(real)

    def site_folders(self) -> list[str]:
        """Return the folders of installed Python packages that are shown."""
        libraries = [path for path in self._shown if basename(path) in ("lib", "lib64")]
        libraries += [join(prefix, "lib") for prefix in ("/usr", "/usr/local")]
        libraries += [
            lib for path in self._shown if basename(path) == "versions" for lib in glob(f"{escape(path)}/*/lib")
        ]
        folders = (folder for library in libraries for folder in glob(f"{escape(library)}/python3*/*-packages"))
        return sorted({self._follow(folder) for folder in folders})

    def cover(self, path: str, folder: str, is_replaced: Callable[[str], bool]) -> list[str] | None:
        """Show a folder of the runner's at this path. Return what is still shown below it, or None if it cannot be.

        `is_replaced` takes the relative path of something that was to be shown there.
        """
        real = self._follow(path)
        is_taken = any(_within(real, other) or _within(other, real) for other in (*_NEVER, *self._covers))
        if is_taken or any(_within(needed, real) for needed in (*_SYSTEM, "/tmp", "/etc")):
            return None
        self._covers[real] = folder
        below = {os.path.relpath(other, real): other for other in (*self._shown, *self._links) if _within(other, real)}
        for name in list(filter(is_replaced, below)):
            self._shown.discard(below[name])
            self._links.pop(below.pop(name), None)
        return list(below)

    def arguments(self) -> list[str]:
        arguments: list[str] = []
        enclosing = [("/", False)]
        for path in sorted(
            {*self._shown, *self._hidden, *self._links, *self._covers}, key=lambda path: path.split("/")
        ):
            while not _within(path, enclosing[-1][0]):
                enclosing.pop()
            visible = enclosing[-1][1]
            if any(_within(path, never) for never in _NEVER):
                continue
            if path in self._covers:
                arguments += ["--bind", self._covers[path], path]  # Writable until what lies below it is mounted.
                enclosing.append((path, False))
            elif path in self._links:
                arguments += [] if visible else ["--symlink", self._links[path], path]
            elif path in self._hidden:
                if visible and exists(path):
                    arguments += ["--tmpfs", path] if isdir(path) else ["--ro-bind", os.devnull, path]
                    enclosing.append((path, False))
            elif not visible:
                arguments += ["--ro-bind-try", path, path]
                enclosing.append((path, True))
        return arguments + [word for path in self._covers for word in ("--remount-ro", path)]

    def _show_programs_in(self, folder: str) -> None:
        if folder in self._scanned or not isdir(folder):
            return
        self._scanned.add(folder)
        before, modules, _ = f"{folder}/".partition("/node_modules/")
        self.show(before + modules if modules else folder)
        if basename(folder) in ("bin", "sbin", "shims") and not modules:
            self._show_prefix(dirname(folder))
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_symlink():
                    # Most of a system folder's links stay inside it, and following them all would be slow.
                    leaves = not folder.startswith("/usr/") or "/" in os.readlink(entry.path)
                    if leaves and os.access(entry, os.X_OK):
                        self.show_program(entry.path)
                elif entry.name.startswith(_CREDENTIALS) and not (entry.is_file() and os.access(entry, os.X_OK)):
                    self._hidden.add(entry.path)

    def _show_prefix(self, prefix: str) -> None:
        if prefix in self._homes or prefix in ("/", "/usr", "/usr/local"):
            return
        with suppress(OSError):
            present = set(os.listdir(prefix))
            parts = _PARTS.union(*(more for sign, more in _PARTS_OF.items() if sign in present))
            if basename(prefix) == ".local":
                parts.remove("share")  # Keyrings and logins live there.
            for part in parts & present:
                self.show(join(prefix, part))
            if "pyvenv.cfg" in present:
                with open(join(prefix, "pyvenv.cfg"), errors="replace") as file:
                    for key, _, value in (line.partition("=") for line in file):
                        if key.strip() == "home" and os.path.isabs(value.strip()):
                            self._show_programs_in(self._follow(value.strip()))

    def _follow(self, path: str, depth: int = 0) -> str:
        """Return the real path of an absolute one. The links on the way are noted, to be made again inside."""
        if path not in self._real:
            parent, name = os.path.split(path.rstrip("/") or "/")
            real = os.path.normpath(join(self._follow(parent, depth), name))
            if depth < _MAX_LINKS and os.path.islink(real):
                self._links[real] = os.readlink(real)
                real = self._follow(join(dirname(real), self._links[real]), depth + 1)
            self._real[path] = real
        return self._real[path]


def _within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")
