"""Why a run ended as `failure`, in words, from its job and that job's annotations."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dispatcher.state.github.reply import quote

RED_STEP = "Show that a job did not succeed"
BILLING = r"spending limit|payments have failed|billing|budget"
MINUTES_MEND = "Raise the Actions budget in the owner's billing settings, or use your own runners: `init --runs-on`."


@dataclass(frozen=True)
class Failure:
    why: str
    is_a_jobs_own: bool = False  # The run worked, and is red only because a job in it has failed.


def failure_of(job: dict[str, Any], annotations: Sequence[dict[str, Any]]) -> Failure | None:
    """Explain a failed job. There are no annotations if the token may not read them."""
    messages = [note.get("message") or "" for note in annotations if note.get("annotation_level") == "failure"]
    causes = (quote(text).rstrip(".") for text in messages if not text.startswith("Process completed with exit code"))
    said = next(filter(None, causes), "")
    if steps := job.get("steps"):
        failed = next((quote(step["name"]) for step in steps if step.get("conclusion") == "failure"), None)
        if failed:
            why = f'The step "{failed}" failed: {said}.' if said else f'The step "{failed}" failed.'
            return Failure(why, is_a_jobs_own=failed == RED_STEP)
    elif not said:
        why = "The run had no steps, most likely because the Actions minutes or the spending limit are used up."
        return Failure(f"{why} {MINUTES_MEND}")
    elif re.search(BILLING, said, re.IGNORECASE):
        why = f'The Actions minutes are used up, or a payment is due (GitHub said: "{said}").'
        return Failure(f"{why} {MINUTES_MEND}")
    return Failure(f"GitHub said: {said}.") if said else None
