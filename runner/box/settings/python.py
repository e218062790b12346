"""The indexes of pip and uv. Poetry has none but a project's."""

import os
import re
import shutil
from typing import Any

from runner.box.settings.base import Settings, as_lines, as_toml, items, parse_toml, read_table, table

_PIP_INDEXES = ("index-url", "extra-index-url", "find-links")
_MAC_CONFIG = "Library/Application Support"


def pip(settings: Settings) -> None:
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for path in _pip_files(settings):
        for name, section in read_table(path, _parse_ini).items():
            sections.get(name, {}).update(section)
    variables = {_pip_key(name[4:]): value for name, value in settings.environ.items() if name.startswith("PIP_")}
    given = {key: value for each in (*sections.values(), variables) for key, value in each.items() if value}

    kept = {key: " ".join(settings.mirror_all(given.get(key, "").split())) for key in _PIP_INDEXES}
    kept["trusted-host"] = " ".join(settings.skip_verifying(given.get("trusted-host", "").split()))
    settings.trust(given.get("cert"))
    if settings.mirrors:
        settings.files[".config/pip/pip.conf"] = f"[global]\n{as_lines(kept, ' = ')}"


def uv(settings: Settings) -> None:
    environ = settings.environ
    files = [settings.in_config("uv/uv.toml"), *settings.in_system_config("uv/uv.toml"), "/etc/uv/uv.toml"]
    files = [environ["UV_CONFIG_FILE"]] if environ.get("UV_CONFIG_FILE") else files
    configs = [_uv_variables(settings), *(read_table(path, parse_toml) for path in files)]

    kept = _uv_indexes(settings, configs)
    if for_pip := _uv_indexes(settings, [table(config.get("pip")) for config in configs]):
        kept["pip"] = for_pip | _uv_indexes(settings, configs[:1])
    insecure = [str(host) for config in configs for host in items(config.get("allow-insecure-host"))]
    if hosts := settings.skip_verifying(host.rpartition("://")[2].rstrip("/") for host in insecure):
        kept["allow-insecure-host"] = hosts
    if kept:
        settings.files[".config/uv/uv.toml"] = as_toml(kept)


def _pip_files(settings: Settings) -> list[str]:
    """Return pip's files, of which the last wins."""
    named = settings.environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    system = [*settings.in_system_config("pip/pip.conf"), "/etc/pip.conf", f"/{_MAC_CONFIG}/pip/pip.conf"]
    user = [
        *map(settings.in_home, (".pip/pip.conf", f"{_MAC_CONFIG}/pip/pip.conf")),
        settings.in_config("pip/pip.conf"),
    ]
    python = shutil.which("python3", path=settings.environ.get("PATH", os.defpath)) or ""
    site = os.path.join(os.path.dirname(os.path.dirname(python)), "pip.conf")
    return [*system, *([] if os.path.exists(named) else user), site, named]


def _parse_ini(text: str) -> dict[str, dict[str, str]]:
    from configparser import RawConfigParser

    parser = RawConfigParser(strict=False)
    parser.read_string(text)
    return {name: {_pip_key(key): value for key, value in parser.items(name)} for name in parser.sections()}


def _pip_key(name: str) -> str:
    return name.lower().replace("_", "-").removeprefix("--")


def _uv_variables(settings: Settings) -> dict[str, Any]:
    """Return what the variables say, in the shape of a uv.toml."""

    def values(*names: str) -> list[str]:
        words = " ".join(settings.environ.get(name, "") for name in names).split()
        return [re.sub(r"^[\w.-]+=", "", word) for word in words]

    return {
        "index": [{"url": url, "default": True} for url in values("UV_DEFAULT_INDEX", "UV_INDEX_URL")],
        "extra-index-url": values("UV_INDEX", "UV_EXTRA_INDEX_URL"),
        "find-links": settings.environ.get("UV_FIND_LINKS", "").split(","),
        "allow-insecure-host": values("UV_INSECURE_HOST"),
    }


def _uv_indexes(settings: Settings, configs: list[dict[str, Any]]) -> dict[str, Any]:
    """Merge the indexes of configs, of which the first wins, under the keys that yield to a project's."""
    defaults, extras, flat = [], [], []
    for config in configs:
        for index in map(table, items(config.get("index"))):
            if index.get("format") == "flat":
                flat.append(index.get("url"))
            elif index.get("default"):
                defaults.append(index.get("url"))
            elif not index.get("explicit"):
                extras.append(index.get("url"))
        defaults.append(config.get("index-url"))
        extras += items(config.get("extra-index-url"))
        flat += items(config.get("find-links"))
    kept = {
        "index-url": settings.mirror(next(filter(None, defaults), None)),
        "extra-index-url": settings.mirror_all(extras),
        "find-links": settings.mirror_all(flat),
    }
    return {key: value for key, value in kept.items() if value}
