"""What a sandbox sees of this machine: the system's programs and the toolchains on PATH, read-only.

Read-only is not hidden, so this is a list of what programs need, never a parent folder that happens to hold them.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from glob import escape, glob
from os.path import basename, dirname, exists, isdir, join

from runner.box import toolchains
from runner.contract.pins import PINS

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
_SYSTEM_PREFIXES = ("/", "/usr", "/usr/local")
_ACTIVATE = join(dirname(__file__), "activate.sh")
_MAVEN_SETTINGS = join(dirname(__file__), "maven-settings.xml")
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
        self._named: set[str] = set()  # Asked for by name, so nothing in them is taken for private.
        self._private: set[str] = set()
        self._sifted: dict[str, tuple[set[str], set[str]]] = {}  # For loose folders: what is needed, and the rest.
        self._links: dict[str, str] = {}
        self._covers: dict[str, str] = {}
        self._scanned: set[str] = set()
        self._installations: dict[str, list[str]] = {}  # Each with its parts.
        self._real: dict[str, str] = {"/": "/"}

        for path in (*_SYSTEM, *(f"/etc/{name}" for name in _ETC), *glob("/etc/java*")):
            self._show(path)
        self._private.update(toolchains.private_in_system())
        variables = toolchain_variables(environ)
        for name in ("RUSTUP_HOME", *_CERTIFICATES):
            self.show(variables.get(name, ""))
        homes_of_tools = [join(variables[name], "bin") for name in ("JAVA_HOME", "GOROOT") if name in variables]
        for folder in (*path_folders(environ), *homes_of_tools):
            self._show_programs_in(self._follow(folder))

    def show(self, path: str) -> None:
        if real := self._show(path):
            self._named.add(real)

    def hide(self, paths: Iterable[str]) -> None:
        self._private.update(paths)

    def show_program(self, path: str) -> None:
        """Show a file whatever its mode, and the installation that it is part of."""
        if os.path.isfile(real := self._follow(path)):
            self._show_program(real)
            self.show(real)

    def show_standard_library(self, folder: str) -> None:
        """Show what a Python needs to start, where that is in no installation, as with `--prefix=$HOME`."""
        real = self._follow(folder)
        if _within_any(real, [*_SYSTEM, *self._installations]):
            return
        if not _within_any(real, self._shown):
            self._private.add(join(real, "site-packages"))
        for path in (real, *glob(f"{escape(dirname(real))}/lib*.so*")):
            self._show(path)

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
        shown, hidden, links = self._without_private()
        arguments: list[str] = []
        enclosing = [("/", False)]
        for path in sorted({*shown, *hidden, *links, *self._covers}, key=lambda path: path.split("/")):
            while not _within(path, enclosing[-1][0]):
                enclosing.pop()
            visible = enclosing[-1][1]
            if _within_any(path, _NEVER):
                continue
            if path in self._covers:
                arguments += ["--bind", self._covers[path], path]  # Writable until what lies below it is mounted.
                enclosing.append((path, False))
            elif path in links:
                arguments += [] if visible else ["--symlink", links[path], path]
            elif path in hidden:
                if visible and exists(path):
                    arguments += _mask(path)
                    enclosing.append((path, False))
            elif not visible:
                arguments += ["--ro-bind-try", path, path]
                enclosing.append((path, True))
        return arguments + [word for path in self._covers for word in ("--remount-ro", path)]

    def _without_private(self) -> tuple[set[str], set[str], dict[str, str]]:
        """Return the paths to show, those to mask, and the links to make."""
        shown, private, links = set(self._shown), set(self._private), dict(self._links)
        whole = self._named.union(*self._installations.values())
        for folder, (needed, rest) in self._sifted.items():
            if folder not in self._shown or _within_any(folder, whole):
                continue
            own_links = {path: os.readlink(path) for path in needed if os.path.islink(path)}
            # Each mount takes time, so mask the rest or show what is needed, whichever takes fewer.
            if len(rest) <= len(needed) - len(own_links):
                private |= rest - self._shown
            else:
                private.add(folder)
                shown |= needed
                links |= own_links
        # A mask on a link would land on its target.
        masked = {path for path in private if not _within_any(path, self._named) and os.path.realpath(path) == path}
        return shown, masked | self._hidden, links

    def _show(self, path: str) -> str | None:
        """Return its real path, if it can be shown."""
        if not os.path.isabs(path) or not exists(real := self._follow(path)):
            return None
        if real not in _SYSTEM and any(_within(wide, real) for wide in (*self._homes, *_TOO_WIDE)):
            return None
        self._shown.add(real)
        return real

    def _show_program(self, real: str) -> None:
        if basename(dirname(real)) == "bin" or "/node_modules/" in real:
            self._show_programs_in(dirname(real))
        elif toolchains.is_managed(real) or not toolchains.is_private_script(real):
            self._show(real)

    def _show_programs_in(self, folder: str) -> None:
        if folder in self._scanned or not isdir(folder):
            return
        self._scanned.add(folder)
        entries, prefix = toolchains.entries_of(folder), dirname(folder)
        before, modules, _ = f"{folder}/".partition("/node_modules/")
        self._show(before + modules if modules else folder)
        self._private.update(toolchains.credentials_among(entries))
        is_own = not (modules or prefix in self._homes or prefix in _SYSTEM_PREFIXES)
        has_prefix = is_own and basename(folder) in toolchains.BIN_FOLDERS
        if has_prefix and toolchains.is_installation(prefix):
            self._show_installation(prefix)
        elif not (folder in _SYSTEM or toolchains.is_managed(folder) or toolchains.is_application(folder, entries)):
            programs = list(filter(toolchains.is_needed_in_loose, entries))
            self._sift(folder, [entry.name for entry in programs])
            if has_prefix:
                self._show_beside(prefix, programs)
        elif is_own:
            self._private.update(toolchains.private_in(folder))
        self._show_link_targets(folder, entries)

    def _show_link_targets(self, folder: str, entries: list[toolchains.Entry]) -> None:
        for entry in entries:
            with suppress(OSError):
                # Most of a system folder's links stay inside it, and following them all would be slow.
                leaves = entry.is_symlink() and (not folder.startswith("/usr/") or "/" in os.readlink(entry.path))
                if not (leaves and os.access(entry, os.X_OK) and entry.is_file()):
                    continue
                if entry.name in PINS:
                    self.show_program(entry.path)
                else:
                    self._show_program(self._follow(entry.path))

    def _show_installation(self, prefix: str) -> None:
        if prefix in self._installations:
            return
        self._installations[prefix] = list(filter(None, map(self._show, toolchains.parts_of(prefix))))
        self._private.update(toolchains.private_in(prefix))
        with suppress(OSError), open(join(prefix, "pyvenv.cfg"), errors="replace") as file:
            for key, _, value in (line.partition("=") for line in file):
                if key.strip() == "home" and os.path.isabs(value.strip()):
                    self._show_programs_in(self._follow(value.strip()))

    def _show_beside(self, prefix: str, programs: list[toolchains.Entry]) -> None:
        self._private.update(toolchains.private_in(prefix))
        for part, needed, private in toolchains.beside_loose(prefix, programs):
            if (real := self._show(part)) and not toolchains.is_managed(real):
                self._sift(real, needed)
                self._private.update(map(os.path.realpath, private))

    def _sift(self, folder: str, names: list[str]) -> None:
        """Keep only these names of a folder that is shown."""
        needed = {join(folder, name) for name in names} | self._sifted.get(folder, (set(), set()))[0]
        self._sifted[folder] = needed, {entry.path for entry in toolchains.entries_of(folder)} - needed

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


def _mask(path: str) -> list[str]:
    if isdir(path):
        return ["--tmpfs", path]
    if basename(path) == "settings.xml":  # Maven does not start with an empty one.
        return ["--ro-bind", _MAVEN_SETTINGS, path]
    return ["--ro-bind", _ACTIVATE if toolchains.is_activate(path) else os.devnull, path]


def _within_any(path: str, folders: Iterable[str]) -> bool:
    return any(_within(path, folder) for folder in folders)


def _within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")
