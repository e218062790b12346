"""The `mcp` command."""

from importlib.util import find_spec
from typing import Annotated

from typer import Option

from dispatcher import Dispatcher
from dispatcher.cli.output import print_json, say
from runner.errors import BadInput, BranchrunError


def mcp(
    subagents: Annotated[bool, Option(help="Offer the tools that create, continue, list and remove jobs.")] = True,
    team: Annotated[bool, Option(help="Offer dispatch_agent.")] = True,
    chain: Annotated[bool, Option(help="Offer run_chain.")] = True,
    as_json: Annotated[bool, Option("--json", help="Print the tools with their schemas, and do not serve.")] = False,
) -> None:
    """Serve an agent over MCP, on stdin and stdout.

    \b
      claude mcp add branchrun -- branchrun mcp
      branchrun mcp --no-subagents --no-chain
    """
    if not (subagents or team or chain):
        raise BadInput("With all three patterns off there is nothing to serve. Leave one on.")
    if not (find_spec("mcp") and find_spec("mcp.server.mcpserver")):
        raise BranchrunError("`branchrun mcp` needs the MCP SDK. Install it with `pip install 'mcp>=2.4'`.")
    import asyncio

    from dispatcher.mcp_server.server import build_server

    server = build_server(Dispatcher(for_agent=True, tell=say), subagents=subagents, team=team, chain=chain)
    if as_json:
        print_json([tool.model_dump(by_alias=True, exclude_none=True) for tool in asyncio.run(server.list_tools())])
    else:
        server.run()
