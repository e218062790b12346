"""Filling in the shipped workflows, and what GitHub's parser accepts in the places that are filled."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from runner.contract.providers import KNOWN_SECRETS

FOLDER = Path(__file__).parents[1] / "shipped/workflows"
NO_SCHEDULE = "off"


@dataclass(frozen=True)
class CronField:
    title: str
    lowest: int
    highest: int
    names: Sequence[str] = ()  # Of the values from the lowest on.

    def value(self, word: str) -> int | None:
        """Return what a number or a name stands for, if the field has that value."""
        if word in self.names:
            return self.lowest + self.names.index(word)
        is_valid = re.fullmatch(r"[0-9]{1,9}", word) and self.lowest <= int(word) <= self.highest
        return int(word) if is_valid else None

    def accepts(self, item: str) -> bool:
        """Return whether this is `*`, a value or a rising range, with or without a step."""
        span, slash, step = item.partition("/")
        if slash and not (step.isdigit() and self.value(step)):
            return False
        first, dash, last = span.partition("-")
        start, end = self.value(first), self.value(last if dash else first)
        return span == "*" or (start is not None and end is not None and start <= end)


CRON_FIELDS = (
    CronField("minute", 0, 59),
    CronField("hour", 0, 23),
    CronField("day", 1, 31),
    CronField("month", 1, 12, ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")),
    CronField("weekday", 0, 6, ("sun", "mon", "tue", "wed", "thu", "fri", "sat")),
)


def schedule_problem(schedule: str) -> str | None:
    """Return why GitHub would refuse a schedule, and with it the whole poll workflow."""
    if schedule == NO_SCHEDULE:
        return None
    parts = schedule.lower().split()
    if len(parts) != len(CRON_FIELDS):
        return "It needs five cron fields: minute, hour, day, month and weekday."
    for field, part in zip(CRON_FIELDS, parts, strict=True):
        if not all(map(field.accepts, part.split(","))):
            return (
                f"Its {field.title} is `{part}`. That takes `*`, values from {field.lowest} to {field.highest}, "
                f"rising ranges such as 1-5, steps from /1 to /{field.highest}, and lists of these."
            )
    return None


def templates() -> dict[str, str]:
    return {path.name: path.read_text() for path in sorted(FOLDER.glob("branchrun-*.yml"))}


def own_variables() -> set[str]:
    """Return those that the workflows set beside the secrets. GitHub refuses a step that names a variable twice."""
    steps = [step for text in templates().values() for step in text.split("- name:") if "# init: secrets" in step]
    return set(re.findall(r"^ +([A-Z_]+): ", "".join(steps), re.MULTILINE)) - set(KNOWN_SECRETS)


def fill(template: str, *, secrets: Sequence[str], schedule: str, public: bool, runs_on: Sequence[str]) -> str:
    """Fill in a workflow as text: a YAML library would turn the key `on` into `true`."""
    inserts = {
        "secrets": _secret_lines([name for name in secrets if name not in KNOWN_SECRETS]),
        "public": ['BRANCHRUN_PUBLIC: "true"'] if public else [],
        "schedule": ["schedule:", f'  - cron: "{schedule}"'] if schedule != NO_SCHEDULE else [],
    }
    workflow = re.sub(
        r"^( *)# init: (\w+)\n",
        lambda match: "".join(f"{match[1]}{line}\n" for line in inserts[match[2]]),
        template,
        flags=re.MULTILINE,
    )
    if not runs_on:
        return workflow
    labels = json.dumps(runs_on[0] if len(runs_on) == 1 else runs_on, ensure_ascii=False)
    return re.sub(r"runs-on: .*", lambda _: f"runs-on: {labels}", workflow)


def _secret_lines(names: Sequence[str]) -> list[str]:
    if not names:
        return []
    # Without quotes, YAML would not read a name such as NULL or TRUE as text.
    return [f'BRANCHRUN_SECRET_NAMES: "{",".join(names)}"', *(f'"{n}": ${{{{ secrets.{n} }}}}' for n in names)]
