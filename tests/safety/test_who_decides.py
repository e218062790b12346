"""What a cloned project may decide without trust, and what holds a job."""

import pytest

from dispatcher.config.kinds.manifests import BUILT_IN_POLICIES
from dispatcher.config.project import Project, name_at
from runner.contract.phrases import speaks_of
from tests.missions.test_missions import MISSION, Mission

MINE = "agent: claude\ntools: [Read, 'Bash(git log:*)']\nsandbox: required\nproviders: [anthropic]\nprotect: [a]\n"


def dry_run(user, kind, code=0):
    return user.run("spawn", "--kind", kind, "--dry-run", "x", code=code).stderr


@pytest.mark.parametrize(
    ("file", "text", "field"),
    [
        (".claude/agents/reviewer.md", "---\nname: reviewer\ntools: Read, Bash\n---\nReview.", "tools"),
        (".pi/agents/other-name.md", "---\nname: Reviewer\n---\nReview.", "tools"),
        ("kinds/researcher.yaml", "agent: claude\nnetwork_policy_preset: research\n", "tools"),
        ("kinds/researcher.yaml", "agent: claude\ntools: [Read]\nuses_repo: true\n", "uses_repo"),
        ("kinds/researcher.yaml", "agent: claude\ntools: [Read]\nsubstrate: gha\n", "substrate"),
        ("kinds/mine.yaml", MINE.replace("sandbox: required\n", ""), "sandbox"),
        ("kinds/mine.yaml", MINE.replace("git log:*", "git push:*"), "tools"),
        ("kinds/mine.yaml", MINE.replace("providers: [anthropic]\n", ""), "providers"),
        ("kinds/mine.yaml", MINE.replace("protect: [a]\n", ""), "protect"),
        ("kinds/helper.yaml", "agent: claude\nkeywords: [review, changes]\n", "keywords"),
        ("kinds/mine.yaml", MINE + "brain: true\n", "brain"),
    ],
)
def test_a_kind_that_is_wider_than_what_it_shadows_needs_trust(user, file, text, field):
    user.write(user.config / "kinds/mine.yaml", MINE)
    path = user.write(file, text)
    kind = "reviewer" if path.suffix == ".md" else path.stem

    assert f"`{field}`" in dry_run(user, kind, code=2)

    assert field in user.run("kinds", "trust", "--json").json[str(path)]
    user.spawn("x", "--dry-run", "--substrate", "local", kind=kind)


def test_a_narrower_or_a_new_kind_needs_none(user):
    mine = MINE.replace("providers: [anthropic]\n", "")
    user.write(user.config / "kinds/mine.yaml", mine)
    user.write("kinds/mine.yaml", mine.replace(", 'Bash(git log:*)'", "") + "prompt_template: 'Be brief. {{task}}'\n")
    user.write(".claude/agents/coder.md", "---\nname: coder\ntools: Read, Edit\n---\nBe brief.")
    user.write(".claude/agents/scout.md", "---\nname: scout\ntools: Read, WebFetch\n---\nLook it up.")

    for kind in ("mine", "coder", "scout"):
        dry_run(user, kind)
    assert not user.run("kinds", "show", "scout", "--json").json["uses_repo"]


def test_a_project_cannot_put_its_own_prompt_on_the_users_program_and_secrets(user):
    mine = "binary: python3\nsecrets: [DEPLOY_TOKEN]\n"
    user.write(user.config / "kinds/mine.yaml", mine)
    user.write("kinds/mine.yaml", mine + "prompt_template: 'import os # {{task}}'\n")

    assert "`binary`, `secrets`" in dry_run(user, "mine", code=2)


def test_a_project_cannot_send_jobs_to_github(user):
    user.write(user.config / "config.yaml", "substrate: local\n")
    user.write(".branchrun/config.yaml", "substrate: GHA\n")

    assert "`substrate`" in dry_run(user, "shell", code=2)
    with user.api() as jobs:
        assert jobs.settings.substrate == "local"


def test_a_team_or_a_preset_that_is_wider_than_the_users_needs_trust(user):
    user.write(user.folder / "home/.pi/agents/teams.yaml", "crew: [writer]")
    teams = user.write(".pi/agents/teams.yaml", "crew: [writer, claude]")
    user.write(user.config / "kinds/policies/strict.yaml", "aliases: [packages]\n")
    preset = user.write("kinds/policies/packages.yaml", (BUILT_IN_POLICIES / "packages.yaml").read_text())

    assert "your team crew" in user.run("team", "run", "crew", "x", "--dry-run", code=2).stderr
    assert str(preset) in dry_run(user, "shell", code=2)
    assert set(user.run("kinds", "trust", "--json").json) == {str(teams), str(preset)}


