"""The storage that jobs' logs are downloaded from: another origin, where a signed URL stands in for a token."""

import secrets
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from tests.rig.github.messages import LOGS_PREFIX, Refusal, Reply, Request
from tests.rig.github.run import Run
from tests.rig.server import LoopbackServer

if TYPE_CHECKING:
    from tests.rig.github.fake import FakeGitHub

LINK_SECONDS = 60


class LogStorage:
    def __init__(self, start_server: Callable[[], LoopbackServer]) -> None:
        self._start_server = start_server
        self._server: LoopbackServer | None = None  # Few tests need it.
        self._links: dict[str, tuple[float, bytes]] = {}

    def link_to(self, run: Run) -> str:
        self._server = self._server or self._start_server()
        lines = run.log.removesuffix("\n").split("\n") if run.log else []
        second = run.updated_at.removesuffix("Z")
        text = "".join(f"{second}.{number:07}Z {line}\n" for number, line in enumerate(lines))
        signature = secrets.token_hex(16)
        self._links[signature] = time.monotonic() + LINK_SECONDS, text.encode("utf-8-sig")
        return f"{self._server.url}{LOGS_PREFIX}{run.job_id}.txt?sig={signature}"

    def serve(self, github: "FakeGitHub", request: Request) -> Reply:
        if "Authorization" in request.headers:
            github.problems.append(f"an Authorization header was sent to the storage of logs: {request.path}")
            raise Refusal(401, "Server failed to authenticate the request.")
        deadline, log = self._links.get(request.query.get("sig"), (0, b""))
        if time.monotonic() > deadline:
            raise Refusal(403, "Signature not valid in the specified time frame")
        return Reply(200, log, {"Content-Type": "text/plain"})

    def stop(self) -> None:
        if self._server:
            self._server.stop()
