"""Work that the agent committed to a branch, and then left by checking out another."""

import shlex
from glob import glob

from runner.box.base import Box
from runner.pages.words import some
from runner.stop import Stop
from runner.work.journal import Journal
from runner.work.script import run_script

# It runs in the box, since it needs the agent's own git folder. The repo's own branches are all in `packed-refs`.
_SCRIPT = """
cd {workspace} && exec 2>/dev/null || exit
left=$( (echo HEAD; cut -d' ' -f1 .git/packed-refs) | sed 's/^/^/' | git log --stdin --branches --format=%S | sort -u)
if [ "$(echo $left | wc -w)" = 1 ] && [ "$(git rev-parse HEAD)" = {start} ] && git diff --quiet HEAD; then
    git checkout --quiet "$left" -- && exit
fi
echo $left
"""


def return_to_work(box: Box, start: str | None, journal: Journal, stop: Stop) -> str | None:
    """Check out the branch that holds the agent's only work. Return a note if commits stay behind all the same."""
    if not (start and glob("*", root_dir=box.workspace.outside / ".git/refs/heads")):
        return None
    script = _SCRIPT.format(workspace=shlex.quote(str(box.workspace.inside)), start=start)
    left = run_script(box, script, journal, stop).output.split()
    if not left:
        return None
    return f"The agent's commits on {some(left)} are not in the patch, since it ended on another branch."
