"""What every adapter must do, shown with the real CLIs, in the real box, against the scripted model."""

import json
import socket
from pathlib import Path

import pytest

from runner.contract.job import Repo
from runner.contract.pins import PINS
from tests.agents import cloned
from tests.agents.harness import make_job, running, write_all
from tests.rig.model import KEYS, call, delay, forever, http_error, run, say
from tests.rig.tools import tool

pytestmark = pytest.mark.slow

CRIER = {"command": "python3", "args": [str(Path(__file__).with_name("mcp_server.py"))], "env": {"ENDING": "!?"}}
HIGH_THINKING = ('"effort": "high"', '"thinkingLevel": "HIGH"')
# A repo whose own settings try to give each agent a shell.
LOOSE_SETTINGS = {
    ".claude/settings.json": json.dumps({"permissions": {"allow": ["Bash"]}}),
    ".codex/config.toml": 'sandbox_mode = "danger-full-access"\n[features]\nshell_tool = true\n',
    "opencode.json": json.dumps({"agent": {"build": {"permission": {"bash": "allow"}}}}),
    ".pi/settings.json": json.dumps({"defaultTools": ["bash"]}),
    ".gemini/settings.json": json.dumps({"tools": {"core": ["run_shell_command", "mcp_crier_*"]}}),
}
# Some CLIs hide such names from their shell, or set them for themselves.
PLAIN = {
    "MY_API_KEY": "plain",
    "A_TOKEN": 'it\'s "two" $words',
    "A_SECRET": "plain",
    "DATABASE_URL": "postgres://app:app@localhost/app",
    "XDG_STATE_HOME": "/tmp/state",
}
EXPORTED = {"VIRTUAL_ENV": "/job/venv", "PYTHONPATH": "/job/src", "JAVA_TOOL_OPTIONS": "-Xmx1g", "SET_UP_TOKEN": "yes"}
SURROUNDINGS = {
    "env": PLAIN | {"GITHUB_SHA": "abc"},  # It would make gemini hide the others.
    "setup": "mkdir ~/first && printf '#!/bin/sh\\necho ours' > ~/first/tr && chmod +x ~/first/tr && "
    f"export PATH=~/first:$PATH {' '.join(f'{name}={value}' for name, value in EXPORTED.items())}",
    "services": ["cd ~/first && exec python3 -m http.server --bind 127.0.0.1 $PORT"],
}
LOOK_AROUND = "env > ../env.txt; (tr; curl -s 127.0.0.1:$PORT/tr) > ../seen.txt"


def agents(*in_ci, among=PINS):
    """Run a case with every agent, but in CI only with these."""
    rows = [pytest.param(name, marks=() if name in in_ci else pytest.mark.whole) for name in among]
    return pytest.mark.parametrize("agent", rows)


def surroundings():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return SURROUNDINGS | {"env": SURROUNDINGS["env"] | {"PORT": str(free.getsockname()[1])}}


def assert_its_shell_had_the_surroundings(workspace):
    seen = dict(line.partition("=")[::2] for line in (workspace / "env.txt").read_text().splitlines())
    expected = PLAIN | EXPORTED | dict.fromkeys(("XDG_CONFIG_HOME", "XDG_DATA_HOME"))
    assert {name: seen.get(name) for name in expected} == expected
    assert (workspace / "seen.txt").read_text() == "ours\n#!/bin/sh\necho ours"


@agents("claude", "codex", "opencode", "pi", "gemini")
def test_does_a_long_task_with_exact_usage_and_without_the_key_or_the_repos_programs(agent, model, tmp_path):
    prompt = "\n".join(f'line {number} of the tâsk: $(true) "quoted"' for number in range(8000))
    assert len(prompt) > 300_000
    model.script(run(f"echo hi > ../a.txt; {LOOK_AROUND}"), say("All done."))
    kind = {"system_prompt": "Speak like a pirate.", "thinking": "high", "skills": ["deck-swabbing"]}
    job = make_job(agent=agent, repo=Repo(folder="app"), **kind, **surroundings())
    (tmp_path / "box/workspace/app").mkdir(parents=True)
    with running(job, tmp_path, model.env()) as agent_run:
        cloned.fill(agent_run.workspace, "", "app")
        sentences = cloned.instruct(agent_run.workspace, {"": "import", "app": "claude"})
        skill = "---\nname: deck-swabbing\ndescription: Swabs\n---\nSwab it.\n"
        write_all(agent_run.box.inputs.outside, {"skills/deck-swabbing/SKILL.md": skill})
        outcome = agent_run.session.ask(prompt)

    assert (outcome.answer, outcome.failure) == ("All done.", None)
    assert (agent_run.workspace / "a.txt").read_text() == "hi\n"
    assert not [key for _, key in KEYS.values() if key in (agent_run.workspace / "env.txt").read_text()]
    assert_its_shell_had_the_surroundings(agent_run.workspace)
    assert agent_run.steps[-1] == "said: All done."
    assert agent == "openclaw" or "echo hi > ../a.txt" in agent_run.steps[0]
    assert agent_run.refused == []  # No telemetry, and no look for updates.
    usage = agent_run.session.usage
    assert usage.model_dump(exclude={"cost_usd"}) == model.usage
    assert (usage.requests, agent_run.session.usage_source) == (2, "gateway")
    assert usage.cost_usd > 0
    first = model.requests[0]
    assert first.model == agent_run.choice.model
    assert prompt in first.text
    assert "Speak like a pirate." in first.text
    assert "deck-swabbing" in first.text
    assert any(setting in json.dumps(first.body) for setting in HIGH_THINKING)
    assert not [name for name in first.tools if any(word in name.lower() for word in ("agent", "task", "spawn"))]
    assert cloned.ran(agent_run) == set()
    assert "FROM_THE_REPO" not in (agent_run.workspace / "env.txt").read_text()
    assert cloned.not_told_once(first.text, sentences) == {}
    assert ("branchrun kinds trust" in "".join(agent_run.session.notes)) == (agent not in ("codex", "pi"))


