"""`init`, `secrets` and `doctor`."""

import json
from itertools import count
from types import SimpleNamespace

import pytest
import yaml

from dispatcher.features.upkeep import init
from runner.contract.providers import KNOWN_SECRETS
from tests.github.apps import as_app
from tests.rig.user import STATE_REPO

JOB = ".github/workflows/branchrun-job.yml"
POLL = ".github/workflows/branchrun-poll.yml"


def show(repo, path):
    return repo.git("show", f"main:{path}")


def problems(user, *flags, **env):
    ran = user.run("doctor", "--json", *flags, code=None, env=env)
    found = {check["name"]: check["detail"] for check in ran.json if check["outcome"] == "problem"}
    assert ran.code == bool(found)
    return found


def test_init_makes_a_private_repo_and_is_safe_to_repeat(user, state):
    tip = state.tip("main")
    names = state.git("ls-tree", "-r", "--name-only", "main").splitlines()

    assert state.private
    assert {
        JOB,
        POLL,
        "README.md",
        "branchrun/code/runner/loop/pack.py",
        "branchrun/code/dispatcher/shipped/kinds/shell.yaml",
    } <= set(names)
    assert not [name for name in names if name.endswith(("ci.yml", ".pyc"))]
    assert user.run("init", "--json").json["changed"] is False
    assert state.tip("main") == tip
    for step in (
        step for step in yaml.safe_load(show(state, JOB))["jobs"]["run"]["steps"] if "-m runner" in step["run"]
    ):
        assert {name for name, value in step["env"].items() if "secrets." in value} == {
            *KNOWN_SECRETS,
            "BRANCHRUN_NOTIFY",
        }


def test_init_adopts_a_repo_keeps_its_options_and_never_downgrades(user, github):
    user.env |= github.env()
    repo = github.create_repo("acme/Jobs")
    repo.commit({"README.md": "ours", "branchrun/code/runner/old.py": "", "notes.txt": "kept"})

    user.run(
        "init",
        "acme/Jobs",
        "--secret",
        "db_url",
        "--schedule",
        "*/30 * * * *",
        "--runs-on",
        "self-hosted",
        "--runs-on",
        "BIG",
        "--runs-on",
        "big",
    )
    repo.commit({JOB: "edited by hand"})
    repo.disabled.add("branchrun-poll.yml")
    user.run("init")

    job, poll = yaml.safe_load(show(repo, JOB)), yaml.safe_load(show(repo, POLL))
    assert '"DB_URL": ${{ secrets.DB_URL }}' in show(repo, JOB)
    assert job["jobs"]["run"]["runs-on"] == ["self-hosted", "big"]
    assert poll[True]["schedule"] == [{"cron": "*/30 * * * *"}]
    assert (show(repo, "README.md"), show(repo, "notes.txt"), repo.disabled) == ("ours", "kept", set())
    assert "old.py" not in repo.git("ls-tree", "-r", "main")
    user.run("init", "--schedule", "off")
    assert "schedule" not in yaml.safe_load(show(repo, POLL))[True]

    repo.commit({"branchrun/install.json": json.dumps({"version": "99.0.0"})})
    assert "upgrade branchrun" in user.run("init", code=1).stderr


def test_init_refuses_what_would_do_harm(user, github):
    assert "GH_TOKEN" in user.run("init", STATE_REPO, code=4).stderr
    user.env |= github.env()
    github.create_repo("octo/open", private=False)

    assert "--public" in user.run("init", "octo/open", code=2).stderr
    assert "OWNER/NAME" in user.run("init", "../up", code=2).stderr
    assert "cron" in user.run("init", STATE_REPO, "--schedule", 'x"\nevil: 1', code=2).stderr
    assert "reserved" in user.run("init", STATE_REPO, "--secret", "PYTHONPATH", code=2).stderr
    assert "0 to 59" in user.run("init", STATE_REPO, "--schedule", "60 * * * *", code=2).stderr
    assert "another name" in user.run("init", STATE_REPO, "--secret", "branchrun_run_status", code=2).stderr
    assert STATE_REPO not in github.repos
    weak = github.add_token({"contents": "write", "actions": "write"})
    assert "Workflows: write" in user.run("init", "octo/open", "--public", env={"GH_TOKEN": weak}, code=4).stderr
    user.run("init", "octo/open", "--public")


def test_init_returns_only_when_the_workflows_are_registered(user, github, monkeypatch):
    user.env |= github.env()
    github.needs_push_trigger, github.registers_workflows = True, False
    with monkeypatch.context() as patch:
        patch.setattr(init, "REGISTRATION_SECONDS", 0)
        assert f"run `branchrun init {STATE_REPO}` again" in user.run("init", STATE_REPO, code=1).stderr
    monkeypatch.setattr(
        init, "time", SimpleNamespace(monotonic=count().__next__, sleep=lambda _: github.register_workflows())
    )

    assert "Waiting for GitHub" in user.run("init").stderr


