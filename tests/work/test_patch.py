"""The checkout, and the way from the workspace to `changes.patch`."""

import os
from pathlib import Path

import pytest

from runner.contract.job import Repo
from runner.git import git
from runner.work import patch, snapshot
from tests.work.bench import KEY, shell, site, wait_until, write

LINES = "".join(f"line {number}\n" for number in range(30))


def test_every_kind_of_change_comes_back_committed_or_not(either):
    repo = either.repo(
        {
            "edit.txt": "old\n",
            "gone.txt": "gone\n",
            "old-name.txt": LINES,
            "run.sh": "true\n",
            "logo.bin": b"\0\1\2",
            "folder/file": "x\n",
            "was-a-file": "y\n",
            "tracked.log": "a\n",
            ".gitignore": "*.log\n",
        }
    )
    script = r"""set -e
        echo new > edit.txt; git checkout -qb mine; git commit -qam 'Agent commit'
        rm gone.txt; mv old-name.txt new-name.txt; chmod +x run.sh; printf '\0\3\4' > logo.bin
        mkdir elsewhere; echo z > elsewhere/file; rm -r folder; ln -s elsewhere folder
        rm was-a-file; mkdir was-a-file; echo inner > was-a-file/inner
        echo b >> tracked.log; echo c > ignored.log; : > empty; printf 'caf\xe9\r\n' > 'naïve name.txt'
        git init -q nested; echo n > nested/file; ln -s /etc/passwd link
    """
    run = either.run(script, repo=repo)

    assert run.result.status == "done", run.files["stderr.log"]
    clone = either.applied(repo, run.files["changes.patch"])
    workspace = run.assignment.folder / "workspace"
    assert (
        shell(clone, f"diff -r --no-dereference -x .git . {workspace} || true") == f"Only in {workspace}: ignored.log\n"
    )
    assert os.access(clone / "run.sh", os.X_OK)
    assert b"rename from old-name.txt" in run.files["changes.patch"]
    assert {"old-name.txt", "new-name.txt", "naïve name.txt", "nested/file"} < set(run.result.files_changed)
    assert (workspace / "nested/.git").is_dir()


def test_a_job_without_a_repo_has_an_empty_one(either):
    run = either.run("git status --short && printf 'a\\nb\\n' > notes.md && git add . && git commit -qm Notes")

    assert (run.result.status, run.result.files_changed, run.result.lines_added) == ("done", ("notes.md",), 2)
    assert b"new file mode" in run.files["changes.patch"]


def test_uncommitted_work_is_a_commit_and_stays_out_of_the_patch(either):
    repo = either.repo({"a.txt": "one\n"})
    shell(repo.path, "echo two >> a.txt; git commit -qam 'Second commit'")
    repo = repo.model_copy(update={"base": shell(repo.path, "git rev-parse HEAD").strip()})
    unpushed = shell(repo.path, "echo three >> a.txt; echo new > b.txt; git add -N .; git diff").encode()
    script = "git show --format= --name-only; git log --format=%s; git branch --show-current; echo four >> a.txt"
    run = either.run(script, {"input.patch": unpushed}, repo=repo)

    subjects = ["Uncommitted work", "Second commit", "First commit"]
    assert run.result.output.splitlines() == ["a.txt", "b.txt", *subjects, "trunk"]
    assert (run.result.files_changed, run.result.lines_added) == (("a.txt",), 1)
    clone = either.applied(repo, unpushed, run.files["changes.patch"])
    assert (clone / "a.txt").read_text() == "one\ntwo\nthree\nfour\n"


def test_a_repo_without_a_base_arrives_as_a_patch(bench):
    everything = bench.run("echo one > a.txt").files["changes.patch"]
    run = bench.run("git ls-files; echo two >> a.txt", {"input.patch": everything}, repo=Repo())

    assert (run.result.output.strip(), run.result.lines_added) == ("a.txt", 1)