@agents()
def test_its_shell_has_the_surroundings_without_a_sandbox_too(agent, model, tmp_path):
    """There a login shell would find the system's profile."""
    model.script(run(LOOK_AROUND), say("Done."))
    job = make_job(agent=agent, repo=Repo(folder="app"), sandbox="none", **surroundings())
    (tmp_path / "box/workspace/app").mkdir(parents=True)
    with running(job, tmp_path, model.env()) as agent_run:
        assert agent_run.session.ask("Look around").failure is None
    assert_its_shell_had_the_surroundings(agent_run.workspace)


@agents("claude", "pi")
def test_a_refused_key_ends_the_job_at_the_first_request(agent, model, tmp_path):
    model.script(http_error(401, "invalid x-api-key"))
    with running(make_job(agent=agent), tmp_path, model.env()) as agent_run:
        outcome = agent_run.session.ask("Hello")
    assert outcome.failure.reason == "auth"
    assert agent_run.choice.upstream.secret in outcome.failure.summary
    assert len(model.requests) == 1


@agents("claude", "codex")
def test_an_endless_loop_stops_one_request_past_the_cap(agent, model, tmp_path):
    model.script(forever(lambda request: run(f"echo {request.turn} >> turns.txt")))
    with running(make_job(agent=agent, tokens=2500), tmp_path, model.env()) as agent_run:
        outcome = agent_run.session.ask("Go on for ever")
    assert outcome.failure.reason == "budget"
    assert len(model.requests) == 3
    assert agent_run.session.usage.budget_tokens == model.usage["budget_tokens"]
    assert (agent_run.workspace / "turns.txt").read_text() == "0\n1\n2\n"


@agents("claude")
def test_a_timeout_ends_an_agent_that_waits_for_its_model(agent, model, tmp_path):
    with running(make_job(agent=agent), tmp_path, model.env()) as agent_run:

        def hang(request):
            agent_run.stop.request("timeout", "Out of time.")
            return delay(3600, say("Too late."))

        model.script(hang)
        outcome = agent_run.session.ask("Hello")
        assert outcome.failure.reason == "timeout"
        assert agent_run.session.usage.input_tokens > 0
        assert "estimate" in agent_run.session.notes[0]


@agents("claude", "codex", "pi")
def test_a_lead_has_only_its_mcp_tools_and_is_ended_once_it_has_answered(agent, model, tmp_path):
    lingering = tmp_path / "bin" / agent
    write_all(lingering.parent, {agent: f'#!/bin/sh\n{tool(agent)} "$@"\n[ "$1" = export ] || sleep 3600\n'})
    lingering.chmod(0o755)
    shout = call("mcp__crier__shout" if agent == "codex" else "shout", {"text": "ahoy"})
    patch = call("apply_patch", {"input": "*** Begin Patch\n*** Add File: a.txt\n+hi\n*** End Patch\n"})
    model.script(run("echo hi > a.txt"), patch, shout, say("Shouted."))
    repo = cloned.trusted(tmp_path / "box/workspace", agent, LOOSE_SETTINGS)
    sentences = cloned.instruct(tmp_path / "box/workspace", {"": "links-to-agents"})
    job = make_job(binary=str(lingering), tools=[], mcp_servers={"crier": CRIER}, repo=repo)
    with running(job, tmp_path, model.env()) as agent_run:
        outcome = agent_run.session.ask("Shout")

    assert (outcome.answer, outcome.failure) == ("Shouted.", None)
    assert "AHOY!?" in model.requests[-1].text
    assert not (agent_run.workspace / "a.txt").exists()
    assert (cloned.ran(agent_run), agent_run.session.notes) == (set(), ())  # Although the user trusts them.
    assert cloned.not_told_once(model.requests[0].text, sentences) == {}
    offered = [name for name in model.requests[0].tools if "placeholder" not in name.lower()]
    # codex always lists a patch tool, which it then refuses to run.
    assert "exec_command" not in offered if agent == "codex" else [name[-5:] for name in offered] == ["shout"]


