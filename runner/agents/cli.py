"""One run of an agent's CLI: its folder, its command line, and the session that it leaves."""

import os
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from runner.agents.base import Adapter, Event, Launch, Transcript
from runner.agents.choice import Choice, setup_for
from runner.agents.repo_settings import RepoFiles
from runner.agents.saved import folder_name, last_written, session_of, stays_sandboxed
from runner.agents.shell import with_plain_shell
from runner.agents.streams import Events
from runner.box.base import Box, Command
from runner.contract.job import Job, Repo
from runner.contract.session import Session, json_line
from runner.stop import JobFailure

# How long the CLI may take to import or export a session. An export must also follow a cancel or a timeout.
TRANSFER_SECONDS = 30


class Cli:
    """Making one writes the CLI's settings, and the session that it is to go on in."""

    def __init__(
        self, adapter: Adapter, job: Job, choice: Choice, box: Box, url: str, key: str, session: Session | None
    ) -> None:
        self._adapter, self._job, self._choice, self._box = adapter, job, choice, box
        name = folder_name(adapter.name)
        repo = RepoFiles.look(box.workspace.outside, job.repo or Repo(), adapter.name)
        setup = setup_for(job, choice, url, key, repo, box.home.inside / name, box.workspace.inside, box.inputs.inside)
        session = session and session.moved_to(str(box.workspace.inside))
        self.setup = replace(setup, session=session)
        try:
            launch = adapter.launch(self.setup)
        except (ValueError, LookupError, TypeError) as error:
            if session:
                raise JobFailure("agent", f"The session is not as {adapter.name} writes them.") from error
            raise
        if adapter.changes_variables:
            launch = with_plain_shell(launch, box.variables, setup.folder)
        # The CLI's settings come last, so that no session takes their place.
        self.launch = replace(
            launch, files={**({session.origin.name: session.text} if session else {}), **launch.files}
        )
        self.folder = box.home.outside / name
        _write(self.folder, self.launch)

    @property
    def argv(self) -> list[str]:
        return self._argv([*self.launch.args, *self.setup.kind.args, *self.launch.last_args])

    def prepare(self, box: Box, on_stderr: Callable[[bytes], None], is_stopped: Callable[[], bool]) -> None:
        """Do what must come before the run."""
        if self.launch.before:
            self._transfer(box, self._argv(self.launch.before), on_stderr, on_stderr, is_stopped)

    def session(self, box: Box, transcript: Transcript) -> Session | None:
        """Return the session as the run has left it."""
        adapter, workspace = self._adapter, self._box.workspace.inside
        sandboxed = stays_sandboxed(self._box, self.setup.session)
        if not (adapter.sessions and adapter.sessions.export and transcript.session_id):
            return last_written(self._job, adapter, self._box.home.outside, workspace, sandboxed)
        found: list[Event] = []
        events = Events(found.append)
        export = self._argv([*adapter.sessions.export, transcript.session_id])
        # It exits before a pipe has taken all of a long session.
        through_file = ["/bin/sh", "-c", '"$@" > "$0" && cat "$0"', str(self.setup.folder / "exported"), *export]
        self._transfer(box, through_file, events.feed, _drop, lambda: False)
        events.end_line()
        if not found:
            return None
        text = json_line(found[0])
        return session_of(self._job, adapter.name, adapter.sessions.files, text, workspace, sandboxed)

    def _transfer(
        self,
        box: Box,
        argv: Sequence[str],
        on_stdout: Callable[[bytes], None],
        on_stderr: Callable[[bytes], None],
        is_over: Callable[[], bool],
    ) -> None:
        deadline = time.monotonic() + TRANSFER_SECONDS

        def should_end() -> bool:
            return is_over() or time.monotonic() > deadline

        box.run(Command(argv, on_stdout, on_stderr, should_end, self.launch.env))

    def _argv(self, args: Sequence[str]) -> list[str]:
        binary = self._choice.binary
        if not self.launch.starts_in_folder:
            return [*self._choice.interpreter, binary, *args]
        if "/" in binary:  # It may be a program of the repo's.
            binary = str(self.setup.start / binary)
        return [
            "/bin/sh",
            "-c",
            'cd "$0" && exec "$@"',
            str(self.setup.folder),
            *self._choice.interpreter,
            binary,
            *args,
        ]


def _drop(chunk: bytes) -> None:
    pass


def _write(folder: Path, launch: Launch) -> None:
    """Make the folder anew, so that nothing that an earlier command left there is followed or obeyed."""
    if os.path.lexists(folder):
        if not folder.is_symlink():
            folder.chmod(0o700)  # Only a folder that may be written can get another parent.
        folder.rename(Path(tempfile.mkdtemp(prefix=f"{folder.name}-", dir=folder.parent), "before"))
    folder.mkdir(mode=0o700)
    for name, content in launch.files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        else:
            path.write_bytes(content.encode())
    for name in launch.programs:
        (folder / name).chmod(0o755)
