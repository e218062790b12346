"""OpenAI's Codex CLI."""

import base64
import hashlib
import json
import os
from pathlib import Path
from typing import Any
from uuid import UUID

from runner.agents.base import KEY_VARIABLE, Adapter, Event, Launch, Sessions, Setup, Transcript, no_partial_tools
from runner.agents.instructions import system_prompt
from runner.agents.tools import CHANGING, Tools
from runner.agents.wrap_up import command_hook
from runner.box.trust import TRUST_VARIABLES
from runner.box.variables import FOLDER_VARIABLES
from runner.contract.base import now

# It reads, searches and lists through its shell.
THROUGH_SHELL = frozenset({"read", "grep", "find", "ls", *CHANGING})
TOOLS = dict.fromkeys(THROUGH_SHELL, ("exec_command",))
# Its MCP servers inherit only the variables that are named.
BOX_VARIABLES = ("HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "BRANCHRUN_JOB_ID", *FOLDER_VARIABLES)
UUID_LENGTH = 36


def cannot(tools: Tools) -> str | None:
    if tools.offered & THROUGH_SHELL and not {"read", "edit", "bash"} <= tools.offered:
        return "keep Read, Edit and Bash apart, since its shell does all three"
    return no_partial_tools(tools)


def launch(setup: Setup) -> Launch:
    import tomli_w  # Every spawn imports the adapters, and most need no TOML.

    kind = setup.kind
    shell = "bash" in setup.tools.offered
    inherited = [*kind.secrets, *BOX_VARIABLES, *TRUST_VARIABLES]
    features: dict[str, Any] = {"plugins": False, "apps": False, "unbounded_connection_retries": False}
    config: dict[str, Any] = {
        "check_for_update_on_startup": False,
        "approval_policy": "never",
        "allow_login_shell": False,  # A profile would replace the box's PATH.
        "project_doc_max_bytes": 0,
        "analytics": {"enabled": False},
        "agents": {"enabled": False},
        "skills": {"bundled": {"enabled": False}},
        "features": features,
        "hooks": _wrap_up_hook(setup),
        "web_search": "disabled",  # With its newer models it offers none through a gateway anyway.
        "mcp_servers": {
            name: server.model_dump()
            | {"required": True, "default_tools_approval_mode": "approve", "env_vars": inherited}
            for name, server in kind.mcp_servers.items()
        },
    }
    env = {"CODEX_HOME": str(setup.folder)}
    files: dict[str, str | Path] = {"skills/job": setup.skills} if setup.skills else {}
    if setup.is_login:
        files["auth.json"] = _made_up_login(setup.key)
        # What it asks ChatGPT about the account goes to the gateway too, and no further.
        config |= {"openai_base_url": setup.versioned_url, "chatgpt_base_url": setup.url}
        features["enable_request_compression"] = False  # The gateway reads no zstd.
    else:
        env[KEY_VARIABLE] = setup.key
        gateway = {"name": "branchrun", "base_url": f"{setup.url}/v1", "env_key": KEY_VARIABLE}
        config |= {"model_provider": "branchrun", "model_providers": {"branchrun": gateway}}
    if not shell:
        features |= {"shell_tool": False, "view_image": False}
    if system := system_prompt(setup):
        config["developer_instructions"] = system
    if setup.thinking:
        config["model_reasoning_effort"] = "none" if setup.thinking == "off" else setup.thinking
    if setup.context_size:  # It has no setting for the output limit.
        config["model_context_window"] = setup.context_size
    files["config.toml"] = tomli_w.dumps(config)
    # Its own sandbox cannot start inside the box, but "read-only" still makes it turn down every patch.
    access = ["--dangerously-bypass-approvals-and-sandbox"] if shell else ["--sandbox", "read-only"]
    args = ["exec", "--json", "--skip-git-repo-check", "--model", setup.model, *access]
    if not setup.session:
        return Launch(args, env, files)
    session_id = Path(setup.session.origin.name).stem[-UUID_LENGTH:]  # With any other text it would start a new one.
    return Launch([*args, "--cd", str(setup.start)], env, files, last_args=("resume", str(UUID(session_id)), "-"))


def _wrap_up_hook(setup: Setup) -> dict[str, Any]:
    """Return the hook with the hash by which it is trusted. The flag that skips this check would trust any hook."""
    group = {"hooks": [command_hook(setup.inputs, setup.folder, "PostToolUse") | {"timeout": 60, "async": False}]}
    hashed = json.dumps(
        {"event_name": "post_tool_use"} | group, sort_keys=True, separators=(",", ":"), ensure_ascii=False
    )
    trust = {"trusted_hash": f"sha256:{hashlib.sha256(hashed.encode()).hexdigest()}"}
    homes = (setup.folder, os.path.realpath(setup.folder))
    return {"PostToolUse": [group], "state": {f"{home}/config.toml:post_tool_use:0:0": trust for home in homes}}


def _made_up_login(key: str) -> str:
    claims = {"https://api.openai.com/auth": {"chatgpt_plan_type": "plus"}}
    payload = base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")
    tokens = {"access_token": key, "id_token": f"e30.{payload}.unsigned", "refresh_token": ""}
    return json.dumps({"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": now().isoformat()})


def read(event: Event, transcript: Transcript) -> None:
    match event:
        case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
            transcript.said(text)
        case {"type": "item.started", "item": {"type": "command_execution"} as item}:
            transcript.called("Bash", item)
        case {"type": "item.completed", "item": {"type": "command_execution"} as item}:
            transcript.got(item.get("aggregated_output"))
        case {"type": "item.completed", "item": {"type": "mcp_tool_call"} as item}:
            transcript.got((item.get("result") or {}).get("content") or item.get("error"))
        case {"type": "item.started", "item": {"type": "mcp_tool_call", "tool": str(tool)} as item}:
            transcript.called(tool, item.get("arguments") or {})
        case {"type": "item.completed", "item": {"type": "file_change", "changes": list(changes)}}:
            for change in changes:
                transcript.called("Edit", change)
        case {"type": "turn.completed"}:
            transcript.ended = True
        case {"type": "turn.failed", "error": {"message": str(message)}}:
            transcript.error, transcript.ended = message, True


SESSIONS = Sessions("sessions/*/*/*/rollout-*.jsonl")
ADAPTER = Adapter("codex", ("responses",), TOOLS, launch, read, cannot, SESSIONS, least_context=12_000)
