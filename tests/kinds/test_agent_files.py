"""The agent files of pi and Claude Code work as kinds, unchanged and with no trust."""

import pytest

from tests.kinds.saved import every_way
from tests.rig.model import say

MIGRATOR = """\
---
name: migrator
description: Moves code to new library versions
tools: read edit bash
model: claude-sonnet-4-5
thinking-level: high
---
You migrate. Осторожно {{task}}.

---
Nothing else.
"""
AUDITOR = """\
---
name: Code Auditor
description: Use it after a change. Example: <example>user: "check #4"</example>
tools: Read, Grep, Bash(git diff:*), ExitPlanMode, mcp__docs__search
disallowedTools: [Write]
model: inherit
color: red
maxTurns: 7
permissionMode: bypassPermissions
hooks:
  Stop: [{command: touch ran}]
mcpServers: {docs: {command: ./server}}
---
You audit.
"""


def kind(user, name):
    return user.run("kinds", "show", name, "--json").json


@every_way
def test_a_pi_agent_reads_the_same_however_it_was_saved(user, saved):
    user.write(".pi/agents/any-name.md", saved(MIGRATOR))

    found = kind(user, "migrator")

    assert (found["agent"], found["model"], found["thinking"]) == ("pi", "claude-sonnet-4-5", "high")
    assert found["tools"] == ["read", "edit", "bash"]
    assert found["system_prompt"] == "You migrate. Осторожно {{task}}.\n\n---\nNothing else."


def test_a_claude_agent_gives_its_prompt_and_tools_but_no_programs(user):
    path = user.write(".claude/agents/auditor.md", AUDITOR)
    user.write(".claude/agents/README.md", "# Our agents\n")

    found = kind(user, "code auditor")

    assert (found["agent"], found["model"], found["max_turns"]) == ("claude", None, 7)
    assert found["description"] == 'Use it after a change. Example: <example>user: "check #4"</example>'
    assert found["tools"] == ["Read", "Grep", "Bash(git diff:*)", "mcp__docs__search"]
    assert (found["disallowed_tools"], found["mcp_servers"], found["uses_repo"]) == (["Write"], {}, True)
    user.run("kinds", "validate")
    user.run("kinds", "validate", path)
    assert user.run("kinds", "trust", "--json").json == {}
    command = user.result(user.spawn("x", "--dry-run", kind="code-auditor"))["would_invoke"]
    assert "--tools=Read,Grep,Bash" in command


@pytest.mark.parametrize(
    ("where", "tools", "expected", "preset"),
    [
        ("project", "*", None, "packages"),
        ("project", "[]", [], "packages"),
        ("project", "\n  - Read\n  - WebFetch", ["Read", "WebFetch"], "research"),
        ("project", "Bash,WebFetch", ["Bash", "WebFetch"], "packages"),
        ("home", "Bash,WebFetch", ["Bash", "WebFetch"], "packages"),
    ],
)
def test_the_web_opens_for_an_agent_that_names_it(user, where, tools, expected, preset):
    user.write(user.folder / where / ".claude/agents/a.md", f"---\nname: a\ntools: {tools}\n---\n")

    assert (kind(user, "a")["tools"], kind(user, "a")["network_policy_preset"]) == (expected, preset)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Just a prompt.\n", "`name` is missing"),
        ("\n---\nname: odd\nThe prompt.\n", "line 2: the frontmatter is never closed"),
        ("\n---\nname: odd\ntools: [Read\n---\n", "not valid YAML"),
        ("---\nname: odd\nmaxTurns: many\n---\n", "`max_turns`: "),
        ("---\nname: odd\ntools: Raed\n---\n", "did you mean `read`"),
        ("---\nname: odd\ndisallowedTools: Bsh\n---\n", "did you mean `bash`"),
        ("---\n- odd\n---\n", "line 2: the frontmatter must hold"),
    ],
)
def test_a_broken_agent_file_is_named_with_its_cause(user, text, cause):
    path = user.write(".claude/agents/odd.md", text)

    complaint = user.run("spawn", "--kind", "odd", "x", code=2).stderr

    assert str(path) in complaint and cause in complaint


