"""Which jobs wait for a person, and who that person may be."""

import pytest

from tests.rig.user import STATE_REPO


@pytest.mark.parametrize(
    ("settings", "options", "why"),
    [
        ({}, {}, None),
        ({}, {"hold": True}, "--hold"),
        ({"hold_kinds": "coder, WRITER"}, {}, "kind writer"),
        ({"hold_kinds": "coder"}, {}, None),
        ({"hold_patterns": [r"\bdeploy\b"]}, {"task": "Then\r\nDEPLOY it"}, "task matches"),
        ({"hold_patterns": [r"\bdeploy\b"]}, {"task": "Describe the deployment"}, None),
        ({"hold_patterns": "развернуть"}, {"task": "РАЗВЕРНУТЬ"}, "task matches"),
        ({"hold_patterns": "deploy"}, {"verify": "make deploy"}, "verify command matches"),
        ({"hold_above_tokens": 1000}, {"budget_tokens": 1000}, None),
        ({"hold_above_tokens": 1000}, {"budget_tokens": 1001}, "1,001 tokens is above 1,000"),
        ({"hold_above_usd": 2}, {"budget_usd": 2}, None),
        ({"hold_above_usd": 2}, {"budget_usd": 2.5}, "$2.50 is above $2.00"),
        ({"hold_above_usd": 2}, {}, "no --budget-usd"),
        ({"hold_above_usd": 0, "hold_above_tokens": 0}, {"kind": "shell"}, None),
    ],
)
def test_settings_hold_a_job(user, settings, options, why):
    user.could_run_agents()
    with user.api(**settings) as jobs:
        notes = jobs.result(jobs.spawn(**{"task": "Write", "kind": "writer", "dry_run": True, **options})).notes

    assert [why in note for note in notes if not note.startswith("Check:")] == ([True] if why else [])


def test_only_a_person_on_the_list_decides(user, github):
    user.write(user.config / "config.yaml", "hold_kinds: shell\napprovers: '@Mona'\n")
    job = user.spawn("true", "--async")

    assert "a token with no user" in user.run("approve", job, code=1).stderr
    assert "you are octo" in user.run("reject", job, env=github.env(), code=1).stderr
    mona = github.env() | {"GH_TOKEN": github.add_token(login="mona")}
    user.run("approve", job, env=mona | {"BRANCHRUN_JOB_ID": "some-job"}, code=3)
    assert user.state(job) == "queued/approval"

    user.run("reject", job, env=mona)

    assert "Rejected by mona" in user.result(job)["summary"]
    assert user.state(user.run("retry", job, "--async").stdout.strip()) == "queued/approval"
    assert user.state(user.run("continue", job, "true", "--async").stdout.strip()) == "queued/approval"


def test_the_state_repos_list_binds_a_home_that_has_none(user, github, new_user):
    user.env |= github.env()
    user.run("init", STATE_REPO, env={"BRANCHRUN_APPROVERS": "mona"})
    job = user.spawn("true", "--hold", "--async", "--substrate", "gha")

    assert "Only mona" in user.run("approve", job, code=1).stderr
    assert "Only mona" in user.run("approve", job, env={"BRANCHRUN_APPROVERS": "octo"}, code=1).stderr
    assert not github.repos[STATE_REPO].runs

    user.run("approve", job, env={"GH_TOKEN": github.add_token(login="mona")})

    assert len(github.repos[STATE_REPO].runs) == 1