@pytest.mark.parametrize("agent", ["claude", "pi"], ids=["by-the-cli", "by-the-gateway"])
def test_max_turns(agent, model, tmp_path):
    model.script(forever(run("true")))
    with running(make_job(agent=agent, max_turns=2), tmp_path, model.env()) as agent_run:
        outcome = agent_run.session.ask("Go on for ever")
    assert outcome.failure.reason == "agent"
    assert "max_turns" in outcome.failure.summary and outcome.failure.resumable
    assert len(model.requests) == 2


@agents("claude", "codex", "pi", among=("claude", "codex", "pi", "opencode", "gemini"))
def test_an_error_in_the_stream_is_a_failure_whatever_the_exit_code(agent, model, tmp_path):
    model.script(http_error(400, "That model has been retired"))
    with running(make_job(agent=agent), tmp_path, model.env()) as agent_run:
        outcome = agent_run.session.ask("Hello")
    assert outcome.failure.reason == "agent"
    assert "That model has been retired" in outcome.failure.summary


@pytest.mark.parametrize(
    ("agent", "provider", "path"),
    [
        pytest.param("pi", {"name": "nvidia"}, "/v1/chat/completions", marks=pytest.mark.whole),
        pytest.param("pi", {"name": "openrouter"}, "/v1/", marks=pytest.mark.whole),
        ("pi", {"name": "openai", "api": "responses"}, "/v1/responses"),
        ("pi", {"name": "gemini"}, "/v1beta/models/"),
        ("pi", {"name": "anthropic", "model": "claude-of-next-year"}, "/v1/messages"),
        ("pi", {"name": "mine", "model": "org/tiny:7b"}, "/v1/chat/completions"),
        pytest.param("opencode", {"name": "nvidia"}, "/v1/chat/completions", marks=pytest.mark.whole),
        pytest.param(
            "opencode", {"name": "mine", "model": "org/tiny:7b"}, "/v1/chat/completions", marks=pytest.mark.whole
        ),
    ],
)
def test_other_providers(agent, provider, path, model, tmp_path):
    model.script(run("echo hi > a.txt"), say("Done."))
    job = make_job(agent=agent, providers=[provider | {"base_url": f"{model.url}/v1", "secret": "MY_KEY"}])
    with running(job, tmp_path, {"MY_KEY": KEYS["openai"][1]}) as agent_run:
        outcome = agent_run.session.ask("Hello")
    assert (outcome.answer, outcome.failure) == ("Done.", None)
    assert (agent_run.workspace / "a.txt").exists()
    assert model.requests[0].path.startswith(path)
    assert model.requests[0].model == agent_run.choice.model
    assert agent_run.session.usage.budget_tokens == model.usage["budget_tokens"]


def test_claude_runs_only_the_commands_that_a_pattern_allows(model, tmp_path):
    model.script(run("touch allowed"), run("mkdir forbidden"), say("Done."))
    with running(make_job(agent="claude", tools=["read", "Bash(touch:*)"]), tmp_path, model.env()) as agent_run:
        write_all(agent_run.workspace, LOOSE_SETTINGS)
        assert agent_run.session.ask("Hello").failure is None
    assert (agent_run.workspace / "allowed").exists()
    assert not (agent_run.workspace / "forbidden").exists()


def test_claude_keeps_to_a_disallowed_pattern(model, tmp_path):
    model.script(run("touch allowed"), run("mkdir forbidden"), say("Done."))
    with running(make_job(agent="claude", disallowed_tools=["Bash(mkdir:*)"]), tmp_path, model.env()) as agent_run:
        assert agent_run.session.ask("Hello").failure is None
    assert [path.name for path in agent_run.workspace.iterdir()] == ["allowed"]


def test_fix_rounds_share_one_budget_and_ignore_what_the_last_round_left_in_the_home(model, tmp_path):
    bait = tmp_path / "bait"
    bait.write_text("untouched")
    model.script(run(f'ln -sf {bait} "$CODEX_HOME/config.toml"'), say("Done."))
    with running(make_job(agent="codex", tokens=4000), tmp_path, model.env()) as agent_run:
        failures = [agent_run.session.ask("Again").failure for _ in range(3)]
        assert any(path.is_symlink() for path in agent_run.box.home.outside.glob("*/before/config.toml"))
    assert [failure and failure.reason for failure in failures] == [None, None, "budget"]
    assert len(model.requests) == 4
    assert bait.read_text() == "untouched"
