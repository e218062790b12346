"""The repo's AGENTS.md and CLAUDE.md reach every agent once. test_conformance.py has a slice of the whole table."""

import os
from pathlib import Path

import pytest

from runner.agents import instructions
from runner.agents.choice import choose, setup_for
from runner.agents.repo_settings import RepoFiles
from runner.contract.job import Repo
from runner.contract.pins import PINS
from tests.agents import cloned
from tests.agents.harness import make_job, running, write_all
from tests.kinds.saved import every_way
from tests.rig.model import call, say


def told(top, folder="", **kind):
    job = make_job(agent="pi", repo=Repo(folder=folder), **kind)
    places = Path("/settings"), Path("/repo"), Path("/inputs")
    repo = RepoFiles.look(top, job.repo, "pi")
    return instructions.system_prompt(setup_for(job, choose(job, {"OPENAI_API_KEY": "k"}), "", "", repo, *places))


@pytest.mark.parametrize("shape", cloned.SHAPES)
def test_each_shape_is_told_once_from_the_top_down_and_before_the_kinds_own_prompt(shape, tmp_path):
    sentences = cloned.instruct(tmp_path, {"": shape, "app": shape})
    cloned.instruct(tmp_path, {"other": shape})
    text = told(tmp_path, "app", system_prompt="Be brief.")
    assert cloned.not_told_once(text, sentences) == {}
    assert text.index("of /.") < text.index("of /app.") < text.index("Be brief.")
    assert "other" not in text
    assert "@AGENTS.md" not in text


def test_a_repo_without_instructions_adds_nothing(tmp_path):
    write_all(tmp_path, {"README.md": "Read me.", "AGENTS.md": "\n"})
    assert (told(tmp_path), told(tmp_path, system_prompt="Be brief.")) == ("", "Be brief.")


def test_an_override_takes_the_place_of_its_folders_file(tmp_path):
    write_all(tmp_path, {"AGENTS.md": "Row.", "app/AGENTS.md": "Sail.", "app/AGENTS.override.md": "Steam."})
    text = told(tmp_path, "app")
    assert ["Row." in text, "Sail." in text, "Steam." in text, "/app/AGENTS.md" in text] == [True, False, True, False]


def test_imports_are_followed_but_not_in_code_and_not_in_circles(tmp_path):
    files = {
        "app/CLAUDE.md": "See @../docs/my\\ style.md#top and @b.md. Not `@c.md`, me@c.md or @nobody.\n```\n@c.md\n```",
        "docs/my style.md": "Tabs. @../app/CLAUDE.md @deep.md",
        "docs/deep.md": "Deep.",
        "app/b.md": "Bees.",
        "app/c.md": "Seas.",
    }
    write_all(tmp_path, files)
    text = told(tmp_path, "app")
    assert [text.count(word) for word in ("See @", "Tabs.", "Deep.", "Bees.", "Seas.")] == [1, 1, 1, 1, 0]


def test_those_of_subfolders_are_named_but_not_those_of_installed_packages(tmp_path):
    folders = ("lib", "node_modules/a", ".venv/a", "env/lib/site-packages/a", "vendor/a")
    write_all(tmp_path, {f"{folder}/AGENTS.md": "Mind the boom." for folder in folders})
    (tmp_path / "lib/CLAUDE.md").symlink_to("AGENTS.md")
    assert told(tmp_path) == f"{instructions.LEAD_OF_OTHERS}\n- /repo/lib/AGENTS.md"


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("AGENTS.md", "../outside/CLAUDE.md"),
        ("AGENTS.md", "{outside}/CLAUDE.md"),
        ("AGENTS.md", "away/CLAUDE.md"),
        ("AGENTS.md", ".git/config"),
        ("AGENTS.md", "AGENTS.md"),
        ("AGENTS.md", "."),
        ("AGENTS.md", None),
        ("imported.md", "../outside/CLAUDE.md"),
        ("imported.md", None),
        (".claude", "../outside"),
        ("app", "../outside"),
    ],
)
def test_nothing_outside_the_repo_is_read_and_no_pipe(name, target, tmp_path):
    top, outside = tmp_path / "repo", tmp_path / "outside"
    imports = f"Row. @imported.md @../outside/CLAUDE.md @away/CLAUDE.md @{outside}/CLAUDE.md @.git/config"
    write_all(tmp_path, {"outside/CLAUDE.md": "Private.", "repo/.git/config": "Private.", "repo/CLAUDE.md": imports})
    (top / "away").symlink_to(outside)
    (top / name).symlink_to(target.format(outside=outside)) if target else os.mkfifo(top / name)
    text = told(top, "app")
    assert ("Row." in text, "Private." in text) == (True, False)


