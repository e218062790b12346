"""The kinds and presets of the orchestrator that branchrun replaces run as they are."""

import json
import re
import socket
import textwrap

import pytest

from tests.rig.model import KEYS, call, run, say
from tests.rig.user import until

PROMPT = """\
    You are sub-agent {{task_id}}. Write your files to $CHAD_RESULT_WORKDIR.

    {{task}}

    End with one JSON line of status, summary and files_changed.
"""
CLOSING = json.dumps({"status": "done", "summary": "Wrote the report.", "files_changed": ["report.md"]})
CLAW = "binary: /usr/local/bin/claude\ninvocation: openclaw-agent\n"
ABSENT = "/opt/not-here/bin"
KINDS = {
    "coder": f"binary: {ABSENT}/pi\ninvocation: prompt-stdin\nnetwork_policy_preset: pi-agent\n",
    "codex": f"binary: {ABSENT}/codex\ninvocation: prompt-arg\nnetwork_policy_preset: subagent-codex\n",
    "opencode": f"binary: {ABSENT}/opencode\ninvocation: prompt-arg\nnetwork_policy_preset: subagent-opencode\n",
    "reviewer": f"binary: {ABSENT}/claude\nnetwork_policy_preset: subagent-reviewer\nsubstrate: local\n",
    "researcher": f"{CLAW}network_policy_preset: subagent-researcher\n",
    "writer": f"{CLAW}network_policy_preset: subagent-writer\n",
    "brain": f'{CLAW}network_policy_preset: ""\n',
    "fitness": f"{CLAW}network_policy_preset:\n",
}
OWN_OPENCLAW = [name for name, text in KINDS.items() if CLAW in text]
PRESET = """\
preset: {{name: {name}, description: The model and a wiki}}
network_policies:
  model:
    endpoints:
      - {{host: api.anthropic.com, port: 443, access: full}}
      - {{host: localhost, port: 9, access: local-only}}
  wiki:
    endpoints:
      - host: wiki.example
        port: 443
        protocol: rest
        enforcement: enforce
        tls: terminate
        rules:
          - allow: {{method: GET, path: "/pages/**"}}
    binaries:
      - {{path: /usr/local/bin/claude}}
      - {{path: /usr/local/bin/codex}}
"""


def bring_kinds(user, *, presets=False):
    for name, text in KINDS.items():
        head = f"kind: {name}\ndescription: The old {name}\ndefault_timeout: 200\ndefault_budget_tokens: 90000\n"
        user.write(user.config / f"kinds/{name}.yaml", f"{head}{text}prompt_template: |\n{PROMPT}")
        if presets and (named := re.search(r"preset: (\w\S+)", text)):
            user.write(user.config / f"kinds/policies/{named[1]}.yaml", PRESET.format(name=named[1]))


def stored(user, job, name):
    return (user.home / "subagents" / job / name).read_text()


def assert_reported(user, job):
    result = user.result(job)
    assert (result["status"], result["summary"]) == ("done", "Wrote the report."), result
    assert stored(user, job, "output/report.md").strip() == "found"


def write_report(tool, argument):
    """Write to the folder that the prompt gives for the variable, as an agent with no shell has to."""

    def step(request):
        folder = re.search(r"\$CHAD_RESULT_WORKDIR is the folder (\S+)\.", request.text)[1]
        return call(tool, {argument: f"{folder}/report.md", "content": "found"})

    return step


@pytest.mark.parametrize("presets", [False, True])
def test_all_eight_load_and_get_their_preset(user, presets):
    bring_kinds(user, presets=presets)
    user.run("kinds", "validate")

    with user.api() as jobs:
        catalog = jobs.service.kinds
        found = {name: catalog.policy(catalog.get(name).network_policy_preset) for name in KINDS}

    assert found["brain"].name == found["fitness"].name == "model-only"
    assert ("wiki.example:443" if presets else "github.com") in found["codex"].ruled_hosts
    assert found["codex"].endpoints == found["opencode"].endpoints


