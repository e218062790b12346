"""OpenClaw, through `agent exec`. It prints one JSON object when it ends, and nothing before."""

import json
from dataclasses import replace
from typing import Any

from runner.agents.base import KEY_VARIABLE, Adapter, Event, Launch, Setup, Transcript
from runner.agents.instructions import system_prompt
from runner.agents.pi import APIS, own_provider
from runner.agents.thinking import levels_of

TOOLS = {
    "read": ("read",),
    "ls": ("ls",),
    "edit": ("edit",),
    "write": ("write",),
    "bash": ("exec", "process"),
    "webfetch": ("web_fetch",),
}
NODE_RANGES = (((24, 16), (25, 0)), ((26, 1), (999, 0)))
OWN_INSTRUCTIONS = ("SOUL.md", "IDENTITY.md", "USER.md")


def launch(setup: Setup) -> Launch:
    if setup.api == "anthropic" and not setup.thinking and "off" not in levels_of(setup.model):
        # With no level it would ask for no thinking.
        setup = replace(setup, kind=setup.kind.model_copy(update={"thinking": "medium"}))
    kind = setup.kind
    start = str(setup.start)
    # Naming the tools also leaves out sub-agents. An empty list would allow them all.
    allowed = setup.tools.spelled(TOOLS) + (["bundle-mcp"] if kind.mcp_servers else [])
    config: dict[str, Any] = {
        "models": {
            "mode": "replace",
            "providers": {"branchrun": own_provider(setup) | {"apiKey": f"${{{KEY_VARIABLE}}}"}},
        },
        "tools": ({"allow": allowed} if allowed else {"deny": ["*"]})
        | {"fs": {"workspaceOnly": False}, "toolSearch": False},
        "mcp": {"servers": {name: server.model_dump() | {"cwd": start} for name, server in kind.mcp_servers.items()}},
        "agents": {"defaults": {"contextInjection": "never"}},
        "plugins": {"enabled": False},
        "skills": {"allowBundled": ["none"], "load": {"extraDirs": [str(setup.skills)] if setup.skills else []}},
        "update": {"checkOnStart": False},
    }
    if setup.context_size:  # Otherwise it compacts within a run only once the provider refuses a request.
        config["agents"]["defaults"]["compaction"] = {"midTurnPrecheck": {"enabled": True}}
    args = ["agent", "exec", "--json", "--message-file", "-", "--config", str(setup.folder / "openclaw.json")]
    args += ["--model", f"branchrun/{setup.model}", "--code-mode", "direct", "--timeout", str(setup.timeout)]
    args += ["--cwd", start]
    if setup.thinking:
        args += ["--thinking", setup.thinking]
    env = {
        "OPENCLAW_STATE_DIR": str(setup.folder),
        "OPENCLAW_NO_AUTO_UPDATE": "1",
        "OPENCLAW_NO_RESPAWN": "1",
        "OPENCLAW_EXEC_SHELL_SNAPSHOT": "0",  # It would bring back the PATH of a login shell.
        "NODE_DISABLE_COMPILE_CACHE": "1",  # Filling it takes time, and no later run would find it.
        "DO_NOT_TRACK": "1",
        KEY_VARIABLE: setup.key,
    }
    # It has no setting for the system prompt.
    system = system_prompt(setup, own=setup.repo.on_the_way(*OWN_INSTRUCTIONS))
    preamble = f"{system}\n\n" if system else ""
    # It loads the .env of the folder in which its process starts.
    elsewhere = bool(setup.repo.settings) and not setup.obeys_repo
    files = {"openclaw.json": json.dumps(config)}
    # `agent exec` loads a plugin, but calls none of its hooks.
    return Launch(args, env, files, preamble, starts_in_folder=elsewhere, has_hook=False)


def read(event: Event, transcript: Transcript) -> None:
    match event:
        case {"ok": True, "final": str(answer)}:
            for tool in (event.get("toolSummary") or {}).get("tools") or ():  # It tells no more than their names.
                transcript.called(str(tool), {})
            transcript.said(answer)
            transcript.ended = True
        case {"ok": False, "status": status}:
            transcript.error, transcript.ended = str((event.get("error") or {}).get("message") or status), True


ADAPTER = Adapter("openclaw", tuple(APIS), TOOLS, launch, read, changes_variables=True, node_ranges=NODE_RANGES)
