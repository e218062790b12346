"""What one ecosystem asks for, and the pieces of bash that several share."""

from typing import NamedTuple

from dispatcher.spawn.inference.tree import Folder


class Plan(NamedTuple):
    root: Folder  # Where the steps run: the project's folder, or that of its workspace.
    steps: list[str]
    check: str | None  # It runs in the project's folder.


class Chore(str):
    """A step of which people are shown only its `gist`, if it has one."""

    gist = ""


def unless(test: str, *steps: str) -> Chore:
    """Return one step that runs these where the test fails."""
    body = steps[0] if len(steps) == 1 else f"{{ {' && '.join(steps)}; }}"
    return Chore(f"{{ {test} || {body}; }}")


def if_missing(program: str, *steps: str) -> str:
    return unless(f"command -v {program}", *steps)


def leaving_no(lock: str, command: str) -> str:
    """Return the step for a tool that cannot be told to write no lock file. A patch may bring one."""
    step = Chore(f"([ -e {lock} ] || trap 'rm -f {lock}' EXIT; {command})")
    step.gist = command
    return step
