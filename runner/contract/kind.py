"""A kind says who does the work."""

import re
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from runner.contract.amounts import PositiveCount, PositiveTokens, Price, Timeout, Tokens
from runner.contract.base import Manifest, Substrate
from runner.contract.environment import Check, Globs, Services, Setup, TestGlobs, VariableName, Variables
from runner.contract.pins import PINS

SHELLS = ("bash", "sh", "dash", "ash", "ksh", "mksh", "zsh")
# These run the program that one of their arguments names.
WRAPPERS = ("env", "busybox", "nice", "timeout", "stdbuf")

# A length inside the pattern, as in {0,63}, would take 40 ms to compile in every process.
Name = Annotated[str, Field(pattern=r"^\w[\w.-]*$", max_length=64)]
if TYPE_CHECKING:
    AgentName = str
else:
    AgentName = Literal[*PINS]
Api = Literal["anthropic", "responses", "chat", "gemini"]
Thinking = Literal["off", "minimal", "low", "medium", "high", "xhigh"]


class Prices(Manifest):
    """What a provider charges, in dollars."""

    input: Price = Field(description="For a million tokens of uncached input.")
    output: Price = Field(description="For a million tokens of output.")
    cache_read: Price | None = Field(None, description="For a million tokens. Unset means as `input`.")
    cache_write: Price | None = Field(None, description="For a million tokens. Unset means as `input`.")
    cache_write_1h: Price | None = Field(None, description="For a million tokens. Unset means as `cache_write`.")
    searches: Price = Field(0, description="For a thousand web searches.")


class ProviderSpec(Manifest):
    """A provider of the user's own, or a known one with some of its fields replaced."""

    name: Name
    base_url: str | None = Field(None, description="Where the API lives, such as https://llm.example/v1.")
    secret: VariableName | None = Field(None, description="The variable or repo secret that holds the key.")
    api: Api | None = Field(None, description="The protocol it speaks. A provider of your own defaults to chat.")
    model: str | None = Field(None, description="The model to use when this provider wins.")
    context_size: PositiveTokens | None = Field(None, description="How many tokens the model's context holds.")
    output_limit: PositiveTokens | None = Field(None, description="How many tokens one reply may have.")
    prices: Prices | None = Field(None, description="What its models cost. With them a dollar cap works.")
    headers: dict[str, str] = Field({}, description="More headers. They are recorded: write {{secret}} for the key.")


class McpServer(Manifest):
    """An MCP server that the agent starts inside its box."""

    command: str
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}


class Kind(Manifest):
    """One file in `kinds/`."""

    kind: Name
    extends: str | None = Field(None, description="The kind whose fields it has, unless it gives its own.")
    description: str = ""
    agent: AgentName | None = Field(None, description="The adapter that drives the agent.")
    fallback_agents: tuple[AgentName, ...] = Field((), description="Tried in order when `agent` has no credentials.")
    binary: str | None = Field(None, description="The program to run. One named like an agent gets its adapter.")
    args: tuple[str, ...] = Field((), description="More arguments for the program.")
    invocation: Literal["prompt-stdin", "prompt-arg", "prompt-file", "openclaw-agent"] = Field(
        "prompt-stdin", description="How a program without an adapter gets the prompt."
    )
    install: str | None = Field(None, description="A shell command that installs a missing `binary` under $PREFIX.")
    substrate: Substrate = "local"
    sandbox: Literal["auto", "required", "none"] = Field("auto", description="On gha a sandbox is always required.")
    network_policy_preset: str = Field("model-only", description="Which hosts the box may reach.")
    default_timeout: Timeout = Field(600, description="Seconds, or a time such as 10m.")
    default_budget_tokens: Tokens = Field(200_000, description="Such as 500k. 0 is for programs that use no model.")
    prompt_template: str = Field("{{task}}", description="With {{task}} and {{task_id}}.")
    model: str | None = None
    thinking: Thinking | None = None
    tools: tuple[str, ...] | None = Field(None, description="The only tools on offer. Unset means all.")
    disallowed_tools: tuple[str, ...] = ()
    max_turns: PositiveCount | None = None
    system_prompt: str | None = None
    providers: tuple[str | ProviderSpec, ...] = Field((), description="The first whose secret is present wins.")
    secrets: tuple[VariableName, ...] = Field((), description="Variables that the agent may see. They are redacted.")
    mcp_servers: dict[Name, McpServer] = {}
    skills: tuple[str, ...] = Field((), description="Folders of Agent Skills, copied into the job.")
    output_schema: dict[str, Any] | None = Field(None, description="A JSON Schema for the object that ends the answer.")
    env: Variables = Field({}, description="Plain variables. They are recorded, and not redacted.")
    setup: Setup = Field(None, description="A shell command that runs before the agent, or `auto` or `none`.")
    services: Services = Field(None, description="Shell commands that serve beside the agent and the check.")
    verify: Check = Field(None, description="A shell command that must pass after the agent, or `none`.")
    tests: TestGlobs = Field((), description="More globs of test files. One that starts with `!` takes files out.")
    protect: Globs = Field((), description="A patch that touches a file matching one of these globs fails.")
    may_edit_tests: bool = Field(False, description="Accept a patch that passes only with its own changes to tests.")
    uses_repo: bool = Field(False, description="Work on the current git repo unless told otherwise.")
    keywords: tuple[str, ...] = Field((), description="Words that route a task to this kind.")
    brain: bool = Field(False, description="Add the best matches among past results to the prompt.")

    @model_validator(mode="after")
    def _names_a_program(self) -> Self:
        if not (self.agent or self.binary or self.invocation == "openclaw-agent"):
            raise ValueError("name an `agent` or a `binary`")
        if not re.search(r"\{\{\s*task\s*\}\}", self.prompt_template, re.IGNORECASE):
            raise ValueError("`prompt_template` must hold {{task}}, or the agent would never see its task")
        return self

    def without_projects_check(self) -> Self:
        """Return the kind for one part of a larger task, whose check comes at the end."""
        return self.model_copy(update={"verify": self.verify or ""})

    @property
    def adapter(self) -> str | None:
        """The agent whose adapter runs this kind, or None for any other program."""
        if self.invocation == "openclaw-agent":
            return None
        name = self.agent or PurePosixPath(self.binary or "").name
        return name if name in PINS else None

    @property
    def uses_model(self) -> bool:
        """Whether a job of this kind spends tokens, through the gateway or by means of its own."""
        return bool(self.adapter or self.providers or self.default_budget_tokens)

    @property
    def shuns_box(self) -> bool:
        """Whether a local job of this kind runs as the user, even where a sandbox can be made."""
        return self.sandbox == "none" or self.invocation == "openclaw-agent"

    @property
    def is_script(self) -> bool:
        """Whether the prompt is run by a shell, so that text put into it would become code."""
        program, *args = (PurePosixPath(word).name for word in (self.binary or "", *self.args))
        return program in SHELLS or (program in WRAPPERS and any(word in SHELLS for word in args))
