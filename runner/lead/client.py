"""The `branchrun` command in a lead's box. `branchrun mcp` offers the same calls as an MCP server on stdio.

It is run as a script, where only the standard library can be imported. It decides nothing: the runner does.
"""

import argparse
import json
import os
import socket
import sys
from collections.abc import Sequence
from threading import Event, Lock, Thread
from typing import Any

FAILED, BAD_INPUT, REFUSED, PENDING = 1, 2, 3, 8
# Agents give up on a tool that stays silent for about a minute.
PROGRESS_SECONDS = 10
MCP_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
# With their metavars.
ORDER = {
    "kind": "KIND",
    "name": "NAME",
    "after": "ID",
    "model": "MODEL",
    "max_turns": "N",
    "timeout": "TIME",
    "budget_tokens": "TOKENS",
    "budget_usd": "USD",
    "max_depth": "N",
}


class Refusal(Exception):
    def __init__(self, message: str, exit_code: int) -> None:
        super().__init__(message)
        self.exit_code = exit_code


def ask(call: str, arguments: object = None) -> Any:
    port, key = os.environ["BRANCHRUN_LEAD_SERVER"].split(":")
    try:
        with socket.create_connection(("127.0.0.1", int(port))) as connection, connection.makefile("rb") as stream:
            connection.sendall(json.dumps({"key": key, "call": call, "arguments": arguments}).encode() + b"\n")
            reply = json.loads(stream.readline())
    except (OSError, ValueError) as error:
        raise Refusal(f"The runner did not answer ({error}). The request may be too large.", FAILED) from error
    if "error" in reply:
        raise Refusal(reply["error"], reply["exit_code"])
    return reply["value"]


class McpServer:
    def __init__(self) -> None:
        self._lock = Lock()

    def serve(self) -> None:
        for line in sys.stdin.buffer:
            try:
                message = json.loads(line)
            except ValueError:
                self._send({"id": None, "error": {"code": -32700, "message": "Not JSON"}})
                continue
            if isinstance(message, dict) and "id" in message and "method" in message:
                Thread(target=self._handle, args=(message,), daemon=True).start()

    def _handle(self, message: dict[str, Any]) -> None:
        params = message.get("params") or {}
        reply: dict[str, Any]
        match message["method"]:
            case "initialize":
                wanted = params.get("protocolVersion")
                about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "branchrun", "version": "1"}}
                reply = {"result": {"protocolVersion": wanted if wanted in MCP_VERSIONS else MCP_VERSIONS[-1], **about}}
            case "ping":
                reply = {"result": {}}
            case "tools/list":
                reply = {"result": {"tools": ask("tools")}}
            case "tools/call":
                reply = {"result": self._call(params)}
            case _:
                reply = {"error": {"code": -32601, "message": "No such method"}}
        self._send({"id": message["id"], **reply})

    def _call(self, params: dict[str, Any]) -> dict[str, Any]:
        ended = Event()
        if (token := (params.get("_meta") or {}).get("progressToken")) is not None:
            Thread(target=self._keep_alive, args=(token, ended), daemon=True).start()
        try:
            text, failed = json.dumps(ask(params.get("name", ""), params.get("arguments")), ensure_ascii=False), False
        except Refusal as refusal:
            text, failed = str(refusal), True
        ended.set()
        return {"content": [{"type": "text", "text": text}], "isError": failed}

    def _keep_alive(self, token: object, ended: Event) -> None:
        seconds = 0
        while not ended.wait(PROGRESS_SECONDS):
            seconds += PROGRESS_SECONDS
            self._send({"method": "notifications/progress", "params": {"progressToken": token, "progress": seconds}})

    def _send(self, message: dict[str, Any]) -> None:
        with self._lock:
            print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


class _Once(argparse.Action):
    """Refuses a second, different value. argparse would keep the last and drop the other in silence."""

    def __call__(self, parser: Any, given: argparse.Namespace, value: Any, option_string: str | None = None) -> None:
        if getattr(given, self.dest) not in (None, value):
            raise Refusal(f"This command takes one {option_string}. Keep one.", BAD_INPUT)
        setattr(given, self.dest, value)


