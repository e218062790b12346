"""Pushing many deletions, straight through the program that `git push` starts for HTTP.

Git compares each name and each lease with every branch of the repo. `git push` does all that twice: once itself, and
once in that program. See gitremote-helpers(7) for the commands.
"""

import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from runner.git import git
from runner.store.branches import Branches, Moves

# These say that the server gave no verdict on a ref.
_NO_VERDICT = (b"no match", b"expecting report")


def push_deleting(
    git_dir: Path, config: str, url: str, moves: Moves, env: Mapping[str, str]
) -> subprocess.CompletedProcess[bytes]:
    """Push atomically with a lease on each branch, and report refusals as `git push --porcelain` does."""
    leases = [f"option cas refs/heads/{name}:{old or ''}" for name, (old, _) in moves.items()]
    refspecs = [f"push {new or ''}:refs/heads/{name}" for name, (_, new) in moves.items()]
    script = "\n".join(["option atomic true", *leases, *refspecs, "", "", ""]).encode()
    helper = f"remote-{url.partition(':')[0].lower()}"
    # Git also compares each name with every local ref, so it runs in a repo that has the clone's objects and no refs.
    empty = Branches(git_dir / "no-refs.git", config).git_dir
    env = {**env, "GIT_OBJECT_DIRECTORY": str(git_dir / "objects")}
    done = git(helper, url, url, git_dir=empty, cwd=git_dir, env=env, input=script, check=False)
    errors = [error for error in re.findall(rb"^error (\S+) (.*)$", done.stdout, re.M) if error[1] not in _NO_VERDICT]
    # On a stale lease it sends nothing, and says so only here.
    errors += [(ref, b"stale info") for ref in re.findall(rb"atomic push failed for ref (\S+)\. status", done.stderr)]
    is_taken = len(re.findall(rb"^ok refs/", done.stdout, re.M)) == len(moves)
    report = b"".join(b"!\t%s\t[rejected] (%s)\n" % error for error in errors)
    return subprocess.CompletedProcess(done.args, done.returncode or int(not is_taken), report, done.stderr)
