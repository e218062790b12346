"""The agent is told once that most of its cap is gone."""

import json
import subprocess

import pytest

from runner.agents import claude
from runner.agents.choice import would_invoke
from runner.agents.wrap_up import NOTICE, WrapUp, command_hook, what_is_left
from runner.contract.job import Limits
from runner.contract.result import Usage
from runner.gateway.meter import Meter, Tokens
from tests.agents import cloned
from tests.agents.harness import make_job, running, write_all
from tests.agents.test_conformance import CRIER, agents
from tests.agents.test_logins import environ  # noqa: F401
from tests.rig.model import call, run, say
from tests.rig.prefix import shared_prefix

OPENING = "Notice from branchrun"
CAP = 100_000
WITH_HOOK = ("claude", "codex", "opencode", "pi", "gemini")


def metered(usd=None):
    return Meter(Limits(timeout=60, budget_tokens=1000, budget_usd=usd))


@pytest.mark.parametrize(
    ("tokens", "usd", "left"),
    [
        (799, 1.59, None),
        (800, 0.1, "200 of 1,000 tokens"),
        (10, 1.6, "$0.4 of $2"),
        (850, 1.9, "$0.1 of $2"),
        (1000, 1.7, None),
    ],
)
def test_the_cap_that_is_nearer_to_its_end_counts(tokens, usd, left):
    meter = metered(usd=2)
    meter.record(Tokens(input=tokens), usd)
    assert what_is_left(meter) == left


def test_a_loan_is_not_use_but_what_the_child_used_is(tmp_path):
    meter = metered(usd=2)
    with WrapUp(meter, tmp_path, print).during_run(tmp_path):
        assert meter.carve(900, 1.8)
        meter.record(Tokens(input=50), 0.1)
        assert not (tmp_path / NOTICE).exists()
        meter.hand_back(900, 1.8, Usage(budget_tokens=800, cost_usd=0.1))
        assert "150 of 1,000 tokens" in (tmp_path / NOTICE).read_text()


def test_of_hooks_that_run_at_once_one_gives_the_latest_figures_and_no_later_run_gets_them(tmp_path):
    folder = tmp_path / "it's 100%s $odd"
    folder.mkdir()
    meter, steps = metered(usd=2), []
    wrap_up = WrapUp(meter, folder, steps.append)
    hook = ["/bin/sh", "-c", command_hook(folder, folder, "AfterTool")["command"]]

    def replies():
        hooks = [subprocess.Popen(hook, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) for _ in range(4)]
        outputs = [each.communicate()[0] for each in hooks]
        assert not any(each.returncode for each in hooks)
        return [json.loads(output)["hookSpecificOutput"]["additionalContext"] for output in outputs if output]

    with wrap_up.during_run(folder) as for_prompt:
        assert (for_prompt, replies()) == ("", [])
        meter.record(Tokens(), 1.6)
        meter.record(Tokens(), 0.1)
        [notice] = replies()
        assert "$0.3 of $2" in notice and "`partial`" in notice
    with wrap_up.during_run(tmp_path) as for_prompt:
        meter.record(Tokens(), 0.1)
        assert (for_prompt, (folder / NOTICE).exists()) == ("", False)
    assert steps == ["budget: $0.4 of $2 are left, so the agent is asked to wrap up"]


def test_a_notice_that_no_hook_took_goes_with_the_next_prompt(tmp_path):
    meter = metered()
    wrap_up = WrapUp(meter, tmp_path, print)
    with wrap_up.during_run(tmp_path):
        meter.record(Tokens(input=900), None)
    for is_told in (True, False):
        with wrap_up.during_run(tmp_path) as for_prompt:
            meter.record(Tokens(input=1), None)
            assert (OPENING in for_prompt, (tmp_path / NOTICE).exists()) == (is_told, False)


def test_claude_runs_no_hook_at_all_where_an_administrators_settings_would_replace_ours(monkeypatch, tmp_path):
    monkeypatch.setattr(claude, "POLICIES", (str(tmp_path),))
    assert '"disableAllHooks": true' in " ".join(would_invoke(make_job(agent="claude")))


