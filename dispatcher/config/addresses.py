"""Repos, issues and pull requests as people name them: OWNER/NAME, a clone's address, or a page's."""

import re
from dataclasses import dataclass, replace
from urllib.parse import quote, unquote, urlsplit

from runner.errors import BadInput

REPO_NAME = r"^[A-Za-z0-9][A-Za-z0-9_-]*/\.?[A-Za-z0-9_-][A-Za-z0-9._-]*$"
LONGEST = 2000
_NUMBER = re.compile(r"[1-9][0-9]{0,8}")
_HOST = r"(?P<host>[\w.-]+)"
_URL = re.compile(rf"(?P<scheme>[a-z+]+)://(?:[^/?#\\]*@)?{_HOST}(?::(?P<port>\d+))?:?/(?P<rest>.*)", re.I | re.A)
_SCP = re.compile(rf"(?:[\w.-]+@)?{_HOST}:(?!\d+/[^/]+/.)/?(?P<rest>.*)", re.A)
_NO_SCHEME = re.compile(rf"{_HOST}(?::(?P<port>\d+))?/(?P<rest>.*)", re.A)
_NAME_FIRST = re.compile(r"([^/]+/[^/@?#]+)(.*)")
_NO_OWNERS = ("orgs", "users", "settings", "topics", "marketplace", "sponsors", "apps", "enterprises", "notifications")
# Pages that show the repo as a whole. Those of the second kind do so only with nothing after their name.
_SECTIONS = ("issues", "pulls", "branches", "tags", "settings", "security", "discussions", "projects", "graphs")
_LISTS = ("actions", "releases", "commits", "labels", "milestones", "pulse", "forks", "stargazers", "activity")
_SHOW_A_PATH = ("tree", "blob", "blame", "commits", "edit", "raw")


@dataclass(frozen=True)
class Address:
    name: str  # OWNER/NAME
    ref: str | None = None
    number: int | None = None  # Of an issue or a pull request.
    page: str | None = None  # Where `ref` may go on into a path, since only the repo knows where a branch's name ends.
    unclear: str | None = None  # A page that shows some other code than `ref` or `number` would give.

    def url(self, server_url: str) -> str:
        """Return what reads as this address again, and never as a folder."""
        if self.unclear:
            rest = f"/{quote(self.unclear)}"
        elif self.page:
            rest = f"/{self.page}/{quote(str(self.ref))}"
        elif self.number:
            rest = f"#{self.number}"
        else:
            rest = f"@{self.ref}" if self.ref else ""
        return f"{server_url}/{self.name}{rest}"


def is_url(text: str) -> bool:
    """Return whether the text can only be an address, whatever folders there are."""
    return bool(re.match(r"[a-zA-Z+]+://|[\w.-]+@[\w.-]+:", text))


def parse_address(text: str, server_url: str) -> Address | None:
    """Return what the text names on this GitHub, which is not asked. An address on another server is refused."""
    text, own = text.strip(), urlsplit(server_url).netloc.lower()
    if len(text) > LONGEST or not text.isprintable():
        return None
    match = _URL.fullmatch(text) or _SCP.fullmatch(text) or _NO_SCHEME.fullmatch(text)
    host, port = (match["host"].lower(), match.groupdict().get("port")) if match else ("", None)
    own_host, _, own_port = own.partition(":")
    is_host = re.search(r"\w\.\w", host) or (host == own_host and text.count("/") + text.count(":") > 1)
    if not (match and (is_host or is_url(text))):
        return _on_server(text, is_short=True)
    is_ssh = "ssh" in match.groupdict().get("scheme", "").lower()
    is_own_port = is_ssh or port in (None, own_port or "443")
    address = _on_server(match["rest"], is_short=False)
    if address and not (is_own_port and host in (own_host, f"www.{own_host}", f"ssh.{own_host}")):
        named = f"{host}:{port}" if port else host
        raise BadInput(
            f"That is on {named}, and your GitHub is {own}. For another GitHub, set GH_HOST and a token. "
            "For any other server, clone the repo and name the folder."
        )
    return address


def _on_server(path: str, *, is_short: bool) -> Address | None:
    if not (match := _NAME_FIRST.fullmatch(path)):
        return None
    name, rest = re.sub(r"(?i)(\.git)+$", "", match[1]), match[2]
    if not re.fullmatch(REPO_NAME, name) or (not is_short and name.partition("/")[0].lower() in _NO_OWNERS):
        return None
    if rest.startswith(("@", "/@")):
        return Address(name, ref=rest.partition("@")[2] or None)
    if (number := rest.removeprefix("/")).startswith("#") and number[1:].isdigit():
        return Address(name, number=int(number[1:])) if _NUMBER.fullmatch(number[1:]) else None
    page = unquote(re.split(r"[?#]", rest)[0]).strip("/")
    address = _of_page(Address(name), page) if page.isprintable() else None
    is_plain = rest in ("", "/") or (address and address.number)
    return address if is_plain or not is_short else None


def _of_page(repo: Address, page: str) -> Address:
    section, _, below = page.partition("/")
    section, (first, _, more) = section.lower(), below.partition("/")
    if section in ("issues", "pull", "pulls") and _NUMBER.fullmatch(number := re.sub(r"\.(diff|patch)$", "", first)):
        is_one_commit = re.match(r"(commits|files|changes)/.", more)
        return replace(repo, number=int(number), unclear=page if is_one_commit else None)
    if section in _SHOW_A_PATH and below:
        return replace(repo, ref=below, page=section)
    if section == "commit" and below:
        return replace(repo, ref=re.sub(r"\.(diff|patch)$", "", below), page="commits")
    if (section, first) == ("releases", "tag") and more:
        return replace(repo, ref=f"refs/tags/{more}")
    is_list = section in _LISTS and (not below or (section, first) == ("actions", "workflows"))
    return repo if not page or is_list or section in _SECTIONS else replace(repo, unclear=page)


def locate(text: str, server_url: str) -> tuple[str, int] | None:
    """Return OWNER/NAME and the number, if the text names an issue or a pull request."""
    address = parse_address(text, server_url)
    return (address.name, address.number) if address and address.number else None


def repo_name(text: str, server_url: str) -> str:
    """Return OWNER/NAME where a whole repo is asked for. A branch or a number would be dropped, so it is refused."""
    if not (address := parse_address(text, server_url)):
        raise BadInput(f"Name the repo as OWNER/NAME, or by its address on {urlsplit(server_url).netloc}.")
    if address != Address(address.name):
        raise BadInput(f"That names a part of {address.name}, and this takes a whole repo. Write {address.name}.")
    return address.name


def name_in_url(url: str, host: str) -> str | None:
    """Return OWNER/NAME, if a clone's remote is a repo on that host."""
    try:
        return repo_name(url, f"https://{host}") if ":" in url else None
    except BadInput:
        return None
