"""The files that a mission's owner writes: the mission, briefs and the profile."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field

from dispatcher.config.frontmatter import parse_frontmatter
from dispatcher.config.kinds.manifests import split_list
from dispatcher.config.project import Project
from dispatcher.config.settings import Phrases
from dispatcher.config.userfiles import MB, fields_of, read_text, suggestion, validate
from runner.contract.amounts import DollarCap, PositiveCount, TokenCap
from runner.contract.base import Model
from runner.contract.mission import Profile, Terms, new_run_id
from runner.errors import BadInput

DEFAULT_FILES = ("goals.md", "mission.md")
PROFILE = ".claude/uberclaw/profile.md"
EXAMPLE = "`budget: {children_max: 6, usd_hard: 20, tokens_hard: 3M}` and `human_checkpoints: []`"

Scalar = Annotated[str, BeforeValidator(lambda value: value if isinstance(value, list | dict) else str(value).strip())]
Tools = Annotated[tuple[str, ...], BeforeValidator(lambda v: split_list(v, spaces=True) if isinstance(v, str) else v)]


class _Budget(Model):
    children_max: PositiveCount = Field(le=1000)
    usd_hard: DollarCap
    tokens_hard: TokenCap


class _Written(Model):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    mission_id: Scalar = Field(min_length=1, max_length=200)
    priority: Scalar = Field(max_length=200)
    budget: _Budget
    human_checkpoints: Phrases


class Brief(Model):
    model: str | None = None
    allowed_tools: Tools | None = None
    max_turns: PositiveCount | None = None
    text: str


def read_mission(folder: Path, given: str | None, profile: Profile) -> Terms:
    """Return the terms of a new run. `given` is the mission's text or its path."""
    text, source = _mission_text(folder, given)
    fields, goal = parse_frontmatter(text, source)
    missing = [name for name in _Written.model_fields if name not in fields]
    if isinstance(budget := fields.get("budget"), Mapping):
        fields["budget"] = fields_of(budget, f"{source}: `budget`")
        missing += [f"budget.{name}" for name in _Budget.model_fields if name not in fields["budget"]]
    if missing:
        raise BadInput(
            f"{source}: the frontmatter lacks {', '.join(f'`{name}`' for name in missing)}. Between two lines of "
            f"`---` a mission starts with `mission_id`, `priority`, {EXAMPLE}."
        )
    written = validate(_Written, fields, source)
    if not goal:
        raise BadInput(f"{source} has no text below its frontmatter. Say there what the mission is.")
    return Terms(
        run=new_run_id(written.mission_id),
        mission_id=written.mission_id,
        priority=written.priority,
        human_checkpoints=tuple(point.strip() for point in written.human_checkpoints if point.strip()),
        text=text,
        goal=goal,
        user_notes=profile.user_notes,
        **dict(written.budget),
    )


def _mission_text(folder: Path, given: str | None) -> tuple[str, str | Path]:
    if given is None:
        if not (path := next((folder / name for name in DEFAULT_FILES if (folder / name).exists()), None)):
            raise BadInput(f"There is no mission. Give its text or its path, or write {' or '.join(DEFAULT_FILES)}.")
        return read_text(path), path
    if os.path.exists(path := folder / os.path.expanduser(given)) or len(given.split()) == 1:
        return read_text(path), path
    if len(given) > MB or re.search("[\0\ud800-\udfff]", given):
        raise BadInput("The mission is not UTF-8 text of at most 1 MB. Shorten it, or save it as UTF-8.")
    return given.replace("\r\n", "\n"), "The mission's text"


def parse_brief(text: str, source: str | Path) -> Brief:
    fields, body = parse_frontmatter(text, source)
    known = Brief.model_fields.keys() - {"text"}
    for name in fields.keys() - known:  # Other tools' fields are let be, but a misspelt limit must not be dropped.
        if hint := suggestion(name, [field for field in known if abs(len(field) - len(name)) <= 2]):
            raise BadInput(f"{source}: unknown field `{name}`{hint}.")
    if not body:
        raise BadInput(f"{source} is empty. Say there what the child is to do.")
    return validate(Brief, fields | {"text": body}, source)


def read_profile(project: Project) -> Profile:
    """Return the project's profile, else the user's, else an empty one."""
    path = next((root / PROFILE for root in (*project.folders, Path.home()) if (root / PROFILE).exists()), None)
    _, *parts = re.split(r"^##[ \t]+(.*)$", read_text(path) if path else "", flags=re.MULTILINE)
    fields: dict[str, Any] = {}
    for heading, text in zip(parts[::2], parts[1::2], strict=True):
        name = "_".join(heading.strip(" \t#:").casefold().split())
        if name == "user_notes":
            fields[name] = text.strip()
        elif name in Profile.model_fields:
            fields[name] = re.findall(r"^[ \t]*[-*+][ \t]++(.*\S)", text, re.MULTILINE)
    return Profile(**fields)
