"""Runs a job's agent in its box, as often as the job needs, under one budget."""

import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from runner.agents.adapters import ADAPTERS
from runner.agents.base import LONGEST_ANSWER, Adapter, Launch, Transcript, masked, one_line, well_formed
from runner.agents.choice import Choice, setup_for
from runner.agents.program import gateway_variables, program_argv
from runner.agents.repo_settings import RepoFiles
from runner.agents.shell import with_plain_shell
from runner.agents.streams import Ends, Events
from runner.box.base import Box, Command
from runner.contract.job import Job, Repo
from runner.contract.result import Usage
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
    ) -> None:
        self.meter = Meter(job.limits)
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

    def ask(self, prompt: str) -> Outcome:
        """Run the agent afresh on this prompt."""
        try:
            self._stop.check()
            if self._choice.upstream and (failure := self.meter.exhausted()):
                raise failure
            agent = self._choice.agent
            return self._ask_agent(ADAPTERS[agent], prompt) if agent else self._ask_program(prompt)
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
        return Outcome(stdout.text(), code, self._stop.failure or failure)

    def _ask_agent(self, adapter: Adapter, prompt: str) -> Outcome:
        box, gateway = self._box, self._gateway
        # A new folder for each run, so nothing that an earlier command left in the home is followed or obeyed.
        folder = Path(tempfile.mkdtemp(prefix=f".{adapter.name}-", dir=box.home.outside))
        assert gateway
        places = box.home.inside / folder.name, box.workspace.inside, box.inputs.inside
        repo = RepoFiles.look(box.workspace.outside, self._job.repo or Repo(), adapter.name)
        setup = setup_for(self._job, self._choice, self._url, gateway.key, repo, *places)
        if not setup.tools.restricted:  # Otherwise trust would change nothing.
            self._untrusted.update(repo.untrusted)
        launch = adapter.launch(setup)
        if adapter.changes_variables:
            launch = with_plain_shell(launch, box.variables, setup.folder)
        _write(folder, launch)
        gateway.allow_turns(None if adapter.counts_turns else setup.kind.max_turns)

        transcript = Transcript(self._on_step, self._choice.secret_values)
        events = Events(lambda event: adapter.read(event, transcript))

        def finished() -> bool:
            # opencode has no last event: after what looks like one it may ask again.
            return transcript.ended and not gateway.busy

        argv = [self._choice.binary, *launch.args, *setup.kind.args]
        if launch.starts_in_folder and "/" in argv[0]:  # It may be a program of the repo's.
            argv[0] = str(setup.start / argv[0])
        argv[:0] = self._choice.interpreter
        if launch.starts_in_folder:
            argv = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', str(setup.folder), *argv]
        code, complaint = self._run(argv, launch.env, launch.preamble + prompt, events.feed, finished)
        events.end_line()
        return Outcome(
            well_formed(transcript.answer), code, self._stop.failure or self._judge(transcript, code, complaint)
        )

    def _run(
        self,
        argv: list[str],
        env: Mapping[str, str | None],
        stdin: str,
        read: Callable[[bytes], None],
        finished: Callable[[], bool],
    ) -> tuple[int, str]:
        """Run the program, and return its exit code and the last line of stderr as the end of a sentence."""
        stderr = Ends(32_768)
        deadline: float | None = None

        def on_stdout(chunk: bytes) -> None:
            self._on_stdout(chunk)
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
        if self._gateway:
            self._gateway.settle()
            if failure := self._gateway.failure:
                self._stop.fail(failure)
        last_line = masked(stderr.text(), self._choice.secret_values).strip().rpartition("\n")[2]
        last_words = one_line(last_line, LONGEST_ERROR)
        return code, f" ({last_words})" if last_words else ""

    def _judge(self, transcript: Transcript, code: int, complaint: str) -> JobFailure | None:
        """Judge a run by the event stream, since several CLIs exit 0 whatever happened."""
        error = transcript.error and one_line(masked(transcript.error, transcript.secrets), LONGEST_ERROR)
        if transcript.ended and transcript.error is None:
            return None
        what = error or f"it exited with code {code} and no answer{complaint}"
        return self._failure(what, on_stderr=bool(complaint and not error))

    def _failure(self, what: str, *, on_stderr: bool) -> JobFailure:
        name = self._choice.agent or self._choice.binary
        logs = f"branchrun logs {self._job.id}{' --stderr' if on_stderr else ''}"
        return JobFailure("agent", f"{name} failed: {what.rstrip('.')}. See `{logs}`.")


def _write(folder: Path, launch: Launch) -> None:
    for name, content in launch.files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        else:
            path.write_bytes(content.encode())
    for name in launch.programs:
        (folder / name).chmod(0o755)
