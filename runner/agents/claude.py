"""Claude Code."""

import json
import os
import posixpath
import re
from pathlib import Path
from typing import Any

from runner.agents.base import Adapter, Event, Launch, Sessions, Setup, Transcript
from runner.agents.instructions import NAMES, system_prompt
from runner.agents.repo_settings import RepoFiles
from runner.agents.tools import Rule
from runner.agents.wrap_up import command_hook
from runner.contract.providers import CLAUDE_TOKEN

TOOLS = {
    "read": ("Read",),
    "grep": ("Grep",),
    "find": ("Glob",),
    "ls": ("Glob",),
    "edit": ("Edit", "NotebookEdit"),
    "write": ("Write",),
    "bash": ("Bash",),
    "webfetch": ("WebFetch",),
    "websearch": ("WebSearch",),
    "todowrite": ("TodoWrite",),
}
OWN_INSTRUCTIONS = (".claude/AGENTS.md", "CLAUDE.local.md")
RULES = ".claude/rules"
# Where an administrator's settings are. They replace those of --managed-settings.
POLICIES = (
    "/etc/claude-code",
    "/Library/Application Support/ClaudeCode",
    "/Library/Managed Preferences/com.anthropic.claudecode.plist",
    f"/Library/Managed Preferences/{os.environ.get('USER')}/com.anthropic.claudecode.plist",
)


def launch(setup: Setup) -> Launch:
    kind, tools, repo = setup.kind, setup.tools, setup.repo
    servers = {name: server.model_dump() for name, server in kind.mcp_servers.items()}
    files: dict[str, str | Path] = {"mcp.json": json.dumps({"mcpServers": servers})}
    env = {
        "CLAUDE_CONFIG_DIR": str(setup.folder),
        "ANTHROPIC_BASE_URL": setup.url,
        CLAUDE_TOKEN if setup.is_login else "ANTHROPIC_API_KEY": setup.key,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
        "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
        "DISABLE_AUTOUPDATER": "1",
        "CLAUDE_CODE_MAX_RETRIES": "3",
        "IS_SANDBOX": "1",  # Without it root may not skip the permission prompts.
    }
    args = ["-p", "--output-format", "stream-json", "--verbose", "--model", setup.model]
    args += ["--strict-mcp-config", "--mcp-config", str(setup.folder / "mcp.json")]
    files |= _wrap_up_plugin(setup)
    args += ["--plugin-dir", str(setup.folder / "wrap-up")]
    if setup.session:
        # By its id it would miss one that was made at another path.
        args += ["--resume", str(setup.folder / setup.session.origin.name)]

    # Naming the tools also leaves out sub-agents, schedules and the like.
    skill = ["Skill"] if setup.skills else []
    args.append("--tools=" + ",".join(tools.spelled(TOOLS) + skill))
    if tools.only:
        whole = [name for tool in sorted(tools.whole) for name in TOOLS[tool]]
        allowed = whole + skill + [*map(_spelled, tools.only)] + [f"mcp__{name}" for name in servers]
        args += ["--permission-mode", "dontAsk", "--allowedTools=" + ",".join(allowed)]
    else:
        args.append("--dangerously-skip-permissions")
    if denied := [*map(_spelled, tools.never), *tools.never_mcp]:
        args.append("--disallowedTools=" + ",".join(denied))
    own = repo.on_the_way(*OWN_INSTRUCTIONS)
    settings: dict[str, Any] = {}
    if setup.obeys_repo:
        # It still loads the repo's rules, and a subfolder's instructions once it works there.
        given = [*repo.on_the_way(*NAMES), *own]
        settings["claudeMdExcludes"] = [_as_glob(setup.workspace / name) for name in given]
        # It would load hooks that appear while it runs, as when it checks out a branch. Plugins load only at its start.
        if not repo.trusted and any(map(os.path.exists, POLICIES)):
            settings["disableAllHooks"] = True
        elif not repo.trusted:
            args += ["--managed-settings", json.dumps({"strictPluginOnlyCustomization": ["hooks"]})]
        args += ["--settings", json.dumps(settings)]
    else:
        args += ["--setting-sources", "user"]
        own += _rules(repo)

    if setup.skills:
        files["skills"] = setup.skills
    if system := system_prompt(setup, own=own):
        files["system.md"] = system
        args += ["--append-system-prompt-file", str(setup.folder / "system.md")]
    if kind.max_turns:
        args += ["--max-turns", str(kind.max_turns)]
    if setup.thinking == "off":
        env["MAX_THINKING_TOKENS"] = "0"
    if setup.thinking:  # It has no effort below `low`.
        args += ["--effort", "low" if setup.thinking in ("off", "minimal") else setup.thinking]
    return Launch(args, env | _sizes(setup), files, has_hook="disableAllHooks" not in settings)


def _wrap_up_plugin(setup: Setup) -> dict[str, str]:
    hook = command_hook(setup.inputs, setup.folder, "PostToolBatch")  # Unlike PostToolUse, it follows failed calls too.
    return {
        "wrap-up/.claude-plugin/plugin.json": json.dumps({"name": "branchrun"}),
        "wrap-up/hooks/hooks.json": json.dumps({"hooks": {"PostToolBatch": [{"hooks": [hook]}]}}),
    }


def _sizes(setup: Setup) -> dict[str, str]:
    sizes = {
        "CLAUDE_CODE_MAX_CONTEXT_TOKENS": setup.context_size,  # For a model that it does not know.
        "CLAUDE_CODE_AUTO_COMPACT_WINDOW": setup.context_size,
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS": setup.reply_limit(),
    }
    return {name: str(size) for name, size in sizes.items() if size}


def _rules(repo: RepoFiles) -> list[str]:
    folders = filter(None, (repo.resolve(posixpath.join(folder, RULES)) for folder in repo.folders))
    inside = tuple(f"{folder}/" for folder in folders)
    return sorted(name for name in repo.names if name.startswith(inside) and name.endswith(".md"))


def _as_glob(path: Path) -> str:
    return re.sub(r"[][(){}*?!+@|\\]", "?", str(path))


def _spelled(rule: Rule) -> str:
    return f"{TOOLS[rule.tool][0]}({rule.pattern})"


def read(event: Event, transcript: Transcript) -> None:
    match event:
        case {"type": "assistant", "message": {"content": list(blocks)}} if not event.get("error"):
            for block in blocks:
                match block:
                    case {"type": "text", "text": str(text)}:
                        transcript.said(text, adds=True)  # At the output limit it goes on in a new message.
                    case {"type": "tool_use", "name": str(name), "input": dict(arguments)}:
                        transcript.called(name, arguments)
        case {"type": "user", "message": {"content": list(blocks)}}:
            for block in blocks:
                match block:
                    case {"type": "tool_result"}:
                        transcript.got(block.get("content"))
        case {"type": "result", "subtype": "error_max_turns"}:
            transcript.error, transcript.ended = "it used all of the kind's `max_turns`", True
            transcript.used_all_turns = True
        case {"type": "result", "is_error": True}:  # The subtype says "success" even then.
            transcript.error = str(event.get("result") or event.get("errors") or event.get("subtype"))
            transcript.ended = True
        case {"type": "result", "result": str(answer)}:
            if answer.strip() not in transcript.answer:  # It has only the last part.
                transcript.said(answer)
            transcript.ended = True


ADAPTER = Adapter(
    "claude",
    ("anthropic",),
    TOOLS,
    launch,
    read,
    cannot=lambda tools: None,
    sessions=Sessions("projects/*/*.jsonl"),
    least_context=32_000,
    counts_turns=True,
)
