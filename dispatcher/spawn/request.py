"""The options of a job, each declared once. The command line, batch files and the API all take them from here."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from dispatcher.config.settings import Lowercase, OneOrMore, Stake
from dispatcher.config.userfiles import validate
from dispatcher.spawn.keywords import SpawnOptions as SpawnOptions
from runner.contract import environment
from runner.contract.amounts import Count, DollarCap, PositiveCount, Timeout, TokenCap
from runner.contract.base import Manifest, OutsideText, Substrate, ThreadType
from runner.contract.environment import Globs, VariableName
from runner.contract.kind import Kind
from runner.contract.lead import LeadConfig
from runner.contract.mission import Decision
from runner.contract.pull import Subject
from runner.errors import BadInput

MAX_JOBS = 2000
MAX_PACK = 50
Label = Annotated[str, Field(pattern=r"^\w[\w.:/#@ -]*$", max_length=100)]


def _folder_as_text(value: Any) -> Any:
    """Put `./` in front of a Path, so that it is never taken for OWNER/NAME or `none`."""
    return os.path.join(os.curdir, os.path.expanduser(value)) if isinstance(value, Path) else value


def _paths_as_text(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [str(item) if isinstance(item, Path) else item for item in value]
    return str(value) if isinstance(value, Path) else value


def _numbers_as_text(value: Any) -> Any:
    items = value if isinstance(value, list | tuple) else [value]
    return [str(item) if isinstance(item, int) else item for item in items]


def _pairs_as_text(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    if not all(isinstance(item, str | None) for item in value.values()):
        raise ValueError("write each value as text, between quotes")
    return [name if item is None else f"{name}={item}" for name, item in value.items()]


def _each_name_once(entries: tuple[str, ...]) -> tuple[str, ...]:
    names = Counter(entry.partition("=")[0].strip() for entry in set(entries))
    if twice := sorted(name for name, times in names.items() if times > 1):
        raise ValueError(f"the variable {twice[0][:80]} is given twice, with different values. Keep one")
    return entries


def flag_of(option: str) -> str:
    """Return an option as the command line spells it."""
    return "--service" if option == "services" else f"--{option.replace('_', '-')}"


def _option(help: str, metavar: str | None = None, default: Any = None, **limits: Any) -> Any:
    return Field(default, description=help, json_schema_extra={"metavar": metavar}, **limits)


# Each group's docstring is its heading in --help.


class Start(Manifest):
    """Start"""

    substrate: Annotated[Substrate | None, Lowercase] = _option("Where it runs.", "local|gha")
    dry_run: bool = _option("Record what would run, and start nothing.", default=False)
    hold: bool = _option("Wait for `approve` or `reject`.", default=False)


class Who(Manifest):
    """Who does it"""

    model: str | None = _option("The model's name.", "MODEL")
    stake: Annotated[Stake | None, Lowercase] = _option("The cheap, standard or strongest model.", "low|normal|high")
    binary_override: str | None = _option("Another program, from the list of the kind's preset.", "PROGRAM")


class Limits(Manifest):
    """Limits"""

    timeout: Timeout | None = _option("How long it may run, such as 10m. Time in a queue does not count.", "TIME")
    budget_tokens: TokenCap | None = _option("A job's cap, such as 500k, reserved from today's budget.", "TOKENS")
    budget_usd: DollarCap | None = _option("A cap in dollars as well, such as 5 or '$0.50'.", "USD")
    max_depth: Count = _option("Make it a lead, with this many levels of children.", "N", 0, le=5)


class Box(Manifest):
    """The box"""

    env: Annotated[OneOrMore, BeforeValidator(_pairs_as_text), AfterValidator(_each_name_once)] = _option(
        "Set a variable, which is recorded unmasked. With no value, pass a secret.", "NAME[=VALUE]", ()
    )
    allow: OneOrMore = _option("One more server that the box may reach.", "HOST:PORT", ())
    setup: environment.Setup = _option("Runs in the box first. What it exports holds.", "CMD|auto|none")
    services: environment.Services = _option("Serves beside the agent and the check.", "CMD|none")
    unconfined: bool = _option("Run even without a sandbox, on a machine that is one itself.", default=False)


class Code(Manifest):
    """Code and files"""

    repo: Annotated[str | None, BeforeValidator(_folder_as_text)] = _option(
        "The code to work on, a pull request, or `none`.", "PATH|URL|OWNER/NAME[@REF|#N]"
    )
    repo_secret: VariableName | None = _option("The secret that reads a private repo, and opens pull requests.", "NAME")
    attach: Annotated[OneOrMore, BeforeValidator(_paths_as_text)] = _option(
        "A file or folder for $BRANCHRUN_INPUT.", "FILE", ()
    )
    include: Annotated[OneOrMore, BeforeValidator(_paths_as_text)] = _option(
        "Send this file although it looks like a secret.", "PATH", ()
    )


class Check(Manifest):
    """The check"""

    verify: environment.Check = _option("Runs before the agent, and must pass with its patch.", "CMD|none")
    protect: Globs = _option("Fail a patch that touches these files.", "GLOB", ())
    may_edit_tests: bool = _option("Accept a patch that passes only with its changes to tests.", default=False)
    fix_rounds: Count = _option("How often a failed --verify goes back to the agent.", "N", 0, le=20)


class PullText(Manifest):
    """The pull request"""

    title: str | None = _option("In place of the agent's title.", "TEXT", max_length=256)
    branch: str | None = _option("Name its branch, which must be new.", "BRANCH", max_length=200)
    label: OneOrMore = _option("Put this label on it.", "LABEL", ())
    closes: Annotated[OneOrMore, BeforeValidator(_numbers_as_text)] = _option(
        "The issue that it fixes, in place of the one that it came from.", "N|OWNER/NAME#N|none", ()
    )
    allow_workflows: bool = _option("Push changes to workflows, which then run with the repo's secrets.", default=False)


class Pulling(Manifest):
    """The pull request"""

    pr: bool = _option("Open a draft pull request when the job is done and has changes.", default=False)
    follow_up: Count | None = _option(
        "Let polls start up to N rounds for its reviews, failed checks and /branchrun comments.", "N", le=50
    )
    post: bool = _option("Put the answer on the issue or pull request that the job is about.", default=False)


class Grouping(Manifest):
    """Groups"""

    group: Label | None = _option("Name the group. The same command again starts only what is missing.", "GROUP")
    only_missing: bool = _option("Accept jobs that exist with other code or options. Start the rest.", default=False)
    after: OneOrMore = _option("Start when that job is done, with its changes, and its answer for $INPUT.", "ID", ())


class Batching(Manifest):
    """Groups"""

    max_parallel: PositiveCount | None = _option("How many jobs of the group run at once.", "N")
    pack: PositiveCount | None = _option(
        "How many jobs share a workflow run. By default 8 of a batch.", "N", le=MAX_PACK
    )


class GroupBudget(Manifest):
    """Groups"""

    group_budget_usd: DollarCap | None = _option("One cap for all of the group's jobs and later rounds.", "USD")
    group_budget_tokens: TokenCap | None = _option("The same in tokens, such as 2M.", "TOKENS")


class Records(Manifest):
    """Records"""

    id: str | None = _option("Choose the id. The same id and input again is the same job.", "ID")
    workdir: Path | None = _option("Where to keep the job's files as plain files.", "DIR")
    result_file: Path | None = _option("Copy result.json here at the end.", "FILE")


GROUPS = (Start, Who, Limits, Box, Code, Check, Pulling, PullText, Grouping, Batching, GroupBudget, Records)


def _names(*groups: type[Manifest], without: str = "") -> tuple[str, ...]:
    return tuple(name for group in groups for name in group.model_fields if name not in without.split())


# What each command that starts jobs takes, besides its task and its kind.
OPTIONS_OF = {
    "spawn": _names(*GROUPS),
    "continue": _names(Start, Who, Limits, Box, Code, Check, Pulling, PullText, GroupBudget, Records, without="id"),
    "ask": _names(Start, Who, Limits, Box, Code, Check, without="dry_run"),
    "chain": _names(Start, Who, Limits, Box, Code, Check, Grouping, GroupBudget, Records, without="id"),
    "intake": _names(*GROUPS, without="after"),
    "pr": _names(PullText),
    "connect": (
        *_names(Who, Limits, Box, Check, without="binary_override max_depth"),
        *("substrate", "repo_secret", "follow_up", "label", "allow_workflows"),
    ),
    **dict.fromkeys(
        ("retry", "resume"),
        _names(Start, Who, Limits, Box, Check, GroupBudget, without="substrate dry_run binary_override max_depth"),
    ),
    "verify": (*_names(Box, Check, without="fix_rounds"), "substrate", "timeout"),
    "team run": _names(Start, Who, Limits, Box, Code, Check, Grouping, Records, without="binary_override"),
    "mission run": _names(Start, Who, Limits, Box, Code, Check, without="dry_run binary_override max_depth"),
    "mission spawn": _names(Start, Who, Limits, Box, Code, Check, without="dry_run max_depth"),
    "mission decide": _names(Who, Limits, Box, Check, without="max_depth"),
    # A lead's children would not pass the queue's gate.
    "queue add": _names(Start, Who, Limits, Box, Code, Check, without="dry_run hold max_depth"),
}
# Given to a chain or a team, these do not reach a step with the open network, which has no code to set up or check.
NOT_SHARED = frozenset({"env", "setup", "services", "verify", "may_edit_tests", "fix_rounds"})


class SpawnRequest(Start, Who, Limits, Box, Code, Check, Pulling, PullText, Grouping, Batching, GroupBudget, Records):
    """The options of `spawn`, which are also the fields of a batch item. What is unset comes from the kind."""

    task: str | dict[str, Any] | list[Any] | None = None
    task_file: Path | None = None
    kind: str | Kind | None = Field(None, union_mode="left_to_right")
    name: Label | None = None


class Request(SpawnRequest):
    """With what only features set. The door's `Description` explains the fields that have no text here."""

    source: str | None = Field(None, description="Where it was written, such as a file and line, for errors.")
    words: str | None = None
    excerpt: str | None = None
    input_at: tuple[int, ...] | None = Field(None, description="Which $INPUTs of the task to fill. By default all.")
    files: dict[str, bytes] = Field({}, description="More files for the branch's first commit.")
    not_before: datetime | None = Field(None, description="The earliest time at which it may count as created.")
    project: str | None = None
    routed: bool = False
    shares_repo: bool = Field(False, description="The repo is that of its chain or team, and not its own choice.")
    one_of_repos: bool = Field(False, description="It is one of the copies that a list of repos has made of a task.")
    thread: Label | None = None
    thread_type: ThreadType | None = None
    round: int = 1
    continues: str | None = None
    checks_only: bool = False
    directive: str | None = None
    queued: bool = False
    reversible: bool = False
    every: int | None = None
    outside_text: OutsideText | None = None
    vouched: str | None = None
    subject: Subject | None = None
    posts: Literal["outcome"] | None = None
    answers: tuple[str, ...] = Field((), description="The keys of the feedback that its task holds.")
    automatic: bool = False
    start: Any = Field(None, description="The round's `going_on.Start`, where that was needed to write the request.")
    kit: Any = Field(None, description="A `Kit`, for a job that a poll starts by itself.")
    lead_config: LeadConfig | None = None
    child: str | None = None
    decision: Decision | None = Field(None, description="The mission's decision that starts it, to go in one push.")

    def located(self, error: BadInput) -> BadInput:
        """Return the error, with where the request was written."""
        return BadInput(f"{self.source}: {error}" if self.source else str(error))


