"""Finding kinds, trusting a project's, and being told what is wrong with one."""

import json

import pytest

from dispatcher.config.kinds.manifests import BUILT_IN_POLICIES
from runner.contract.pins import PINS
from tests.kinds.saved import every_way

BUILT_IN = {"claude", "codex", "opencode", "pi", "gemini", "openclaw", "coder", "researcher", "reviewer", "writer"}
LEGACY = """\
kind: scribe
description: Writes drafts
binary: /usr/local/bin/claude
invocation: prompt-stdin
network_policy_preset: subagent-writer
substrate: local
default_timeout: 600
default_budget_tokens: 20000
prompt_template: |
  Job {{task_id}}: {{task}}
"""


def dry_run(user, kind, *args):
    """The job, its prompt and its command line."""
    job = user.spawn("the task", "--dry-run", *args, kind=kind)
    folder = user.home / "subagents" / job
    return json.loads((folder / "job.json").read_text()), (folder / "prompt.txt").read_text(), user.result(job)


def test_the_built_in_kinds_are_listed_and_valid(user):
    listed = {row["kind"]: row for row in user.run("kinds", "list", "--json").json}

    assert BUILT_IN | {"shell", "fitness"} <= set(listed)
    assert all(row["description"] and row["trusted"] and row["origin"] == "built-in" for row in listed.values())
    assert [row["problem"] for row in user.run("kinds", "validate", "--json").json] == [None] * len(listed)
    assert user.run("kinds").stdout == user.run("kinds", "list").stdout
    assert user.run("kinds", "show", "SHELL").stdout.startswith("kind: shell\n")
    assert "did you mean `researcher`" in user.run("kinds", "show", "reseacher", code=2).stderr


def test_the_nearest_kind_of_a_name_wins(user):
    home = user.folder / "home"
    user.env["BRANCHRUN_KINDS"] = str(user.folder / "team")
    manifests = [user.folder / "team/writer.yaml", "kinds/any-name.YML", user.config / "kinds/writer.yaml"]
    agents = [".pi/agents/writer.md", ".claude/agents/prose/writer.md", home / ".claude/agents/writer.md"]
    order = [*manifests[:2], *agents[:2], manifests[2], agents[2]]
    paths = [
        user.write(name, f"kind: writer\nagent: pi\ndescription: no {n}\n")
        if name in manifests
        else user.write(name, f"---\nname: writer\ndescription: no {n}\n---\n")
        for n, name in enumerate(order)
    ]

    for n, path in enumerate(paths):
        assert user.run("kinds", "show", "writer", "--json").json["description"] == f"no {n}"
        path.unlink()
    assert "shipped" in user.run("kinds", "show", "writer").stderr


@pytest.mark.parametrize(
    ("line", "changed"),
    [
        ("binary: ./tool", "binary: ./other"),
        ("setup: make", "setup: make install"),
        ("secrets: [DB_URL]", "secrets: [DB_URL, DB_KEY]"),
        ("sandbox: none", "sandbox: none\nverify: make"),
        ("network_policy_preset: research", "network_policy_preset: github"),
        ("default_budget_tokens: 900000", "default_budget_tokens: 990000"),
    ],
)
def test_a_projects_kind_needs_trust_for_more_than_prompts(user, line, changed):
    user.env["DB_URL"] = "made-up-address"
    user.write("kinds/own.yaml", f"agent: claude\n{line}\n")
    command = ("spawn", "--kind", "own", "--dry-run", "anything")

    refusal = user.run(*command, code=2).stderr
    assert f"kinds/own.yaml sets `{line.partition(':')[0]}`" in refusal and "kinds trust" in refusal
    assert "project, untrusted" in user.run("kinds").stdout
    user.run("kinds", "trust", env={"BRANCHRUN_JOB_ID": "inside"}, code=3)

    assert list(user.run("kinds", "trust", "--json").json) == [str(user.project / "kinds/own.yaml")]
    user.write("kinds/own.yaml", f"agent: claude\n{line}\nprompt_template: 'Reworded {{{{task}}}}'\n")
    user.run(*command)
    user.write("kinds/own.yaml", f"agent: claude\n{changed}\n")
    user.run(*command, code=2)


def test_a_project_cannot_widen_a_preset_unseen(user):
    user.write("kinds/policies/model-only.yaml", "aliases: [subagent-writer]\nhosts: ['*']\n")

    assert "kinds trust" in user.run("spawn", "--kind", "writer", "--dry-run", "x", code=2).stderr