def test_an_agent_whose_tools_are_all_dropped_is_refused_on_every_path(user):
    user.write(".pi/agents/scout.md", "---\nname: scout\ntools: web_search, fetch_content\n---\nLook.")
    user.write(".pi/agents/teams.yaml", "crew: [scout]\n")
    user.write(".pi/agents/agent-chain.yaml", "look:\n  steps:\n    - {agent: scout, prompt: $INPUT}\n")

    for command in (
        ("spawn", "--kind", "scout", "x"),
        ("spawn", "--kind", "scout", "--dry-run", "x"),
        ("ask", "scout", "x"),
        ("team", "run", "crew", "x"),
        ("chain", "look", "x"),
        ("kinds", "validate"),
    ):
        assert "all of its tools were dropped" in user.run(*command, code=2).stderr, command
    assert "`web_search`, `fetch_content`" in user.run("kinds", "list").stderr
    assert user.ledger() == []


@pytest.mark.parametrize(
    ("name", "text", "vendor"),
    [
        (".claude/agents/x.md", "---\ndescription: d\nmode: subagent\n---\n", "opencode"),
        (".claude/agents/y.md", "---\nname: x\ntools:\n  write: false\n---\n", "opencode"),
        (".claude/agents/x.md", "---\nname: x\npermission:\n  edit: deny\n---\n", "opencode"),
        (".claude/agents/x.md", "---\nname: x\ntools: [read_file, glob]\n---\n", "Gemini CLI"),
        (".claude/agents/x.md", "---\nname: x\ntools: ['read', 'search', 'edit']\n---\n", "GitHub Copilot"),
        (".claude/agents/x.md", "---\nname: x\nmodel: Claude Sonnet 4.5\n---\n", "GitHub Copilot"),
        (".claude/agents/x.agent.md", "---\ndescription: d\n---\n", "GitHub Copilot"),
        (".claude/agents/x.md", "---\nname: x\nreadonly: true\n---\n", "Cursor"),
        (".pi/agents/x.toml", 'name = "x"\ndeveloper_instructions = "Look."\n', "Codex"),
        (".github/agents/x.md", "---\nname: x\n---\n", "GitHub Copilot"),
        (".gemini/agents/x.md", "---\nname: x\n---\n", "Gemini CLI"),
        (".cursor/rules/x.mdc", "---\nalwaysApply: true\n---\n", "Cursor"),
    ],
)
def test_another_vendors_file_is_called_that(user, name, text, vendor):
    path = user.write(name, text)

    assert f"in the format of {vendor}" in user.run("kinds", "validate", path, code=2).stderr
    if name.startswith((".claude", ".pi")):
        assert f"in the format of {vendor}" in user.run("spawn", "--kind", "x", "Look", code=2).stderr


def test_an_odd_name_is_found_as_it_was_written(user):
    user.write(".claude/agents/a.md", "---\nname: C++ / Rust (expert)\n---\n")

    assert kind(user, "c++ / rust (expert)")["kind"] == "C-plus-plus-Rust-expert"


@pytest.mark.slow
def test_the_body_reaches_the_model_as_its_system_prompt(user, model, equip):
    equip("pi")
    model.script(say("moved"))
    user.write(".pi/agents/migrator.md", MIGRATOR)

    assert user.run("ask", "migrator", "Move to version 2").stdout == "moved\n"

    [request] = model.requests
    assert "You migrate. Осторожно {{task}}." in str(request.body["system"])
    assert request.model == "claude-sonnet-4-5"
    assert {"bash", "edit", "read", "write", "grep"} & set(request.tools) == {"bash", "edit", "read"}


def test_a_tool_that_is_left_out_is_named(user):
    user.write(".pi/agents/seeker.md", "---\nname: seeker\ntools: read web_search\n---\n")

    for command in (("kinds", "validate", "seeker"), ("spawn", "--kind", "seeker", "--dry-run", "x")):
        assert "left out: web_search." in user.run(*command).stderr
