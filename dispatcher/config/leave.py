"""What the owner lets a parent agent do beyond its project, and the project that its jobs on other repos record."""

import os
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from dispatcher.config.addresses import repo_name
from runner.errors import BadInput
from runner.git import server_in

_PATTERN = re.compile(r"[A-Za-z0-9_*-]+/[A-Za-z0-9._*-]+")
_ERRAND = re.compile(r"([^/ ]+/([^/ ]+/[^/ ]+)) for (.+)", re.DOTALL)
# The server's option that each of a tool's arguments needs.
OPTION_FOR = {"repo": "--allow-repo OWNER/NAME", "verify": "--allow-verify", "pr": "--allow-pr"}


@dataclass(frozen=True)
class Leave:
    repos: tuple[str, ...] = ()  # Each is OWNER/NAME, where * stands for any characters.
    verify: bool = False
    pr: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "repos", tuple(map(_as_pattern, self.repos)))

    @property
    def withheld(self) -> dict[str, str]:
        """The arguments that the agent may not give, each with the option that would allow it."""
        given = {"repo": bool(self.repos), "verify": self.verify, "pr": self.pr}
        return {argument: option for argument, option in OPTION_FOR.items() if not given[argument]}

    def covers(self, name: str) -> bool:
        return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in self.repos)

    def shows(self, project: str | None, own: tuple[str, ...]) -> bool:
        """Return whether these are jobs that the agent of the `own` project started on a repo that it still may use."""
        errand = _ERRAND.fullmatch(project or "")
        return bool(errand and errand[3] in own and self.covers(errand[2]))


def _as_pattern(given: str) -> str:
    try:
        return given if _PATTERN.fullmatch(given) else repo_name(given, server_in(os.environ))
    except BadInput as error:
        raise BadInput(
            "--allow-repo takes one OWNER/NAME on your GitHub, or a pattern such as 'acme/*'. "
            f"Repeat it for more. {error}"
        ) from error


def errand_project(repo: str, own: str) -> str:
    """Return the project of a job that an agent starts on another repo, given as HOST/OWNER/NAME.

    It is neither that repo's nor the agent's, so no answer is recalled across them, and no job of the user's shows.
    """
    return own if repo == own else f"{repo} for {own}"


def owner_of_code(project: str) -> str:
    """Return the project whose trust applies to the code of this one's jobs."""
    errand = _ERRAND.fullmatch(project)
    return errand[1] if errand else project


def ask_for(option: str) -> str:
    return f"Only your owner can allow that, by starting the server with `branchrun mcp {option}`."