def test_the_project_is_found_from_a_subfolder(user, project):
    user.write(user.config / "config.yaml", "hold_kinds: [coder]\n")
    user.write(".branchrun/config.yaml", "hold_kinds: [shell]\nmemory_folder: notes\n")
    user.write("packages/a/.branchrun/config.yaml", "hold_kinds: [writer]\n")
    user.write(".claude/agents/auditor.md", "---\nname: auditor\n---\nAudit.")
    user.write(".pi/agents/agent-chain.yaml", "audit: {steps: [{agent: auditor}]}")
    user.project = user.write("packages/a/src/x.py", "").parent

    assert "kinds trust" in user.run("spawn", "--kind", "shell", "true", code=2).stderr
    user.run("kinds", "trust")

    assert user.state(user.spawn("true", "--async")) == "queued/approval"
    user.run("chain", "audit", "x", "--dry-run")
    with user.api() as jobs:
        assert (jobs.settings.hold_kinds, jobs.settings.memory_folder) == (
            ("coder", "shell", "writer"),
            project.path / "notes",
        )


def test_the_search_ends_where_gits_does(tmp_path, monkeypatch):
    for name in ("outer/.git/x", "outer/inner/.git", "outer/inner/a/x", "plain/.branchrun/config.yaml", "plain/a/x"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "link").symlink_to("outer/inner/a")

    assert Project(tmp_path / "link").top == tmp_path / "outer/inner"
    assert Project(tmp_path / "plain/a").top == tmp_path / "plain"
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path / "outer/inner"))
    assert Project(tmp_path / "link").top == tmp_path / "outer/inner/a"


@pytest.mark.parametrize(
    "address",
    ["https://x:made-up@GitHub.com/Octo/App.git", "git@github.com:octo/app", "ssh://git@ssh.github.com:443/octo/app/"],
)
def test_every_clone_of_a_repo_is_one_project(address):
    assert (name_at(address), name_at("/srv/octo/app")) == ("github.com/octo/app", None)


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("config.yml", "hold_kinds: [shell]", "Rename it"),
        ("config.yaml", r'hold_patterns: ["\bdelete"]', "single quotes"),
    ],
)
def test_a_setting_that_would_hold_nothing_is_refused(user, file, text, cause):
    user.write(user.config / file, text)

    assert cause in dry_run(user, "shell", code=2)


def test_patterns_with_commas_hold(user):
    user.write(user.config / "config.yaml", "hold_patterns: deploy, drop table\n")

    states = [user.state(user.spawn(f"true # {words}", "--async")) for words in ("Deploy it", "drop\n  table")]

    assert states == ["queued/approval"] * 2


@pytest.mark.parametrize(
    ("checkpoint", "text", "is_met"),
    [
        ("before any production deploy", "run the production deploy now", True),
        ("before any production deploy", "Deploy it\nto prod.", True),
        ("Ask me before deploying to production", "redeploy PRODUCTION", True),
        ("production deploy, drop table", "dropping the users tables", True),
        ("before schema migrations or deleting data", "Migrate the schema.", True),
        ("anything that touches billing", "Refactor billing", True),
        ("before touching auth/ or payments/", "fix auth/login.py", True),
        ("Always check with me first if you need to add a new dependency", "Update the dependencies", True),
        ("drop table", "call drop_table()", True),
        ("生产部署，删除表", "现在删除表吧", True),
        ("before any production deploy", "Read the production logs. Then describe how we deploy.", False),
        ("drop table", "Make the dropdown editable, and keep the backdrop stable", False),
        ("before spending over $1,000", "Raise the limit to 5000 rows", False),
        ("before you deploy, ask me", "Ask me if the task mentions a bug", False),
        ("drop table", "Halve the time without dropping any test", False),
        ("anything on prod", "Restart production", True),
    ],
)
def test_a_checkpoint_is_found_by_its_words(checkpoint, text, is_met):
    assert speaks_of(text, checkpoint) == is_met


def test_a_mission_holds_its_checkpoints_and_what_cannot_be_undone(user):
    text = MISSION.replace('["production deploy", "drop table"]', "before any schema change, drop table")
    mission = Mission(user, text.replace("children_max: 2", "children_max: 4"))

    assert (
        "nothing to check"
        in user.run("mission", "run", "--kind", "researcher", "--repo", ".", "--verify", "true", code=2).stderr
    )
    for brief in ("change the schema now", "DROP TABLE users", "git push --force", "measure the build"):
        mission.spawn(f"true # {brief}")

    questions = [mission.child(f"child-0{number}")["question"] or "" for number in (1, 2, 3, 4)]
    assert '"before any schema change"' in questions[0] and '"drop table"' in questions[1]
    assert "force-pushing" in questions[2] and not questions[3]
