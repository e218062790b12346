"""Keeping the values of secrets, and code that was never meant for GitHub, out of a job's first commit."""

import base64
import os
import re
import zlib
from collections.abc import Iterator, Mapping
from functools import lru_cache

from runner.admit.description import Earlier, Rules
from runner.admit.handover import same_repo
from runner.contract.files import (
    ATTACHMENTS,
    CODE_FILES,
    EARLIER,
    EARLIER_SESSION,
    INPUT_PATCH,
    JOB,
    LEAD_CONFIG,
    MEMBERS,
    SKILLS,
)
from runner.contract.job import Job
from runner.contract.lead import LeadConfig
from runner.contract.patches import file_of, split_patch
from runner.contract.secrets import Redactor, is_redactable, secret_names
from runner.errors import BadInput

_BINARY_HUNK = re.compile(rb"^(literal|delta) \d+\n((?:[A-Za-z]\S+\n)+)", re.MULTILINE)
# How many bytes at the edge of a delta's insertion must be part of a secret to give it away.
_EDGE = 8


class HoldsSecret(BadInput):
    """It has the values that were searched for, so that the caller can ask which of them the repo holds anyway."""

    def __init__(self, message: str, values: frozenset[str]) -> None:
        super().__init__(message)
        self.values = values


def refuse_secrets(
    job: Job, files: Mapping[str, bytes], config: LeadConfig | None, rules: Rules, searched: frozenset[str]
) -> None:
    names = _names(job, config, rules)
    values, unsearched = _values(names, rules) | rules.more_secrets, _values(names - searched, rules)
    for name, data in {**files, **rules.also_pushed, JOB: job.to_bytes()}.items():
        is_handed_on = name.startswith((*CODE_FILES, EARLIER))
        is_leads = job.lead and name.startswith((ATTACHMENTS, SKILLS, MEMBERS, LEAD_CONFIG))
        wanted = unsearched if searched and (is_handed_on or is_leads) else values
        if is_handed_on and name.endswith(".patch"):
            if path := _leak_in_patch(wanted, data):
                raise HoldsSecret(
                    f"{path}, in the job's {name}, holds or held the value of a key, a token or an --env variable, "
                    "which must not reach git. Take it out, or list the file in .gitignore.",
                    values,
                )
        elif _holds_secret(wanted, data):
            raise HoldsSecret(
                f"The job's {name} holds the value of a key, a token or an --env variable, "
                "which must not reach git. Take it out.",
                values,
            )


def without_leaking_session(
    job: Job, files: Mapping[str, bytes], config: LeadConfig | None, rules: Rules
) -> dict[str, bytes]:
    """Leave out a session that holds what is a secret only to this job. Nobody could take it out by hand."""
    values = _values(_names(job, config, rules), rules) | rules.more_secrets
    return {name: data for name, data in files.items() if name != EARLIER_SESSION or not _holds_secret(values, data)}


def _names(job: Job, config: LeadConfig | None, rules: Rules) -> set[str]:
    more = (*(config.secret_names if config else ()), *filter(None, [job.write_secret]))
    return secret_names(job.kind, job.repo, rules.environ).union(more)


def _values(names: set[str], rules: Rules) -> frozenset[str]:
    return frozenset(filter(is_redactable, (rules.environ.get(name, "").strip() for name in names))) - rules.public


def refuse_whole_repo(job: Job, files: Mapping[str, bytes], earlier: Earlier) -> None:
    """Refuse to push every file of a repo that nobody has named, unless an earlier job has done so."""
    repo = job.repo
    if job.substrate == "local" or job.lead or not repo or repo.base or INPUT_PATCH not in files:
        return
    if any(record.job.substrate == "gha" and same_repo(job, record.job) for record in earlier.records):
        return
    mend = "To send them, add `--repo .`. Or use --substrate local, or `--repo none`."
    if job.continues:  # With --repo, a round would not start from its thread's changes.
        mend = f"To send them, start a new job with `spawn --after {job.continues} --repo .`. Or stay on this machine."
    raise BadInput(
        f"GitHub has none of the commits of {repo.path}, so all its files would be pushed to the state repo. {mend}"
    )


@lru_cache(maxsize=4)
def _redactor(values: frozenset[str]) -> Redactor:
    return Redactor(values)


@lru_cache(maxsize=16)  # The jobs of a batch share their large files.
def _holds_secret(values: frozenset[str], data: bytes) -> bool:
    return _redactor(values).holds_secret(data)


@lru_cache(maxsize=4)
def _leak_in_patch(values: frozenset[str], patch: bytes) -> str | None:
    """Return the first file whose part of the patch gives a value away."""
    redactor = _redactor(values)
    for piece in split_patch(patch) if values else ():
        if redactor.shows_in_patch(piece) or _binary_holds_secret(piece, redactor):
            return file_of(piece)
    return None


def _binary_holds_secret(piece: bytes, redactor: Redactor) -> bool:
    """Search both versions of a binary file, which git sends compressed: whole, or as a delta from the other."""
    values = [os.fsencode(value) for value in redactor.values]
    for form, lines in _BINARY_HUNK.findall(piece.partition(b"\nGIT binary patch\n")[2]):
        data = zlib.decompress(base64.b85decode(b"".join(line[1:] for line in lines.split())))
        runs = [data] if form == b"literal" else list(_insertions(data))
        if redactor.holds_secret(b"\0".join(runs)):
            return True
        if form == b"delta" and any(_overlaps(run, value) for run in runs for value in values):
            return True
    return False


def _insertions(delta: bytes) -> Iterator[bytes]:
    """Yield each stretch of bytes that a delta does not copy. It starts with two sizes, and commands follow."""
    position, run = 0, bytearray()
    for _ in range(2):
        while delta[position] & 0x80:
            position += 1
        position += 1
    while position < len(delta):
        command = delta[position]
        if command & 0x80:  # A copy, with one byte of arguments for each of its other bits.
            position += command.bit_count()
            yield bytes(run)
            run.clear()
        else:
            run += delta[position + 1 : position + 1 + command]
            position += 1 + command
    yield bytes(run)


def _overlaps(run: bytes, value: bytes) -> bool:
    """Return whether the run starts or ends inside the value. Git copies what a new key shares with the old one."""
    if len(run) < _EDGE:
        return False
    start, end = value.find(run[:_EDGE]), value.rfind(run[-_EDGE:])
    starts_inside = start >= 0 and (run.startswith(value[start:]) or value[start:].startswith(run))
    return starts_inside or (end >= 0 and run.endswith(value[: end + _EDGE]))
