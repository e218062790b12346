"""Spawning: bad input, dry runs, settings, and the Python API."""

import json
import os
import re
import signal
import sys

import psutil
import pytest

from dispatcher import BadInput, StillPending
from dispatcher.spawn.request import SpawnOptions, SpawnRequest
from tests.rig.user import until

SHELL = ("--kind", "shell")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--kind", "codr", "x"), "did you mean `coder`"),
        (("--kind", "broken", "x"), "broken.yaml: `default_timeout`: `soon` is not a time"),
        ((*SHELL,), "is empty"),
        ((*SHELL, " \n"), "is empty"),
        ((*SHELL, "-"), "is empty"),
        ((*SHELL, "--task-file", "absent.md"), "absent.md: No such file"),
        ((*SHELL, "--task-file", "large.txt"), "over the limit of 5 MB"),
        ((*SHELL, "--task-file", "utf16.txt"), "Save it as UTF-8"),
        ((*SHELL, "--task-file", "utf16.txt", "x"), "in one way"),
        *[
            ((*SHELL, f"--id={name}", "x"), "no safe branch name")
            for name in ("../up", "a b", "-x", "a.lock", "a..b", "", "é", "a\n")
        ],
        ((*SHELL, "--substrate", "gha", "--timeout", 22000, "x"), "longer than a workflow run may last"),
        ((*SHELL, "--substrate", "cloud", "x"), "'local' or 'gha'"),
        ((*SHELL, "--timeout", 0, "x"), "greater than 0"),
        ((*SHELL, "--budget-usd", "nan", "x"), "`nan` is not an amount"),
        ((*SHELL, "--fix-rounds", 1, "x"), "needs --verify"),
        ((*SHELL, "--env", "HOME=b", "x"), "the box sets HOME itself"),
        ((*SHELL, "--env", "UNSET", "x"), "UNSET, which is not set"),
        ((*SHELL, "--env", "OPENAI_API_KEY", "x"), "never holds a model key"),
        ((*SHELL, "--allow", "http://db/", "x"), "HOST:PORT"),
        ((*SHELL, "--after", "nothing", "x"), "no readable job"),
        ((*SHELL, "--attach", "~$report.docx", "x"), "No such file"),
        (
            (*SHELL, "--env", "PRIVATE", "--attach", "a.env", "--include", "a.env", "x"),
            "attachments/a.env holds the value",
        ),
        (("--kind", "tagged", "x"), "not valid YAML"),
        (("--kind", "sneaky", "x"), "kinds trust"),
        ((*SHELL, "--workdir", ".", "x"), "already holds README.md"),
        ((*SHELL, "use sk-made-up-0123456789"), "holds the value of a key"),
        (("--kind", "writer", "--binary-override", "bash", "x"), "does not allow the binary bash"),
    ],
)
def test_bad_input_gets_one_message_and_no_job(user, arguments, message):
    user.write(user.config / "kinds/broken.yaml", "binary: cat\ndefault_timeout: soon\n")
    user.write(user.config / "kinds/tagged.yaml", "binary: !!python/name:os.system x\n")
    user.write("kinds/sneaky.yaml", "agent: codex\nbinary: /usr/local/bin/python3\n")
    user.write("a.env", f"PRIVATE={(value := 'made-up-4711-value')}")
    user.env["PRIVATE"] = value
    user.write("README.md", "mine")
    user.write("utf16.txt", "echo hi".encode("utf-16"))
    with user.write("large.txt", "").open("wb") as file:
        file.truncate(5_000_001)

    ran = user.run("spawn", *arguments, code=2, env={"OPENAI_API_KEY": "sk-made-up-0123456789"})

    assert message in ran.stderr
    assert (ran.stdout, len(ran.stderr.splitlines()), user.ledger()) == ("", 1, [])


def test_a_dry_run_spends_nothing_and_starts_nothing(user, state):
    state.secrets["OPENAI_API_KEY"] = "made-up-key"

    job = user.spawn("Say {{task_id}}", "--dry-run", "--model", "gpt-5", kind="codex")

    result = user.result(job)
    assert (result["status"], result["dry_run"], result["substrate"]) == ("done", True, "gha")
    assert result["would_invoke"][:2] == ["codex", "exec"]
    assert "Say {{task_id}}" in (user.home / "subagents" / job / "prompt.txt").read_text()
    assert not state.runs and user.entry(job)["state_repo"] is None
    assert user.entry(job)["reserved_on"] is None


def test_a_task_file_as_windows_saves_it_is_the_same_task(user):
    user.write("clean.json", '{"city":\n"Zürich"}\n')
    user.write("windows.JSON", '\ufeff{"city":\r\n"Zürich"}\r\n')

    jobs = user.run(
        "spawn", "--kind", "writer", "--dry-run", "--task-file", "clean.json", "--task-file", "windows.JSON"
    ).lines

    assert [(user.home / "subagents" / job / "task.json").read_bytes() for job in jobs] == [
        '{"city":\n"Zürich"}\n'.encode()
    ] * 2


def test_a_binary_override_keeps_the_kinds_policy(user):
    job = user.spawn("x", "--dry-run", "--binary-override", "/opt/pi", kind="writer")

    assert user.result(job)["would_invoke"][0] == "/opt/pi"
    assert json.loads((user.home / "subagents" / job / "job.json").read_text())["policy"]["name"] == "model-only"