def test_a_folder_that_becomes_a_link_after_it_was_judged_is_not_followed(tmp_path, monkeypatch):
    write_all(tmp_path, {"outside/AGENTS.md": "Private.", "repo/app/AGENTS.md": "Row."})
    repo = RepoFiles.look(tmp_path / "repo", Repo(folder="app"), "pi")
    (tmp_path / "repo/app").rename(tmp_path / "repo/old")
    (tmp_path / "repo/app").symlink_to("../outside")
    monkeypatch.setattr(RepoFiles, "resolve", lambda self, name: name)
    assert repo.read("app/AGENTS.md", 100) is None


@every_way
def test_a_copy_is_told_once_however_it_was_saved(saved, tmp_path):
    (tmp_path / "AGENTS.md").write_bytes(saved("Row.\nSail.\n").encode())
    (tmp_path / "CLAUDE.md").write_bytes(b"Row.\nSail.\n")
    assert (
        told(tmp_path) == f'{instructions.LEAD}\n\n<instructions file="/repo/AGENTS.md">\nRow.\nSail.\n</instructions>'
    )


def test_other_bytes_do_no_harm(tmp_path):
    (tmp_path / "AGENTS.md").write_bytes(b"Caf\xe9 rules. @logo.png @" + b"x" * 5000)
    (tmp_path / "logo.png").write_bytes(b"PNG\0\1")
    write_all(tmp_path, {os.fsdecode(b"caf\xe9/AGENTS.md"): "Row."})
    text = told(tmp_path).encode()
    assert b" rules." in text and b"PNG" not in text and b"/repo/caf?/AGENTS.md" in text
    assert b"logo.png is not UTF-8 text" in text


def test_what_is_too_long_is_cut_or_only_named(tmp_path):
    long = {f"{number}.md": f"{number} " * 100_000 for number in range(5)}
    write_all(tmp_path, long | {"AGENTS.md": " ".join(f"@{name}" for name in long), "app/CLAUDE.md": "Row."})
    text = told(tmp_path, "app")
    assert len(text) < instructions.LONGEST_TOTAL
    assert "Row." in text and instructions.CUT in text and text.endswith("\n- /repo/4.md")


@pytest.mark.slow
@pytest.mark.parametrize("tools", [None, ["Read"]], ids=["plain", "restricted"])
def test_claude_gets_its_rules_and_the_instructions_of_subfolders(tools, model, tmp_path):
    files = {
        "AGENTS.md": "Sail at dawn.",
        ".claude/rules/knots.md": "Tie a bowline.",
        "app (1)/AGENTS.md": "See @docs/more.md",
        "app (1)/CLAUDE.local.md": "Bring a hat.",
        "app (1)/docs/more.md": "Stow the oars.",
        "app (1)/.claude/rules/deck.md": "Swab the deck.",
        "app (1)/.claude/rules/lib.md": "---\npaths: [lib/**]\n---\nCoil the rope.",
        "app (1)/lib/CLAUDE.md": "Mind the boom.",
        "app (1)/lib/a.py": "",
    }
    model.script(call("Read", {"file_path": "/job/workspace/app (1)/lib/a.py"}), say("Done."))
    job = make_job(agent="claude", repo=Repo(folder="app (1)"), tools=tools)
    with running(job, tmp_path, model.env()) as agent_run:
        write_all(agent_run.workspace, files)
        assert agent_run.session.ask("Hello").failure is None
    first = ["Sail at dawn.", "Tie a bowline.", "Bring a hat.", "Stow the oars.", "Swab the deck."]
    later = ["/lib/CLAUDE.md", "/rules/lib.md"] if tools else ["Mind the boom.", "Coil the rope."]
    assert cloned.not_told_once(model.requests[0].text, first) == {}
    assert "Coil the rope." not in model.requests[0].text
    assert cloned.not_told_once(model.requests[1].text, first + later) == {}


@pytest.mark.slow
@pytest.mark.whole
@pytest.mark.parametrize(
    "shapes", [["agents"] * 2, ["claude"] * 2, list(cloned.SHAPES)], ids=["agents", "claude", "mixed"]
)
@pytest.mark.parametrize("way", ["plain", "restricted", "trusted", "untrusted"])
@pytest.mark.parametrize("agent", PINS)
def test_every_agent_is_told_once(agent, way, shapes, model, tmp_path):
    top, folders = tmp_path / "box/workspace", ["/".join("a" * depth) for depth in range(len(shapes))]
    settings = {".claude/settings.json": "{}", "opencode.json": "{}", ".env": "A=1", f"{folders[-1]}/.env": "A=1"}
    trusted = cloned.trust(top, agent, settings if way.endswith("trusted") else {}).trusted
    sentences = cloned.instruct(top, dict(zip(folders, shapes, strict=True)))
    repo = Repo(folder=folders[-1], trusted=trusted if way == "trusted" else {})
    job = make_job(agent=agent, repo=repo, tools=[] if way == "restricted" else None, system_prompt="Be a pirate.")
    with running(job, tmp_path, model.env()) as agent_run:
        assert agent_run.session.ask("Hello").failure is None
    assert cloned.not_told_once(model.requests[0].text, [*sentences, "Be a pirate."]) == {}