def test_the_users_clone_is_left_as_it_was(either):
    repo = either.repo({"a.txt": "one\n"})
    write(Path(repo.path), {".git/hooks/post-checkout": f"#!/bin/sh\ntouch {either.folder}/hook-ran\n"})

    def state():
        files = (path for path in Path(repo.path).rglob("*") if path.is_file())
        return {path: (path.read_bytes(), path.stat().st_mtime_ns, path.stat().st_nlink) for path in files}

    before = state()
    either.output("chmod -R u+w .git; find .git/objects -type f -exec cp a.txt {} ';'; rm a.txt", repo=repo)

    assert state() == before
    assert not (either.folder / "hook-ran").exists()


def test_making_the_patch_runs_nothing_that_the_agent_configured(boxed):
    repo = boxed.repo({"a.txt": "one\n"})
    script = f"""set -e
        trap_in() {{
            printf '#!/bin/sh\\ntouch {boxed.folder}/sprung; cat\\n' > .git/trap; chmod +x .git/trap
            mkdir -p .git/hooks; cp .git/trap .git/hooks/post-index-change
            for key in core.fsmonitor filter.x.clean diff.x.textconv diff.external; do
                git config $key 'touch {boxed.folder}/sprung; cat'
            done
            echo '* filter=x diff=x' > .gitattributes; echo two >> a.txt
        }}
        git init -q nested; (cd nested; git commit -q --allow-empty -m x; trap_in); trap_in
        mkdir pipes; mkfifo pipes/.gitignore pipes/.gitattributes pipes/other; echo x > pipes/file
        mkdir locked; echo x > locked/file; chmod 0 locked/file locked
    """
    run = boxed.run(script, repo=repo)

    assert not (boxed.folder / "sprung").exists()
    assert {"a.txt", "nested/a.txt", "pipes/file", "locked/file"} < set(run.result.files_changed)


def test_changes_of_setup_and_verify_stay_out(either):
    repo = either.repo({"lock.txt": LINES, "code.txt": "bad\n", "stamp": "0\n"})
    run = either.run(
        "cat dep/lib; echo mine >> lock.txt; [ -e report ] && echo good > code.txt; true",
        repo=repo,
        setup="mkdir dep; echo installed > dep/lib; (echo setup; cat lock.txt) > new; mv new lock.txt",
        verify="echo x >> report; echo 1 > stamp; grep good code.txt",
        fix_rounds=1,
    )

    assert (run.result.status, run.result.output.strip()) == ("done", "installed")
    assert run.result.files_changed == ("code.txt", "lock.txt")
    assert (either.applied(repo, run.files["changes.patch"]) / "lock.txt").read_text() == LINES + "mine\nmine\n"


def test_an_edit_of_what_setup_made_is_kept_with_a_note(bench):
    result = bench.run("echo b >> made", setup="echo a > made; echo a > other").result

    assert (result.files_changed, result.lines_added) == (("made",), 2)
    assert any("setup or verify did to made" in note for note in result.notes)


def test_earlier_steps_are_merged_and_carried_on(bench):
    repo = bench.repo({"a.txt": LINES, "old.txt": "x\n"})
    first = {"earlier/01.patch": bench.run("rm old.txt; echo new > new.txt", repo=repo).files["changes.patch"]}
    left = bench.run("sed -i.bak 's/line 10/left/' a.txt; rm a.txt.bak", first, repo=repo).files["changes.patch"]
    right = bench.run("sed -i.bak 's/line 12/right/' a.txt; rm a.txt.bak", first, repo=repo).files["changes.patch"]
    run = bench.run("echo last > last.txt", {"earlier/01.patch": left, "earlier/02.patch": right}, repo=repo)

    assert run.result.files_changed == ("a.txt", "last.txt", "new.txt", "old.txt")
    assert "left\nline 11\nright\n" in (bench.applied(repo, run.files["changes.patch"]) / "a.txt").read_text()


