"""Jobs that share a really small disk: a tmpfs that only the test's own commands see."""

import json
import os
import re
import subprocess

import pytest

from tests.rig.tools import tool
from tests.rig.user import BRANCHRUN, until

pytestmark = pytest.mark.slow
whole = pytest.mark.whole

# The neighbour holds a fair share, wrote its work a while ago, and logs until the other job is over.
NEIGHBOUR = """
seq 100000 > work.txt; fallocate -l 30000000 ~/packages; sleep 1; echo ready
until [ -e "$BRANCHRUN_INPUT/go" ]; do seq 1000 >&2; sleep 0.02; done
"""
STORY = """
branchrun spawn --batch batch.json --async "$@" >&2
for sign in neighbour/spool/stdout.log greedy/workspace/early.txt; do
  until [ -s "$BRANCHRUN_HOME/run/$sign" ]; do sleep 0.02; done
done
touch "$BRANCHRUN_HOME/run/greedy/inputs/attachments/go"
while [ -e "$BRANCHRUN_HOME/run/greedy" ]; do sleep 0.02; done
touch "$BRANCHRUN_HOME/run/neighbour/inputs/attachments/go"
while [ -e "$BRANCHRUN_HOME/run/neighbour" ]; do sleep 0.02; done
"""


def on_small_disk(user, script, *args):
    """Run a script with the home on a disk of 200 MB. The user then gets a copy of what is left there."""
    small = (tool("bwrap"), "--dev-bind", "/", "/", "--size", "200000000", "--tmpfs", user.home, "--cap-add", "ALL")
    copy = 'mkdir ../copy; cp -a "$BRANCHRUN_HOME"/{state.git,queue} ../copy'
    command = [*small, "bash", "-c", f'branchrun() {{ "{BRANCHRUN}" "$@"; }}\n{script}\n{copy}', "-", *args]
    done = subprocess.run(command, env=user.env, cwd=user.project, capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    user.env["BRANCHRUN_HOME"] = str(user.folder / "copy")
    until(lambda: not user.processes())


AT_ONCE = "fallocate -l $(( $(stat -f -c '%a * %S' .) - 1000000 )) junk"
FILLERS = {
    "at once": AT_ONCE,
    "as a stream": 'cat /dev/zero > "$BRANCHRUN_OUTPUT/junk"; sleep 600',
    "deleted but open": "exec 3> junk; rm junk; cat /dev/zero >&3; sleep 600",
    "in small files": "for n in $(seq 300); do head -c 1000000 /dev/zero > junk$n; done; sleep 600",
    "in its home": "cat /dev/zero > ~/junk; exit 1",
}


@pytest.mark.parametrize(
    ("filler", "kind", "pack"),
    [
        ("at once", "shell", 2),
        ("deleted but open", "shell", 1),
        pytest.param("at once", "bare", 1, marks=whole),
        pytest.param("deleted but open", "bare", 2, marks=whole),
        *(pytest.param(name, "shell", 2, marks=whole) for name in ("as a stream", "in small files", "in its home")),
    ],
)
def test_the_job_that_fills_the_disk_fails_and_its_neighbour_is_whole(user, filler, kind, pack):
    user.write(user.config / "kinds/bare.yaml", "kind: bare\nextends: shell\nsandbox: none\n")
    greedy = f'echo kept > early.txt; until [ -e "$BRANCHRUN_INPUT/go" ]; do sleep 0.02; done; {FILLERS[filler]}'
    jobs = [{"id": "greedy", "task": greedy, "kind": kind}, {"id": "neighbour", "task": NEIGHBOUR, "kind": kind}]
    user.write("batch.json", json.dumps(jobs))

    on_small_disk(user, STORY, "--pack", str(pack))

    failed, spared = user.result("greedy"), user.result("neighbour")
    assert failed["reason"] == "resources"
    assert re.search(
        r"disk space: it took 1\d\d MB, and its bound was 1\d\d MB\. Have it write less", failed["summary"]
    )
    assert "+kept" in user.run("diff", "greedy").stdout
    assert (spared["status"], spared["files_changed"], spared["lines_added"]) == ("done", ["work.txt"], 100000)
    log = user.run("logs", "neighbour", "--stderr").stdout.split()
    assert log == [str(number) for number in range(1, 1001)] * (len(log) // 1000)


@whole
def test_a_set_up_that_overran_is_not_cached_and_a_heavy_job_is_done(user):
    script = """
        git init -q; echo junk > .gitignore; git add .gitignore
        git -c user.name=t -c user.email=t@example.invalid commit -qm one
        branchrun spawn --kind shell --id greedy --repo . --setup "$1" true >&2
        find "$BRANCHRUN_HOME/tools" -name '*.tar' > cached
        branchrun spawn --kind shell --id heavy --repo . --setup 'fallocate -l 160000000 junk' 'touch work' >&2
    """

    on_small_disk(user, script, AT_ONCE)

    assert user.result("greedy")["reason"] == "resources"
    assert (user.project / "cached").read_text() == ""
    assert (user.result("heavy")["status"], user.result("heavy")["files_changed"]) == ("done", ["work"])


@whole
def test_a_job_publishes_its_patch_on_a_disk_that_something_else_has_filled(user):
    script = """
        branchrun spawn --kind shell --id neighbour --async "sleep 0.5; $1" >&2
        job="$BRANCHRUN_HOME/run/neighbour"
        until [ -s "$job/spool/stdout.log" ]; do sleep 0.02; done
        cat /dev/zero > "$BRANCHRUN_HOME/download"; touch "$job/inputs/attachments/go"
        while [ -e "$job" ]; do sleep 0.02; done
    """

    on_small_disk(user, script, NEIGHBOUR)

    assert (user.result("neighbour")["status"], user.result("neighbour")["lines_added"]) == ("done", 100000)


@whole
@pytest.mark.skipif(os.getuid() != 0, reason="needs to mount")
def test_the_job_that_takes_all_inodes_fails_with_its_work_kept(user):
    script = """
        mount -o remount,nr_inodes=4000 "$BRANCHRUN_HOME"
        branchrun spawn --kind shell --id greedy --async 'touch early; cd; seq 5000 | xargs touch; sleep 600' >&2
        until git -C "$BRANCHRUN_HOME/state.git" cat-file -e job/greedy:result.json 2>/dev/null; do sleep 0.1; done
        branchrun wait greedy >&2
    """

    on_small_disk(user, script)

    assert "room for files (inodes): it took 3," in user.result("greedy")["summary"]
    assert user.result("greedy")["files_changed"] == ["early"]
