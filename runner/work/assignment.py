"""What a runner hands to the execution of one job."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from runner.admit.write_access import lack_of_access, probes_for
from runner.agents.choice import Choice, choose
from runner.box.layout import Layout
from runner.contract.files import ATTACHMENTS, OUTPUT, SKILLS
from runner.contract.job import Job
from runner.contract.secrets import is_redactable
from runner.git import server_in
from runner.stop import JobFailure, Stop
from runner.work.leading import Leading
from runner.work.proof.shared import SharedRuns
from runner.work.turns import Turns


@dataclass(frozen=True)
class Assignment:
    job: Job
    prompt: str
    files: Mapping[str, bytes]  # From the branch: input.patch, earlier/NN.patch, attachments/... and so on.
    folder: Path  # The job's scratch folder. What is to be published appears in its `spool`.
    tools: Path  # Installed binaries, shared between jobs and runners.
    environ: Mapping[str, str]  # The runner's own, secrets included.
    stop: Stop
    say: Callable[[str], None]  # Takes one redacted line of live progress.
    lead: Leading | None = None  # For a job that may spawn.
    shared: SharedRuns = field(default_factory=SharedRuns)  # With the runner's other jobs.
    turns: Turns = field(default_factory=Turns)  # Likewise.
    used_up: frozenset[str] = frozenset()  # The accounts at their usage limit, which the job passes over.

    def choose(self, notes: list[str]) -> Choice:
        """Return what is to run the job, or raise JobFailure. What a reader should know of that is added to `notes`."""
        job = self.job
        choice = choose(job, self.environ, self.used_up)
        # GitHub hands a workflow an empty value for a secret that does not exist.
        if missing := [name for name in job.kind.secrets if not self.environ.get(name)]:
            how = f"`branchrun secrets set {missing[0]}`" if job.substrate == "gha" else f"`export {missing[0]}=...`"
            raise JobFailure("auth", f"The job needs {', '.join(missing)}. Set it with {how}, then retry the job.")
        if short := [name for name in job.kind.secrets if not is_redactable(self.environ[name])]:
            notes.append(f"Not redacted, being too short to tell from ordinary text: {', '.join(short)}.")
        self._require_write_access()
        notes += choice.notes
        return choice

    def _require_write_access(self) -> None:
        """Check the secret that is to deliver the work. A spawn can do so only where it has the value."""
        job, environ = self.job, self.environ
        if job.substrate == "local" or not job.write_secret:
            return
        lack: str | None = "is not set"
        if token := environ.get(job.write_secret, "").strip():
            lack = lack_of_access(probes_for(job), server_in(environ), environ["GITHUB_API_URL"], token)
        if lack:
            raise JobFailure(
                "auth",
                f"The secret {job.write_secret} {lack}, so nothing was spent. "
                f"Mend that, or store another with `branchrun secrets set {job.write_secret}`. Then retry the job.",
            )

    def lay_out(self, layout: Layout) -> None:
        """Write the files that the box is to find."""
        for name, data in self.files.items():
            if name.startswith((ATTACHMENTS, SKILLS, OUTPUT)) and ".." not in PurePosixPath(name).parts:
                path = (layout.root if name.startswith(OUTPUT) else layout.inputs) / name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
                path.chmod(0o755 if data.startswith(b"#!") else 0o644)
