"""The way of a job, with its failures."""

import json
import pickle
import secrets
import subprocess
import sys

import pytest

from runner.contract.job import Repo
from runner.contract.result import Result, Usage
from runner.work import harvest, scratch
from runner.work.salvage import salvage
from runner.work.spool import Spool
from tests.rig.github import FakeGitHub
from tests.rig.layout import ROOT
from tests.rig.model import ScriptedModel, forever, say
from tests.rig.model import run as shell_call
from tests.rig.tools import clean_path
from tests.work.bench import KEY, TOKEN, running, site, wait_until

WORK = 'echo half > work.txt; echo draft > "$BRANCHRUN_OUTPUT/draft.md"; echo ready'


def test_a_shell_job(either):
    run = either.run('cat "$BRANCHRUN_INPUT/a/b.txt"; echo careful >&2', {"attachments/a/b.txt": b"hello\n"})
    result = run.result

    assert (result.status, result.summary, result.output.strip(), result.exit_code) == ("done", "hello", "hello", 0)
    assert run.files == {"stdout.log": b"hello\n", "stderr.log": b"careful\n", "result.json": result.to_bytes()}
    assert (run.spool.result(), result.usage) == (result, Usage.nothing())
    assert run.said == [step.text for step in result.timeline] == ["Running bash"]


def test_progress_shows_while_the_job_runs(bench):
    run = bench.start("echo ready; sleep 600")
    run.wait_for("ready")
    wait_until(run.spool.progress)

    assert set(run.spool.files()) == {"stdout.log", "stderr.log", "progress.json"}
    assert run.spool.progress().timeline[0].text == "Running bash"
    run.assignment.stop.request("cancelled", "Cancelled.")
    assert "progress.json" not in run.files


@pytest.mark.parametrize("reason", ["timeout", "cancelled", "agent"])
def test_the_work_is_kept_however_the_job_ends(either, reason):
    run = either.start(
        f"{WORK}; {'exit 9' if reason == 'agent' else 'sleep 600'}", timeout=2 if reason == "timeout" else 60
    )
    run.wait_for("ready")
    if reason == "cancelled":
        run.assignment.stop.request("cancelled", "Cancelled.")

    assert (run.result.reason, run.result.files_changed, run.result.output_files) == (
        reason,
        ("work.txt",),
        ("draft.md",),
    )
    assert b"+half" in run.files["changes.patch"] and run.files["output/draft.md"] == b"draft\n"


def test_a_cancel_during_verify_keeps_only_the_agents_work(bench):
    run = bench.start("touch mine", verify="test -e mine || exit 1; touch theirs; echo checking; sleep 600")
    run.wait_for("checking", "stderr.log")
    run.assignment.stop.request("cancelled", "Cancelled.")

    assert (run.result.reason, run.result.files_changed) == ("cancelled", ("mine",))


def test_the_work_of_a_killed_runner_is_salvaged(either):
    word = secrets.token_hex(8)
    job, folder = either.job(setup="touch installed"), either.folder / "job"
    program = (
        "import pickle, sys; from runner.stop import Stop; from runner.work.execute import Assignment, execute;"
        "execute(Assignment(*pickle.load(sys.stdin.buffer), Stop(), print))"
    )
    script = f"{WORK}; bash -c 'sleep 600; true' {word}"
    with subprocess.Popen([sys.executable, "-c", program], cwd=ROOT, stdin=subprocess.PIPE) as runner:
        runner.stdin.write(pickle.dumps((job, script, {}, folder, either.folder / "tools", either.environ)))
        runner.stdin.close()
        wait_until(lambda: running(word) and Spool(folder / "spool").log("stdout.log"))
        runner.kill()

    result = Result.of(job, "lost", "", **salvage(job, folder, either.environ))

    assert (result.files_changed, result.output_files) == (("work.txt",), ("draft.md",))
    assert {"changes.patch", "output/draft.md", "stdout.log"} < set(Spool(folder / "spool").files())
    wait_until(lambda: not running(word))


def test_a_failed_setup_spends_nothing(either):
    with site() as server:
        setup = f"touch junk; curl -sf --noproxy '' {server.address} || {{ echo no deps >&2; exit 4; }}"
        result = either.run("echo started", setup=setup, tokens=1000).result

    assert (result.reason, result.output, result.files_changed, result.usage) == ("setup", "", (), Usage.nothing())
    assert "code 4 (no deps)" in result.summary and f"refused {server.address}" in result.summary


def test_a_failed_verification_keeps_its_output_and_the_work(either):
    result = either.run("echo x >> tries", verify="wc -l < tries; echo broken >&2; exit 2", fix_rounds=2).result
    verification = result.verification

    assert (result.reason, result.lines_added) == ("verify", 3)
    assert (verification.passed, verification.exit_code, verification.fix_rounds) == (False, 2, 2)
    assert verification.output.split() == ["3", "broken"]


def test_a_fix_round_hands_the_output_back(bench):
    result = bench.run(
        "the task",
        binary="tee",
        args=("prompt",),
        invocation="prompt-stdin",
        verify="grep -q 'expected 4[2]' prompt || { echo expected $((6 * 7)); false; }",
        fix_rounds=3,
    ).result

    assert (result.status, result.verification.passed, result.verification.fix_rounds) == ("done", True, 1)
    assert result.output.startswith("the task")


