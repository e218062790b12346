"""The pi coding agent."""

import json
from pathlib import Path
from typing import Any

from runner.agents.base import KEY_VARIABLE, USUAL_REPLY, Adapter, Event, Launch, Sessions, Setup, Transcript
from runner.agents.instructions import system_prompt
from runner.agents.thinking import is_adaptive
from runner.agents.wrap_up import plugin
from runner.contract.kind import Api, McpServer

TOOLS = {name: (name,) for name in ("read", "grep", "find", "ls", "edit", "write", "bash")}
APIS: dict[Api, str] = {
    "anthropic": "anthropic-messages",
    "responses": "openai-responses",
    "chat": "openai-completions",
    "gemini": "google-generative-ai",
}
SESSION = "sessions/job.jsonl"  # It goes on in this file, or starts it. At the top of its folder it would move it.
MARGIN = 4096  # The tokens of the context that it lets no reply use.
USUAL_CHAT_REPLY = 8192
WRAP_UP = """\
export default (pi) => {
  pi.on("tool_result", (event) => {
    const text = takeNotice()
    return text ? { content: [...event.content, { type: "text", text }] } : undefined
  })
}
"""
# `modelOverrides` would pass over a model that is newer than its catalog.
RESIZE = """\
export default (pi) => {
  pi.on("session_start", async (event, context) => {
    const level = pi.getThinkingLevel()
    await pi.setModel({ ...context.model, ...%s })
    pi.setThinkingLevel(level)
  })
}
"""


def own_provider(setup: Setup) -> dict[str, Any]:
    """Return a provider entry for a model that no catalog describes. OpenClaw reads the same format."""
    model: dict[str, Any] = {"id": setup.model, "name": setup.model, "reasoning": bool(setup.thinking)}
    if setup.thinking == "xhigh":  # It is offered only where it is named.
        model["thinkingLevelMap"] = {"xhigh": "xhigh"}
    if setup.api != "chat":
        model["maxTokens"] = USUAL_REPLY
    else:  # Servers other than OpenAI's own tend to reject these.
        model["compat"] = {"supportsDeveloperRole": False, "supportsStore": False}
    return {"baseUrl": _base_url(setup), "api": APIS[setup.api], "models": [model | _sizes(setup)]}


def _sizes(setup: Setup) -> dict[str, int]:
    usual = USUAL_CHAT_REPLY if setup.api == "chat" else USUAL_REPLY
    sizes = {"contextWindow": setup.context_size, "maxTokens": setup.reply_limit(usual)}
    return {name: size for name, size in sizes.items() if size}


def _window(context_size: int) -> int:
    """Return the size to tell it: enough more than a small context's that its margin takes only an eighth of that."""
    return context_size + max(MARGIN - context_size // 8, 0)


def _compaction(context_size: int) -> dict[str, int]:
    """Scale its defaults down, by which it would compact a small context at every turn and free nothing."""
    reserve = min(MARGIN + context_size // 8, 16_384)
    return {"reserveTokens": reserve, "keepRecentTokens": min(context_size // 5, 20_000)}


def _base_url(setup: Setup) -> str:
    return setup.url if setup.api == "anthropic" else setup.versioned_url


def launch(setup: Setup) -> Launch:
    kind = setup.kind
    name = setup.catalog or "branchrun"
    sizes = _sizes(setup) | ({"contextWindow": _window(setup.context_size)} if setup.context_size else {})
    provider: dict[str, Any] = {"baseUrl": _base_url(setup)} if setup.catalog else own_provider(setup)
    if not setup.catalog and setup.api == "anthropic" and is_adaptive(setup.model):
        provider["compat"] = {"forceAdaptiveThinking": True}
    servers = {name: _mcp_entry(server) for name, server in kind.mcp_servers.items()}
    files: dict[str, str | Path] = {
        "models.json": json.dumps({"providers": {name: provider | {"apiKey": f"${KEY_VARIABLE}"}}}),
        "mcp.json": json.dumps({"mcpServers": servers}),
        "extensions/wrap-up.js": plugin(setup.inputs, setup.folder, WRAP_UP),
    }
    if sizes:
        files["extensions/resize.js"] = RESIZE % json.dumps(sizes)
    if setup.context_size:
        files["settings.json"] = json.dumps({"compaction": _compaction(setup.context_size)})
    args = [
        "-p",
        "--mode",
        "json",
        "--session",
        str(setup.folder / SESSION),
        "--no-approve",
        "--no-context-files",
        "--provider",
        name,
        "--model",
        f"{name}/{setup.model}",
    ]
    tools = setup.tools.spelled(TOOLS) + [f"mcp__{name.replace('-', '_')}__*" for name in servers]
    args += ["--tools", ",".join(tools)] if tools else ["--no-tools"]
    if setup.thinking:
        args += ["--thinking", setup.thinking]
    if system := system_prompt(setup, own=setup.repo.on_the_way("AGENTS.MD", "CLAUDE.MD")):
        files["system.md"] = system
        args += ["--append-system-prompt", str(setup.folder / "system.md")]
    if setup.skills:
        args += ["--skill", str(setup.skills)]
    env = {"PI_CODING_AGENT_DIR": str(setup.folder), "PI_OFFLINE": "1", "PI_TELEMETRY": "0", KEY_VARIABLE: setup.key}
    return Launch(args, env, files)


def _mcp_entry(server: McpServer) -> dict[str, Any]:
    # It would run a value that starts with "!" as a command.
    env = {name: f"${value}" if value.startswith("!") else value for name, value in server.env.items()}
    return server.model_dump() | {"env": env, "exposure": "direct"}


def read(event: Event, transcript: Transcript) -> None:
    match event:
        case {"type": "message_end", "message": {"role": "assistant", "content": list(blocks)} as message}:
            # An error may be followed by a retry that works, so the last message decides.
            failed = message.get("stopReason") in ("error", "aborted")
            transcript.error = str(message.get("errorMessage") or message["stopReason"]) if failed else None
            transcript.is_cut_short = message.get("stopReason") == "length"  # A request for a summary may follow.
            transcript.said("".join(block.get("text", "") for block in blocks))
        case {"type": "tool_execution_start", "toolName": str(name), "args": dict(arguments)}:
            transcript.called(name, arguments)
        case {"type": "tool_execution_end", "result": dict(result)}:
            transcript.got(result.get("content"))
        case {"type": "agent_settled"}:
            transcript.ended = True


def piece_of(event: Event) -> str | None:
    """Drop the pieces, since a later event has the whole."""
    return "" if event.get("type") in ("message_update", "tool_execution_update") else None


def mend(lines: list[Any]) -> None:
    """It strikes a reply from its context that has stopped at a lower limit than it asked for."""
    match lines[-2:]:
        case [{"message": {"stopReason": "length"} as reply}, {"type": "context_edit"}]:
            reply["stopReason"] = "stop"
            del lines[-1]


SESSIONS = Sessions(SESSION, mend=mend)
ADAPTER = Adapter(
    "pi",
    tuple(APIS),
    TOOLS,
    launch,
    read,
    sessions=SESSIONS,
    piece_of=piece_of,
    least_context=4096,
    node_ranges=(((22, 19), (999, 0)),),
)
