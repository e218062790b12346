"""Runs a job's agent in its box, as often as the job needs, under one budget."""

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self

from runner.agents.adapters import ADAPTERS
from runner.agents.base import LONGEST_ANSWER, Adapter, Deed, Event, Transcript, masked, one_line, well_formed
from runner.agents.choice import Choice
from runner.agents.cli import Cli
from runner.agents.fence import fencing_for
from runner.agents.program import gateway_variables, program_argv
from runner.agents.saved import folder_name
from runner.agents.streams import Ends, Events, WholeMessages
from runner.agents.surroundings import with_surroundings
from runner.agents.wrap_up import WrapUp
from runner.box.base import Box, Command, Fence
from runner.box.fenced import Fenced
from runner.contract.job import Job
from runner.contract.result import Usage
from runner.contract.session import Session
from runner.gateway.meter import Meter
from runner.pages.words import some
from runner.stop import JobFailure, Stop

if TYPE_CHECKING:
    from runner.gateway.server import Gateway

LONGEST_ERROR = 600
GRACE = 5.0  # Seconds in which an agent that has answered, or has been refused, may exit by itself.


@dataclass(frozen=True)
class Outcome:
    answer: str  # After a failure, the last thing the agent said.
    exit_code: int | None  # None if it was never started.
    failure: JobFailure | None
    was_answered: bool = False  # Whether the model replied to an agent at all.
    is_cut_short: bool = False  # Whether its last reply stopped at the output limit.
    session: Session | None = None