def test_earlier_steps_that_conflict_fail_the_checkout(bench):
    repo = bench.repo({"a.txt": "one\n"})
    files = {f"earlier/0{n}.patch": bench.run(f"echo {n} > a.txt", repo=repo).files["changes.patch"] for n in (1, 2)}
    result = bench.run("echo started", files, repo=repo).result

    assert (result.reason, result.output, result.usage.budget_tokens) == ("checkout", "", 0)
    assert "earlier/02.patch" in result.summary and "a.txt" in result.summary


def test_the_patch_applies_three_way_after_the_base_has_moved(bench):
    repo = bench.repo({"a.txt": LINES})
    changes = bench.run("sed -i.bak 's/line 10/agent/' a.txt; rm a.txt.bak", repo=repo).files["changes.patch"]
    shell(repo.path, "sed -i.bak 's/line 12/user/' a.txt; git commit -qam Moved")

    assert "agent\nline 11\nuser\n" in (bench.applied(repo, changes) / "a.txt").read_text()


def test_a_missing_commit_fails_the_checkout(bench):
    result = bench.run("true", repo=bench.repo({"a": "a"}).model_copy(update={"base": "1" * 40})).result

    assert result.reason == "checkout" and "111111111111 could not be fetched" in result.summary


def test_a_sha256_repo_works(bench):
    git("init", "--quiet", "--object-format=sha256", bench.folder / "project")
    repo = bench.repo({"a.txt": "one\n"})

    assert bench.run("git diff --exit-code && echo two >> a.txt", repo=repo).result.lines_added == 1


def test_a_cancel_ends_a_fetch_that_hangs(bench):
    released = []
    with site(lambda path: wait_until(lambda: released) or b"") as server:
        bench.environ["GITHUB_SERVER_URL"] = f"http://{server.address}"
        run = bench.start("true", repo=Repo(name="octo/app", base="1" * 40))
        try:
            wait_until(lambda: server.requests)
            run.assignment.stop.request("cancelled", "Cancelled.")
            assert run.future.result(timeout=30).reason == "cancelled"  # Git by itself would wait for a minute.
        finally:
            released.append(True)


@pytest.mark.parametrize(
    "leak",
    [
        "echo $VALUE > f",
        "printf '\\0%s' $VALUE > f",
        "echo $VALUE > $VALUE",
        "(printf %050d 0; echo $VALUE) | base64 > f",
    ],
)
def test_a_secret_withholds_only_its_file(bench, leak):
    bench.environ["VALUE"] = KEY
    run = bench.run(f"{leak}; echo fine > other", secrets=("VALUE",))

    assert (run.result.reason, run.result.files_changed, len(run.result.withheld)) == ("output", ("other",), 1)
    assert b"+fine" in run.files["changes.patch"] and "value of a secret" in run.result.summary
    assert KEY.encode() not in b"".join(run.files.values())


def test_a_lock_file_that_names_a_mirrors_alias_does_not_come_back(bench):
    result = bench.run("echo https://mirror.test/branchrun-hidden-1/a.whl | tee uv.lock > notes.txt").result

    assert (result.reason, result.files_changed, result.withheld) == ("output", ("notes.txt",), ("uv.lock",))


def test_a_value_that_the_base_holds_is_no_leak(bench):
    bench.environ |= {"NODE_ENV": "production", "VALUE": KEY}
    script = 'echo production | tee -a app.js production.js "$BRANCHRUN_OUTPUT/production.md"; echo $VALUE > leak'
    result = bench.run(script, repo=bench.repo({"app.js": "// production\n"}), secrets=("NODE_ENV", "VALUE")).result

    assert (result.files_changed, result.output_files) == (("app.js", "production.js"), ("production.md",))
    assert result.withheld == ("leak",)


def test_what_is_over_the_size_limit_is_left_out_by_name(bench):
    run = bench.run(f"echo small > small; head -c {snapshot.MAX_CHANGED_BYTES + 1} /dev/zero > huge")

    assert (run.result.files_changed, run.result.withheld) == (("small",), ("huge",))
    assert (run.result.reason, run.result.partial) == ("output", True) and "--partial" in run.result.summary


