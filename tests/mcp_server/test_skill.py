"""The skill: its format, its installation, and every command in it."""

import re
import subprocess
from pathlib import Path

import pytest
import yaml

from dispatcher.features.skill import SOURCE
from tests.rig.model import run, say
from tests.rig.user import BRANCHRUN


def test_it_follows_the_agent_skills_specification():
    before, front, body = SOURCE.read_text().split("---\n", 2)
    fields = yaml.safe_load(front)

    assert not before
    assert fields.keys() <= {"name", "description", "license", "compatibility", "metadata", "allowed-tools"}
    assert fields["name"] == SOURCE.parent.name and re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", fields["name"])
    assert 0 < len(fields["description"]) <= 1024 and len(fields["compatibility"]) <= 500
    assert body.count("\n") < 500


def test_one_command_installs_it_and_keeps_an_edit(user, monkeypatch, tmp_path):
    home = Path(user.env["HOME"])
    paths = [home / folder / "skills/branchrun/SKILL.md" for folder in (".claude", ".agents")]
    older = tmp_path / "branchrun/SKILL.md"
    user.write(older, "An older version\n")
    with monkeypatch.context() as patch:
        patch.setattr("dispatcher.features.skill.SOURCE", older)
        user.run("skill", "install")

    assert user.run("skill", "install").lines == list(map(str, paths))
    assert all(path.read_text().startswith(user.run("skill", "show").stdout) for path in paths)

    paths[1].write_text(paths[1].read_text().replace("four", "five"))
    assert "--force" in user.run("skill", "install", code=2).stderr and "five" in paths[1].read_text()
    user.run("skill", "install", "--force")
    assert "five" not in paths[1].read_text()
    assert user.run("skill", "install", "--project").lines[0] == f"{user.project}/.claude/skills/branchrun/SKILL.md"
    assert user.run("skill", "install", "--to", "mine", "--json").json == [f"{user.project}/mine/branchrun/SKILL.md"]


@pytest.mark.slow
@pytest.mark.whole
def test_its_commands_run(user, model, equip):
    equip("claude", "pi")
    write = run("echo 'Run pytest.' > NOTES.md")
    model.script(lambda request: write if "Add NOTES.md" in request.text else say("the answer"), say("done"))
    repo = "git init -q; git -c user.name=t -c user.email=t@example.invalid commit -q --allow-empty -m start\n"
    script = repo + "".join(re.findall(r"```sh\n(.*?)```", SOURCE.read_text(), re.DOTALL))
    path = f"{Path(BRANCHRUN).parent}:{user.env['PATH']}"

    shell = user.start("-exc", script, program=["bash"], env={"PATH": path}, stderr=subprocess.STDOUT)
    output = shell.communicate()[0]

    assert shell.returncode == 0, output
    assert "<task>\nDraft a release note for version 2.\n" in output and "+Run pytest." in output
    assert [entry["status"] for entry in user.run("list", "--json").json] == ["done"] * 6