class AgentSession:
    def __init__(
        self,
        job: Job,
        choice: Choice,
        box: Box,
        stop: Stop,
        *,
        on_stdout: Callable[[bytes], None],
        on_stderr: Callable[[bytes], None],
        on_step: Callable[[str], None],
        on_deed: Callable[[Deed, str, str], None] = lambda deed, tool, text: None,
        plain_box: Box | None = None,
        seconds_left: Callable[[], float] | None = None,
    ) -> None:
        """`plain_box` is the same box without the job's services."""
        self._fencing = fencing = fencing_for(job.kind, choice.agent)
        if fencing and fencing.limits:
            fence = Fence(fencing.read_only, fencing.offline, folder_name(str(choice.agent)))
            withheld = job.kind.secrets if fencing.lends_shell else ()
            box, plain_box = Fenced(box, fence, withheld), Fenced(plain_box or box, fence, withheld)
        self._on_deed, self._plain_box = on_deed, plain_box or box
        self.meter = Meter(job.limits, seconds_left)
        self._wrap_up = WrapUp(self.meter, box.inputs.outside, on_step)
        self._job, self._choice, self._box, self._stop = job, choice, box, stop
        self._on_stdout, self._on_stderr, self._on_step = on_stdout, on_stderr, on_step
        self._gateway: Gateway | None = None
        self._url = ""
        self._untrusted: set[str] = set()
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        if self._choice.upstream and self._choice.credential:
            from runner.gateway.server import Gateway

            listener, self._url = self._box.listen()
            gateway = Gateway(
                listener, self._choice.upstream, self._choice.credential, self.meter, self._choice.model, self._on_step
            )
            self._gateway = self._exits.enter_context(gateway)
        return self

    def __exit__(self, *error: object) -> None:
        self._exits.close()

    @property
    def usage(self) -> Usage:
        if self._choice.upstream is None:
            may_have_used = self._job.limits.budget_tokens or self._job.kind.invocation == "openclaw-agent"
            return Usage() if may_have_used else Usage.nothing()
        return self.meter.usage

    @property
    def usage_source(self) -> Literal["gateway"] | None:
        return "gateway" if self._choice.upstream else None

    @property
    def notes(self) -> tuple[str, ...]:
        """What the run adds to the choice's notes."""
        notes = []
        if self._untrusted:
            notes.append(
                f"{self._choice.agent} ran without the repo's own settings, since these could run programs and are "
                f"not trusted as they are: {some(sorted(self._untrusted))}. To use them, read them, run "
                "`branchrun kinds trust` in a checkout that has them, and spawn a new job from there."
            )
        return (*notes, *(self._gateway.notes if self._gateway else ()))

    @property
    def is_stopped(self) -> bool:
        return bool(self._stop.failure)

    def ask(self, prompt: str, session: Session | None = None) -> Outcome:
        """Run the agent on this prompt: in that session, or afresh."""
        try:
            self._stop.check()
            if self._choice.upstream and (failure := self.meter.exhausted()):
                self._stop.fail(failure)
                raise failure
            agent = self._choice.agent
            prompt = with_surroundings(prompt, self._job.kind, self._box.variables, self._fencing)
            return self._ask_agent(ADAPTERS[agent], prompt, session) if agent else self._ask_program(prompt)
        except JobFailure as failure:
            return Outcome("", None, failure)

    def _ask_program(self, prompt: str) -> Outcome:
        choice, kind, inputs = self._choice, self._job.kind, self._box.inputs
        if kind.invocation == "prompt-file":
            (inputs.outside / "prompt").write_bytes(prompt.encode())
        argv = program_argv(self._job, choice.binary, prompt, inputs.inside / "prompt")
        env = {}
        if model := choice.model or kind.model:
            env["BRANCHRUN_MODEL"] = model
        if self._gateway and choice.upstream and choice.api:
            self._gateway.allow_turns(kind.max_turns)
            env |= gateway_variables(choice.api, self._url, self._gateway.key)
        stdout = Ends(LONGEST_ANSWER)
        stdin = prompt if kind.invocation == "prompt-stdin" else ""
        code, complaint = self._run(argv, env, stdin, stdout.feed, lambda: False)
        failure = self._failure(f"it exited with code {code}{complaint}", on_stderr=bool(complaint)) if code else None
        return Outcome(stdout.text(), code, self._stopped() or failure)

    def _ask_agent(self, adapter: Adapter, prompt: str, session: Session | None) -> Outcome:
        gateway = self._gateway
        assert gateway
        cli = Cli(adapter, self._job, self._choice, self._box, self._url, gateway.key, session)
        if not cli.setup.tools.restricted:  # Otherwise trust would change nothing.
            self._untrusted.update(cli.setup.repo.untrusted)
        gateway.allow_turns(None if adapter.counts_turns else cli.setup.kind.max_turns)
        cli.prepare(self._plain_box, self._on_stderr, lambda: self.is_stopped)

        transcript = Transcript(self._on_step, self._on_deed, self._choice.secret_values)
        asked = gateway.asked

        def read(event: Event) -> None:
            nonlocal asked
            if asked != (asked := gateway.asked):  # gemini does not mark where a reply that broke off ends.
                transcript.end_parts()
            adapter.read(event, transcript)

        events = Events(read)

        def finished() -> bool:
            # opencode has no last event: after what looks like one it may ask again.
            return transcript.ended and not gateway.busy

        requests = self.meter.usage.requests
        with self._wrap_up.during_run(cli.folder, has_hook=cli.launch.has_hook) as notice:
            stdin = cli.launch.preamble + prompt + notice
            code, complaint = self._run(cli.argv, cli.launch.env, stdin, events.feed, finished, adapter.piece_of)
        events.end_line()
        transcript.end_parts()
        was_answered = self.meter.usage.requests != requests
        at_limit = gateway.cut_short if transcript.is_cut_short is None else transcript.is_cut_short
        is_cut_short = was_answered and at_limit and not (self.is_stopped or gateway.unanswered)
        failure = self._stopped() or (None if is_cut_short else self._judge(transcript, code, complaint))
        left = cli.session(self._plain_box, transcript) if was_answered else None
        return Outcome(well_formed(transcript.answer), code, failure, was_answered, is_cut_short, left)

    def _run(
        self,
        argv: list[str],
        env: Mapping[str, str | None],
        stdin: str,
        read: Callable[[bytes], None],
        finished: Callable[[], bool],
        piece_of: Callable[[Event], str | None] | None = None,
    ) -> tuple[int, str]:
        """Run the program, and return its exit code and the last line of stderr as the end of a sentence."""
        stderr = Ends(32_768)
        deadline: float | None = None
        # The model can only spell out a secret that the box was given.
        whole = WholeMessages(self._on_stdout, piece_of) if piece_of and self._job.kind.secrets else None
        log = whole.feed if whole else self._on_stdout

        def on_stdout(chunk: bytes) -> None:
            log(chunk)
            read(chunk)

        def on_stderr(chunk: bytes) -> None:
            self._on_stderr(chunk)
            stderr.feed(chunk)

        def should_end() -> bool:
            nonlocal deadline
            if not (finished() or (self._gateway and self._gateway.failure)):
                deadline = None
            elif deadline is None:
                deadline = time.monotonic() + GRACE
            return bool(self._stop.failure) or (deadline is not None and time.monotonic() >= deadline)

        code = self._box.run(Command(argv, on_stdout, on_stderr, should_end, env, stdin.encode()))
        if whole:
            whole.flush()
        if self._gateway:
            self._gateway.settle()
            if failure := self._gateway.failure:
                self._stop.fail(failure)
        last_line = masked(stderr.text(), self._choice.secret_values).strip().rpartition("\n")[2]
        last_words = one_line(last_line, LONGEST_ERROR)
        return code, f" ({last_words})" if last_words else ""

    def _stopped(self) -> JobFailure | None:
        """Return why the job was stopped, if it was. More time alone does not help where the provider is at fault."""
        failure, cause = self._stop.failure, self._gateway.unanswered if self._gateway else None
        if failure and failure.reason == "timeout" and cause:
            return JobFailure("timeout", f"{failure.summary} It was waiting for its model: {cause.summary}")
        return failure

    def _judge(self, transcript: Transcript, code: int, complaint: str) -> JobFailure | None:
        """Judge a run by the event stream, since several CLIs exit 0 whatever happened."""
        error = transcript.error and one_line(masked(transcript.error, transcript.secrets), LONGEST_ERROR)
        if transcript.ended and transcript.error is None:
            return None
        what = error or f"it exited with code {code} and no answer{complaint}"
        return self._failure(what, on_stderr=bool(complaint and not error), resumable=transcript.used_all_turns)

    def _failure(self, what: str, *, on_stderr: bool, resumable: bool = False) -> JobFailure:
        if self._gateway and self._gateway.unanswered:
            return self._gateway.unanswered
        name = self._choice.agent or self._choice.binary
        logs = f"branchrun logs {self._job.id}{' --stderr' if on_stderr else ''}"
        summary = f"{name} failed: {what.rstrip('.')}. See `{logs}`."
        if self._job.kind.invocation == "openclaw-agent":
            summary += " It needs your own OpenClaw gateway to be running, which `openclaw gateway status` checks."
        return JobFailure("agent", summary, resumable=resumable)
