"""Putting the server together from the patterns that are switched on."""

from collections.abc import Callable, Iterator
from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, InputRequiredResult, Tool, ToolAnnotations
from pydantic import ValidationError

from dispatcher import Dispatcher
from dispatcher.api.agent import AgentDispatcher, Leave, ask_for, problems_in
from dispatcher.mcp_server.replies import Reply
from dispatcher.mcp_server.tools import Tools
from runner import __version__
from runner.errors import BadInput

INSTRUCTIONS = """\
branchrun runs other agents in sandboxes, each as a job with a cap on tokens. Delegate what can be stated in full and \
is long, or is one of many items. A job outlives the call that started it: if it has not ended, wait for it again, \
and do not start it again. Only a person can approve a held job."""
ENTRY_LENGTH = 200

READS = ToolAnnotations(read_only_hint=True)
STARTS = ToolAnnotations(destructive_hint=False)
DELETES = ToolAnnotations(destructive_hint=True, idempotent_hint=True)


class _StrictServer(MCPServer):
    """Refuses unknown arguments. The SDK drops them, and the caller would believe that they were obeyed.

    One that it has no leave for is left out of the schemas, and so refused too.
    """

    def __init__(self, leave: Leave) -> None:
        super().__init__("branchrun", instructions=INSTRUCTIONS, version=__version__, log_level="WARNING")
        self._withheld = leave.withheld

    async def list_tools(self) -> list[Tool]:
        offered = await super().list_tools()
        for tool in offered:
            allowed = {name: each for name, each in _arguments(tool).items() if name not in self._withheld}
            tool.input_schema = tool.input_schema | {"properties": allowed, "additionalProperties": False}
        return offered

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None = None
    ) -> CallToolResult | InputRequiredResult:
        if tool := next((tool for tool in await super().list_tools() if tool.name == name), None):
            self._refuse_unknown(tool, arguments)
        try:
            return await super().call_tool(name, arguments, context)
        except ToolError as error:
            if not isinstance(error.__cause__, ValidationError):
                raise
            raise ToolError(f"Nothing was done. {problems_in(error.__cause__, ())}.") from error

    def _refuse_unknown(self, tool: Tool, arguments: dict[str, Any]) -> None:
        known = [argument for argument in _arguments(tool) if argument not in self._withheld]
        if not (unknown := [argument for argument in arguments if argument not in known]):
            return
        named = ", ".join(f"`{argument}`" for argument in unknown)
        refusal = f"{tool.name} does not take {named}, so nothing was done. It takes: {', '.join(known)}."
        options = [self._withheld[argument] for argument in unknown if argument in _arguments(tool)]
        raise ToolError(f"{refusal} {ask_for(' '.join(options))}" if options else refusal)


def _arguments(tool: Tool) -> dict[str, Any]:
    return dict(tool.input_schema["properties"])


def build_server(jobs: AgentDispatcher, *, subagents: bool, team: bool, chain: bool) -> MCPServer:
    jobs.refuse_inside_job()
    server, tools = _StrictServer(jobs.leave), Tools(jobs.leave)

    def offer(tool: Callable[..., Reply], hints: ToolAnnotations, choices: str = "") -> None:
        server.add_tool(tool, description=f"{tool.__doc__}{choices}", annotations=hints)

    if subagents:
        repos = f"\n\n`repo` may name: {', '.join(jobs.leave.repos)}" if jobs.leave.repos else ""
        offer(tools.subagent_create, STARTS, repos + _listed("kinds", _kinds(jobs)))
        offer(tools.subagent_continue, STARTS)
        offer(tools.subagent_resume, STARTS)
        offer(tools.subagent_cancel, DELETES)
        offer(tools.subagent_remove, DELETES)
        offer(tools.subagent_list, READS)
    if team:
        offer(tools.dispatch_agent, STARTS, _listed("teams", _teams(jobs)))
    if chain:
        offer(tools.run_chain, STARTS, _listed("chains", _chains(jobs)))
    # Every pattern starts jobs that may outlast its call.
    offer(tools.subagent_wait, READS)
    offer(tools.subagent_result, READS)
    offer(tools.subagent_diff, READS)
    return server


def _listed(what: str, entries: Iterator[str]) -> str:
    """List them for the model. A broken file is told, and leaves the other tools working."""
    try:
        lines = [f"\n- {' '.join(entry.split()).removesuffix(':')[:ENTRY_LENGTH]}" for entry in entries]
    except BadInput as error:
        return f"\n\nThe {what} cannot be read. {error}"
    return f"\n\nThe {what}:{''.join(lines)}" if lines else f"\n\nThere are no {what} yet."


def _kinds(jobs: Dispatcher) -> Iterator[str]:
    for found in jobs.kinds.list():
        if found.trusted:
            yield f"{found.kind.kind}: {found.kind.description}"


def _teams(jobs: Dispatcher) -> Iterator[str]:
    for team in jobs.teams.list():
        yield f"{team.name} ({', '.join(team.members)}): {team.description}"


def _chains(jobs: Dispatcher) -> Iterator[str]:
    for chain in jobs.chains():
        yield f"{chain.name} ({' → '.join(step.agent for step in chain.steps)}): {chain.description}"