def test_a_shell_never_runs_what_verify_printed(bench):
    result = bench.run("true", verify="echo touch ran; false", fix_rounds=1).result

    assert (result.reason, result.files_changed) == ("verify", ())


def test_missing_credentials_fail_before_anything_is_installed(bench):
    install = {"binary": "absent", "install": "echo installing"}
    for options, name in (({"secrets": ("DB_URL",)}, "DB_URL"), ({"providers": ("openai",)}, "OPENAI_API_KEY")):
        run = bench.run("task", **install, **options, tokens=1000)
        assert (run.result.reason, run.files["stderr.log"], run.result.usage) == ("auth", b"", Usage.nothing())
        assert name in run.result.summary


def test_outputs_come_back_but_no_link_secret_or_excess(either):
    (either.home / "diary").write_text("private")
    either.environ["VALUE"] = KEY
    run = either.run(
        f"""cd "$BRANCHRUN_OUTPUT"; mkdir -p a/b .git; echo report > a/b/report.md; touch .git/config; mkfifo pipe
        ln -s {either.home}/diary link; ln -s {either.home} folder-link; echo $VALUE | base64 > leak
        head -c {harvest.MAX_OUTPUT_BYTES + 1} /dev/zero > huge; chmod 0 a/b/report.md a""",
        secrets=("VALUE",),
    )

    assert {name: data for name, data in run.files.items() if "/" in name} == {"output/a/b/report.md": b"report\n"}
    names = (".git", "folder-link", "huge", "leak", "link", "pipe")
    assert sorted(run.result.withheld) == [f"output/{name}" for name in names]
    assert (run.result.reason, run.result.partial) == ("output", False)


def test_the_answers_json_fills_the_result(bench):
    answer = {"status": "failed", "summary": "No access.", "n": 1}
    result = bench.run(f"echo 'Sorry.'; echo '{json.dumps(answer)}'").result

    assert (result.reason, result.data) == ("agent", answer) and "No access." in result.summary


def test_an_answer_that_misses_the_schema_is_kept(bench):
    schema = {"properties": {"n": {"type": "integer"}}}
    bad, good = (bench.run(f"""echo '{{"n": {n}}}'""", output_schema=schema).result for n in ('"one"', 1))

    assert (bad.reason, bad.data, good.status) == ("output", {"n": "one"}, "done") and "$.n" in bad.summary


def test_a_folder_that_cannot_be_written_is_a_result_too(bench):
    (bench.folder / "jobs").write_text("")

    assert bench.run("true").result.reason == "lost"


def test_a_folder_is_removed_whatever_was_left_in_it(either):
    (either.home / "keep").touch()
    deep = "for _ in $(seq 30); do mkdir $(printf %0200d 0) && cd $(printf %0200d 0); done"
    run = either.run(f"ln -s {either.home} link; mkdir -p a/b; touch a/b/c; chmod 0 a/b a; {deep}; touch end")
    assert "a/b/c" in run.result.files_changed
    scratch.remove(run.assignment.folder)

    assert not run.assignment.folder.exists() and (either.home / "keep").exists()


@pytest.mark.gha
def test_a_private_repo_is_fetched_with_a_secret_that_the_agent_never_sees(boxed):
    with FakeGitHub(boxed.folder / "github") as github:
        remote = github.create_repo("octo/app")
        remote.commit({"a.txt": "from GitHub\n"})
        repo = Repo(name="octo/app", base=remote.git("rev-parse", "HEAD").strip(), secret="APP_TOKEN")
        boxed.environ["GITHUB_SERVER_URL"] = github.env()["GITHUB_SERVER_URL"]
        refused = boxed.run("true", repo=repo, substrate="gha").result
        boxed.environ["APP_TOKEN"] = github.token
        run = boxed.run("cat a.txt; env; cat .git/config", repo=repo, substrate="gha")

    assert refused.reason == "checkout" and "secrets set APP_TOKEN" in refused.summary
    assert run.result.output.startswith("from GitHub") and "***" not in run.result.output
    stored = (path.read_bytes() for path in run.assignment.folder.rglob("*") if path.is_file())
    assert github.token.encode() not in b"".join(stored)


@pytest.mark.slow
def test_a_real_agents_shell_finds_no_key_and_its_work_survives_the_budget(boxed):
    with ScriptedModel() as model:
        boxed.environ |= {**model.env("anthropic"), "PATH": clean_path("claude", "bwrap")}
        claude = {"agent": "claude", "binary": None, "invocation": "prompt-stdin"}
        model.script(shell_call("cat /proc/[0-9]*/environ | tr '\\0' '\\n' > seen"), say('{"summary": "Looked."}'))
        looked = boxed.run("Look around.", **claude, tokens=100_000)
        usage = model.usage
        model.script(forever(shell_call("echo more >> work.txt")))
        stopped = boxed.run("Work.", **claude, tokens=5_000).result

    seen = (looked.assignment.folder / "workspace/seen").read_text()
    assert "BRANCHRUN_JOB_ID" in seen and boxed.environ["ANTHROPIC_API_KEY"] not in seen and TOKEN not in seen
    result = looked.result
    assert (result.summary, result.agent, result.provider, result.usage_source) == (
        "Looked.",
        "claude",
        "anthropic",
        "gateway",
    )
    assert result.usage.budget_tokens == usage["budget_tokens"]
    assert (stopped.reason, stopped.files_changed) == ("budget", ("work.txt",))
