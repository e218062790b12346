"""The `mcp` command."""

from importlib.util import find_spec
from typing import Annotated

from typer import Option

from dispatcher.cli.output import print_json, say
from runner.errors import BadInput, BranchrunError
from runner.extras import how_to_add


def mcp(
    subagents: Annotated[bool, Option(help="Offer the tools that start, steer and list single jobs.")] = True,
    team: Annotated[bool, Option(help="Offer dispatch_agent.")] = True,
    chain: Annotated[bool, Option(help="Offer run_chain.")] = True,
    allow_repo: Annotated[
        list[str] | None,
        Option(metavar="OWNER/NAME", help="Let jobs work on this repo too. Repeat it, or write 'acme/*'."),
    ] = None,
    allow_verify: Annotated[
        bool, Option("--allow-verify", help="Let the agent give a check, in place of the repo's own.")
    ] = False,
    allow_pr: Annotated[bool, Option("--allow-pr", help="Let jobs open pull requests, and add to them.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print the tools with their schemas, and do not serve.")] = False,
) -> None:
    """Serve an agent over MCP, on stdin and stdout.

    \b
      claude mcp add branchrun -- branchrun mcp
      branchrun mcp --no-subagents --no-chain
      branchrun mcp --allow-repo 'acme/*' --allow-pr
    """
    if not (subagents or team or chain):
        raise BadInput("With all three patterns off there is nothing to serve. Leave one on.")
    from dispatcher.api.agent import AgentDispatcher, Leave

    leave = Leave(tuple(allow_repo or ()), verify=allow_verify, pr=allow_pr)
    if leave != Leave() and not subagents:
        raise BadInput("The --allow options are for the tools that --no-subagents switches off. Leave one side out.")
    if not (find_spec("mcp") and find_spec("mcp.server.mcpserver")):
        raise BranchrunError("`branchrun mcp` needs the MCP SDK. " + how_to_add("'mcp>=2.4'"))
    import asyncio

    from dispatcher.mcp_server.server import build_server

    server = build_server(AgentDispatcher(leave, tell=say), subagents=subagents, team=team, chain=chain)
    if as_json:
        print_json([tool.model_dump(by_alias=True, exclude_none=True) for tool in asyncio.run(server.list_tools())])
    else:
        server.run()
