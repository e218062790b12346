"""Reading what earlier formats wrote. Nothing else knows their conventions."""

import re
from collections.abc import Mapping
from typing import Any

# The first format with typed fields. Earlier ones say the same in a job's name, its thread or a sentence.
TYPED = 3
# The first format in which a job records its project, its presets have rules, and it needs leave to run unconfined.
SAFE_DEFAULTS = 4
# The first format in which an agent's job has a transcript.
TRANSCRIPTS = 6


def typed_fields(
    kind: str, name: str | None, group: str | None, thread: str | None, every: int | None
) -> dict[str, Any]:
    """Return the fields that an older job or ledger line implies."""
    name, thread = name or "", thread or ""
    fields: dict[str, Any] = {}
    if name in ("untrusted issue", "untrusted email"):
        fields["outside_text"] = name.removeprefix("untrusted ")
    if group == "queue":
        fields |= {"queued": True, "reversible": name == "reversible"}
    if (kind, name) == ("mission-lead", "lead"):
        fields["mission"] = group
    if every:
        fields["thread_type"] = "heartbeat"
    elif thread.startswith("ask:"):
        fields["thread_type"] = "ask"
    elif thread.startswith("context:"):
        fields |= {"thread_type": "context", "directive": name}
    elif group and thread.startswith(f"{group}-child-"):
        fields |= {"mission": group, "child": thread.removeprefix(f"{group}-")}
    return fields


def upgraded_job(job: Mapping[str, Any]) -> Mapping[str, Any]:
    if job["format"] < TYPED:
        job = {**job, **typed_fields(job["kind"]["kind"], *map(job.get, ("name", "group", "thread", "every")))}
    if job["format"] >= SAFE_DEFAULTS:
        return job
    is_typed = (job["kind"]["kind"], job["kind"].get("binary"), job.get("lead")) == ("shell", "bash", None)
    project = _project_of(repo) if isinstance(repo := job.get("repo"), dict) else None
    return {**job, "project": project, "unconfined": "own_script" if is_typed else None}


def _project_of(repo: Mapping[str, Any]) -> Any:
    """Return what the repo's project is called now. No server was recorded, so on another one this matches none."""
    return f"github.com/{repo['name']}".lower() if repo.get("name") else repo.get("path")


def hold_fields(detail: str | None) -> dict[str, Any]:
    """Return the fields that the sentence of an older hold implies."""
    if checkpoint := re.fullmatch(r'It matches the mission\'s checkpoint "(.*)"\.', detail or "", re.DOTALL):
        return {"rule": "checkpoint", "match": checkpoint[1]}
    rules = {"It waits for `branchrun queue run`.": "queue", "Spawned with --hold.": "asked"}
    return {"rule": rules.get(detail or "")}


def upgraded_result(result: Any) -> Any:
    """Format 1 has no `partial`, and lists what its patch lacks beside the output files that were left out."""
    if isinstance(result, dict) and result.get("format") == 1 and "partial" not in result:
        return result | {"partial": any(not name.startswith("output/") for name in result.get("withheld", ()))}
    return result
