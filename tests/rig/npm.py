"""A loopback npm registry that serves real packages: those in the given folders, or the pinned claude and codex."""

import json
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from tests.rig.fetch import SERVED_AGENTS
from tests.rig.layout import NPM_PACKAGES
from tests.rig.server import Handler, LoopbackServer
from tests.rig.tools import require


class NpmRegistry:
    """Point npm at it with `npm_config_registry=<url>`. Other platforms' optional packages get a 404."""

    url: str

    def __init__(self, *folders: Path) -> None:
        self._folders = folders or [NPM_PACKAGES / name for name in SERVED_AGENTS]
        self.requests: list[str] = []  # The paths asked for, unquoted.
        self._packuments: dict[str, dict[str, Any]] = {}
        self._tarballs: dict[str, Path] = {}

    def __enter__(self) -> Self:
        folders = [require(folder) for folder in self._folders]
        registry = self

        class RegistryHandler(Handler):
            def do_GET(self) -> None:
                registry._answer(self)

        self._server = LoopbackServer(RegistryHandler)
        self.url = self._server.url
        for folder in folders:
            for tarball in folder.glob("*.tgz"):
                self._publish(json.loads(tarball.with_suffix(".json").read_text()), tarball)
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.stop()

    def _publish(self, manifest: dict[str, Any], tarball: Path) -> None:
        name, version = manifest["name"], manifest["version"]
        path = f"/{name}/-/{tarball.name}"
        self._tarballs[path] = tarball
        # `npm view` mixes the whole package's fields into the version's.
        manifest = {key: value for key, value in manifest.items() if key not in ("versions", "time", "dist-tags")}
        manifest.setdefault("dist", {})["tarball"] = self.url + path
        packument = self._packuments.setdefault(f"/{name}", {"name": name, "dist-tags": {}, "versions": {}})
        packument["versions"][version] = manifest
        if "-" not in version:
            packument["dist-tags"]["latest"] = version

    def _answer(self, handler: Handler) -> None:
        path = unquote(urlsplit(handler.path).path)
        self.requests.append(path)
        if tarball := self._tarballs.get(path):
            _send_head(handler, 200, "application/octet-stream", tarball.stat().st_size)
            with tarball.open("rb") as file:
                handler.connection.sendfile(file)
            return
        body = json.dumps(self._packuments.get(path, {"error": "Not found"})).encode()
        _send_head(handler, 200 if path in self._packuments else 404, "application/json", len(body))
        handler.wfile.write(body)


def _send_head(handler: Handler, status: int, content_type: str, length: int) -> None:
    handler.send_response(status)
    handler.send_header("Content-Type", content_type)
    handler.send_header("Content-Length", str(length))
    handler.end_headers()
