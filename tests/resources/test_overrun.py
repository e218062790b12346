"""Jobs that take real memory and processes, on a machine that is made to look small."""

import os
import re
import secrets
import stat
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import pytest

from runner.work.resources import machine
from runner.work.resources.rule import Gauge
from tests.rig.layout import ROOT
from tests.rig.tools import tool
from tests.work.bench import running, wait_until

pytestmark = pytest.mark.slow
MB = 10**6
WAIT = 'echo ready; until [ -e "$BRANCHRUN_INPUT/go" ]; do sleep 0.02; done'


def let_go(run):
    (run.assignment.folder / "inputs/attachments/go").touch()


def holder(word, megabytes=0, threads=0):
    """A command that holds these until it is killed."""
    code = (
        f"import signal, threading, time; signal.signal(15, signal.SIG_IGN); held = b'x' * {megabytes * MB};"
        f"[threading.Thread(target=time.sleep, args=(600,)).start() for _ in range({threads})];"
        "print('holding', flush=True); time.sleep(600)"
    )
    return f'{tool("python3")} -I -S -c "{code}" {word}'


def resident(process):
    return process.memory_info().rss


def shrink(monkeypatch, resource, total, measure):
    """Give the machine this much, of which only the processes with the returned word take any."""
    word = secrets.token_hex(8)

    def gauge(**_):
        used = 0
        for process in running(word):
            with suppress(psutil.Error):
                used += measure(process)
        return Gauge(resource, total - used, total)

    monkeypatch.setattr(machine, resource, gauge)
    return word


@pytest.mark.parametrize(
    ("resource", "total", "measure", "modest", "greedy", "named"),
    [
        ("memory", 400 * MB, resident, {"megabytes": 100}, {"megabytes": 260}, r"memory: it took 2\d\d MB"),
        ("processes", 200, psutil.Process.num_threads, {"threads": 60}, {"threads": 130}, r"threads: it took 1\d\d,"),
    ],
    ids=["memory", "processes"],
)
def test_the_job_that_took_the_most_is_stopped(either, monkeypatch, resource, total, measure, modest, greedy, named):
    if resource == "processes" and sys.platform != "linux":
        pytest.skip("only Linux counts threads")
    word = shrink(monkeypatch, resource, total, measure)
    neighbour = either.start(f"{holder(word, **modest)} & {WAIT}; echo whole > work.txt")
    neighbour.wait_for("holding")

    failed = either.run(f"echo kept > early.txt; {holder(word, **greedy)} & sleep 600").result
    let_go(neighbour)

    assert (failed.reason, failed.files_changed, failed.resumable) == ("resources", ("early.txt",), True)
    assert re.search(named, failed.summary) and "its bound was" in failed.summary
    assert (neighbour.result.status, neighbour.result.files_changed) == ("done", ("work.txt",))
    assert not running(word)


@pytest.mark.parametrize("place", ["/tmp", "/dev/shm"])
def test_a_sandboxs_folders_in_memory_have_a_size(boxed, monkeypatch, place):
    monkeypatch.setattr(machine, "memory", lambda: Gauge("memory", 80 * MB, 80 * MB))

    result = boxed.run(f"head -c 100000000 /dev/zero > {place}/junk").result

    assert result.reason == "resources" and "it took 40 MB, and its bound was 40 MB" in result.summary


def test_what_a_job_keeps_in_tmp_counts_as_its_memory(boxed, monkeypatch):
    monkeypatch.setattr(machine, "memory", lambda: Gauge("memory", 140 * MB, 400 * MB))
    run = boxed.start(f"head -c 100000000 /dev/zero > /tmp/junk; {WAIT}")
    run.wait_for("ready")

    monkeypatch.setattr(machine, "memory", lambda: Gauge("memory", 10 * MB, 400 * MB))

    assert re.search(r"memory: it took 1\d\d MB", run.result.summary)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_the_kernel_would_end_a_job_before_its_runner(either):
    with open("/proc/self/oom_score_adj") as own:
        assert int(either.output("sleep 0.1; cat /proc/$$/oom_score_adj")) == min(int(own.read()) + 500, 1000)


