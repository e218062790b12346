"""Claude Code."""

import json
import posixpath
from pathlib import Path

from runner.agents.base import Adapter, Event, Launch, Setup, Transcript, well_formed
from runner.agents.repo_settings import RepoFiles
from runner.agents.tools import Rule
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
INSTRUCTIONS = ("CLAUDE.md", ".claude/CLAUDE.md")
RULES = ".claude/rules"
MOST_LISTED = 100


def launch(setup: Setup) -> Launch:
    kind, tools = setup.kind, setup.tools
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
    system = [kind.system_prompt] if kind.system_prompt else []
    if not setup.obeys_repo:
        # That drops the repo's instructions too. They come back as links, in added folders that hold nothing else.
        args += ["--setting-sources", "user"]
        env["CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD"] = "1"
        for number, (name, target) in enumerate(_instructions(setup.repo)):
            files[f"repo/{number}/{name}"] = setup.workspace / target
            args.append(f"--add-dir={setup.folder}/repo/{number}")
        system += _other_instructions(setup)
    elif not setup.repo.trusted:  # It would load hooks that appear while it runs, as when it checks out a branch.
        args += ["--settings", json.dumps({"disableAllHooks": True})]

    if setup.skills:
        files["skills"] = setup.skills
    if system:
        files["system.md"] = "\n\n".join(system)
        args += ["--append-system-prompt-file", str(setup.folder / "system.md")]
    if kind.max_turns:
        args += ["--max-turns", str(kind.max_turns)]
    if kind.thinking == "off":
        env["MAX_THINKING_TOKENS"] = "0"
    if kind.thinking:  # Some models always think.
        args += ["--effort", "low" if kind.thinking in ("off", "minimal") else kind.thinking]
    return Launch(args, env, files)


def _instructions(repo: RepoFiles) -> list[tuple[str, str]]:
    """Return what it would read at its start: the name that it looks for, and the repo's file or folder."""
    files = repo.on_the_way(*INSTRUCTIONS) or repo.on_the_way("AGENTS.md")
    links = [("CLAUDE.md", name) for name in files]
    rules = posixpath.join(repo.folders[-1], RULES)
    if any(f"{name}/".startswith(f"{rules}/") for name in repo.names):
        links.append((RULES, rules))
    return links


def _other_instructions(setup: Setup) -> list[str]:
    """Return a paragraph on the instructions that no link makes it load: those of subfolders, and rules above."""
    repo = setup.repo
    linked = [target for _, target in _instructions(repo)]
    above = tuple(posixpath.join(folder, RULES, "") for folder in repo.folders[:-1])
    below = posixpath.join(repo.folders[-1], "")
    names = [
        name
        for name in repo.names
        if name.startswith(above) or (name.startswith(below) and name.endswith("/CLAUDE.md") and name not in linked)
    ]
    listed = "".join(f"\n- {setup.workspace / name}" for name in sorted(names)[:MOST_LISTED])
    lead = "The repo has more instructions. Read each before you work on the files that it is about:"
    return [well_formed(lead + listed)] if names else []


def _spelled(rule: Rule) -> str:
    return f"{TOOLS[rule.tool][0]}({rule.pattern})"


def read(event: Event, transcript: Transcript) -> None:
    match event:
        case {"type": "assistant", "message": {"content": list(blocks)}} if not event.get("error"):
            for block in blocks:
                match block:
                    case {"type": "text", "text": str(text)}:
                        transcript.said(text)
                    case {"type": "tool_use", "name": str(name), "input": dict(arguments)}:
                        transcript.called(name, arguments)
        case {"type": "result", "subtype": "error_max_turns"}:
            transcript.error, transcript.ended = "it used all of the kind's `max_turns`", True
        case {"type": "result", "is_error": True}:  # The subtype says "success" even then.
            transcript.error = str(event.get("result") or event.get("errors") or event.get("subtype"))
            transcript.ended = True
        case {"type": "result", "result": str(answer)}:
            transcript.answer, transcript.ended = answer, True


ADAPTER = Adapter("claude", ("anthropic",), TOOLS, launch, read, cannot=lambda tools: None, counts_turns=True)