def test_a_fix_round_can_take_back_what_was_too_large(bench):
    huge = f"head -c {snapshot.MAX_CHANGED_BYTES + 1} /dev/zero"
    result = bench.run(
        f"if [ -e data ]; then echo 1; else {huge}; fi > new; mv new data", verify="ls data", fix_rounds=1
    ).result

    assert (result.status, result.files_changed, result.withheld, result.notes) == ("done", ("data",), (), ())


@pytest.mark.whole
def test_moved_content_does_not_count_against_the_limits(bench, monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_CHANGED_FILES", 2)
    repo = bench.repo({f"old/{number}": os.urandom(9_000_000) for number in range(3)} | {"tool": bytes(21_000_000)})
    moved = bench.run("git mv old new; chmod +x tool; echo note > note", repo=repo)
    copied = bench.run("cp -r old new", repo=repo).result

    assert (moved.result.status, len(moved.files["changes.patch"]) < 2000) == ("done", True)
    assert (
        shell(bench.applied(repo, moved.files["changes.patch"]), f"diff -r new {repo.path}/old && ls")
        == "new\nnote\ntool\n"
    )
    assert (copied.reason, len(copied.withheld)) == ("output", 1)


def test_a_patch_over_its_limit_loses_its_largest_files(bench, monkeypatch):
    monkeypatch.setattr(patch, "MAX_PATCH_BYTES", 5000)
    result = bench.run("rm large; echo x > small", repo=bench.repo({"large": LINES * 100})).result

    assert (result.reason, result.files_changed, result.withheld) == ("output", ("small",), ("large",))


@pytest.mark.parametrize(
    "keep",
    [
        "git add -f",
        "git update-index --split-index; git add -f",
        "commit() { git add -f $1; git commit -qm x; }; commit",
    ],
)
def test_an_ignored_file_comes_back_once_it_is_staged_or_committed(either, keep):
    repo = either.repo({".gitignore": "lib/\n"})
    result = either.run(f"mkdir lib; echo 1 > lib/kept.py; echo 2 > lib/junk; {keep} lib/kept.py", repo=repo).result

    assert (result.status, result.files_changed) == ("done", ("lib/kept.py",))


def test_a_tracked_file_that_matches_an_ignore_rule_survives_a_move(bench):
    repo = bench.repo({".gitignore": "*.log\n", "d/a.log": "kept\n"})

    assert bench.run("mv d e; echo junk > a.log", repo=repo).result.files_changed == ("d/a.log", "e/a.log")


def test_what_setup_made_comes_back_once_the_agent_stages_it_unless_it_is_an_installation(bench):
    locked = bench.run("git add x.lock", setup="echo 1 > x.lock; touch other").result
    swept = bench.run("touch fix; git add -A", setup="mkdir deps; cd deps; touch $(seq 101)").result

    assert (locked.files_changed, swept.files_changed) == (("x.lock",), ("fix",))


def test_commits_on_a_branch_that_the_agent_left_come_back_or_are_named(either):
    repo = either.repo({"a": "a"})
    script = "git switch -qc fix/it; touch fix; git add fix; git commit -qm Fix; git switch -q trunk"
    only, tried = (either.run(one, repo=repo).result for one in (script, f"{script}; echo b > a"))

    assert (only.files_changed, tried.files_changed) == (("fix",), ("a",))
    assert ["commits on fix/it" in " ".join(result.notes) for result in (only, tried)] == [False, True]


def test_an_index_cannot_name_a_file_outside_the_workspace(boxed):
    write(boxed.home, {"diary": "private"})
    script = f"""ln -s {boxed.home} out; echo out > .gitignore
        git update-index --add --cacheinfo 100644,$(git hash-object -w .gitignore),out/diary"""

    assert boxed.run(script).result.files_changed == (".gitignore",)


def test_a_crowded_folder_does_not_push_the_real_work_out(bench, monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_CHANGED_FILES", 20)
    result = bench.run("mkdir deps src; cd deps; touch $(seq 150); seq 100 > ../src/main.c").result

    assert len(result.files_changed) == 20 and "src/main.c" in result.files_changed
    assert "and 126 more" in result.notes[-1]
