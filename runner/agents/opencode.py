"""opencode."""

import json
from typing import Any

from runner.agents.base import (
    KEY_VARIABLE,
    USUAL_REPLY,
    Adapter,
    Event,
    Launch,
    Sessions,
    Setup,
    Transcript,
    no_partial_tools,
)
from runner.agents.instructions import system_prompt
from runner.agents.tools import Tools
from runner.agents.wrap_up import plugin
from runner.contract.kind import Api

# By the name of the permission that governs each.
TOOLS = {
    "read": ("read",),
    "grep": ("grep",),
    "find": ("glob",),
    "ls": ("glob",),
    "edit": ("edit",),
    "write": ("edit",),
    "bash": ("bash",),
    "webfetch": ("webfetch",),
    "todowrite": ("todowrite",),
}
SDKS: dict[Api, str] = {
    "anthropic": "@ai-sdk/anthropic",
    "responses": "@ai-sdk/openai",
    "chat": "@ai-sdk/openai-compatible",
    "gemini": "@ai-sdk/google",
}
PLUGIN_PACKAGE = "@opencode-ai/plugin"
SWITCHED_OFF = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md", "CONTEXT.md")  # It reads the files of the first name that it finds.
# It has two loaders of plugins. The first calls `server`, and leaves out the repo's along with its settings.
PLUGIN = """\
const afterTool = async (call, result) => {
  const text = takeNotice()
  if (!text) return
  if (result.content) result.content.push({ type: "text", text })
  else result.output += `\\n\\n${text}`
}

export default { id: "branchrun", server: async () => ({ "tool.execute.after": afterTool }), setup: %s }
"""
# The second obeys no switch. It runs in the background and calls each `setup` in turn, the user's before the repo's,
# so it never gets past this one.
ENDLESS_SETUP = "() => new Promise(() => {})"


def cannot(tools: Tools) -> str | None:
    if len({"edit", "write"} & tools.offered) == 1 and "bash" not in tools.offered:
        return "offer only one of Edit and Write"
    return no_partial_tools(tools)


def launch(setup: Setup) -> Launch:
    kind = setup.kind
    name = setup.catalog or "branchrun"
    effort = "none" if setup.thinking == "off" else setup.thinking
    model: dict[str, Any] = {"limit": _limit(setup, setup.context_size)} if setup.context_size else {}
    provider: dict[str, Any] = {
        "options": {"baseURL": setup.versioned_url, "apiKey": f"{{env:{KEY_VARIABLE}}}"},
        "models": {setup.model: model},
    }
    if not setup.catalog:
        provider["npm"] = SDKS[setup.api]
        if effort:
            model |= {"reasoning": True, "variants": {effort: {"reasoningEffort": effort}}}
    allowed = [*setup.tools.spelled(TOOLS), *(f"{server}_*" for server in kind.mcp_servers), "external_directory"]
    config: dict[str, Any] = {
        "provider": {name: provider},
        "share": "disabled",
        "snapshot": False,
        # The last rule that matches wins. Denying the rest also leaves out sub-agents.
        "permission": {"*": "deny"} | dict.fromkeys(allowed + (["skill"] if setup.skills else []), "allow"),
        "mcp": {
            name: {"type": "local", "command": [server.command, *server.args], "environment": server.env}
            for name, server in kind.mcp_servers.items()
        },
    }
    # Finding these, it does not try to fetch its plugin package from npm.
    files = {
        "config/opencode/node_modules/.keep": "",
        "config/opencode/package-lock.json": json.dumps({"packages": {"": {"dependencies": {PLUGIN_PACKAGE: "*"}}}}),
    }
    switches = {}
    found: list[str] = next(filter(None, map(setup.repo.on_the_way, INSTRUCTIONS)), [])
    if setup.obeys_repo and setup.repo.trusted:
        system = system_prompt(setup, loaded=found)
    else:  # Even with no settings it would install .opencode/package.json.
        switches["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
        system = system_prompt(setup, own=[name for name in found if name.endswith("CONTEXT.md")])
    is_last = setup.repo.settings and not setup.obeys_repo
    code = PLUGIN % (ENDLESS_SETUP if is_last else "() => {}")
    files["config/opencode/plugins/branchrun.js"] = plugin(setup.inputs, setup.folder, code)
    if setup.output_limit:
        switches["OPENCODE_EXPERIMENTAL_OUTPUT_TOKEN_MAX"] = str(setup.output_limit)
    if system:
        files["system.md"] = system
        config["instructions"] = [str(setup.folder / "system.md")]
    if setup.skills:
        config["skills"] = {"paths": [str(setup.skills)]}
    env = {
        "OPENCODE_CONFIG_CONTENT": json.dumps(config),
        **{f"OPENCODE_DISABLE_{feature}": "1" for feature in SWITCHED_OFF},
        **{f"XDG_{part}_HOME": str(setup.folder / part.lower()) for part in ("CONFIG", "DATA", "STATE")},
        **switches,
        KEY_VARIABLE: setup.key,
    }
    # Without a title it sends the whole prompt a second time, to have one made up.
    args = ["run", "--format", "json", "--auto", "--title", "branchrun", "--model", f"{name}/{setup.model}"]
    if effort:
        args += ["--variant", effort]
    if not setup.session:
        return Launch(args, env, files)
    args += ["--session", str(json.loads(setup.session.text)["info"]["id"])]
    return Launch(args, env, files, before=("import", str(setup.folder / setup.session.origin.name)))


def _limit(setup: Setup, context_size: int) -> dict[str, int]:
    """Return a model's sizes, which it takes only together. It compacts once a reply would no longer fit `input`."""
    output = setup.reply_limit() or USUAL_REPLY
    return {"context": context_size, "input": context_size, "output": output}


def read(event: Event, transcript: Transcript) -> None:
    match event:
        case {"type": "step_start", "sessionID": str(session_id)}:
            transcript.said()  # The last step may have broken off.
            transcript.session_id = session_id
            transcript.ended, transcript.error = False, None
        case {"type": "text", "part": {"text": str(text)}}:
            transcript.said(text, adds=True)
        case {"type": "tool_use", "part": {"tool": str(name), "state": {"input": dict(arguments)} as state}}:
            transcript.called(name, arguments)
            transcript.got(state.get("output") or state.get("error"))
        case {"type": "step_finish", "part": {"reason": "stop"}}:
            transcript.ended = True
        case {"type": "error", "error": dict(error)}:
            transcript.error = str((error.get("data") or {}).get("message") or error.get("name"))


ADAPTER = Adapter(
    "opencode",
    tuple(SDKS),
    TOOLS,
    launch,
    read,
    cannot,
    Sessions("session.json", ("export",)),
    least_context=12_000,
    changes_variables=True,
)
