"""Where a lead reaches its runner: one line of JSON each way on a socket of its box."""

import json
import secrets
import shlex
import socket
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import BoundedSemaphore
from typing import Any
from urllib.parse import urlsplit

from pydantic import ValidationError

from runner.box.base import Box
from runner.box.init import start_thread
from runner.errors import BadInput, BranchrunError, RecursionRefused
from runner.gateway.meter import Meter
from runner.lead.calls import FREE, TEAM
from runner.lead.lead import Lead
from runner.lead.mission_calls import MISSION
from runner.work.journal import Journal

CALLS = {"free": FREE, "team": TEAM, "mission": MISSION}
LONGEST_REQUEST = 8_000_000
MOST_CONNECTIONS = 128
READ_SECONDS = 30


class LeadServer(Lead):
    """A lead that its box can reach."""

    @contextmanager
    def serving(self, box: Box, meter: Meter, journal: Journal, environ: Mapping[str, str]) -> Iterator[None]:
        self.open(meter, journal, environ)
        listener, url = box.listen()
        key = secrets.token_hex(16)  # Without a sandbox, every user of the machine can reach the port.
        _install_client(box, environ, f"{urlsplit(url).port}:{key}")
        start_thread(_accept, listener, self, key)
        try:
            yield
        finally:
            self.close()


def _install_client(box: Box, environ: Mapping[str, str], address: str) -> None:
    (box.inputs.outside / "lead.py").write_bytes(Path(__file__).with_name("client.py").read_bytes())
    # Some agents give their MCP servers a bare environment, so the script carries all that it needs.
    libraries = [f"LD_LIBRARY_PATH={environ['LD_LIBRARY_PATH']}"] if environ.get("LD_LIBRARY_PATH") else []
    python = [str(Path(sys.executable).resolve()), "-I", "-S", "-X", "utf8", str(box.inputs.inside / "lead.py")]
    command = shlex.join(["/usr/bin/env", *libraries, f"BRANCHRUN_LEAD_SERVER={address}", *python])
    (box.inputs.outside / "bin/branchrun").write_text(f'#!/bin/sh\nexec {command} "$@"\n')


def _accept(listener: socket.socket, lead: Lead, key: str) -> None:
    room = BoundedSemaphore(MOST_CONNECTIONS)

    def serve(connection: socket.socket) -> None:
        try:
            with suppress(OSError), connection, connection.makefile("rb") as stream:
                connection.settimeout(READ_SECONDS)
                reply = _reply(lead, key, stream.readline(LONGEST_REQUEST))
                connection.sendall(json.dumps(reply).encode() + b"\n")
        finally:
            room.release()

    with suppress(OSError):  # The box closes the listener, which a blocked accept would not notice.
        listener.settimeout(1)
        while True:
            with suppress(TimeoutError):
                connection, _ = listener.accept()
                room.acquire()
                start_thread(serve, connection)


def _reply(lead: Lead, key: str, line: bytes) -> dict[str, Any]:
    try:
        try:
            return {"value": _answer(lead, key, json.loads(line))}
        except ValidationError as error:
            causes = [(item["loc"], item["msg"].removeprefix("Value error, ")) for item in error.errors()[:8]]
            problems = [f"`{'.'.join(map(str, place))}`: {cause}" for place, cause in causes]
            raise BadInput(f"{'; '.join(problems)}.") from error
        except (ValueError, RecursionError) as error:
            raise BadInput(f"The request is not UTF-8 JSON of at most {LONGEST_REQUEST:,} bytes.") from error
    except BranchrunError as error:
        return {"error": str(error), "exit_code": error.exit_code}


def _answer(lead: Lead, key: str, request: Any) -> Any:
    if not (isinstance(request, dict) and secrets.compare_digest(str(request.get("key")).encode(), key.encode())):
        raise BadInput("Use the `branchrun` command of the lead's box.")
    calls, name = CALLS[lead.config.role], str(request.get("call"))
    if name == "tools":
        return [_described(lead, tool) for tool, call in calls.items() if call.is_tool]
    if name not in calls:
        raise RecursionRefused(f"This lead may not use `{name[:100]}`. It has: {', '.join(calls)}.")
    return calls[name].answer(lead, calls[name].arguments.model_validate(request.get("arguments") or {}))


def _described(lead: Lead, name: str) -> dict[str, Any]:
    call = CALLS[lead.config.role][name]
    description = call.answer.__doc__ or ""
    properties = {field: _plain(schema) for field, schema in call.arguments.model_json_schema()["properties"].items()}
    for field in properties.keys() & {"kind", "agent"}:
        properties[field]["enum"] = lead.config.offered
        description += f"\n\n{lead.config.roster()}"
    required = [field for field, info in call.arguments.model_fields.items() if info.is_required()]
    schema = {"type": "object", "properties": properties, "required": required}
    return {"name": name, "description": description, "inputSchema": schema}


def _plain(schema: dict[str, Any]) -> dict[str, Any]:
    """Keep only the parts of JSON Schema that every provider accepts."""
    choices = [choice for choice in schema.get("anyOf", ()) if choice.get("type") != "null"]
    merged = schema | (choices[0] if len(choices) == 1 else {})
    plain = {word: merged[word] for word in ("type", "items", "description") if word in merged}
    return plain | ({"anyOf": [_plain(choice) for choice in choices]} if len(choices) > 1 else {})