def test_when_something_else_has_taken_the_most_a_job_answers_only_for_what_it_adds(boxed, monkeypatch):
    monkeypatch.setattr(machine, "processes", lambda: Gauge("processes", 400, 400))
    word, looks = secrets.token_hex(8), []
    run = boxed.start(f"{holder(word, threads=40)} & {WAIT}; {holder(word, threads=40)}")
    run.wait_for("holding")

    monkeypatch.setattr(machine, "processes", lambda: looks.append(1) or Gauge("processes", 10, 400))
    wait_until(lambda: len(looks) > 5 or run.future.done())
    assert not run.future.done()
    let_go(run)

    assert int(re.search(r"it took (\d+)", run.result.summary)[1]) > 55


def test_a_job_that_the_kernel_has_ended_for_want_of_memory_is_told_so(boxed, monkeypatch):
    run = boxed.start(f"{WAIT}; kill -KILL $$")
    run.wait_for("ready")

    kills = machine.memory_kills()
    monkeypatch.setattr(machine, "memory_kills", lambda: kills + 1)
    let_go(run)

    assert run.result.reason == "resources" and "ran out of memory" in run.result.summary


def starve(monkeypatch, run, log, then):
    """Have something else take all processes while the job fails for it, and give them back."""
    run.wait_for("ready", log)
    with monkeypatch.context() as patch:
        looks = []
        patch.setattr(machine, "processes", lambda: looks.append(1) or Gauge("processes", 0, 4000))
        wait_until(lambda: looks)
    then()


def test_a_set_up_that_was_starved_and_went_on_runs_again(bare, monkeypatch):
    once, go = bare.folder / "once", bare.folder / "go"
    starved = f"echo ready; until [ -e {go} ]; do sleep 0.02; done"
    run = bare.start("cat ~/got", setup=f"if mkdir {once}; then {starved}; else echo whole > ~/got; fi")

    starve(monkeypatch, run, "stderr.log", go.touch)

    assert run.result.output == "whole\n"


@pytest.mark.parametrize(("step", "patched"), [("setup", "!"), ("verify", "!"), ("verify", "")])
def test_a_set_up_or_check_that_was_starved_runs_again(bare, monkeypatch, step, patched):
    once, go = bare.folder / "once", bare.folder / "go"
    script = (
        f"if [ {patched} -e work ] && mkdir {once}; then echo ready; until [ -e {go} ]; do sleep 0.02; done; false; fi"
    )
    run = bare.start(f"echo ran >> {bare.folder}/agent; touch work", **{"verify": "true", step: script})

    starve(monkeypatch, run, "stderr.log", go.touch)

    assert (run.result.status, run.result.verdict) == ("done", "still_passes")
    assert (bare.folder / "agent").read_text() == "ran\n"


def test_an_agent_that_was_starved_is_neither_blamed_nor_started_again(bench, monkeypatch):
    run = bench.start(f"echo ran >> work; {WAIT}; exit 1")

    starve(monkeypatch, run, "stdout.log", lambda: let_go(run))

    assert (run.result.reason, run.result.lines_added, run.result.resumable) == ("resources", 1, True)
    assert run.result.summary.startswith("The machine ran out of processes")


def test_a_cancel_after_a_shortage_is_a_cancel(bare, monkeypatch):
    run = bare.start("true", setup="echo ready; sleep 600")

    starve(monkeypatch, run, "stderr.log", lambda: run.assignment.stop.request("cancelled", "Cancelled."))

    assert run.result.reason == "cancelled"


@pytest.mark.parametrize(
    ("script", "verify", "reason"),
    [("true", None, "resources"), ("true", "true", None), ("touch $BRANCHRUN_OUTPUT/a", "true", "resources")],
)
def test_work_that_met_a_shortage_is_done_only_if_a_check_says_so(boxed, monkeypatch, script, verify, reason):
    run = boxed.start(f"touch work; {WAIT}; {script}", verify=verify)

    starve(monkeypatch, run, "stdout.log", lambda: let_go(run))

    assert (run.result.reason, run.result.files_changed) == (reason, ("work",))
    assert "ran out of" in " ".join([run.result.summary, *run.result.notes])


