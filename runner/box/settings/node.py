"""The registries of npm, pnpm, yarn and corepack."""

import json
import os
import re
import shutil
from typing import Any
from urllib.parse import urlsplit

from runner.box.settings.base import Settings, as_lines, read_table, read_text, table

_REGISTRY_KEY = re.compile(r"(@[\w.-]+:)?registry")
_NPMRC_LINE = r"""(?m)^[ \t]*([^\s=;#]+)[ \t]*=[ \t]*(?:"(.*)"|'(.*)'|([^;#\n]*))"""
_YARNRC_LINE = r"""(?m)^"?([^\s"#]+)"?[ \t]+(?:"(.*)"|(\S+))"""
_BERRY_REGISTRY = "npmRegistryServer"


def npm(settings: Settings) -> None:
    """Take over what npm and pnpm read, and yarn 1 too."""
    variables = _variables(settings, "npm_config_")
    node = os.path.realpath(shutil.which("node", path=settings.environ.get("PATH", os.defpath)) or os.sep)
    prefix = variables.get("prefix") or os.path.dirname(os.path.dirname(node))
    files = [
        "/etc/npmrc",
        variables.get("globalconfig") or os.path.join(prefix, "etc/npmrc"),
        settings.in_config("pnpm/rc"),
        variables.get("userconfig") or settings.in_home(".npmrc"),
    ]
    pairs = [pair for path in files for pair in _pairs(_NPMRC_LINE, path)]
    pairs += variables.items()
    settings.certificates += [value.replace("\\n", "\n").encode() for key, value in pairs if key in ("ca", "ca[]")]
    settings.files[".npmrc"] = as_lines(_registries(settings, dict(pairs)))


def yarn(settings: Settings) -> None:
    given = dict(_pairs(_YARNRC_LINE, settings.in_home(".yarnrc"))) | _variables(settings, "yarn_")
    kept = {json.dumps(key): json.dumps(url) for key, url in _registries(settings, given).items() if url}
    settings.files[".yarnrc"] = as_lines(kept, " ")


def berry(settings: Settings) -> None:
    given = read_table(settings.in_home(".yarnrc.yml"), _parse_yaml)
    variables = _variables(settings, "yarn_")
    for each in (given, *map(table, table(given.get("networkSettings")).values())):
        settings.trust(each.get("httpsCaFilePath") or each.get("caFilePath"))
    settings.trust(variables.get("https-ca-file-path") or variables.get("ca-file-path"))

    main = settings.mirror(variables.get("npm-registry-server") or given.get(_BERRY_REGISTRY))
    scopes = table(given.get("npmScopes"))
    scoped = {scope: url for scope in scopes if (url := settings.mirror(table(scopes[scope]).get(_BERRY_REGISTRY)))}
    kept: dict[str, Any] = {_BERRY_REGISTRY: main} if main else {}
    if scoped:
        kept["npmScopes"] = {scope: {_BERRY_REGISTRY: url} for scope, url in scoped.items()}
    if plain := [urlsplit(url).hostname for url in (main, *scoped.values()) if url.startswith("http:")]:
        kept |= {"unsafeHttpWhitelist": plain, "httpProxy": "${HTTP_PROXY}"}
    if variables.get("enable-strict-ssl", given.get("enableStrictSsl")) in ("false", "0"):
        settings.unverified += [mirror.server for mirror in settings.mirrors]
    if kept:
        settings.files[".yarnrc.yml"] = json.dumps(kept, indent=2) + "\n"


def corepack(settings: Settings) -> None:
    settings.mirror_variable("COREPACK_NPM_REGISTRY")
    if settings.mirrors and "COREPACK_INTEGRITY_KEYS" in settings.environ:  # The public keys of the mirror.
        settings.variables["COREPACK_INTEGRITY_KEYS"] = settings.environ["COREPACK_INTEGRITY_KEYS"]


def _registries(settings: Settings, given: dict[str, str]) -> dict[str, str]:
    kept = {key: settings.mirror(url) for key, url in given.items() if _REGISTRY_KEY.fullmatch(key)}
    settings.trust(given.get("cafile"))
    if given.get("strict-ssl") == "false":
        settings.unverified += [mirror.server for mirror in settings.mirrors]
    return kept


def _variables(settings: Settings, prefix: str) -> dict[str, str]:
    named = ((name.lower(), value) for name, value in sorted(settings.environ.items()) if value)
    return {name.removeprefix(prefix).replace("_", "-"): value for name, value in named if name.startswith(prefix)}


def _pairs(line: str, path: str) -> list[tuple[str, str]]:
    text = read_text(path)
    return [(key, "".join(value).strip()) for key, *value in re.findall(line, text)] if text else []


def _parse_yaml(text: str) -> object:
    import yaml

    return yaml.load(text, yaml.BaseLoader)  # Every value is a string, as it is to yarn.
