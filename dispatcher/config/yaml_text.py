"""What unquoted YAML means, field by field. YAML alone would cut `Fix issue #123` short, and read `1.10` as 1.1."""

import math
import re
from collections.abc import Mapping
from enum import Enum, auto

from runner.contract.spelled import Spelled


class Style(Enum):
    VALUE = auto()  # As YAML has it.
    SCHEMA = auto()  # So is all below it, whatever its keys are called.
    VARIABLE = auto()  # Text, as is all below it.
    WORD = auto()  # Text.
    REFERENCE = auto()  # Text that may hold `#12`.
    DESCRIPTION = auto()  # Text that may hold `#12` or `#general`.
    PROMPT = auto()  # Text up to the end of the line.
    COMMAND = auto()  # A `#` starts a comment where it would for the shell.
    TASK = auto()  # Text that may hold `#12`. A `# ` could be either, and is refused.
    TASK_DATA = auto()  # Inside a task that is a mapping or a list: the same, but with numbers, true and false.


FIELDS: Mapping[str, Style] = {
    "output_schema": Style.SCHEMA,
    "env": Style.VARIABLE,
    "description": Style.DESCRIPTION,
    **dict.fromkeys(("name", "mission_id", "priority"), Style.WORD),
    "human_checkpoints": Style.WORD,  # With a comment taken for a part of it, a checkpoint would never match.
    **dict.fromkeys(("prompt_template", "system_prompt", "template", "prompt"), Style.PROMPT),
    **dict.fromkeys(("setup", "services", "verify", "install"), Style.COMMAND),
}
BATCH_FIELDS: Mapping[str, Style] = {
    **FIELDS,
    **dict.fromkeys(("task", "title"), Style.TASK),
    **dict.fromkeys(("id", "model", "branch"), Style.WORD),
    **dict.fromkeys(("repo", "closes", "name", "group", "after", "label"), Style.REFERENCE),
    **dict.fromkeys(("task_file", "attach", "include"), Style.REFERENCE),
}
PROSE = (Style.PROMPT, Style.COMMAND, Style.TASK, Style.TASK_DATA)

_NULLS = ("", "~", "null", "Null", "NULL")
_TRUTH = {"true": True, "false": False}
_SWITCHES = _TRUTH | {"yes": True, "no": False, "on": True, "off": False}
# Any other number stays text, for its field to judge: 010 is not 8, nor is 1:30 90.
_WHOLE = re.compile(r"[-+]?(0|[1-9][0-9_]{0,30})")
_FRACTION = re.compile(r"([-+]?[0-9][0-9_]*+\.|\.[0-9])[0-9_]*+([eE][-+][0-9]+)?")
_REMARK = re.compile(r"(?<!\S)#(?!\S)")
_NOT_A_NUMBER = re.compile(r"(?<!\S)#(?![0-9])")
_CLOSED_QUOTES = re.compile(r"""(?:[^'"\\]++|\\.|'[^']*+'|"(?:[^"\\]++|\\.)*+")*+""", re.DOTALL)


def style_below(parent: Style, key: str, fields: Mapping[str, Style]) -> Style:
    if parent in (Style.SCHEMA, Style.VARIABLE, Style.TASK_DATA):
        return parent
    return fields.get(key.strip().lower().replace("-", "_"), Style.VALUE)


def typed(text: str, style: Style) -> str | int | float | None:
    """Return what unquoted text stands for."""
    if text in _NULLS:
        return None
    if style not in (Style.VALUE, Style.SCHEMA, Style.COMMAND, Style.TASK_DATA):
        return text
    switches = _TRUTH if style is Style.TASK_DATA else _SWITCHES
    if text.lower() in switches and (text.islower() or text.isupper() or text.istitle()):
        return switches[text.lower()]
    if _WHOLE.fullmatch(text):
        return int(text.replace("_", ""))
    if _FRACTION.fullmatch(text) and math.isfinite(number := float(text.replace("_", ""))):
        return Spelled(number, text)
    return text


def lost_text(text: str, comment: str, style: Style) -> str | None:
    """Return how much of what YAML takes for a comment belongs to the text before it, or None if nobody can tell."""
    if style is Style.REFERENCE:
        return _NOT_A_NUMBER.split(comment, maxsplit=1)[0].rstrip()
    if style is Style.COMMAND:
        return "" if _CLOSED_QUOTES.fullmatch(text) else comment
    before_remark = _REMARK.split(comment, maxsplit=1)[0].rstrip()
    if style is Style.PROMPT:
        has_placeholder = "$" in comment or "{{" in comment
        return comment if text or has_placeholder else before_remark
    is_data = style is Style.TASK_DATA and text and not isinstance(typed(text, style), str)
    if style is Style.DESCRIPTION or is_data:
        return before_remark
    if style in (Style.TASK, Style.TASK_DATA):
        return comment if before_remark == comment else None
    return ""
