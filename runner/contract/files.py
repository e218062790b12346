"""The names of the files on a job's branch. A folder's name ends in a slash."""

from collections.abc import Mapping

# Written at the spawn.
JOB = "job.json"
TASK_TEXT, TASK_JSON = TASKS = "task.txt", "task.json"
PROMPT = "prompt.txt"
INPUT_PATCH = "input.patch"
UNCOMMITTED_PATCH = "uncommitted.patch"  # The last part of the input, where that also holds commits.
CODE_FILES = (INPUT_PATCH, UNCOMMITTED_PATCH)
ATTACHMENTS = "attachments/"
SKILLS = "skills/"
THREAD = "thread.json"
EARLIER_SESSION = "earlier-session.jsonl"
LEAD_CONFIG = "lead.json"
MEMBERS = "members/"  # `members/NAME/` holds the skills of a lead's member.

# Written as the job goes on.
EARLIER = "earlier/"
ACCEPTED_PATCH = f"{EARLIER}.accepted.patch"  # After a failed job: those of its changes that come from done ones.
EVENTS = "events.jsonl"
CLAIM = "claim.json"
PROGRESS = "progress.json"
STDOUT, STDERR = LOGS = "stdout.log", "stderr.log"
TRANSCRIPT = "transcript.md"
LIVE_FILES = (*LOGS, TRANSCRIPT)
SESSION = "session.jsonl"
RESULT = "result.json"
PATCH = "changes.patch"
OUTPUT = "output/"
LATE_RESULT = "late-result.json"
LATE = "late/"
PULL = "pull.json"
PAGE = "README.md"

MISSION_BRANCHES = "mission/"  # A mission's run has a branch too: see `mission_run.py`.

RECORD_FILES = (JOB, EVENTS, CLAIM, PROGRESS, RESULT, LATE_RESULT, PULL)
# All that the store, the reconciler and a runner write. The rest is the job's input.
ADDED_FILES = (*RECORD_FILES, PAGE, *LIVE_FILES, SESSION, PATCH, OUTPUT, EARLIER, LATE)


def task_in(files: Mapping[str, bytes]) -> str:
    return (files.get(TASK_TEXT) or files.get(TASK_JSON, b"")).decode(errors="replace")


def under(files: Mapping[str, bytes], *prefixes: str) -> dict[str, bytes]:
    """Return the files that have one of these names, or lie in one of these folders."""
    return {name: data for name, data in files.items() if name.startswith(prefixes)}


def is_code(name: str) -> bool:
    """Return whether a job's input file holds code of its repo: the user's work, or an earlier job's changes."""
    return name in CODE_FILES or (name.startswith(EARLIER) and name.endswith(".patch"))


def earlier_result(job_id: str) -> str:
    return f"{EARLIER}{job_id}.json"


def earlier_patch(job_id: str) -> str:
    return f"{EARLIER}{job_id}.patch"


def earlier_withheld(job_id: str) -> str:
    """Name the mark that stands in for a patch which is not whole."""
    return f"{EARLIER}{job_id}.withheld"


def earlier_output(job_id: str) -> str:
    """Name the folder in which a job that checks or finishes an earlier one has that job's output files."""
    return f"{EARLIER}{job_id}.output/"
