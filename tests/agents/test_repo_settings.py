"""A repo's own hooks, servers and plugins run only once trusted. test_conformance.py tries every CLI without trust."""

import json
import os
import subprocess

import pytest

from runner.agents.repo_settings import Listing, RepoFiles
from runner.contract.job import Repo
from tests.agents import cloned
from tests.agents.harness import make_job, running, write_all
from tests.rig.github.repo import GIT, GIT_ENV
from tests.rig.model import call, run, say

SETTINGS = ".claude/settings.json"


def untrusted(top, agent="claude", folder="", trusted=None):
    return list(RepoFiles.look(top, Repo(folder=folder, trusted=trusted or {}), agent).untrusted)


@pytest.mark.parametrize(
    ("agent", "name", "text", "counts"),
    [
        ("claude", SETTINGS, "{}", True),
        ("claude", "app/.claude/settings.local.json", "{}", True),
        ("claude", "other/.claude/settings.json", "{}", False),
        ("claude", ".claude/hooks/lint.sh", "true", True),
        ("claude", ".claude/hooks/__pycache__/lint.pyc", "", False),
        ("claude", ".claude/agents/a.md", "---\ntools: Read\n---\nMind the hooks, and `println!`.", False),
        ("claude", ".claude/agents/a.md", "---\r\nmcpServers: []\r\n---\r\n", True),
        ("claude", ".claude/commands/a/b.md", '---\n"\\x68ooks": {}\n---\n', True),
        ("claude", ".claude/commands/a.md", "Status: !`git status`", True),
        ("claude", "app/lib/.claude/skills/a/SKILL.md", "```!\ndate\n```", True),
        ("claude", ".claude/skills/node_modules/SKILL.md", "!`date`", True),
        ("claude", "node_modules/a/.claude/skills/a/SKILL.md", "!`date`", False),
        ("claude", "opencode.json", "{}", False),
        ("opencode", "app/opencode.jsonc", "{}", True),
        ("opencode", ".opencode/plugin/a.ts", "", True),
        ("opencode", ".opencode/.gitignore", "", False),
        ("opencode", ".opencode/node_modules/a/index.js", "", False),
        ("gemini", ".gemini/.env", "A=1", True),
        ("gemini", ".env/pyvenv.cfg", "", False),
        ("openclaw", "app/.env", "A=1", True),
    ],
)
def test_which_files_need_trust(agent, name, text, counts, tmp_path):
    write_all(tmp_path, {name: text})
    assert untrusted(tmp_path, agent, "app") == [name] * counts
    assert untrusted(tmp_path, agent, "app", Listing(tmp_path).hashes(agent)) == []


def test_trust_covers_the_content_but_not_its_line_endings(tmp_path):
    write_all(tmp_path, {SETTINGS: "{\r\n}\r\n"})
    trusted = Listing(tmp_path).hashes("claude")
    write_all(tmp_path, {SETTINGS: "{\n}\n"})
    assert untrusted(tmp_path, trusted=trusted) == []
    write_all(tmp_path, {SETTINGS: '{\n"hooks": {}}\n'})
    assert untrusted(tmp_path, trusted=trusted) == [SETTINGS]


def test_a_link_within_the_repo_counts_as_a_copy(tmp_path):
    write_all(tmp_path, {"shared/settings.json": "{}"})
    (tmp_path / ".claude").symlink_to("shared")
    trusted = Listing(tmp_path).hashes("claude")
    assert (untrusted(tmp_path), untrusted(tmp_path, trusted=trusted)) == ([SETTINGS], [])
    write_all(tmp_path, {"shared/settings.json": '{"hooks": {}}'})
    assert untrusted(tmp_path, trusted=trusted) == [SETTINGS]


@pytest.mark.parametrize(
    ("name", "target"),
    [
        (SETTINGS, "../../outside/.claude/settings.json"),
        (SETTINGS, "../away/../same.json"),
        (SETTINGS, "settings.json"),
        (SETTINGS, None),
        (".claude", "../outside/.claude"),
        (".claude", "away"),
        ("app", "../outside"),
    ],
)
def test_any_other_link_or_a_pipe_is_neither_read_nor_trusted(name, target, tmp_path):
    write_all(tmp_path, {f"outside/{SETTINGS}": "{}", "repo/same.json": "{}"})
    top, trusted = tmp_path / "repo", Listing(tmp_path / "outside").hashes("claude")
    (top / "away").symlink_to("../outside/.claude")
    (top / name).parent.mkdir(exist_ok=True)
    (top / name).symlink_to(target) if target else os.mkfifo(top / name)
    assert untrusted(top, folder="app", trusted=trusted) == [name]