def test_init_mends_what_an_earlier_version_stored(user, github):
    user.env |= github.env()
    repo = github.create_repo(STATE_REPO)
    stored = {"version": "0.6.0", "schedule": "60 * * * *", "runs_on": ["ubuntu-24.04"]}
    tip = repo.commit({"branchrun/install.json": json.dumps(stored)})

    assert "--schedule" in user.run("init", STATE_REPO, code=2).stderr
    assert repo.tip("main") == tip
    user.run("init", STATE_REPO, "--schedule", "59 * * * *")

    poll = yaml.safe_load(show(repo, POLL))
    assert (poll[True]["schedule"], poll["jobs"]["poll"]["runs-on"]) == ([{"cron": "59 * * * *"}], "ubuntu-slim")


def test_init_with_an_apps_token_on_enterprise_server(user, github):
    github.orgs.add("acme")
    github.enterprise_version = "3.19.0"
    user.env |= github.env() | {"GH_TOKEN": github.add_token(login="app-7[bot]")}

    assert "--runs-on" in user.run("init", "acme/state", code=2).stderr
    assert "Create it on GitHub" in user.run("init", STATE_REPO, "--runs-on", "ours", code=4).stderr
    assert github.repos == {}

    assert user.run("init", "acme/state", "--runs-on", "ours", "--json").json["created"]
    user.run("init")


def test_an_app_creates_the_repo_in_its_organisation(user, github):
    github.orgs.add("acme")
    user.env |= github.env() | as_app(user, github) | {"BRANCHRUN_STATE_REPO": "acme/state"}

    assert user.run("init", "--json").json["created"]
    assert "/user" not in {request.path.removeprefix("/api/v3") for request in github.requests}


def test_secrets_are_sealed_and_a_missing_one_is_caught_before_dispatch(user, state):
    user.run("secrets", "set", "OPENAI_API_KEY", env={"OPENAI_API_KEY": "sk-made-up-1"})
    assert "no value" in user.run("secrets", "set", "EMPTY", code=2).stderr
    assert "init --secret DB_URL" in user.run("secrets", "set", "db_url", stdin="\ufeffpostgres://made-up\r\n").stderr

    assert state.secrets == {"OPENAI_API_KEY": "sk-made-up-1", "DB_URL": "postgres://made-up"}
    assert user.run("secrets", "list").lines == ["DB_URL", "OPENAI_API_KEY"]
    spawn = ("spawn", "--kind", "shell", "--substrate", "gha", "--async", "x", "--env")
    assert "does not pass" in user.run(*spawn, "DB_URL", code=2).stderr
    user.run("init", "--secret", "OTHER")
    assert "secrets set OTHER" in user.run(*spawn, "OTHER", code=2).stderr
    assert state.runs == []


def test_doctor_passes_a_good_set_up_end_to_end(user, github, state):
    github.mode = "direct"
    state.secrets["OPENAI_API_KEY"] = "sk-made-up-1"

    report = user.run("doctor", "--e2e").stdout

    assert "ok      end to end" in report
    assert [
        line for line in report.splitlines() if "can run on gha" in line and "codex" in line and "writer" not in line
    ]
    assert len(state.runs) == 1


def test_doctor_names_each_problem_with_its_mend(user, github, state):
    reader = github.add_token({"contents": "read", "actions": "read"})
    pusher = github.add_token({"contents": "write", "actions": "read"})
    assert "Contents: write" in problems(user, GH_TOKEN=reader)["token"]
    assert "Actions: write" in problems(user, GH_TOKEN=pusher)["token"]
    assert "expired" in problems(user, GH_TOKEN="wrong")["state repo"]

    state.commit({"branchrun/code/runner/loop/pack.py": "# an older version"})
    assert "branchrun init" in problems(user)["workflows"]
    state.disabled.add("branchrun-job.yml")
    user.write(user.home / "queue/tasks.jsonl", "not json\n")
    user.write(user.config / "kinds/broken.yaml", "agent: nobody\n")

    found = problems(user)
    assert "disabled" in found["workflows"]
    assert "line 1" in found["ledger"] and "--rebuild" in found["ledger"]
    assert "broken.yaml" in found["kinds"]
    assert state.runs == []


def test_doctor_is_content_with_local_jobs_alone(user):
    assert problems(user) == {}
    assert "GH_TOKEN" in problems(user, "--e2e")["state repo"]


@pytest.mark.usefixtures("state")
def test_an_app_can_stand_in_for_a_token(user, github):
    user.env |= as_app(user, github)

    job = user.spawn("x", "--substrate", "gha", "--async")

    assert github.repos[STATE_REPO].runs[0].inputs["jobs"] == job
    user.write("app.pem", "no key")
    assert "no private key" in user.run("poll", code=4).stderr
