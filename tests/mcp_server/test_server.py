"""`branchrun mcp` as a process, called by the SDK's client and by the real claude."""

import asyncio
import json
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from tests.rig.model import call, say
from tests.rig.user import BRANCHRUN

ALWAYS = {"subagent_wait", "subagent_result", "subagent_diff"}
SUBAGENTS = {f"subagent_{verb}" for verb in ("create", "continue", "resume", "cancel", "remove", "list")}
CHAINS = """\
shout:
  steps:
    - {agent: shell, prompt: 'echo "$ORIGINAL"'}
    - {agent: shell, prompt: 'echo "$INPUT" | tr a-z A-Z'}
"""


@asynccontextmanager
async def connected(user, *options):
    """Gives a function that calls a tool, and returns its reply or the text of its error."""
    server = StdioServerParameters(command=BRANCHRUN, args=["mcp", *options], env=user.env, cwd=user.project)
    async with Client(server) as client:

        async def use(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            return result.content[0].text if result.is_error else result.structured_content

        yield use


def tools(user, *options):
    return {tool["name"]: tool for tool in user.run("mcp", "--json", *options).json}


def test_each_pattern_can_be_switched_off(user):
    user.write(".pi/agents/teams.yaml", "crew: [shell]\n")
    user.write(".pi/agents/agent-chain.yaml", "broken: [\n")
    offered = tools(user)

    assert offered.keys() == ALWAYS | SUBAGENTS | {"dispatch_agent", "run_chain"}
    assert "- coder: Writes code" in offered["subagent_create"]["description"]
    assert "- crew (shell)" in offered["dispatch_agent"]["description"]
    assert "agent-chain.yaml, line 2" in offered["run_chain"]["description"]
    options = {name for tool in offered.values() for name in tool["inputSchema"]["properties"]}
    assert options.isdisjoint({"allow", "env", "setup", "binary_override", "substrate", "attach"})
    assert options.isdisjoint({"repo", "verify", "pr"})
    assert {tool["inputSchema"]["additionalProperties"] for tool in offered.values()} == {False}
    assert tools(user, "--no-subagents", "--no-chain").keys() == ALWAYS | {"dispatch_agent"}
    assert tools(user, "--no-team").keys() == ALWAYS | SUBAGENTS | {"run_chain"}
    user.run("mcp", "--no-subagents", "--no-team", "--no-chain", code=2)
    user.run("mcp", env={"BRANCHRUN_JOB_ID": "some-job"}, code=3)


def test_a_tool_shows_what_the_server_allows(user):
    create = tools(user, "--allow-repo", "acme/*", "--allow-repo", "octo/app", "--allow-pr")["subagent_create"]

    assert create["inputSchema"]["properties"].keys() & {"repo", "verify", "pr"} == {"repo", "pr"}
    assert "may name: acme/*, octo/app" in create["description"]
    for unfit in ("acme", "../app", "acme/app@main", "acme/a,acme/b", "github.com/acme/app/tree/x", ""):
        assert "takes one OWNER/NAME" in user.run("mcp", "--allow-repo", unfit, code=2).stderr
    user.run("mcp", "--allow-pr", "--no-subagents", code=2)


def test_a_missing_extra_says_what_to_install(user, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)

    assert "pip install" in user.run("mcp", code=1).stderr


@pytest.mark.parametrize("substrate", ["gha"], indirect=True)
def test_an_agent_runs_subagents(user, substrate):
    user.env["BRANCHRUN_HOLD_PATTERNS"] = "deploy"

    async def story():
        async with connected(user) as use:
            held = await use("subagent_create", kind="shell", task="echo deploy", wait_seconds=600)
            held_id = held["jobs"][0]["id"]
            assert "Held for a person" in held["next"]
            assert "still queued" in await use("subagent_result", id=held_id)
            assert (await use("subagent_wait", ids=[held_id], wait_seconds=0))["jobs"][0]["reason"] == "approval"
            waiting = asyncio.create_task(use("subagent_wait", ids=[held_id], wait_seconds=600))

            made = await use("subagent_create", kind="shell", task="seq 6000; echo 任务 > a.txt", wait_seconds=600)
            first = made["result"]
            rest = await use("subagent_result", id=first["id"][:6], offset=first["next_offset"])
            assert (len(first["output"]), "next_offset" in rest, first["files_changed"]) == (20_000, False, ["a.txt"])
            assert first["output"] + rest["output"] == "".join(f"{n}\n" for n in range(1, 6001))
            again = await use("subagent_continue", id=first["id"], task="cat a.txt", wait_seconds=600)
            assert again["result"]["output"] == "任务\n"
            assert [job["status"] for job in (await use("subagent_list"))["jobs"]] == ["queued", "done", "done"]

            assert not waiting.done()
            await use("subagent_remove", id=held_id)
            assert (await waiting)["jobs"][0]["reason"] == "cancelled"
            assert "did you mean `shell`" in await use("subagent_create", kind="shel", task="x")
            assert "600" in await use("subagent_wait", ids=[held_id], wait_seconds=601)

    asyncio.run(story())


@pytest.mark.whole
def test_an_agent_runs_a_chain_and_a_team(user):
    user.write(Path(user.env["HOME"]) / ".pi/agents/agent-chain.yaml", CHAINS)
    user.write(".pi/agents/teams.yaml", "crew: [shell, inner]\ninner: [writer]\n")
    user.env["BRANCHRUN_HOLD_KINDS"] = "team-inner"

    async def story():
        async with connected(user) as use:
            chain = await use("run_chain", chain="shout", task="$(quiet)", wait_seconds=600)
            assert (len(chain["jobs"]), chain["result"]["output"]) == (2, "$(QUIET)\n")
            done = await use("dispatch_agent", team="Crew", agent="SHELL", task="echo hi | tee a", wait_seconds=600)
            assert done["result"]["output"] == "hi\n"
            later = await use("dispatch_agent", team="crew", agent="shell", task="cat a", wait_seconds=600)
            assert later["result"]["output"] == "hi\n"
            assert (await use("dispatch_agent", team="crew", agent="inner", task="x"))["jobs"][0][
                "kind"
            ] == "team-inner"
            assert "choose from: shell, inner" in await use("dispatch_agent", team="crew", agent="coder", task="x")
            assert "teams are: crew, inner" in await use("dispatch_agent", team="none", agent="shell", task="x")

    asyncio.run(story())


def test_stdout_is_only_the_protocol_and_a_wait_ends_with_the_client(user):
    user.could_run_agents()
    user.write(user.config / "kinds/broken.yaml", "binary: [\n")
    job = user.spawn("true", "--hold", "--async")
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    wait = {"name": "subagent_wait", "arguments": {"ids": [job], "wait_seconds": 600}}
    routed = {"name": "subagent_create", "arguments": {"task": "Draft a note", "dry_run": True}}
    server = user.start("mcp", stdin=subprocess.PIPE)

    def send(method, **fields):
        print(json.dumps({"jsonrpc": "2.0", "method": method, **fields}), file=server.stdin, flush=True)

    send("initialize", id=1, params=hello)
    assert json.loads(server.stdout.readline())["result"]["serverInfo"]["name"] == "branchrun"
    send("notifications/initialized")
    send("tools/call", id=2, params=wait)
    send("tools/call", id=3, params=routed)
    reply = json.loads(server.stdout.readline())["result"]["structuredContent"]
    assert "Routed to writer" in reply["notices"][0] and "claude" in reply["result"]["would_invoke"]

    rest, said = server.communicate(timeout=60)

    assert all(json.loads(line)["id"] == 2 for line in rest.splitlines())
    assert "broken.yaml" in said and "Traceback" not in said
    assert user.state(job) == "queued/approval"


@pytest.mark.slow
@pytest.mark.whole
def test_claude_finds_the_skill_and_delegates(user, model, equip):
    equip("claude")
    user.run("skill", "install")
    config = user.write("mcp.json", json.dumps({"mcpServers": {"branchrun": {"command": BRANCHRUN, "args": ["mcp"]}}}))
    task = {"kind": "shell", "task": "echo $((6 * 7)) in all", "wait_seconds": 120}
    tool = "mcp__branchrun__subagent_create"
    model.script(
        call("ToolSearch", {"query": f"select:{tool}"}),  # claude loads an MCP tool only when it is asked for.
        call(tool, task),
        lambda request: say(f"Got it: {'42 in all' in request.text}"),
    )
    options = ("--strict-mcp-config", "--mcp-config", config, "--allowedTools=mcp__branchrun")
    quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}

    claude = user.start("-p", "Delegate it.", *options, program=["claude"], env=quiet)
    answer, said = claude.communicate()

    assert answer.strip() == "Got it: True", (said, model.requests[-1].messages[-1])
    assert any("branchrun: Delegates tasks" in request.text for request in model.requests)
    assert user.ledger()[-1]["status"] == "done"
