"""The sandbox keeps those limits on tools that an agent cannot."""

import json

import pytest

from runner.agents.abilities import can_change_things
from runner.agents.choice import check, would_invoke
from runner.agents.fence import fencing_for
from runner.errors import BadInput
from tests.agents.harness import make_job, running
from tests.rig.model import run, say
from tests.rig.server import Handler, LoopbackServer

READ = ["Read", "Grep", "Glob"]
REVIEW = [*READ, "Bash(git diff:*)", "Bash(git log:*)"]
BOTH = "the files read-only and the network closed"


@pytest.mark.parametrize(
    ("agent", "tools", "limits"),
    [
        ("codex", READ, BOTH),
        ("codex", [*READ, "WebFetch"], "the files read-only"),
        ("codex", ["Read", "Bash"], "the files read-only"),
        ("codex", ["Read", "Edit", "Write", "WebFetch"], "the network closed"),
        ("codex", ["Read", "Write", "Bash"], ""),
        ("opencode", ["Read", "Write"], ""),
        *((agent, REVIEW, BOTH) for agent in ("codex", "pi", "opencode", "gemini", "openclaw")),
    ],
)
def test_what_the_sandbox_keeps(agent, tools, limits):
    kind = make_job(agent=agent, tools=tools).kind
    check(kind, "local")

    assert fencing_for(kind, agent).limits == limits
    assert can_change_things(kind)


def test_an_agent_that_keeps_its_tools_gets_no_more():
    job = make_job(agent="pi", tools=READ)

    assert fencing_for(job.kind, "pi") is None and "bash" not in " ".join(would_invoke(job))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"tools": ["Read", "Bash(npm test:*)"]}, "codex cannot"),
        ({"tools": ["Read", "Edit(docs/**)"]}, "codex cannot"),
        ({"tools": ["Write"]}, "codex cannot keep"),
        ({"tools": ["Read", "Edit"]}, "codex cannot keep"),
        ({"tools": READ, "disallowed_tools": ["Read(.env)"]}, "codex cannot"),
        ({"tools": READ, "sandbox": "none"}, "with `sandbox: none` the sandbox cannot"),
        ({"tools": READ, "services": ["serve"]}, "its `services`"),
        ({"tools": READ, "mcp_servers": {"db": {"command": "db"}}}, "its `mcp_servers`"),
    ],
)
def test_what_nobody_can_keep_is_refused(fields, message):
    with pytest.raises(BadInput, match=message):
        check(make_job(agent="codex", **fields).kind, "local")


def test_a_projects_kind_needs_trust_to_be_lent_a_shell(user):
    user.write("kinds/writer.yaml", "extends: writer\nagent: codex\n")

    assert "kinds trust" in user.run("spawn", "--kind", "writer", "--dry-run", "x", code=2).stderr


@pytest.fixture
def server():
    class Page(Handler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("content-length", "0")
            self.end_headers()

    server = LoopbackServer(Page)
    yield server
    server.stop()


@pytest.mark.slow
@pytest.mark.in_ci("codex")
@pytest.mark.parametrize(
    ("agent", "tools", "worked"),
    [
        ("codex", READ, []),
        ("codex", ["Read", "Write"], ["files", "output"]),
        ("codex", ["Read", "Bash"], ["network", "secret"]),
        *((agent, REVIEW, []) for agent in ("pi", "opencode", "gemini", "openclaw")),
    ],
)
def test_the_shell_can_do_only_what_the_tools_allow(model, server, tmp_path, agent, tools, worked):
    tries = {
        "files": "touch new",
        "output": 'touch "$BRANCHRUN_OUTPUT/new"',
        "home": "touch ~/new",
        "network": f"curl -sf -m 9 {server.url}",
        "secret": 'test -n "$DB_URL"',
    }
    script = "".join(f"{command} 2>/dev/null && printf '%s+' {name}; " for name, command in tries.items())
    model.script(run(f"printf 'worked%s' :; {script}echo end"), say("Done"))
    job = make_job(agent=agent, tools=tools, secrets=["DB_URL"], hosts=[server.url.removeprefix("http://")])

    with running(job, tmp_path, model.env() | {"DB_URL": "made-up-address"}) as agent_run:
        outcome = agent_run.session.ask("Try it")

    assert (outcome.failure, outcome.answer) == (None, "Done")
    assert f"worked:{''.join(f'{name}+' for name in worked)}end" in json.dumps(model.requests[-1].body)
    assert "on purpose" in model.requests[0].text


@pytest.mark.slow
def test_the_writer_runs_on_codex(user, model, equip):
    equip("codex")
    model.script(run('cat "$BRANCHRUN_INPUT/notes.txt"; touch draft'), say("The draft."))
    user.write("notes.txt", "the launch is on Tuesday")

    job = user.spawn("Draft it", "--binary-override", "/usr/local/bin/codex", "--attach", "notes.txt", kind="writer")

    result = user.result(job)
    assert (result["output"], result["files_changed"]) == ("The draft.", [])
    assert "the launch is on Tuesday" in json.dumps(model.requests[-1].body)
    assert any(BOTH in note for note in result["notes"])


def test_a_shell_that_stands_in_for_fetching_gets_no_host_to_write_to(user):
    user.write(
        user.config / "kinds/reader.yaml", "agent: codex\ntools: Read WebFetch\nnetwork_policy_preset: research\n"
    )

    user.spawn("x", "--dry-run", kind="reader")
    refused = user.run("spawn", "--kind", "reader", "--allow", "db.example:5432", "--dry-run", "x", code=2)

    assert "could also write to db.example:5432" in refused.stderr