def _commands(parser: argparse.ArgumentParser) -> dict[str, argparse.ArgumentParser]:
    about = {
        "spawn": "Start a child, print its id, and wait for it",
        "wait": "Wait for children, by default for all",
        "result": "Print a child's answer",
        "diff": "Print a child's changes, for `git apply`",
        "status": "Print a child's status",
        "list": "List the children",
        "cancel": "Stop children",
    }
    subparsers = parser.add_subparsers(dest="command", required=True)
    commands = {name: subparsers.add_parser(name, help=text, description=text) for name, text in about.items()}
    for command in commands.values():
        command.add_argument("--json", action="store_true")
    commands["spawn"].add_argument("task", nargs="?", help="The task, or - to read it from stdin")
    commands["spawn"].add_argument("--task-file", action=_Once)
    commands["spawn"].add_argument("--async", dest="detach", action="store_true", help="Return at once")
    for name, metavar in ORDER.items():
        commands["spawn"].add_argument(f"--{name.replace('_', '-')}", metavar=metavar, action=_Once)
    commands["wait"].add_argument("ids", nargs="*")
    commands["wait"].add_argument("--timeout", metavar="TIME", action=_Once, help="Such as 90 or 10m")
    commands["cancel"].add_argument("ids", nargs="+")
    for name in ("result", "diff", "status"):
        commands[name].add_argument("id")
    return commands


def _task(given: argparse.Namespace) -> str:
    if (given.task is None) == (given.task_file is None):
        raise Refusal("Give the task as an argument, with --task-file, or - for stdin.", BAD_INPUT)
    if given.task not in (None, "-"):
        return str(given.task)
    try:
        with open(0 if "-" in (given.task, given.task_file) else given.task_file, encoding="utf-8-sig") as file:
            return file.read(1_000_001)  # The runner refuses one that is this long.
    except (OSError, ValueError) as error:
        raise Refusal(f"Cannot read the task: {error}.", BAD_INPUT) from error


def _exit_code(children: Sequence[dict[str, Any]]) -> int:
    for child in children:
        if child["status"] == "failed":
            print(
                f"{child.get('id') or child['task_id']} failed/{child['reason']}: {child['summary']}", file=sys.stderr
            )
    statuses = {child["status"] for child in children}
    return PENDING if statuses & {"queued", "running"} else int("failed" in statuses)


def _run(given: argparse.Namespace) -> tuple[Any, str, int]:
    """Return what to print with --json and without, and the exit code."""
    match given.command:
        case "spawn":
            options = {name: getattr(given, name) for name in ORDER if getattr(given, name) is not None}
            child = ask("spawn", {"task": _task(given), **options})
            print(child["id"], file=sys.stderr if given.json else sys.stdout, flush=True)
            if child["reason"] == "approval":
                print(child["summary"], file=sys.stderr)
            if given.detach:
                return child, "", 0
            children = ask("wait", {"ids": [child["id"]]})
            return children[0], "", _exit_code(children)
        case "wait":
            ids = given.ids or [child["id"] for child in ask("list")["children"]]
            children = ask("wait", {"ids": ids, "timeout": given.timeout})
            return children, "\n".join(f"{child['id']} {child['status']}" for child in children), _exit_code(children)
        case "result":
            result = ask("result", {"id": given.id})
            return result, result["output"], _exit_code([result])
        case "diff":
            patch = ask("diff", {"id": given.id})
            return {"patch": patch}, patch, 0
        case "status":
            child = ask("status", {"id": given.id})
            return child, child["status"], 0
        case _:
            children = ask("cancel", {"ids": given.ids}) if given.command == "cancel" else ask("list")["children"]
            return children, "\n".join(f"{c['id']} {c['status']} {c['kind']} {c['title']}" for c in children), 0


def main(arguments: list[str]) -> int:
    if arguments == ["mcp"]:
        McpServer().serve()
        return 0
    parser = argparse.ArgumentParser("branchrun", description="This job is a lead. Its children draw on its budget.")
    commands = _commands(parser)
    try:
        if arguments and arguments[0] not in commands and not arguments[0].startswith("-"):
            raise Refusal(f"A job cannot use `{arguments[0]}`. A lead has: {', '.join(commands)}.", REFUSED)
        given = parser.parse_args(arguments)
        data, text, exit_code = _run(given)
    except Refusal as refusal:
        print(f"branchrun: {refusal}", file=sys.stderr)
        return refusal.exit_code
    if text := json.dumps(data, indent=2) if given.json else text:
        print(text, end="" if text.endswith("\n") else "\n")
    return exit_code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
