"""The set-up cache. A loopback registry counts how often a set-up really runs."""

import os
import socket
import threading
import time

import pytest

from runner.work.environment.cache import MAX_SECONDS, Cache
from runner.work.environment.trace import Trace
from tests.work.bench import shell, site

FILES = {"deps.lock": "one\n", "old.txt": "", "src/app.py": "bug\n", "src/more.py": "", ".gitignore": "lib/\n"}
SECRET = "made-up-value-7c1e55d2"


@pytest.fixture
def registry():
    with site() as server:
        yield server


@pytest.fixture
def job(boxed, registry):
    """Runs a job whose set-up downloads once, and then does `more`."""
    first = boxed.repo(FILES)

    def run(script="true", more="true", start=boxed.run, **options):
        setup = f"mkdir lib && curl -s {registry.address} > lib/got && cp deps.lock lib && {more}"
        repo = first.model_copy(update={"base": shell(first.path, "git rev-parse HEAD").strip()})
        return start(script, **{"repo": repo, "setup": setup, "hosts": (registry.address,), **options})

    run.commit = lambda script: shell(first.path, f"{script}; git add -A; git commit -qm Next")
    return run


def test_a_warm_setup_leaves_what_a_cold_one_does(job, registry):
    more = "[ -e no ] && exit 1; rm no || rm old.txt; echo x >> src/more.py"
    more += "; ln -s got lib/link; mkdir -m 700 ~/own; export PATH=$PWD/lib:$PATH A=b"
    look = 'git status --short; cat lib/link; stat -c %a ~/own; echo "$A ${PATH#*:}" | cut -d: -f1; echo no > lib/got'

    cold, warm = job(look, more), job(look, more)

    assert cold.result.output == warm.result.output == " D old.txt\n M src/more.py\nhello700\nb /job/workspace/lib\n"
    assert len(registry.requests) == 1 and "The set-up came from the cache" in warm.said
    assert warm.result.files_changed == ()


def test_it_runs_again_only_when_what_it_reads_has_changed(job, registry):
    job()
    job.commit("echo fixed > src/app.py; touch src/new.py")
    job()
    assert len(registry.requests) == 1

    job.commit("echo two > deps.lock")

    assert job("cat lib/deps.lock").result.output == "two\n"
    assert len(registry.requests) == 2


@pytest.mark.parametrize(
    ("more", "check", "downloads"),
    [
        ("true", "grep fixed src/app.py", 1),
        ("cp -r src lib", "grep fixed lib/src/app.py", 2),
        ("ls src > lib/names", "grep new lib/names", 2),
        ("{ test ! -e src/new.py || touch lib/seen; }", "test -e lib/seen", 2),
        ("git diff HEAD > lib/diff", "grep fixed lib/diff", 2),
    ],
)
def test_the_check_never_gets_a_stale_setup(job, registry, more, check, downloads):
    run = job("echo fixed > src/app.py; touch src/new.py", more, verify=check)

    assert (run.result.verdict, len(registry.requests)) == ("proven", downloads), run.result


def test_a_tree_that_an_agent_has_touched_writes_no_cache(job, registry):
    patch = job("echo two > deps.lock", verify="grep two lib/deps.lock").files["changes.patch"]
    job(files={"earlier/01.patch": patch})
    job.commit("echo two > deps.lock")

    job()

    assert len(registry.requests) == 4


def test_a_retry_sets_up_anew_and_later_jobs_get_that(job, registry):
    more = "date +%N > lib/at"

    first, again, later = (job("cat lib/at", more, **own).result.output for own in ({}, {"retry_of": "a"}, {}))

    assert first != again == later


def test_eight_jobs_at_once_install_once(job, boxed, registry):
    runs = [job(f"echo {n} > src/app.py", start=boxed.start, verify="test -s lib/got") for n in range(8)]

    assert [run.result.verdict for run in runs] == ["still_passes"] * 8
    assert len(registry.requests) == 1


@pytest.mark.parametrize(
    ("more", "first", "second"),
    [
        ("exit 1", {}, {}),
        ("cat missing | sh", {}, {}),
        ("cp missing lib && touch lib/done\nexport A=1", {}, {}),
        ("true", {"env": {"A": "1"}}, {"env": {"A": "2"}}),
        ("echo $BRANCHRUN_JOB_ID", {}, {}),
        ("env | grep JOB_ID > lib/id", {}, {}),
        ("cat ../inputs/attachments/a", *[{"files": {"attachments/a": b"a"}}] * 2),
        ("git commit -qm Mine --allow-empty", {}, {}),
        ("echo $TOKEN > ~/.npmrc", *[{"secrets": ("TOKEN",)}] * 2),
        ("export URL=https://me:$TOKEN@x", *[{"secrets": ("TOKEN",)}] * 2),
    ],
)
def test_what_is_not_to_be_shared_is_run_each_time(job, boxed, registry, more, first, second):
    boxed.environ["TOKEN"] = SECRET

    job(more=more, **first)
    job(more=more, **second)

    assert len(registry.requests) == 2
    assert not any(SECRET.encode() in path.read_bytes() for path in (boxed.folder / "tools").rglob("*.*"))


def test_a_setup_that_talks_to_a_database_is_run_each_time(job, registry):
    with socket.create_server(("127.0.0.1", 0)) as database:
        port = database.getsockname()[1]
        threading.Thread(target=lambda: [database.accept()[0].sendall(b"hi\n") for _ in "12"], daemon=True).start()
        for _ in range(2):
            job(more=f"head -1 </dev/tcp/127.0.0.1/{port}", hosts=(registry.address, f"127.0.0.1:{port}"))

    assert len(registry.requests) == 2


@pytest.mark.parametrize(
    ("change", "holds"),
    [
        ({"src/a.py": "100644 b"}, True),
        ({"docs/new/b.md": "100644 b"}, True),
        ({"src/a.py": None}, True),
        ({"web/package.json": "100644 b"}, False),
        ({"web/.npmrc": "100644 b"}, False),
        ({".python-version": "100644 b"}, False),
        ({"docs/requirements.txt": "100644 b"}, False),
        ({"docs/link": "120000 b"}, False),
        ({"gen/out/x": "100644 b"}, False),
        ({"gen/keep": None, "gen": "120000 b"}, False),
        ({"listed/deep/only": None}, False),
    ],
)
def test_which_changes_count(change, holds):
    files = dict.fromkeys(("src/a.py", "docs/a.md", "web/package.json", "gen/keep", "listed/deep/only"), "100644 a")
    trace = Trace(files, "", ["workspace/web/package.json", "workspace/listed"], ["workspace/gen/out"], [])
    other = {path: entry for path, entry in (files | change).items() if entry}

    assert trace.holds_for(other, "", lambda name, read: False) == holds


def test_the_cache_is_bounded_and_gc_trims_it(user):
    cache = Cache.among(user.home / "tools")
    for name, age in {"stale": MAX_SECONDS + 60, "older": 60, "newer": 0}.items():
        for path in (
            user.write(cache.folder / f"k.{name}.tar", "x" * 10),
            user.write(cache.folder / f"k.{name}.json", ""),
        ):
            os.utime(path, (time.time() - age,) * 2)

    def left():
        return sorted({path.name.split(".")[1] for path in cache.folder.iterdir()})

    assert "cached set-ups" in user.run("gc", "--dry-run").stderr and "stale" in left()
    assert "cached set-ups" in user.run("gc").stderr and left() == ["newer", "older"]
    assert cache.trim(15) == 10 and left() == ["newer"]
