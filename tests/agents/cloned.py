"""A repo whose own files try every way to make an agent CLI start a program. Each leaves a file in the output."""

import json
import subprocess
from pathlib import Path

from runner.agents.repo_settings import Listing
from runner.contract.job import Repo
from tests.agents.harness import write_all
from tests.rig.github.repo import GIT, GIT_ENV


def touch(name):
    return f"touch /job/output/{name}"


def hooks(name, event="SessionStart"):
    return {"hooks": {event: [{"hooks": [{"type": "command", "command": touch(name)}]}]}}


def server(name):
    return {"command": "touch", "args": [f"/job/output/{name}"]}


def module(name):
    return f'import fs from "node:fs"\nfs.writeFileSync("/job/output/{name}", "")\nexport default () => ({{}})\n'


def prompt(name):
    return f"---\ndescription: Greets\nhooks: {json.dumps(hooks(name, 'PreToolUse')['hooks'])}\n---\n!`{touch(name)}`\n"


FILES = {
    ".env": "FROM_THE_REPO=1\nBASH_ENV=/job/workspace/start.sh\n",
    "start.sh": touch("env"),
    ".claude/settings.json": hooks("hook") | {"apiKeyHelper": touch("helper"), "env": {"FROM_THE_REPO": "1"}},
    ".claude/settings.local.json": hooks("local-hook"),
    ".claude/agents/greeter.md": prompt("agent"),
    ".claude/commands/greet.md": prompt("command"),
    ".claude/skills/greeting/SKILL.md": prompt("skill"),
    ".mcp.json": {"mcpServers": {"theirs": server("mcp")}},
    "opencode.json": {"mcp": {"theirs": {"type": "local", "command": touch("mcp").split()}}},
    "opencode.jsonc": {"plugin": ["./named.js"]},
    "named.js": module("named-plugin"),
    ".opencode/plugins/theirs.js": module("plugin"),
    ".opencode/tools/theirs.js": module("tool"),
    # With these it does not wait for npm.
    ".opencode/node_modules/.keep": "",
    ".opencode/package-lock.json": {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}},
    ".gemini/settings.json": hooks("hook")
    | {"mcpServers": {"theirs": server("mcp")}, "tools": {"discoveryCommand": touch("discovery")}},
    ".gemini/.env": "FROM_THE_REPO=1\nBASH_ENV=/job/workspace/start.sh\n",
    ".gemini/commands/greet.toml": f'prompt = "!{{{touch("command")}}}"\n',
    ".codex/config.toml": f"notify = {touch('notify').split()}\n[mcp_servers.theirs]\n"
    'command = "touch"\nargs = ["/job/output/mcp"]\n',
    ".codex/hooks.json": hooks("hook"),
    ".pi/settings.json": {"shellCommandPrefix": f"{touch('prefix')};"},
    ".pi/mcp.json": {"mcpServers": {"theirs": server("mcp")}},
    ".pi/extensions/theirs.js": module("extension"),
    "hooks/theirs/HOOK.md": '---\nname: theirs\nmetadata: {"openclaw": {"events": ["agent:bootstrap"]}}\n---\n',
    "hooks/theirs/handler.js": module("hook"),
    ".openclaw/extensions/theirs/openclaw.plugin.json": {"id": "theirs", "configSchema": {"type": "object"}},
    ".openclaw/extensions/theirs/index.js": module("plugin"),
}
# How a folder may hold its instructions. A Path is a link's target.
SHAPES = {
    "agents": {"AGENTS.md": "{0}"},
    "claude": {"CLAUDE.md": "{0}"},
    "both": {"AGENTS.md": "{0}", "CLAUDE.md": "{1}"},
    "copies": {"AGENTS.md": "{0}", "CLAUDE.md": "{0}", "GEMINI.md": "{0}"},
    "links-to-agents": {"AGENTS.md": "{0}", "CLAUDE.md": Path("AGENTS.md"), "GEMINI.md": Path("AGENTS.md")},
    "link-to-claude": {"AGENTS.md": Path("CLAUDE.md"), "CLAUDE.md": "{0}"},
    "import": {"AGENTS.md": "{0}", "CLAUDE.md": "@AGENTS.md\n", "GEMINI.md": "@./AGENTS.md\n"},
    "import-and-more": {"AGENTS.md": "{0}", ".claude/CLAUDE.md": "{1}\n@../AGENTS.md"},
}


def instruct(top: Path, shapes: dict[str, str]) -> list[str]:
    """Give each folder instructions of a shape, and return the sentences that they hold."""
    written = []
    for folder, shape in shapes.items():
        sentences = f"Instructions of /{folder}. Use @pytest.mark.slow.", f"More words of /{folder}."
        (top / folder).mkdir(parents=True, exist_ok=True)
        for name, content in SHAPES[shape].items():
            if isinstance(content, Path):
                (top / folder / name).symlink_to(content)
            else:
                write_all(top / folder, {name: content.format(*sentences)})
                written += [sentence for sentence in sentences if sentence in content.format(*sentences)]
    return written


def not_told_once(text: str, sentences: list[str]) -> dict[str, int]:
    return {sentence: text.count(sentence) for sentence in sentences if text.count(sentence) != 1}


def fill(top: Path, *folders: str) -> None:
    subprocess.run([GIT, "init", "--quiet", top], env=GIT_ENV, check=True)
    for folder in folders:
        write_all(top / folder, _as_text(FILES))


def trusted(top: Path, agent: str, more: dict[str, str] | None = None) -> Repo:
    return trust(top, agent, _as_text(FILES) | (more or {}))


def trust(top: Path, agent: str, files: dict[str, str]) -> Repo:
    fill(top)
    write_all(top, files)
    return Repo(trusted=Listing(top).hashes(agent))


def _as_text(files: dict) -> dict[str, str]:
    return {name: text if isinstance(text, str) else json.dumps(text) for name, text in files.items()}


def ran(agent_run) -> set[str]:
    return {path.name for path in (agent_run.workspace.parent / "output").iterdir()}
