"""Tells an agent that most of its cap is gone, through a hook of its CLI that looks for a file after each tool call.

Some CLIs miss it. claude runs no hook where trusted settings turn hooks off, nor on a machine with managed settings in
a repo that has none of its own. opencode and pi run none after a tool call that they turn down, and openclaw never
does. A notice that was not taken goes with the job's next prompt.
"""

import json
import os
import shlex
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from runner.gateway.meter import Meter

MOST = 0.8  # The share of a cap at whose use the agent is told.
NOTICE = "wrap-up.txt"  # Among the box's inputs: one line that needs no escaping in JSON.
TAKEN = "wrap-up-taken"  # In the CLI's folder. Of hooks that run at once, the one that makes it passes the notice on.
WORDS = (
    "Notice from branchrun, which runs this job: most of its budget is used. About {left} are left, and then you "
    "will be stopped. Start nothing new: leave your work in a usable state and give your final answer soon. "
    "Say honestly what is done and what is not. If the task is not finished, your status is `partial`."
)

_TAKE_IN_SHELL = (
    "/bin/cat >/dev/null; "  # A CLI takes it for a failure if the hook leaves its input unread.
    "if [ -s {notice} ] && (set -C; true >{taken}) 2>/dev/null; "
    'then printf {reply} "$(/bin/cat {notice})"; fi'
)
_TAKE_IN_JAVASCRIPT = """\
import fs from "node:fs"

function takeNotice() {{
  try {{
    const notice = fs.readFileSync({notice}, "utf8")
    fs.writeFileSync({taken}, "", {{ flag: "wx" }})
    return notice
  }} catch {{
    return undefined
  }}
}}

"""


def command_hook(inputs: Path, folder: Path, event: str) -> dict[str, str]:
    """Return a hook that adds the notice to the conversation, in the form that claude, codex and gemini share."""
    reply = json.dumps({"hookSpecificOutput": {"hookEventName": event, "additionalContext": "%s"}})
    words = {"notice": str(inputs / NOTICE), "taken": str(folder / TAKEN), "reply": reply}
    command = _TAKE_IN_SHELL.format(**{name: shlex.quote(word) for name, word in words.items()})
    return {"type": "command", "command": command}


def plugin(inputs: Path, folder: Path, code: str) -> str:
    """Return a JavaScript module whose `code` can call `takeNotice()`, which gives the notice at most once."""
    paths = {"notice": json.dumps(str(inputs / NOTICE)), "taken": json.dumps(str(folder / TAKEN))}
    return _TAKE_IN_JAVASCRIPT.format(**paths) + code


def what_is_left(meter: Meter) -> str | None:
    """Say what is left of the cap that is nearer to its end, if most of it is used but not all."""
    tokens, usd = meter.shares_used
    if not MOST <= max(tokens, usd) < 1:
        return None
    if tokens >= usd:
        return f"{max(meter.tokens_left, 0):,} of {meter.limits.budget_tokens:,} tokens"
    return f"${max(meter.usd_left or 0, 0):.3g} of ${meter.limits.budget_usd:g}"


class WrapUp:
    """Keeps the notice up to date until the agent has taken it. Safe to use from any thread."""

    def __init__(self, meter: Meter, inputs: Path, on_step: Callable[[str], None]) -> None:
        self._meter, self._file, self._on_step = meter, inputs / NOTICE, on_step
        self._lock = threading.Lock()
        self._is_noted = False
        self._is_told = False
        self._is_watched = False  # Whether a hook is looking for the file.
        meter.on_use = self._update

    @contextmanager
    def during_run(self, folder: Path, *, has_hook: bool = True) -> Iterator[str]:
        """Offer the notice to the hook of the CLI in that folder. Yield it for the prompt, if it is already due."""
        with self._lock:
            notice = self._due()
            self._is_told |= bool(notice)
            self._is_watched = has_hook
        try:
            yield f"\n\n{notice}" if notice else ""
        finally:
            with self._lock:
                self._is_watched = False
                self._is_told |= os.path.lexists(folder / TAKEN)
                self._file.unlink(missing_ok=True)

    def _update(self) -> None:
        with self._lock:
            if self._is_watched and (notice := self._due()):
                draft = self._file.with_suffix(".new")
                draft.write_text(notice)
                draft.replace(self._file)

    def _due(self) -> str | None:
        if self._is_told or not (left := what_is_left(self._meter)):
            return None
        if not self._is_noted:
            self._is_noted = True
            self._on_step(f"budget: {left} are left, so the agent is asked to wrap up")
        return WORDS.format(left=left)