def test_only_a_built_in_preset_allows_every_agent_without_listing_them(user):
    assert dry_run(user, "writer", "--binary-override", "pi")[0]["policy"]["binaries"] == list(PINS)

    user.write(user.config / "kinds/policies/model-only.yaml", "aliases: [subagent-writer]\n")
    refused = user.run("spawn", "--kind", "writer", "--binary-override", "pi", "--dry-run", "x", code=2)
    assert "It allows: none" in refused.stderr


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("", 0),
        ("binaries: [claude, codex, opencode, pi, gemini, openclaw]", 0),  # As 0.1.0 shipped it.
        ("binaries: [claude, bash]", 2),
    ],
)
def test_a_projects_copy_of_a_preset_needs_trust_only_for_another_binary(user, line, code):
    user.write("kinds/policies/model-only.yaml", (BUILT_IN_POLICIES / "model-only.yaml").read_text() + line)

    user.run("spawn", "--kind", "writer", "--dry-run", "x", code=code)


def test_manifests_of_other_tools_load_as_they_are(user):
    user.write(user.config / "kinds/scribe.yaml", LEGACY)
    user.write(user.config / "kinds/claw.yaml", "binary: /usr/local/bin/claude\ninvocation: openclaw-agent\n")
    for preset in ("pi-agent", "subagent-researcher", "subagent-reviewer"):
        user.write(user.config / f"kinds/{preset}.yaml", f"binary: pi\nnetwork_policy_preset: {preset}\n")
    user.run("kinds", "validate")

    job, prompt, result = dry_run(user, "scribe")
    assert prompt == f"Job {job['id']}: the task\n"
    assert (job["policy"]["hosts"], job["limits"]["budget_tokens"]) == ([], 20000)
    assert "stream-json" in result["would_invoke"]
    user.write(user.folder / "bin/openclaw", "").chmod(0o755)
    user.env["PATH"] += f":{user.folder / 'bin'}"
    assert {row["kind"]: row["runs"] for row in user.run("kinds", "--json").json}["claw"] == "openclaw"
    job, _, result = dry_run(user, "claw")
    assert f"agent --agent main --timeout 600 --session-id sub-{job['id']}" in " ".join(result["would_invoke"])


@every_way
def test_a_manifest_reads_the_same_however_it_was_saved(user, saved):
    text = "Kind: 翻译\nAGENT: Pi\nMax-Turns: 3\nprompt_template: |-\n  Переведи\n  {{task}}\ntools: read, bash\n"
    user.write("kinds/x.yaml", saved(text))

    kind = user.run("kinds", "show", "翻译", "--json").json

    assert (kind["agent"], kind["max_turns"], kind["tools"]) == ("pi", 3, ["read", "bash"])
    assert kind["prompt_template"] == "Переведи\n{{task}}"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("agent: pi\ndefault_timout: 5\n", "unknown field `default_timout` (did you mean `default_timeout`"),
        ("agent: pi\ndefault_timeout: soon\n", "`default_timeout`: `soon` is not a time"),
        ("agent: cursor\n", "`agent`: input should be 'claude'"),
        ("description: nobody\n", "name an `agent` or a `binary`"),
        ("agent: pi\nprompt_template: hello\n", "must hold {{task}}"),
        ("agent: pi\nmodel: a\nmodel: b\n", "line 3: `model` is given twice"),
        ("agent: pi\n\tmodel: a\n", "line 2: not valid YAML"),
        ("agent: pi\nnetwork_policy_preset: pakages\n", "did you mean `packages`"),
        ("agent: pi\ntools: [hammer]\n", "'hammer'"),
        ("agent: pi\noutput_schema: {type: 3}\n", "`output_schema` is not a JSON Schema"),
        ("- agent: pi\n", "`name: value` pairs"),
        ("agent: pi\n".encode("utf-16"), "not UTF-8"),
        ("#" * 1_000_001, "over the limit"),
    ],
    ids=lambda value: repr(value[-25:]),
)
def test_a_broken_manifest_is_named_with_its_cause_and_harms_no_other(user, text, cause):
    path = user.write(user.config / "kinds/odd.yaml", text)

    for command in (("kinds", "validate"), ("kinds", "validate", path)):
        complaint = user.run(*command, code=2).stderr
        assert str(path) in complaint and cause in complaint
    assert cause in user.run("spawn", "--kind", "odd", "x", code=2).stderr
    user.run("kinds", "validate", "coder")
    assert "coder" in user.run("kinds", "list").stdout
    assert user.ledger() == []
