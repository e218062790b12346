"""The thinking levels that models take. Providers refuse any other, and most CLIs send what they are given."""

import re
from typing import get_args

from runner.contract.kind import Thinking

ALL: tuple[Thinking, ...] = get_args(Thinking)
# Claude models before these think within a budget of tokens. Later ones take only adaptive thinking.
BUDGETED_CLAUDE = r"claude-(3|haiku-4|sonnet-4|opus-4(?!-[7-9]))"
# By the start of a model's name, with dashes for dots. The first match counts. The last row of a family has the levels
# that all its new models share, so that it also suits those to come.
LEVELS: dict[str, tuple[Thinking, ...]] = {
    BUDGETED_CLAUDE: ("off", "minimal", "low", "medium", "high"),
    r"claude-(opus-4|(opus|sonnet)-5$|haiku-5)": ("off", "low", "medium", "high", "xhigh"),
    r"claude-": ("low", "medium", "high", "xhigh"),
    r"gpt-[34]": (),
    r"gpt-5-pro": ("high",),
    r"gpt-5-\d-pro": ("medium", "high", "xhigh"),
    r"gpt-5(-mini|-nano)?(-20|$)": ("minimal", "low", "medium", "high"),
    r"gpt-5-1(-20|$)": ("off", "low", "medium", "high"),
    r"gpt-(5-[2-6](?!-cyber)|6-luna|6-sol|6-1-terra$)": ("off", "low", "medium", "high", "xhigh"),
    r"gpt-(5-6|[6-9]|daybreak)": ("low", "medium", "high", "xhigh"),
    r"gpt-|o\d": ("low", "medium", "high"),
    r"gemini-2-5-pro": ALL[1:],  # These take a budget, which can stand for any level.
    r"gemini-2": ALL,
    r"gemini-3(-[1-6])?-flash": ("minimal", "low", "medium", "high"),
    r"gemini-": ("low", "medium", "high"),
    r"gemma-4": ("minimal", "high"),
}


def levels_of(model: str) -> tuple[Thinking, ...]:
    """Return the levels that the model takes, from the least. An unknown model is taken to have them all."""
    return next((levels for start, levels in LEVELS.items() if re.match(start, _plain(model))), ALL)


def level_for(model: str, wanted: Thinking | None) -> Thinking | None:
    """Return that level if the model has it, else its next higher one, else its highest."""
    levels = levels_of(model)
    if not (wanted and levels):
        return None
    return next((level for level in levels if ALL.index(level) >= ALL.index(wanted)), levels[-1])


def is_adaptive(model: str) -> bool:
    """Return whether this is a Claude model that takes a level in place of a budget."""
    return _plain(model).startswith("claude-") and not re.match(BUDGETED_CLAUDE, _plain(model))


def _plain(model: str) -> str:
    """Leave out who serves the model, as in `anthropic/claude-x:fast` or `us.anthropic.claude-x`."""
    return re.sub(r"^.*(/|anthropic\.)|[:@\[].*", "", model.lower()).replace(".", "-")
