"""What is taken over from one tool's settings. Only known keys are, and each address goes through `clean_url`."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from runner.box.aliases import Alias, Aliases, shown_path
from runner.contract.hosts import Rule, checked, parse_rule

_PORTS = {"http": 80, "https": 443}
# Not compiled here: every job imports this, and most have no mirror.
_VARIABLE = r"\$\{(?:env\.)?(\w+)(?:\?|:?-([^}]*))?\}"
_SECRET_NAME = r"(?i)TOKEN|KEY|PASS|SECRET|AUTH|CRED|(^|_)PAT$"
_PLAIN_PATH = r"(?a)[\w.~%+/@-]*"
_TOKEN_IN_PATH = (
    r"/(t|token|auth|key)/[^/]{6}"
    r"|(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{16}"
    r"|/(?=[^/]*\d)(?=[^/]*[a-z][A-Z])[^/]{12}"
    r"|([a-z][A-Z][^/]*?){4}"
    r"|[\da-fA-F]{8}(-[\da-fA-F]{4}){3}-[\da-fA-F]{12}(?!/_packaging/)"  # Azure names a project like this.
)
# Cloudsmith and Gemfury put the token first, whatever it looks like.
_TOKEN_FIRST = r"dl\.cloudsmith\.io/(?!public/|basic/)|[\w-]+\.fury\.io/[^/]+/[^/]"


class Mirror(NamedTuple):
    server: Rule
    path: str  # As the box gets it.
    is_git: bool
    aliases: tuple[Alias, ...]


class Settings:
    def __init__(self, registry: str, environ: Mapping[str, str], aliases: Aliases | None) -> None:
        self.registry = registry  # The one that its mirrors stand in for.
        self.environ = environ
        self._aliases = aliases
        self.files: dict[str, str] = {}  # By their path in the box's home.
        self.variables: dict[str, str] = {}
        self.mirrors: list[Mirror] = []
        self.unverified: list[Rule] = []  # The servers whose certificate the user does not check.
        self.certificates: list[bytes] = []  # Texts that hold some, and may hold keys too.

    def in_home(self, path: str) -> str:
        home = self.environ.get("HOME")
        return os.path.join(home, path) if home else ""

    def in_config(self, path: str) -> str:
        folder = self.environ.get("XDG_CONFIG_HOME")
        return os.path.join(folder, path) if folder else self.in_home(f".config/{path}")

    def in_system_config(self, path: str) -> list[str]:
        folders = self.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg"
        return [os.path.join(folder, path) for folder in folders.split(os.pathsep)]

    def mirror(self, url: object, *, is_git: bool = False) -> str:
        """Take an address over, and return it as the box gets it. That is empty if it cannot go there."""
        cleaned = clean_url(self._expanded(url)) if url else ""
        if not cleaned:
            return ""
        parts = urlsplit(cleaned)
        server = Rule(parse_rule(parts.netloc).host, parts.port or _PORTS[parts.scheme])
        aliases = self._aliases.of(server, parts.path) if self._aliases else ()
        path = shown_path(aliases, parts.path)
        self.mirrors.append(Mirror(server, path.rstrip("/"), is_git, aliases))
        return parts._replace(path=path).geturl()

    def mirror_all(self, urls: Iterable[object]) -> list[str]:
        return list(dict.fromkeys(filter(None, map(self.mirror, urls))))

    def mirror_variable(self, name: str) -> None:
        if url := self.mirror(self.environ.get(name)):
            self.variables[name] = url

    def skip_verifying(self, hosts: Iterable[str]) -> list[str]:
        """Note the mirrors among these hosts as not to be verified, and return those hosts."""
        known = []
        for host in dict.fromkeys(hosts):
            name, port = parse_rule(host)
            servers = [each.server for each in self.mirrors if each.server.host == name]
            if servers := [server for server in servers if port in (None, server.port)]:
                self.unverified += servers
                known.append(host)
        return known

    def trust(self, path: object) -> None:
        """Take the certificates of a file, or of the files in a folder."""
        file = self._expanded(path)
        file = self.in_home(file[2:]) if file.startswith("~/") else file
        with suppress(OSError):
            files = [entry.path for entry in os.scandir(file)] if os.path.isdir(file) else [file]
            self.certificates += [read_text(each).encode() for each in sorted(files)]

    def _expanded(self, text: object) -> str:
        def value(match: re.Match[str]) -> str:
            if re.search(_SECRET_NAME, match[1]):
                return "$"
            return self.environ.get(match[1]) or match[2] or "$"

        return re.sub(_VARIABLE, value, text).strip() if text and isinstance(text, str) else ""


def clean_url(url: str) -> str:
    """Return a web address without its login and query. Return nothing for any other, or if its path has a token."""
    try:
        parts = urlsplit(url)
        server = checked(parts.netloc.rpartition("@")[2])
        is_server = parts.scheme in _PORTS and parts.port != 0 and "*" not in server
    except ValueError:
        return ""
    # A password with a bare `/`, `?` or `#` makes the login look like the host, and leaves its `@` behind.
    has_stray_login = (
        re.search(r"[^/]@", parts.path.partition("/_packaging/")[0]) or "@" in parts.query + parts.fragment
    )
    if not is_server or has_stray_login or not re.fullmatch(_PLAIN_PATH, parts.path):
        return ""
    has_token = re.search(_TOKEN_IN_PATH, unquote(parts.path)) or re.match(_TOKEN_FIRST, f"{server}{parts.path}")
    return "" if has_token else f"{parts.scheme}://{server}{parts.path}"


def read_text(path: str) -> str:
    """Return a file's text with plain line ends, or nothing if it cannot be read."""
    if not (os.path.isabs(path) and os.path.isfile(path)):
        return ""
    with suppress(OSError), open(path, encoding="utf-8-sig", errors="replace") as file:
        return file.read()
    return ""


def read_table(path: str, parse: Callable[[str], object]) -> dict[str, Any]:
    """Return what a file says, or nothing if it cannot be parsed."""
    if text := read_text(path):
        with suppress(Exception):  # Each parser has errors of its own.
            return table(parse(text))
    return {}


def table(value: object) -> dict[str, Any]:
    return {str(key): item for key, item in value.items()} if isinstance(value, dict) else {}


def items(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def parse_toml(text: str) -> object:
    import tomllib

    return tomllib.loads(text)


def as_toml(values: Mapping[str, Any]) -> str:
    import tomli_w

    return tomli_w.dumps(values)


def as_lines(values: Mapping[str, str], between: str = "=") -> str:
    return "".join(f"{key}{between}{value}\n" for key, value in values.items() if value)