def test_an_async_job_outlives_its_terminal_and_a_runner_py_of_the_projects(user):
    for name in ("runner.py", "dispatcher.py"):
        user.write(name, "raise SystemExit('the wrong module')")
    terminal = user.start("spawn", *SHELL, "--async", "--workdir", "out", "sleep 1; echo late", start_new_session=True)
    job = terminal.communicate()[0].strip()
    with pytest.raises(ProcessLookupError):  # Nothing is left for a closing terminal to hang up on.
        os.killpg(terminal.pid, signal.SIGHUP)

    until((user.project / "out/result.json").exists)

    assert (user.project / "out/stdout.log").read_text() == "late\n"
    until(lambda: (user.ledger()[-1]["id"], user.ledger()[-1]["status"]) == (job, "done"))


@pytest.mark.parametrize("boxed", [True, False])
def test_no_process_outlives_a_killed_runner(user, boxed):
    user.write(
        user.config / "kinds/bash.yaml",
        f"binary: bash\ninvocation: prompt-file\nsandbox: {'auto' if boxed else 'none'}\n",
    )
    job = user.spawn("echo half > work.txt; setsid sleep 600 & echo begun; sleep 600", "--async", kind="bash")
    until(lambda: "begun" in user.run("logs", job).stdout)
    runner = psutil.Process(json.loads((user.home / "subagents" / job / "claim.json").read_text())["pid"])
    tree = runner.children(recursive=True)

    runner.kill()
    user.run("wait", job, code=1)

    result = user.result(job)
    assert (result["reason"], result["files_changed"], result["usage"]["budget_tokens"]) == ("lost", ["work.txt"], None)
    assert user.run("logs", job).stdout == "begun\n"
    assert len(tree) >= 2
    until(lambda: all(not process.is_running() or process.status() == "zombie" for process in tree))


def test_a_rescuer_that_lacks_the_jobs_secret_withholds_its_work(user):
    private = {"PRIVATE": "made-up-4711-value"}
    job = user.spawn("echo $PRIVATE > leak.txt; echo begun; sleep 600", "--async", "--env", "PRIVATE", env=private)
    until(lambda: "begun" in user.run("logs", job).stdout)

    user.leave()
    user.run("wait", job, code=1)

    assert user.result(job)["withheld"] == ["changes.patch", "output/"]
    assert not [path for path in (user.home / "subagents" / job).iterdir() if private["PRIVATE"] in path.read_text()]


def test_list_filters_and_prefixes(user):
    for name, kind, group in (("ab1", "writer", "g"), ("ab2", "shell", "g"), ("ab", "shell", "h")):
        user.spawn("x", "--id", name, "--group", group, "--dry-run", kind=kind)
    user.spawn("x", "--id", "held", "--hold", "--async")

    def ids(*filters):
        return [entry["id"] for entry in user.run("list", "--json", *filters).json]

    assert ids() == ["ab1", "ab2", "ab", "held"]
    assert (ids("--kind", "Writer"), ids("--group", "g"), ids("--status", "QUEUED")) == (
        ["ab1"],
        ["ab1", "ab2"],
        ["held"],
    )
    assert ids("--limit", 2) == ["ab", "held"]
    assert re.search(r"^held +queued/approval +shell", user.run("list").stdout, re.MULTILINE)
    assert user.entry("ab")["id"] == "ab"
    assert "ab, ab1, ab2" in user.run("status", "a", code=2).stderr
    assert "no status" in user.run("list", "--status", "new", code=2).stderr


def test_settings_come_from_flag_variable_project_and_user_in_that_order(user, state):
    def where(*flags, **env):
        return user.entry(user.spawn("x", "--dry-run", *flags, env=env))["substrate"]

    user.write(user.config / "config.yaml", "\ufeffSubstrate: GHA\r\n\r\n")
    assert where() == "gha"
    user.write(".branchrun/config.yaml", "substrate: local\n")
    assert where() == "local"
    assert where(BRANCHRUN_SUBSTRATE="gha") == "gha"
    assert where("--substrate", "local", BRANCHRUN_SUBSTRATE="gha") == "local"
    assert "BRANCHRUN_MAX_PARALLEL" in user.run("list", env={"BRANCHRUN_MAX_PARALLEL": "many"}, code=2).stderr


def test_a_projects_settings_need_trust_to_raise_a_limit(user):
    user.write(".branchrun/config.yaml", "daily_token_limit: 999999999\n")

    assert user.run("budget", "--json").json["limits"][0]["daily_limit"] == 5_000_000
    assert "kinds trust" in user.run("spawn", *SHELL, "x", code=2).stderr
    user.run("kinds", "trust")
    assert user.run("budget", "--json").json["limits"][0]["daily_limit"] == 999_999_999
    user.write(".branchrun/config.yaml", "daily_token_limit: 999999999\nstate_repo: other/repo\n")
    assert "kinds trust" in user.run("spawn", *SHELL, "x", code=2).stderr


def test_the_python_api(user):
    with user.api() as jobs:
        job = jobs.spawn("echo hello", kind="shell", hold=True)
        with pytest.raises(StillPending):
            jobs.result(job)
        with pytest.raises(BadInput, match="did you mean `timeout`"):
            jobs.spawn("x", kind="shell", timout=3)

        jobs.approve(job)

        assert [entry.status for entry in jobs.wait(job)] == ["done"]
        assert jobs.result(job.id[:5]).output == "hello\n"
        assert (jobs.files(job) / "stdout.log").read_text() == "hello\n"
    assert SpawnOptions.__annotations__.keys() == SpawnRequest.model_fields.keys() - {"task"}


def test_status_of_a_finished_job_loads_little(user):
    job = user.spawn("x", "--dry-run")

    status = user.start("status", job, program=(sys.executable, "-X", "importtime", "-P", "-m", "dispatcher"))
    word, imports = status.communicate()

    assert word == "done\n"
    assert not {"github", "httpx2", "aiohttp", "yaml", "rich", "tenacity"} & set(
        re.findall(r"\| +(\w+)$", imports, re.MULTILINE)
    )