def given_to(command: str, options: Mapping[str, Any], *own: str) -> dict[str, Any]:
    """Return the options that are set, and refuse any that the command does not take. It also takes its `own`.

    A number comes back as a number, however it was written.
    """
    given = {name: value for name, value in options.items() if value is not None}
    checked = validate(SpawnRequest, given, None)
    if unfit := [name for name in given if name not in (*OPTIONS_OF[command], *own)]:
        raise BadInput(f"`{command}` does not take `{unfit[0]}`. Leave it out.")
    return given | {name: value for name, value in checked if name in given and isinstance(value, int | float)}


def names_no_code(request: SpawnRequest) -> bool:
    return (request.repo or "").strip().lower() == "none"


def names_code(request: Request) -> bool:
    """Return whether its `repo` alone says what code it gets."""
    return bool(request.repo) and not (names_no_code(request) or request.continues or request.start)


def shown(repo: str) -> str:
    """Return a --repo for a message. An address may hold a token."""
    return re.sub(r"//[^/]*@", "//", repo.strip())[:200]


def as_request(given: SpawnRequest | Mapping[str, Any]) -> Request:
    if isinstance(given, Request):
        return given
    checked = given if isinstance(given, SpawnRequest) else validate(SpawnRequest, given, None)
    return Request.model_construct(**dict(checked))
