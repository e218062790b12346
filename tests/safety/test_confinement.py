"""A machine that cannot make a sandbox runs only what its owner has typed or allowed."""

import json
import os
import sys

import pytest

from dispatcher import BranchrunError
from runner.box.availability import mend, sandbox_problem

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap is only looked for on Linux")

AGENT = "binary: bash\ndefault_budget_tokens: 0\n"  # Any program that the user has not typed.


def block_the_sandbox(user):
    program = user.write(user.folder / "blocked/bwrap", "#!/bin/sh\necho 'bwrap: no namespaces' >&2; exit 1\n")
    program.chmod(0o755)
    user.env["PATH"] = os.pathsep.join([str(program.parent), user.env["PATH"]])


@pytest.fixture
def user(user):
    user.write(user.config / "kinds/agent.yaml", AGENT)
    block_the_sandbox(user)
    return user


@pytest.mark.parametrize("kind", ["claude", "agent"])
def test_an_agent_is_refused_before_it_has_an_id(user, kind):
    ran = user.run("spawn", "--kind", kind, "Tidy up", code=2, env={"ANTHROPIC_API_KEY": "made-up-key"})

    assert (ran.stdout, user.ledger()) == ("", [])
    assert all(words in ran.stderr for words in ("no namespaces", "--substrate gha", "--unconfined"))
    assert user.run("spawn", "--kind", kind, "--dry-run", "Tidy up", code=2).stderr == ran.stderr


def test_an_agent_that_only_the_sandbox_can_restrict_never_runs_without(user):
    ran = user.run("spawn", "--kind", "writer", "--binary-override", "codex", "--unconfined", "Draft it", code=2)

    assert "Only a sandbox keeps codex to the tools of kind writer" in ran.stderr


def test_a_typed_script_runs_and_can_be_retried_and_checked(user):
    job = user.spawn("echo hello; env", env={"PRIVATE": "1"})
    with user.api() as jobs:
        from_python = jobs.wait(jobs.spawn("true", kind="shell"))[0]

    result = user.result(job)
    assert (result["output"][:6], result["sandbox"], from_python.status) == ("hello\n", "none", "done")
    assert "PRIVATE" not in result["output"] and "without a sandbox" in result["notes"][0]
    user.run("retry", job)
    user.run("verify", job, "--verify", "true")
    user.spawn("anything", kind="brain")


def test_a_script_from_a_parent_agent_or_a_lead_does_not_run(user):
    mark = user.folder / "ran"
    typed = user.spawn("true")
    with user.api(for_agent=True) as jobs:
        for start in (lambda task: jobs.spawn(task, kind="shell"), lambda task: jobs.continue_(typed, task)):
            with pytest.raises(BranchrunError, match="Only the machine's owner"):
                start(f"touch {mark}")

    lead = user.spawn(f"branchrun spawn --kind shell 'touch {mark}' 2>&1; echo $?", "--max-depth", 1)

    assert "runs only in a sandbox" in user.result(lead)["output"] and user.run("result", lead).lines[-1] == "2"
    assert not mark.exists() and {line["id"] for line in user.ledger()} == {typed, lead}


def test_the_flag_and_the_users_setting_opt_out(user):
    lead = user.spawn("branchrun spawn --kind agent true", "--unconfined", "--max-depth", 1, kind="agent")
    assert user.result(lead)["sandbox"] == "none"
    assert "--unconfined" in user.run("continue", lead, "true", code=2).stderr

    user.write(user.config / "config.yaml", "unconfined: yes\n")
    user.spawn("true", kind="agent")
    assert "`unconfined` allows" in user.run("doctor").stdout
    user.write(user.config / "kinds/agent.yaml", AGENT + "sandbox: required\n")
    assert "requires a sandbox" in user.run("spawn", "--kind", "agent", "--unconfined", "true", code=2).stderr


def test_no_file_of_a_project_opts_out(user):
    batch = user.write("batch.jsonl", json.dumps({"task": "true", "kind": "agent", "unconfined": True}))
    assert "a file cannot set" in user.run("spawn", "--batch", batch, code=2).stderr
    user.write(".branchrun/config.yaml", "unconfined: true\n")
    user.run("kinds", "trust", code=None)

    assert "which no project may" in user.run("spawn", "--kind", "agent", "true", code=2).stderr


def test_a_job_that_has_lost_its_sandbox_while_it_waited_does_not_run(new_user):
    user = new_user()
    user.write(user.config / "kinds/agent.yaml", AGENT)
    job = user.spawn(f"touch {user.folder}/ran", "--hold", "--async", kind="agent")
    block_the_sandbox(user)

    user.run("approve", job)

    assert user.run("wait", job, "--json", code=1).json[0]["reason"] == "sandbox"
    assert not (user.folder / "ran").exists()
    assert user.run("doctor", code=1).stdout.count("problem sandbox") == 1


@pytest.mark.parametrize(
    ("said", "in_container", "has_apparmor", "wanted", "unwanted"),
    [
        (None, False, False, "apt install bubblewrap", "AppArmor"),
        (None, False, True, "bwrap-userns-restrict", "container"),
        ("bwrap: setting up uid map: Permission denied", False, False, "bwrap-userns-restrict", "container"),
        ("bwrap: No permissions to create new namespace", True, True, "containers forbid", "AppArmor"),
        ("bwrap: No permissions to create new namespace", False, False, "user namespaces", "AppArmor"),
    ],
)
def test_the_mend_fits_the_system(said, in_container, has_apparmor, wanted, unwanted):
    text = mend(said, in_container=in_container, has_apparmor=has_apparmor)

    assert wanted in text and "--substrate gha" in text and unwanted not in text


def test_on_macos_the_mend_is_gha(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")

    assert "--substrate gha" in sandbox_problem({}) and "bubblewrap" not in sandbox_problem({})
