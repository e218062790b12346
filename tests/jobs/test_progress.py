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
