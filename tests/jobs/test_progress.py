"""What the command line says while it waits, and before it starts anything."""

import pytest

from dispatcher.cli import build_command
from dispatcher.cli.strict import StrictCommand
from tests.rig.model import run, say


def leaves(command, path=()):
    children = getattr(command, "commands", None)
    if children is None:
        return [(path, command)]
    return [leaf for name, child in children.items() for leaf in leaves(child, (*path, name))]


@pytest.mark.slow
def test_progress_names_the_model_and_the_cap(substrate, user, equip, model):
    equip("pi")
    model.script(run("echo one"), say("done"))

    ran = user.run("spawn", "--kind", "pi", "--model", "claude-sonnet-4-5", "--budget-tokens", "123456", "Say done")

    lines = [line.removeprefix(ran.stdout.strip()).strip() for line in ran.stderr.splitlines()]
    assert sum(f"(pi, {substrate}, cap 123,456 tokens)" in line for line in lines) == 1
    assert lines.count("Running pi with claude-sonnet-4-5") == 1
    assert sum("echo one" in line for line in lines) == 1


def test_every_command_refuses_an_option_given_twice():
    assert [path for path, command in leaves(build_command()) if not isinstance(command, StrictCommand)] == []


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("spawn --kind shell --verify true --verify=false x", "one --verify, and got 2. Join the commands"),
        ("spawn --kind shell --timeout 5 x --timeout 6", "one --timeout"),
        ("spawn --kind shell --env A=1 --env A=2 x", "A is given twice"),
        ("spawn --batch a --batch b", "one --batch"),
        ("list --group a --group b", "one --group"),
        ("queue add --kind shell --kind coder x", "one --kind"),
        ("mcp --team --no-team", "one --team or --no-team"),
    ],
)
def test_an_option_given_twice_is_refused(user, line, said):
    assert said in user.run(*line.split(), code=2).stderr
    assert user.ledger() == []


def test_a_repeat_that_loses_nothing_is_accepted(user):
    twice = ("--dry-run", "--dry-run", "--env", "A=1", "--env", "B=2", "--id", "a", "--id=a")

    job = user.spawn("--timeout --timeout", *twice)

    assert user.entry(job)["title"] == "--timeout --timeout"


def test_help_leads_with_what_most_people_need(user):
    first_panel = user.run("--help").stdout.partition("─ Start here ─")[2].partition("╰")[0]

    commands = [line.split()[1] for line in first_panel.splitlines()[1:] if not line.startswith("│  ")]
    assert commands == ["spawn", "result", "diff", "apply", "pr", "list", "doctor"]


def test_no_cap_is_claimed_for_a_program_with_its_own_way_to_a_model(user):
    user.write(user.config / "kinds/own.yaml", "invocation: openclaw-agent\n")
    user.write(user.folder / "bin/openclaw", "#!/bin/sh\necho done\n").chmod(0o755)
    user.env["PATH"] += f":{user.folder / 'bin'}"

    real, dry = (user.run("spawn", "--kind", "own", "x", *more).stderr for more in ((), ["--dry-run"]))

    assert "(own, local, no cap on tokens)" in real
    assert all("no sandbox and no cap" in said and "200,000" not in said for said in (real, dry))


def test_a_dry_run_shows_how_its_limits_were_read(user):
    limits = ("--timeout", "1h", "--budget-tokens", "500k", "--budget-usd", "$5", "--model", "claude-haiku-4-5")

    said = user.run("spawn", "--kind", "writer", "--dry-run", *limits, "x").stderr

    assert "here, with a timeout of 1:00:00, a cap of 500,000 tokens or $5.00, the model claude-haiku-4-5." in said


def test_an_unquoted_task_is_explained(user):
    assert "Put the whole task in quotes" in user.run("spawn", "--kind", "shell", "echo", "hello", code=2).stderr


@pytest.mark.parametrize(("limit", "said"), [("500k", "kinds trust"), ("100.000", "ambiguous")])
def test_a_projects_limit_that_does_not_count_is_named(user, limit, said):
    user.write(".branchrun/config.yaml", f"daily_token_limit: {limit}\n")

    assert said in user.run("budget").stderr
    assert said in user.run("doctor", code=1).stdout
