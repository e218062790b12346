"""What a newcomer reads after a slip, and whether following it helps."""

import re
from pathlib import Path

import pytest

from dispatcher import BadInput
from dispatcher.spawn.request import as_request


@pytest.mark.parametrize(
    "arguments", [("true", "--setup", "{}"), ("true", "--verify", "{}"), ("{}",)], ids=["setup", "verify", "program"]
)
def test_a_failure_points_to_the_log_that_has_its_cause(user, arguments):
    job = user.spawn(*(part.format("echo the cause >&2; exit 3") for part in arguments), code=1)
    summary = user.result(job)["summary"]
    assert "the cause" in user.run(*re.search(r"`branchrun (logs .*?)`", summary)[1].split()).stdout
    assert ("empty folder: add `--repo .`" in summary) == ("--verify" in arguments)
    assert f"logs {job} --stderr" in user.run("logs", job).stderr
    assert f"Removed the branch and folder of job {job}" in user.run("rm", job).stderr


def test_help_shows_no_python_types_for_options(user):
    text = user.run("spawn", "-h").stdout
    assert re.search(r"--kind +KIND", text)
    assert not re.search(r"│ --.*<(bool|str|int|list)", text + user.run("mission", "decide", "-h").stdout)


def test_a_colon_in_a_batch_item_is_explained(user):
    batch = user.write("tasks.yaml", "- Fix this: the login test\n")
    said = user.run("spawn", "--kind", "shell", "--batch", batch, code=2).stderr
    assert "line 1: unknown field `fix this`. Put a task that holds `: ` in quotes." in said


def test_a_dry_run_says_where_its_command_and_prompt_are(user):
    ran = user.run("spawn", "--kind", "shell", "--dry-run", "echo hi")
    assert f"`branchrun result {ran.stdout.strip()}` prints the command" in ran.stderr
    assert "echo hi" in Path(re.search(r"The prompt is in (/.*)", ran.stderr)[1]).read_text()


def test_the_api_takes_paths_and_refuses_a_list_for_one_job(user):
    data = user.write("data.txt", "1")
    assert as_request({"repo": Path("owner/name")}).repo == "./owner/name"
    assert as_request({"attach": data}).attach == (str(data),)
    with user.api() as jobs:
        job = jobs.spawn("true", kind="shell", attach=[data], dry_run=True)
        for method in (jobs.status, jobs.result, jobs.pr, jobs.continue_):
            with pytest.raises(BadInput, match="`jobs` or `results`"):
                method([job, job])


def test_a_mistyped_option_is_not_read_as_a_mission(user):
    for arguments in (("run", "--dry-run"), ("init", "--jsno"), ("init", "goals.md", "--jsno")):
        assert f"No such option: {arguments[-1]}" in user.run("mission", *arguments, code=2).stderr
    assert user.run("mission", "init", "---\nwhat: this\n---\n", code=2).stderr.startswith("branchrun: ")


def test_the_queue_fits_a_terminal(user):
    user.run("queue", "add", "--kind", "researcher", "Look it up")
    header, row = user.run("queue", "list").lines
    assert header.split() == ["ID", "STATE", "KIND", "GATE", "TASK"]
    assert "was not declared" in row
    assert len(row) <= 80


def test_a_folder_of_kinds_is_checked_file_by_file(user):
    user.write("kinds/good.yaml", "agent: claude\n")
    user.write("kinds/bad.yaml", "agnet: claude\n")
    user.write("kinds/README.md", "Our kinds.\n")
    for name in ("kinds/", "kinds"):
        report = user.run("kinds", "validate", name, "--json", code=2).json
        assert {row["kind"]: bool(row["problem"]) for row in report} == {"bad": True, "good": False}
    user.write("empty/notes.txt", "")
    assert "holds no" in user.run("kinds", "validate", "empty", code=2).stderr
