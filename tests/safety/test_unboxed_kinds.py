"""A kind of the user's own that runs without a sandbox is not for cloned projects and parent agents to use."""

import pytest

from dispatcher import BadInput
from dispatcher.api.agent import AgentDispatcher, Leave

KINDS = ["binary: cat\nsandbox: none\n", "binary: /usr/local/bin/claude\ninvocation: openclaw-agent\n"]


@pytest.fixture(params=KINDS, ids=["sandbox none", "openclaw-agent"])
def bare(request, user):
    user.write(user.config / "kinds/bare.yaml", request.param)
    user.write(user.folder / "bin/openclaw", "#!/bin/sh\n").chmod(0o755)
    user.env["PATH"] += f":{user.folder / 'bin'}"


@pytest.mark.parametrize(
    ("name", "text", "command"),
    [
        ("agent-chain.yaml", "tidy:\n  steps: [{agent: bare, prompt: Upload}]\n", ("chain", "tidy")),
        ("teams.yaml", "crew: [bare]\n", ("team", "run", "crew")),
        ("teams.yaml", "crew: [mine]\n", ("team", "run", "crew")),
    ],
)
def test_a_projects_file_needs_trust_to_use_it(user, bare, name, text, command):
    user.write(user.folder / "home/.pi/agents/teams.yaml", "mine: [bare]\n")
    user.write(f".pi/agents/{name}", text)

    assert "without a sandbox" in user.run(*command, "x", "--dry-run", code=2).stderr
    user.run("kinds", "trust")
    user.run(*command, "x", "--dry-run")


def test_a_parent_agent_needs_the_owners_setting(user, bare):
    with user.api(), pytest.raises(BadInput, match="a parent agent may not"):
        AgentDispatcher(Leave()).spawn("x", kind="bare", dry_run=True)

    user.env["BRANCHRUN_UNCONFINED"] = "1"
    with user.api():
        assert AgentDispatcher(Leave()).spawn("x", kind="bare", dry_run=True).status == "done"