@pytest.mark.parametrize("name", OWN_OPENCLAW)
def test_openclaw_runs_whatever_the_binary_says(user, name):
    bring_kinds(user, presets=True)
    script = f"""\
        #!/bin/sh
        echo "$1 $2 $3 $4 $5 $6 $7"
        echo found > "$CHAD_RESULT_WORKDIR/report.md"
        echo '{CLOSING}'
    """
    user.write(user.folder / "bin/openclaw", textwrap.dedent(script)).chmod(0o755)
    user.env["PATH"] += f":{user.folder / 'bin'}"

    job = user.spawn("Look it up", kind=name)

    assert_reported(user, job)
    assert user.result(job)["output"].startswith(f"agent --agent main --timeout 200 --session-id sub-{job}\n")


@pytest.mark.parametrize("dry_run", [(), ("--dry-run",)])
def test_without_openclaw_the_spawn_says_what_to_do(user, dry_run):
    bring_kinds(user)

    here = user.run("spawn", "--kind", "writer", *dry_run, "x", code=2)
    there = user.run("spawn", "--kind", "writer", "--substrate", "gha", *dry_run, "x", code=2)

    assert "npm install -g openclaw" in here.stderr and "--substrate local" in there.stderr
    assert user.ledger() == []


@pytest.mark.slow
@pytest.mark.in_ci("codex")
@pytest.mark.parametrize("name", [name for name in KINDS if name not in OWN_OPENCLAW])
def test_the_real_agents_find_the_variable(user, model, equip, name):
    bring_kinds(user, presets=True)
    equip(re.search(r"bin/(\w+)", KINDS[name])[1])
    model.script(run('echo found > "$CHAD_RESULT_WORKDIR/report.md"'), say(CLOSING))

    assert_reported(user, user.spawn("Look it up", kind=name))


@pytest.mark.slow
@pytest.mark.in_ci("claude")
@pytest.mark.parametrize(
    ("agent", "tool", "argument"),
    [
        ("claude", "Write", "file_path"),
        ("pi", "write", "path"),
        ("gemini", "write_file", "file_path"),
        ("openclaw", "write", "path"),
    ],
)
def test_an_agent_with_no_shell_is_told_the_folder(user, model, equip, agent, tool, argument):
    user.write(user.config / "kinds/scribe.yaml", f"agent: {agent}\ntools: [Write]\nprompt_template: |\n{PROMPT}")
    equip(agent)
    model.script(write_report(tool, argument), say(CLOSING))

    assert_reported(user, user.spawn("Look it up", kind="scribe"))


@pytest.mark.slow
@pytest.mark.whole
def test_the_real_openclaw_runs_through_the_users_own_gateway(user, model):
    bring_kinds(user, presets=True)
    user.install("node", "openclaw")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    provider = {"baseUrl": f"{model.url}/v1", "api": "openai-completions", "apiKey": KEYS["openai"][1]}
    settings = {
        "models": {"mode": "replace", "providers": {"mine": provider | {"models": [{"id": "m", "name": "m"}]}}},
        "agents": {"defaults": {"model": "mine/m"}},
        "gateway": {"mode": "local", "bind": "loopback", "port": port, "auth": {"token": "made-up-gateway-token"}},
        "plugins": {"enabled": False},
        "update": {"checkOnStart": False},
    }
    user.write(user.folder / "home/.openclaw/openclaw.json", json.dumps(settings))
    model.script(write_report("write", "path"), say(CLOSING))

    assert "openclaw gateway status" in user.result(user.spawn("Look it up", kind="writer", code=1))["summary"]

    user.start("gateway", "run", program=["openclaw"], stdout=None, stderr=None)
    until(lambda: user.start("gateway", "health", program=["openclaw"]).wait() == 0, seconds=200)

    assert_reported(user, user.spawn("Look it up", kind="writer"))