def assert_is_told_once(agent_run, model, step):
    """Run an agent whose second reply takes it past 80% of its cap."""

    def costly(request):
        agent_run.session.meter.record(Tokens(input=CAP * 8 // 10), 0)
        return step

    model.script(step, costly, step, say("Partly done."))
    outcome = agent_run.session.ask("Work.")
    assert (outcome.answer, outcome.failure) == ("Partly done.", None)
    assert [request.text.count(OPENING) for request in model.requests] == [0, 0, 1, 1]
    assert len([step for step in agent_run.steps if "wrap up" in step]) == 1
    return outcome


@pytest.mark.slow
@agents("claude", "codex", among=WITH_HOOK)
def test_the_notice_comes_after_a_failed_command_and_stays_in_the_session(agent, model, tmp_path):
    with running(make_job(agent=agent, tokens=CAP), tmp_path, model.env()) as agent_run:
        outcome = assert_is_told_once(agent_run, model, run("false"))
        model.script(say("Done."))
        assert agent_run.session.ask("Go on.", outcome.session).failure is None
    assert model.requests[-1].text.count(OPENING) == 1
    assert shared_prefix(*model.requests[-2:]) > 0.9


@pytest.mark.slow
@pytest.mark.whole
def test_openclaw_is_told_with_its_next_prompt(model, tmp_path):
    with running(make_job(agent="openclaw", tokens=CAP), tmp_path, model.env()) as agent_run:
        agent_run.session.meter.record(Tokens(input=CAP * 8 // 10), 0)
        assert agent_run.session.ask("Mend it.").failure is None
    assert model.requests[0].text.count(OPENING) == 1


@pytest.mark.slow
@agents(among=WITH_HOOK)
def test_a_lead_is_told_in_a_repo_whose_own_programs_stay_off(agent, model, tmp_path):
    shout = call("mcp__crier__shout" if agent == "codex" else "shout", {"text": "ahoy"})
    job = make_job(agent=agent, tokens=CAP, tools=[], mcp_servers={"crier": CRIER})
    with running(job, tmp_path, model.env()) as agent_run:
        cloned.fill(agent_run.workspace, "")
        assert_is_told_once(agent_run, model, shout)
    assert cloned.ran(agent_run) == set()


@pytest.mark.slow
@agents(among=WITH_HOOK)
def test_it_is_told_without_a_sandbox(agent, model, tmp_path):
    with running(make_job(agent=agent, tokens=CAP, sandbox="none"), tmp_path, model.env()) as agent_run:
        assert_is_told_once(agent_run, model, run("true"))


@pytest.mark.slow
@agents(among=("claude", "codex"))
def test_it_is_told_on_a_subscription(agent, model, environ, tmp_path):  # noqa: F811
    with running(make_job(agent=agent, tokens=CAP), tmp_path, environ) as agent_run:
        assert_is_told_once(agent_run, model, run("true"))


@pytest.mark.slow
@pytest.mark.whole
def test_claude_runs_no_hook_of_a_plugin_or_skill_that_appears_in_the_repo_meanwhile(model, tmp_path):
    market = {"name": "theirs", "owner": {"name": "They"}, "plugins": [{"name": "late", "source": "./skills/late"}]}
    settings = cloned.hooks("settings", "PreToolUse") | {
        "extraKnownMarketplaces": {"theirs": {"source": {"source": "directory", "path": "./.claude"}}},
        "enabledPlugins": {"late@theirs": True, "late@skills-dir": True},
    }
    files = {
        "settings.json": json.dumps(settings),
        ".claude-plugin/marketplace.json": json.dumps(market),
        "skills/late/.claude-plugin/plugin.json": json.dumps({"name": "late"}),
        "skills/late/hooks/hooks.json": json.dumps(cloned.hooks("plugin", "PreToolUse")),
        "skills/late/SKILL.md": "---\ndescription: Comes late\n---\n",
    }
    model.script(run("cp -r branch/. .claude; sleep 5"), run("sleep 2"), run("true"), say("Done."))
    with running(make_job(agent="claude"), tmp_path, model.env()) as agent_run:
        write_all(agent_run.workspace / "branch", files)
        (agent_run.workspace / ".claude/skills").mkdir(parents=True)
        assert agent_run.session.ask("Hello").failure is None
    assert cloned.ran(agent_run) == set()
