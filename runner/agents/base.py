"""What an adapter is given, and what it gives back."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from runner.agents.repo_settings import RepoFiles
from runner.agents.thinking import level_for
from runner.agents.tools import Tools
from runner.contract.files import OUTPUT
from runner.contract.kind import Api, Kind, Thinking
from runner.contract.secrets import Redactor
from runner.contract.session import Session

Event = dict[str, Any]
Deed = Literal["told", "said", "called", "got"]
NodeVersion = tuple[int, int]  # Major and minor.

KEY_VARIABLE = "BRANCHRUN_MODEL_KEY"
CATALOGS: dict[tuple[str, Api], str] = {
    ("anthropic", "anthropic"): "anthropic",
    ("openai", "responses"): "openai",
    ("gemini", "gemini"): "google",
    ("openrouter", "chat"): "openrouter",
    ("nvidia", "chat"): "nvidia",
}
USUAL_REPLY = 32_000  # Tokens. Less would cut a long edit short.
LONGEST_ANSWER = 5_000_000
STEP_LENGTH = 160
# The arguments that say most about a tool call, in the agents' various spellings.
TELLING_ARGUMENTS = ("command", "pattern", "query", "url", "file_path", "filePath", "path", "dir_path", "name")


@dataclass(frozen=True)
class Setup:
    """One run of an agent. Paths are as the box sees them."""

    kind: Kind
    tools: Tools
    provider: str
    api: Api
    model: str
    context_size: int | None  # In tokens, where the kind's provider entry gives them.
    output_limit: int | None
    url: str  # The gateway, with no path.
    key: str  # The gateway's throwaway key.
    is_login: bool  # The CLI must take the key for a subscription's token, and shape its requests to suit.
    timeout: int
    folder: Path  # New and writable, for the CLI's settings and state.
    workspace: Path
    inputs: Path  # Read-only, and the runner may add to it at any time.
    skills: Path | None
    repo: RepoFiles
    session: Session | None = None  # To go on in. Its file is back in its place under `folder`.

    @property
    def start(self) -> Path:
        return self.workspace / self.repo.folders[-1]

    @property
    def output(self) -> Path:
        return self.workspace.parent / OUTPUT

    @property
    def obeys_repo(self) -> bool:
        """Whether the CLI may load the repo's own settings, which could run programs or allow more tools."""
        return not (self.tools.restricted or self.repo.untrusted)

    @property
    def thinking(self) -> Thinking | None:
        """The kind's level, or the nearest that the model takes."""
        return level_for(self.model, self.kind.thinking)

    def reply_limit(self, usual: int = USUAL_REPLY) -> int | None:
        """Return the output limit, or else a quarter of a context that a usual reply would crowd."""
        if self.output_limit or not self.context_size:
            return self.output_limit
        return self.context_size // 4 if self.context_size // 4 < usual else None

    @property
    def versioned_url(self) -> str:
        return self.url + ("/v1beta" if self.api == "gemini" else "/v1")

    @property
    def catalog(self) -> str | None:
        """The provider's name in the model catalogs of pi and opencode, which know each model's size and quirks."""
        return CATALOGS.get((self.provider, self.api))


@dataclass(frozen=True)
class Launch:
    """How to start the CLI. The prompt goes to its stdin."""

    args: list[str]
    env: Mapping[str, str | None]  # None unsets a variable.
    files: Mapping[str, str | Path] = field(default_factory=dict)  # Under `folder`: a text, or a link's target.
    preamble: str = ""  # Goes before the prompt.
    starts_in_folder: bool = False  # Its process starts in `folder`, and its arguments say where to work.
    programs: tuple[str, ...] = ()  # Those of the files that can be run.
    before: tuple[str, ...] = ()  # The arguments for a run of the CLI that must come first.
    last_args: tuple[str, ...] = ()  # They follow the kind's own.
    has_hook: bool = True  # Whether the notice to wrap up can reach it while it runs.


