"""A scripted model on loopback, which speaks the Anthropic, Responses, chat-completions and Gemini protocols.

    with ScriptedModel() as model:
        model.script(run("echo hi > a.txt"), say("done"))
        ...  # Start any number of agents with the variables of `model.env()`.
        assert result.usage.budget_tokens == model.usage["budget_tokens"]
        assert "the task" in model.requests[0].text

The steps of a script:

    say(text)                     answer, which ends an agent's run
    run(command)                  call the agent's shell tool, whatever its name
    call(tool, arguments)         call any tool; the end of its name is enough, as for an MCP tool
    delay(seconds, step)          wait first. `delay(3600, ...)` hangs until the server is closed
    http_error(status, message)   fail, perhaps with `retry_after=`, `headers=` or more fields of the error
    in_stream(error)              send that error with status 200, after the events that open a reply
    stall(after)                  go silent for good after the reply's "head", or after its first "content"
    at_limit(step)                stop at the output limit
    cut_off(step)                 end the stream before its usage
    forever(step)                 repeat without end
    lambda request: step          decide by the `Request`

A request gets the step whose index is the number of replies already in its conversation, so agents can share a
server, and each fresh run of an agent starts from the top. Past the end the last step repeats.
"""

import json
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Self

from tests.rig import model_wire
from tests.rig.model_wire import COUNTS, Reply, Request
from tests.rig.server import Handler, LoopbackServer

__all__ = [
    "Request",
    "ScriptedModel",
    "at_limit",
    "call",
    "cut_off",
    "delay",
    "forever",
    "http_error",
    "in_stream",
    "run",
    "say",
    "stall",
]

Step = Reply | Callable[[Request], "Step"]

KEYS = {
    "anthropic": ("ANTHROPIC_API_KEY", "sk-ant-made-up-5f1c9a7e3b"),
    "openai": ("OPENAI_API_KEY", "sk-made-up-8d2e6b4a0c"),
    "gemini": ("GEMINI_API_KEY", "AIza-made-up-7c3f1d9b5e"),
}
STREAM = {"content-type": "text/event-stream"}
SHELLS = ("Bash", "bash", "run_shell_command", "exec")


def say(text: str) -> Step:
    return Reply(text=text)


def call(tool: str, arguments: dict | None = None) -> Step:
    return lambda request: model_wire.tool_call(request, tool, arguments or {})


def run(command: str) -> Step:
    def step(request: Request) -> Step:
        if "exec_command" in request.tools or request.tools.get("exec", {}).get("type") == "custom":
            return call("exec_command", {"cmd": command})
        return call(next((name for name in SHELLS if name in request.tools), "bash"), {"command": command})

    return step


def delay(seconds: float, step: Step) -> Step:
    return lambda request: replace(_resolve(step, request), delay=seconds)


def cut_off(step: Step) -> Step:
    return lambda request: replace(_resolve(step, request), cut_off=True)


def at_limit(step: Step) -> Step:
    return lambda request: replace(_resolve(step, request), at_limit=True)


def http_error(
    status: int, message: str = "Scripted error", retry_after: float | None = 0, headers: dict | None = None, **error
) -> Step:
    return Reply(text=message, status=status, retry_after=retry_after, headers=headers or {}, error=error)


def in_stream(error: Step) -> Step:
    return lambda request: replace(_resolve(error, request), in_stream=True)


def stall(after: str) -> Step:
    return Reply(text="Let me see", cut_off=True, stall=after)


def forever(step: Step) -> Step:
    """For the reader's sake: a script's last step repeats anyway."""
    return step


def _resolve(step: Step, request: Request) -> Reply:
    while not isinstance(step, Reply):
        step = step(request)
    return step


class ScriptedModel:
    def __init__(self) -> None:
        self.requests: list[Request] = []
        self.keys = {key for _, key in KEYS.values()}  # Any other gets a 401.
        self._steps: tuple[Step, ...] = (say("done"),)
        self._served: list[Request] = []
        self._closing = threading.Event()

    def __enter__(self) -> Self:
        model = self

        class ModelHandler(Handler):
            def do_POST(self) -> None:
                model._serve(self)

            def do_GET(self) -> None:
                _send(self, 426 if "upgrade" in self.headers else 404, "{}")  # codex tries a websocket first.

        self._server = LoopbackServer(ModelHandler)
        self.url = self._server.url
        return self

    def __exit__(self, *error: object) -> None:
        self._closing.set()
        self._server.stop()

    def script(self, *steps: Step) -> None:
        self._steps = steps

    def env(self, *providers: str) -> dict[str, str]:
        """Made-up keys for these providers, or for all three, and the base URLs that lead here."""
        urls = {"ANTHROPIC_BASE_URL": self.url, "OPENAI_BASE_URL": f"{self.url}/v1", "GOOGLE_GEMINI_BASE_URL": self.url}
        return urls | dict(KEYS[name] for name in providers or KEYS)

    @property
    def usage(self) -> dict[str, int]:
        """What the replies so far have reported, by the field names of a result's `usage`."""
        replies = len(self._served)
        totals = {f"{name}_tokens": count * replies for name, count in COUNTS.items()}
        # Only Anthropic's protocol reports cache writes.
        writes = totals["cache_write_tokens"] = COUNTS["cache_write"] * sum(r.api == "anthropic" for r in self._served)
        budget = totals["input_tokens"] + writes + totals["output_tokens"] + totals["cache_read_tokens"] // 10
        return totals | {"budget_tokens": budget, "requests": replies}

    def _serve(self, handler: Handler) -> None:
        body = json.loads(handler.rfile.read(int(handler.headers["content-length"])))
        request = Request(handler.path, {name.lower(): value for name, value in handler.headers.items()}, body)
        if "count_tokens" in request.path or "countTokens" in request.path:
            return _send(handler, 200, json.dumps({"input_tokens": 1, "totalTokens": 1}))
        self.requests.append(request)
        if request.api is None:
            reply = Reply(text=f"No such path: {request.path}", status=404)
        elif request.key not in self.keys:
            reply = Reply(text=f"Incorrect API key provided: {request.key}", status=401)
        else:
            reply = _resolve(self._steps[min(request.turn, len(self._steps) - 1)], request)
        if self._closing.wait(reply.delay):
            return None
        if reply.stall:
            sent = model_wire.head(request) if reply.stall == "head" else model_wire.stream(request, reply)
            _send(handler, 200, "".join(sent), STREAM | {"content-length": "99999999"})
            self._closing.wait()
            return None
        if reply.in_stream and request.streams:
            return _send(handler, 200, "".join(model_wire.failed_stream(request, reply)), STREAM)
        if reply.status != 200:
            wait = {} if reply.retry_after is None else {"retry-after": f"{reply.retry_after:g}"}
            status = 200 if reply.in_stream and request.api == "chat" else reply.status  # As OpenRouter does.
            return _send(handler, status, json.dumps(model_wire.error(reply)), wait | reply.headers)
        if not reply.cut_off:
            self._served.append(request)
        if not request.streams:
            return _send(handler, 200, json.dumps(model_wire.document(request, reply)))
        return _send(handler, 200, "".join(model_wire.stream(request, reply)), STREAM)


def _send(handler: Handler, status: int, text: str, headers: dict[str, str] | None = None) -> None:
    body = text.encode()
    handler.send_response(status)
    for name, value in {"content-type": "application/json", "content-length": len(body), **(headers or {})}.items():
        handler.send_header(name, str(value))
    handler.end_headers()
    handler.wfile.write(body)
