"""Running a tiny real job, to learn whether jobs work on this machine."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from dispatcher.state.service import Service
from runner.admit.description import Caps, Description, Earlier, Rules
from runner.admit.first_commit import first_commit
from runner.contract.holds import HoldSettings
from runner.contract.job import new_id
from runner.contract.kind import Kind
from runner.contract.policy import Policy
from runner.stop import Stop
from runner.work.assignment import Assignment
from runner.work.execute import execute
from runner.work.script import last_words
from runner.work.spool import Spool

_SECONDS = 60
_FILE = "trial.txt"
_SCRIPT = f"echo tried > {_FILE}"


def run_trial(service: Service) -> str | None:
    """Run a script in the sandbox, as a runner would. Return the problem with its mend, or None.

    The job is never recorded, and its folder is removed.
    """
    # Not the kind `shell`, which the user or the project may have replaced.
    kind = Kind(kind="shell", binary="bash", invocation="prompt-file")
    basics = {"id": f"trial-{new_id()}", "created": service.clock(), "substrate": "local", "task": _SCRIPT}
    terms = {"kind": kind, "policy": Policy(name="model-only"), "caps": Caps(timeout=_SECONDS, budget_tokens=0)}
    job = first_commit(Description.model_validate(basics | terms), Rules(HoldSettings(), {}), Earlier()).record.job
    try:
        # In the home, since its file system is the one that jobs have to work on.
        with TemporaryDirectory(prefix=".trial-", dir=service.home.path) as root:
            folder, tools = Path(root, job.id), Path(root, "tools")
            result = execute(Assignment(job, _SCRIPT, {}, folder, tools, dict(os.environ), Stop(), lambda line: None))
            said = Spool(folder / "spool").log("stderr.log").decode(errors="replace")
    except OSError as error:
        return f"A trial job got no folder in {service.home.path} ({error.strerror}). Mend that, or set BRANCHRUN_HOME."
    if result.status == "done" and result.files_changed == (_FILE,):
        return None
    if result.reason in ("resources", "install"):
        return f"A trial job failed. {result.summary}"
    # Its logs are gone, and this is `doctor` already, so the advice that ends the summary is of no use.
    what = result.summary.partition(" See `branchrun ")[0].partition(" Run `branchrun ")[0]
    what = what if result.reason else f"Its patch lacks the file that it wrote{last_words(said)}."
    return (
        f"A trial job failed, and so would every local job. {what} Check that bash and git work, "
        "install branchrun with another Python, or use --substrate gha."
    )