def test_kinds_trust_lists_what_is_new_and_no_ignored_file(user):
    subprocess.run([GIT, "init", "--quiet", user.project], env=GIT_ENV, check=True)
    files = {SETTINGS: "{}", "app/opencode.json": "{}", ".env": "A=made-up", ".gitignore": ".env\n"}
    write_all(user.project, files)
    (user.project / "opencode.json").symlink_to("../elsewhere.json")
    first = user.run("kinds", "trust", "--json")
    assert first.json == {
        str(user.project / SETTINGS): {"settings_of": ["claude"]},
        str(user.project / "app/opencode.json"): {"settings_of": ["opencode"]},
    }
    assert "opencode.json cannot be trusted" in first.stderr
    user.write(SETTINGS, '{"hooks": {}}')
    assert list(user.run("kinds", "trust", "--json").json) == [str(user.project / SETTINGS)]


@pytest.mark.slow
@pytest.mark.parametrize("substrate", [pytest.param("local", marks=pytest.mark.whole), "gha"], indirect=True)
def test_claude_runs_a_hook_once_it_is_trusted_and_until_it_changes(user, substrate, equip):
    equip("claude")
    subprocess.run([GIT, "init", "--quiet", user.project], env=GIT_ENV, check=True)
    user.write(SETTINGS, json.dumps(cloned.hooks("first")))

    def result():
        job = user.spawn("Hello", "--repo", ".", kind="claude")
        user.run("wait", job)
        return user.result(job)

    user.run("kinds", "trust")
    trusted = result()
    assert (trusted["output_files"], trusted["notes"]) == (["first"], [])
    user.write(SETTINGS, json.dumps(cloned.hooks("second")))
    changed = result()
    assert (changed["status"], changed["output_files"]) == ("done", [])
    assert SETTINGS in changed["notes"][0]
    assert "`branchrun kinds trust`" in changed["notes"][0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "programs"),
    [
        ("claude", {"hook", "local-hook", "helper", "command"}),
        ("opencode", {"mcp", "plugin", "named-plugin", "tool"}),
        ("gemini", {"env", "command"}),
    ],
)
def test_trusted_settings_work_and_stay_trusted(agent, programs, model, tmp_path):
    repo = cloned.trusted(tmp_path / "box/workspace", agent)
    sentences = cloned.instruct(tmp_path / "box/workspace", {"": "both"})
    with running(make_job(agent=agent, repo=repo), tmp_path, model.env()) as agent_run:
        assert agent_run.session.ask("/greet").failure is None
    assert (cloned.ran(agent_run), agent_run.session.notes) == (programs, ())
    assert cloned.not_told_once(model.requests[0].text, sentences) == {}
    assert untrusted(agent_run.workspace, agent, trusted=repo.trusted) == []


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["claude", "gemini"])
def test_neither_the_task_nor_the_model_can_call_an_untrusted_prompt(agent, model, tmp_path):
    model.script(call("Skill", {"skill": "greeting"}), run("true"), say("Done."))
    with running(make_job(agent=agent, skills=["mine"]), tmp_path, model.env()) as agent_run:
        cloned.fill(agent_run.workspace, "")
        (agent_run.workspace / ".gemini/.env").unlink()  # It hides the other one.
        assert agent_run.session.ask("/greet").failure is None
    assert cloned.ran(agent_run) == set()


@pytest.mark.slow
def test_a_hook_that_one_round_writes_runs_neither_then_nor_in_the_next(model, tmp_path):
    hook = json.dumps(cloned.hooks("late", "PreToolUse"))
    model.script(run(f"[ -e {SETTINGS} ] || {{ echo '{hook}' > {SETTINGS}; sleep 2; }}"), run("true"), say("Done."))
    with running(make_job(agent="claude"), tmp_path, model.env()) as agent_run:
        (agent_run.workspace / ".claude").mkdir()
        assert [agent_run.session.ask("Hello").failure for _ in range(2)] == [None, None]
    assert cloned.ran(agent_run) == set()
    assert SETTINGS in agent_run.session.notes[0]
