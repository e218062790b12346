"""Go's module proxies and checksum database, from its variables and from `go env -w`."""

import re
import sys

from runner.box.settings.base import Settings, as_lines, read_text

_MAC_FILE = "Library/Application Support/go/env"
_PATTERNS = ("GOPRIVATE", "GONOPROXY", "GONOSUMDB")


def go(settings: Settings) -> None:
    is_mac = sys.platform == "darwin"
    usual = settings.in_home(_MAC_FILE) if is_mac else settings.in_config("go/env")
    lines = read_text(settings.environ.get("GOENV") or usual).splitlines()
    given = {name.strip(): value.strip() for name, _, value in (line.partition("=") for line in lines)}
    given |= {name: value for name, value in settings.environ.items() if value}

    proxies = ""
    for entry, separator in re.findall(r"([^,|]+)([,|]?)", given.get("GOPROXY", "")):
        if proxy := _proxy(settings, entry.strip()):
            proxies += proxy + separator
    database, _, url = given.get("GOSUMDB", "").partition(" ")
    kept = {
        "GOPROXY": proxies.rstrip(",|") if settings.mirrors else "",
        "GOSUMDB": f"{database} {settings.mirror(url)}".strip(),
        **{name: given[name] for name in _PATTERNS if name in given and "@" not in given[name]},
    }
    settings.files[_MAC_FILE if is_mac else ".config/go/env"] = as_lines(kept)


def _proxy(settings: Settings, entry: str) -> str:
    if entry in ("direct", "off"):
        return entry
    return settings.mirror(entry if ":/" in entry else f"https://{entry}")
