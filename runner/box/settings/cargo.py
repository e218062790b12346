"""Cargo's replacement for crates.io, and its other registries."""

import os
import re
from typing import Any

from runner.box.settings.base import Settings, as_toml, parse_toml, read_table, table

_SPARSE = "sparse+"
_CRATES_IO = "crates-io"


def cargo(settings: Settings) -> None:
    home = settings.environ.get("CARGO_HOME") or settings.in_home(".cargo")
    configs = (read_table(os.path.join(home, name), parse_toml) for name in ("config", "config.toml"))
    given = next(filter(None, configs), {})
    if isinstance(authority := table(given.get("http")).get("cainfo"), str):
        settings.trust(os.path.join(os.path.dirname(home), authority))

    indexes = {name: table(each).get("index") for name, each in table(given.get("registries")).items()}
    for variable, value in sorted(settings.environ.items()):
        if variable.startswith("CARGO_") and (named := re.fullmatch(r"CARGO_REGISTRIES_(\w+)_INDEX", variable)):
            indexes[named[1].lower().replace("_", "-")] = value
    registries = {name: {"index": url} for name in indexes if (url := _index(settings, indexes[name]))}
    kept: dict[str, Any] = {"registries": registries} if registries else {}

    sources = table(given.get("source"))
    name = _replacement(sources)
    if name in registries:
        kept["source"] = {_CRATES_IO: {"replace-with": name}}
    elif name != _CRATES_IO and (url := _index(settings, table(sources.get(name)).get("registry"))):
        kept["source"] = {_CRATES_IO: {"replace-with": name}, name: {"registry": url}}
    if kept:
        settings.files[".cargo/config.toml"] = as_toml(kept)


def _replacement(sources: dict[str, Any]) -> str:
    """Return the source that crates.io is replaced with in the end."""
    name = _CRATES_IO
    for _ in sources:
        name = str(table(sources.get(name)).get("replace-with", name))
    return name


def _index(settings: Settings, url: object) -> str:
    if isinstance(url, str) and url.startswith(_SPARSE):
        cleaned = settings.mirror(url.removeprefix(_SPARSE))
        return cleaned and _SPARSE + cleaned
    return settings.mirror(url, is_git=True)
