"""Telling toolchains from the private files that lie near them.

An installer made an installation, so all of it is needed but for a few known places, and its modes say nothing: under
umask 077 it is owner-only throughout. A person fills a loose folder, such as ~/bin, so only its programs are needed.
This runs for every job, and walks no tree.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from os.path import basename, dirname, join

from runner.contract.pins import PINS

BIN_FOLDERS = ("bin", "sbin", "shims")

# Beside a `bin` or `shims` folder: what installations, venvs, conda, Homebrew, JDKs and version managers are made of.
_PARTS = {
    *("bin", "sbin", "lib", "lib64", "libexec", "include", "share", "pyvenv.cfg", "Cellar"),
    *("shims", "versions", "version", "installs", "plugins", "pyenv.d", "rbenv.d"),
}
# Names too common to show, unless the file on the left says what kind of folder this is.
_PARTS_OF = {
    "go.env": ("go.env", "VERSION", "pkg", "src"),
    "release": ("release", "conf", "jmods"),
    "conda-meta": ("ssl", "x86_64-conda-linux-gnu", "aarch64-conda-linux-gnu"),
    "Cellar": ("opt",),
    "boot": ("boot", "conf"),
}
_SIGNS = {"pyvenv.cfg", "conda-meta", "Cellar", "go.env", "jmods", "shims", "libexec", "include"}
_MANAGED = re.compile(
    r"^/(nix/store|usr(?!/local/s?bin$))/"
    r"|/(node_modules|versions|installs|toolchains|candidates|hostedtoolcache|Cellar|pnpm|\.cargo)(/|$)"
)
_LIBRARY = re.compile(r"node_modules|python\d[\d.]*t?|perl5|ruby|pkgconfig|.*\.(so(\.\d[\d.]*)?|a|jar|dll)")
_ACTIVATION = re.compile(r"(pre|post)?(de)?activate(_this)?([.~].*)?", re.IGNORECASE)
_CREDENTIALS = (
    *(".env", ".netrc", ".npmrc", ".pypirc", ".git", ".ssh", ".aws", ".gnupg", ".config", ".docker", ".kube"),
    *(".branchrun", "credentials", "auth.json", ".condarc", "condarc", ".mambarc", "pip.conf", "uv.toml"),
)
# Saved variables, commands as they were typed, and addresses with their tokens.
_RECORDS = ("conda-meta", "etc/conda", "etc/npmrc", "pkgs", "ssl/private")
_NEEDED_BY_MAVEN = ("logging", "toolchains.xml", "maven.properties", "maven-system.properties")
_TOKEN_IN_URL = re.compile(rb'"url":\s*"(?!file:)[^"]*(://(?!git@)[^/"]*@|\?|/t/)')

Entry = os.DirEntry[str]


def entries_of(folder: str) -> list[Entry]:
    with suppress(OSError), os.scandir(folder) as entries:
        return list(entries)
    return []


def is_managed(folder: str) -> bool:
    """Return whether it lies where only package and version managers write."""
    return bool(_MANAGED.search(folder))


def is_installation(prefix: str) -> bool:
    """Return whether the folder around a `bin` is an installation. ~/.local is shared by programs and their data."""
    if basename(prefix) == ".local":
        return False
    if is_managed(prefix) or any(entry.name in _SIGNS for entry in entries_of(prefix)):
        return True
    return any(_LIBRARY.fullmatch(entry.name) for entry in entries_of(join(prefix, "lib")))


def is_application(folder: str, entries: list[Entry]) -> bool:
    """Return whether the folder is named after a compiled program in it, as ~/.dotnet is."""
    name = basename(folder).lstrip(".").partition("-")[0]
    return any(entry.name == name and _is_compiled(entry.path) for entry in entries)


def parts_of(prefix: str) -> list[str]:
    present = {entry.name for entry in entries_of(prefix)}
    parts = _PARTS.union(*(more for sign, more in _PARTS_OF.items() if sign in present))
    return [join(prefix, part) for part in parts & present]


def is_private_script(path: str) -> bool:
    """Return whether only its owner may read it, and a person may have written a secret into it."""
    return is_owner_only(path) and not _is_compiled(path)


def is_owner_only(path: str) -> bool:
    with suppress(OSError):
        return not os.stat(path).st_mode & 0o044
    return False


def is_needed_in_loose(entry: Entry) -> bool:
    """Return whether it is a program or a library. A link shows nothing by itself."""
    if entry.is_symlink() or _LIBRARY.fullmatch(entry.name):
        return True
    return _is_program(entry) and (entry.name in PINS or not is_private_script(entry.path))


def beside_loose(prefix: str, programs: list[Entry]) -> Iterator[tuple[str, list[str], list[str]]]:
    """Yield each folder beside a loose `bin`, with what its programs need of it, and what is private within that."""
    is_local = basename(prefix) == ".local"
    by_name = {entry.name: entry.path for entry in programs}
    for part in ("lib", "lib64", "libexec", "include", *(() if is_local else ("share",))):  # Logins live in that one.
        needed, private = [], []
        for entry in entries_of(join(prefix, part)):
            if part == "include" or _LIBRARY.fullmatch(entry.name):
                needed.append(entry.name)
            elif program := _program_of(entry, by_name):
                inside = (entry, *entries_of(entry.path))
                needed.append(entry.name)
                private += [] if is_owner_only(program) else [e.path for e in inside if _is_private(e)]
            elif not (is_local or part == "share" or entry.is_dir() or _is_private(entry)):
                needed.append(entry.name)
        if needed:
            yield join(prefix, part), needed, private


def credentials_among(entries: list[Entry]) -> list[str]:
    named = (entry for entry in entries if entry.name.startswith(_CREDENTIALS))
    return [entry.path for entry in named if not (entry.is_symlink() or _is_program(entry))]


def private_in(prefix: str) -> Iterator[str]:
    """Yield what is private in an installation, and in those that it manages. Some of the paths do not exist."""
    entries = entries_of(prefix)
    names = {entry.name for entry in entries}
    yield from credentials_among(entries)
    yield from (join(prefix, path) for path in _RECORDS if path.partition("/")[0] in names)
    if names & {"pyvenv.cfg", "conda-meta"}:
        yield from _private_in_environment(join(prefix, "bin"))
    if names & {"boot", "libexec"}:  # Homebrew keeps a Maven in the second.
        yield from _private_in_maven(prefix if "boot" in names else join(prefix, "libexec"))
    if basename(prefix) in ("cargo", ".cargo"):
        yield from (join(prefix, name) for name in ("config", "config.toml"))
    yield from _origins_with_tokens(join(prefix, "lib"))
    managers = [join(prefix, name) for name in ("versions", "envs") if name in names]
    managers += [tool.path for tool in entries_of(join(prefix, "installs"))] if "installs" in names else []
    for manager in managers:
        for inner in entries_of(manager) if is_managed(manager) else ():
            if inner.is_dir(follow_symlinks=False):
                yield from private_in(inner.path)


def is_activate(path: str) -> bool:
    return basename(path) == "activate" and os.path.exists(join(dirname(dirname(path)), "pyvenv.cfg"))


def private_in_system() -> Iterator[str]:
    """Yield what is private in the installations under /usr, which is shown whatever the PATH says."""
    yield from private_in("/usr/local")
    for folder in ("/usr/share", "/usr/lib", "/usr/local", "/usr/local/share", "/usr/local/lib"):
        for entry in entries_of(folder):
            if "maven" in entry.name or entry.name == "cargo":
                yield from private_in(entry.path)


def _private_in_maven(prefix: str) -> Iterator[str]:
    if os.path.isdir(join(prefix, "boot")):
        entries = entries_of(join(prefix, "conf"))
        yield from (os.path.realpath(entry) for entry in entries if entry.name not in _NEEDED_BY_MAVEN)


def _private_in_environment(folder: str) -> Iterator[str]:
    modes_count = not is_owner_only(folder)
    for entry in entries_of(folder):
        if not entry.is_file(follow_symlinks=False):
            continue
        is_script = modes_count and is_private_script(entry.path)
        if is_script or _ACTIVATION.fullmatch(entry.name) or not _is_program(entry):
            yield entry.path


def _origins_with_tokens(library: str) -> Iterator[str]:
    """Yield the records of Python packages that were installed from an address with a password or a token."""
    pythons = (entry for entry in entries_of(library) if entry.name.startswith("python") and not entry.is_symlink())
    for site in (join(python.path, name) for python in pythons for name in ("site-packages", "dist-packages")):
        for package in entries_of(site):
            if package.name.endswith(".dist-info") and os.access(path := f"{package.path}/direct_url.json", os.R_OK):
                with suppress(OSError), open(path, "rb") as file:
                    if _TOKEN_IN_URL.search(file.read()):
                        yield path


def _program_of(entry: Entry, programs: Mapping[str, str]) -> str | None:
    """Return the program that a folder such as share/cmake-3.28 is named after."""
    return programs.get(entry.name) or programs.get(entry.name.rpartition("-")[0])


def _is_private(entry: Entry) -> bool:
    return not entry.is_symlink() and (entry.name.startswith(_CREDENTIALS) or is_owner_only(entry.path))


def _is_program(entry: Entry) -> bool:
    return entry.is_file() and os.access(entry, os.X_OK)


def _is_compiled(path: str) -> bool:
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return file.read(4) == b"\x7fELF"
    return False