@pytest.mark.parametrize(
    ("meanwhile", "reason"),
    [("echo half > work", "resources"), ("echo > /dev/full", "resources"), ("true", None)],
)
def test_a_full_disk_fails_only_the_job_that_wrote_meanwhile(boxed, monkeypatch, meanwhile, reason):
    script = f'{WAIT}; {meanwhile}; echo met; until [ -e "$BRANCHRUN_INPUT/on" ]; do sleep 0.02; done; touch later'
    run = boxed.start(f"sleep 0.5; {script}")
    run.wait_for("ready")

    for free, sign in ((0, "go"), (10**11, "on")):
        looks, gauges = [], [Gauge("disk", free, 10**12)]
        monkeypatch.setattr(machine, "disk", lambda _, looks=looks, gauges=gauges: looks.append(1) or gauges)
        wait_until(lambda looks=looks: len(looks) > 1)
        (run.assignment.folder / "inputs/attachments" / sign).touch()
        run.wait_for("met")

    assert (run.result.reason, run.result.resumable) == (reason, bool(reason))
    assert "later" in run.result.files_changed


def test_a_complaint_with_no_shortage_is_the_jobs_own_business(boxed):
    assert boxed.run("echo > /dev/full; true").result.status == "done"


def test_a_bug_that_takes_all_memory_can_be_fixed(boxed, monkeypatch):
    word = shrink(monkeypatch, "memory", 200 * MB, resident)
    repo = boxed.repo({"lib.sh": holder(word, megabytes=185)})

    result = boxed.run("echo true > lib.sh", verify="bash lib.sh", repo=repo).result

    assert (result.status, result.verdict) == ("done", "still_passes")
    assert [run.outcome for run in result.verification.runs] == ["overran", "passed"]


@pytest.mark.whole
def test_a_large_job_that_was_excused_shields_no_smaller_one(boxed, monkeypatch):
    monkeypatch.setattr(machine, "processes", lambda: Gauge("processes", 400, 400))
    word, looks = secrets.token_hex(8), []
    large = boxed.start(f"{holder(word, threads=80)} & {WAIT}")
    small = boxed.start(f"{WAIT}; {holder(word, threads=48)}")
    large.wait_for("holding"), small.wait_for("ready")
    monkeypatch.setattr(machine, "processes", lambda: looks.append(1) or Gauge("processes", 20, 400))
    wait_until(lambda: len(looks) > 20)

    let_go(small)

    assert small.result.reason == "resources"
    let_go(large)
    assert large.result.status == "done"


def test_a_failed_look_at_the_machine_does_not_cost_the_timeout(bare, monkeypatch):
    monkeypatch.setattr("runner.work.resources.guard.Guard.tick", lambda _: os.listdir("/nowhere"))

    assert bare.run("sleep 600", timeout=1).result.reason == "timeout"


AS_ANOTHER_USER = """
import os, resource, sys
from pathlib import Path
from tests.work.bench import Bench
bench = Bench(Path(sys.argv[1]), sys.argv[2])
os.chown(bench.folder, 54321, 54321)
os.chdir(bench.folder)
resource.setrlimit(resource.RLIMIT_NPROC, (200, 200))
os.setgid(54321), os.setuid(54321)
neighbour = bench.start("echo ready; seq 9 > work; read -t 1 <> <(:); true", verify="seq 50 | xargs -n1 true")
neighbour.wait_for("ready")
greedy = bench.start("touch early; for n in $(seq 300); do sleep 600 & done; wait")
for run in (greedy, neighbour):
    print(run.result.reason, run.result.files_changed, run.result.verdict, run.result.summary)
"""


def showing_python():
    """A command's start by which any user reaches this Python, even in root's home, and nothing else in there."""
    prefix = Path(sys.base_prefix)
    closed = [folder for folder in prefix.parents if not folder.stat().st_mode & stat.S_IXOTH]
    folders = [word for folder in reversed(prefix.parents) for word in ("--dir", folder)]
    mounts = ["--tmpfs", closed[-1], *folders, "--ro-bind", prefix, prefix] if closed else []
    return [tool("bwrap"), "--die-with-parent", "--dev-bind", "/", "/", "--cap-add", "ALL", *mounts]


@pytest.mark.whole
@pytest.mark.skipif(os.getuid() != 0, reason="needs a user id that nothing else runs under")
def test_a_job_that_takes_all_of_a_users_processes_fails_alone(either):
    with TemporaryDirectory() as folder:
        command = [*showing_python(), sys.executable, "-c", AS_ANOTHER_USER, folder, either.sandbox]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    greedy, neighbour = done.stdout.splitlines() or (done.stderr, "")
    assert re.match(r"resources \('early',\) None .* processes and threads: it took 1\d\d,", greedy)
    assert neighbour.startswith("None ('work',) still_passes")
