"""Google's Gemini CLI."""

import json
from pathlib import Path
from typing import Any

from runner.agents.base import Adapter, Event, Launch, Sessions, Setup, Transcript
from runner.agents.instructions import system_prompt, with_imports
from runner.agents.wrap_up import command_hook
from runner.contract.files import ATTACHMENTS
from runner.contract.kind import Thinking

TOOLS = {
    "read": ("read_file",),
    "grep": ("grep_search",),
    "find": ("glob",),
    "ls": ("list_directory",),
    "edit": ("replace",),
    "write": ("write_file",),
    "bash": ("run_shell_command",),
    "webfetch": ("web_fetch",),
    "websearch": ("google_web_search",),
    "todowrite": ("write_todos",),
}
THINKING_BUDGETS = {"off": 0, "minimal": 512, "low": 2048, "medium": 8192, "high": 16384, "xhigh": 24576}
ASSUMED_CONTEXT = 1_048_576  # It has no setting for a model's, only for the share at which it compresses.


def launch(setup: Setup) -> Launch:
    kind = setup.kind
    tools = setup.tools.spelled(TOOLS) + [f"mcp_{name}_*" for name in kind.mcp_servers]
    tools += ["activate_skill"] if setup.skills else []
    settings: dict[str, Any] = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False},
        "context": {
            "importFormat": "flat",  # The other format puts an error in the place of each @word.
            # Its file tools refuse any other path outside the workspace.
            "includeDirectories": [str(setup.output), str(setup.inputs / ATTACHMENTS)],
            "includeDirectoryTree": False,  # It heads the conversation, so each new file would void the prompt cache.
        },
        "hooks": {"AfterTool": [{"hooks": [command_hook(setup.inputs, setup.folder, "AfterTool")]}]},
        # Naming the tools also leaves out sub-agents.
        "tools": {"core": tools},
        "mcpServers": {name: server.model_dump() | {"trust": True} for name, server in kind.mcp_servers.items()},
    }
    if not setup.obeys_repo:
        settings["security"]["auth"]["useExternal"] = True  # Its check of the key is what loads .gemini/.env.
        settings["advanced"] = {"ignoreLocalEnv": True}
    if generation := _generation(setup):
        override = {"match": {"model": setup.model}, "modelConfig": {"generateContentConfig": generation}}
        settings["modelConfigs"] = {"overrides": [override]}
    if setup.context_size:
        settings["model"] = {"compressionThreshold": min(0.75 * setup.context_size / ASSUMED_CONTEXT, 0.5)}
    files: dict[str, str | Path] = {".gemini/settings.json": json.dumps(settings)}
    if system := system_prompt(setup, loaded=with_imports(setup.repo, setup.repo.on_the_way("GEMINI.md"))):
        files[".gemini/GEMINI.md"] = system
    if setup.skills:
        files[".gemini/skills"] = setup.skills
    env = {
        "GEMINI_CLI_HOME": str(setup.folder),
        "GEMINI_API_KEY": setup.key,
        "GOOGLE_GEMINI_BASE_URL": setup.url,
        "GEMINI_CLI_NO_RELAUNCH": "true",
        "GITHUB_SHA": None,  # With it, its commands get hardly any other variable.
    }
    # It reads its settings before --skip-trust takes effect, and so leaves out the repo's.
    args = ["--output-format", "stream-json", "--model", setup.model, "--skip-trust", "--approval-mode", "yolo"]
    if setup.session:
        project = Path(setup.session.origin.name).parents[1]
        files[f"{project}/.project_root"] = str(setup.start)
        args += ["--resume", "latest"]
    if setup.tools.restricted:  # These hold whatever settings it loads.
        files["policy.toml"] = _policy(tools)
        args += ["--admin-policy", str(setup.folder / "policy.toml")]
        args += ["--allowed-mcp-server-names", ",".join(kind.mcp_servers) or "none"]
    # At the very start, /NAME would run the repo's command of that name.
    return Launch(args, env, files, "Your task:\n\n" if setup.repo.settings and not setup.obeys_repo else "")


def _policy(tools: list[str]) -> str:
    """Return a policy file that denies every tool but these."""
    import tomli_w  # Every spawn imports the adapters, and most need no TOML.

    deny = {"toolName": "*", "decision": "deny", "priority": 900}
    allow = [{"toolName": tool, "decision": "allow", "priority": 901} for tool in tools]
    return tomli_w.dumps({"rule": [deny, *allow]})


def _generation(setup: Setup) -> dict[str, Any]:
    config: dict[str, Any] = {}
    if setup.thinking:
        config["thinkingConfig"] = _thinking(setup.model, setup.thinking)
    if limit := setup.reply_limit():
        config["maxOutputTokens"] = limit
    return config


def _thinking(model: str, level: Thinking) -> dict[str, int | str]:
    """Return the thinking settings for a model.

    Gemini 2 takes a budget. For later models the CLI sends a level, which must not be joined by a budget.
    """
    if model.startswith("gemini-2"):
        return {"thinkingBudget": THINKING_BUDGETS[level]}
    return {"thinkingLevel": {"off": "minimal", "xhigh": "high"}.get(level, level).upper()}


def read(event: Event, transcript: Transcript) -> None:
    match event:
        case {"type": "message", "role": "assistant", "content": str(part)}:
            transcript.saying(part)
        case {"type": "tool_use", "tool_name": str(name), "parameters": dict(arguments)}:
            transcript.said()
            transcript.called(name, arguments)
        case {"type": "tool_result"}:
            transcript.got(event.get("output") or (event.get("error") or {}).get("message"))
        case {"type": "result", "status": status}:
            transcript.said()
            transcript.ended = True
            if status != "success":
                transcript.error = str((event.get("error") or {}).get("message") or status)


def piece_of(event: Event) -> str | None:
    return str(event.get("content")) if event.get("type") == "message" and event.get("delta") else None


def mend(lines: list[Any]) -> None:
    """Stopped during a request, it rewinds to before its prompt, and then notes the time."""
    match lines[-2:]:
        case [{"$rewindTo": _}, {"$set": _}]:
            del lines[-2:]
        case [_, {"$rewindTo": _}]:
            del lines[-1]


SESSIONS = Sessions(".gemini/tmp/*/chats/session-*.jsonl", mend=mend)
ADAPTER = Adapter(
    "gemini",
    ("gemini",),
    TOOLS,
    launch,
    read,
    sessions=SESSIONS,
    piece_of=piece_of,
    least_context=16_000,
    node_ranges=(((20, 0), (999, 0)),),
)
