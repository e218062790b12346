"""A preset that cannot be read stops the kinds that use it, and no others."""

import pytest

BROKEN = {
    "not YAML": ("mine.yaml", "preset: {name: subagent-writer}\nnetwork_policies: [\n"),
    "an unknown field": ("mine.yaml", "name: mine\naliases:\n  - Subagent-Writer\nhots: []\n"),
    "UTF-16": ("mine.yaml", "preset:\r\n  name: subagent-writer\r\n".encode("utf-16")),
    "named by its file": ("subagent-writer.yaml", b"\xff\xfe\xfd"),
    "with a group named like another": (
        "mine.yaml",
        "network_policies:\n  a:\n    name: packages\n    endpoints: 3\npreset:\n  name: subagent-writer\n",
    ),
}


@pytest.mark.parametrize(("name", "content"), BROKEN.values(), ids=BROKEN)
@pytest.mark.parametrize("where", ["project", "config"])
def test_it_stops_only_its_own_kinds(user, where, name, content):
    path = user.write(getattr(user, where) / "kinds/policies" / name, content)
    user.write(user.config / "kinds/scribe.yaml", "binary: cat\nnetwork_policy_preset: subagent-writer\n")

    assert str(path) in user.run("spawn", "--kind", "scribe", "--dry-run", "x", code=2).stderr
    user.spawn("true", "--dry-run")
    assert all(str(path) in user.run("kinds", verb).stderr for verb in ("list", "trust"))
    assert [row["kind"] for row in user.run("kinds", "validate", "--json", code=2).json if row["problem"]] == ["scribe"]


def test_doctor_names_it_once_and_a_routed_task_does_not_go_elsewhere(user):
    user.write(user.config / "kinds/policies/packages.yaml", "hots: []\n")

    assert "unknown field `hots`" in user.run("spawn", "--dry-run", "Fix the bug", code=2).stderr
    assert user.run("doctor", "--json", code=1).stdout.count("unknown field `hots`") == 1


def test_a_preset_answers_to_the_name_of_its_file(user):
    user.write(user.config / "kinds/policies/subagent-codex.yaml", "preset: {name: codex}\n")

    with user.api() as jobs:
        assert jobs.service.kinds.policy("subagent-codex").endpoints == ()


def test_a_files_name_does_not_make_it_another_preset(user):
    user.write(user.config / "kinds/policies/github.yaml", "name: github-write\nhosts: ['*']\n")

    with user.api() as jobs:
        assert not jobs.service.kinds.policy("github").is_open