@dataclass
class Transcript:
    """What the event stream has said so far."""

    on_step: Callable[[str], None]
    on_deed: Callable[[Deed, str, str], None] = lambda deed, tool, text: None
    secrets: tuple[str, ...] = ()
    session_id: str | None = None  # Only where it is needed to export the session.
    answer: str = ""
    error: str | None = None
    ended: bool = False
    used_all_turns: bool = False
    is_cut_short: bool | None = None  # Whether the answer stopped at the output limit, where the CLI says so.
    _parts: str = ""
    _since_call: str = ""

    def saying(self, part: str) -> None:
        """Collect one part of a message, for a CLI that prints them in parts."""
        if len(self._parts) < LONGEST_ANSWER:
            self._parts += part

    def end_parts(self) -> None:
        if self._parts:
            self.said()

    def said(self, text: str = "", *, adds: bool = False) -> None:
        """Note a message, or the end of one that came in parts. One that `adds` joins those since the last call."""
        text, self._parts = self._parts + text, ""
        self._since_call = (self._since_call[:LONGEST_ANSWER] if adds else "") + text
        if text.strip():
            self.answer = self._since_call
            self._step("said", text)
            self.on_deed("said", "", text)

    def called(self, tool: str, arguments: Mapping[str, Any]) -> None:
        telling = next((arguments[name] for name in TELLING_ARGUMENTS if arguments.get(name)), None)
        self._since_call = ""
        self._step(tool, str(telling) if telling else json.dumps(arguments, ensure_ascii=False))
        shown = [str(telling)] if telling else []
        if "command" not in arguments:  # The others only say how to run it.
            shown += [f"{name}: {_as_text(value)}" for name, value in arguments.items() if value is not telling]
        self.on_deed("called", tool, "\n".join(shown))

    def got(self, output: object) -> None:
        """Note what a tool gave back: a text, or a list of blocks."""
        self.on_deed("got", "", _as_text(output))

    def _step(self, label: str, text: str) -> None:
        self.on_step(one_line(f"{label}: {masked(text, self.secrets)}", STEP_LENGTH))


def _as_text(value: object) -> str:
    match value:
        case str(text) | {"type": "text", "text": str(text)}:
            return text
        case {"type": "image"}:
            return "[an image]"
        case list(items):
            return "\n".join(map(_as_text, items))
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def well_formed(text: str) -> str:
    """Replace any half of a surrogate pair, which JSON can hold but no file can."""
    return text.encode(errors="replace").decode()


def masked(text: str, secrets: tuple[str, ...]) -> str:
    """Mask the secrets in a text that is about to be cut or joined, and would then get past the later redaction."""
    return _redactor(secrets).text(text)


@lru_cache(maxsize=32)
def _redactor(secrets: tuple[str, ...]) -> Redactor:
    return Redactor(secrets)


def one_line(text: str, length: int) -> str:
    """Cut between words, never inside what may be a key."""
    line = ""
    for word in text.split(maxsplit=length):
        if len(line) + len(word) >= length:
            line += " ..."
            break
        line += " " + word
    return well_formed(line.strip())


def no_partial_tools(tools: Tools) -> str | None:
    """Return the objection of an agent that can only offer a tool or withhold it."""
    if rules := tools.only + tools.never:
        return f"limit a tool to some of its uses, as in {rules[0].tool}({rules[0].pattern})"
    return f"withhold single MCP tools such as {tools.never_mcp[0]}" if tools.never_mcp else None


@dataclass(frozen=True)
class Sessions:
    """Where a CLI keeps its session."""

    files: str  # A glob under its folder.
    export: tuple[str, ...] = ()  # If it keeps them in a database: the arguments that, with an id, print one.
    # Edits the lines at the end, for a CLI that takes work back when it is cut short.
    mend: Callable[[list[Any]], None] = lambda lines: None


@dataclass(frozen=True)
class Adapter:
    name: str
    apis: tuple[Api, ...]
    tools: Mapping[str, tuple[str, ...]]  # Its own names for each tool that it has.
    launch: Callable[[Setup], Launch]
    read: Callable[[Event, Transcript], None]
    cannot: Callable[[Tools], str | None] = no_partial_tools  # Ends the sentence "It cannot ...".
    sessions: Sessions | None = None  # None if it cannot go on in one.
    least_context: int = 8192  # Tokens. Its own prompt and margins would fill a smaller one.
    piece_of: Callable[[Event], str | None] | None = None  # If it prints messages in pieces: see `WholeMessages`.
    counts_turns: bool = False  # Otherwise the gateway enforces `max_turns`.
    changes_variables: bool = False  # Its commands would lack some of the box's. It must obey $SHELL.
    # The `engines` of its pinned package, as ranges from a version up to another. Empty if any Node.js will do.
    node_ranges: tuple[tuple[NodeVersion, NodeVersion], ...] = ()
