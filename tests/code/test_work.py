"""Preparing, checking and reviewing a job's work, from the command line."""

import re

import pytest

from tests.rig.model import run, say
from tests.rig.server import Handler, LoopbackServer
from tests.rig.user import STATE_REPO

SCRIPT = """
cat built "$BRANCHRUN_INPUT/spec.md"; echo "password $DB_PASSWORD"
python3 -c "import urllib.request as u; print(u.urlopen('{url}').read().decode())"
echo try >> tries; echo report > "$BRANCHRUN_OUTPUT/my report.md"; ln -sf ../built "$BRANCHRUN_OUTPUT/link"
"""


@pytest.fixture
def database():
    class Rows(Handler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", "4")
            self.end_headers()
            self.wfile.write(b"rows")

    server = LoopbackServer(Rows)
    yield server.url
    server.stop()


def test_a_job_is_prepared_verified_and_shown(user, project, substrate, database, request, monkeypatch):
    user.env["DB_PASSWORD"] = "made-up-4e1b7c"
    if substrate == "gha":
        user.run("secrets", "set", "DB_PASSWORD")
        user.run("init", "--secret", "DB_PASSWORD")
    job = user.spawn(
        SCRIPT.format(url=database),
        *("--repo", ".", "--attach", user.write(user.folder / "spec.md", "the spec\n"), "--env", "DB_PASSWORD"),
        *("--setup", "echo by setup > built", "--allow", database.removeprefix("http://")),
        *("--verify", "touch checked; test $(wc -l < tries) = 2", "--fix-rounds", 2),
    )
    result = user.result(job)
    setup, spec, password, rows = result["output"].splitlines()
    assert (setup, spec, rows) == ("by setup", "the spec", "rows") and "made-up" not in password != "password "
    assert (result["files_changed"], result["output_files"]) == (["tries"], ["my report.md"])
    assert (result["verification"]["passed"], result["verification"]["fix_rounds"]) == (True, 1)

    folder = user.home / "subagents" / job
    page = (folder / "README.md").read_text()
    assert "Done, proven" in page and "+try\n" in page and f"branchrun apply {job}" in page
    assert str(user.folder) not in page
    linked = re.findall(rf"\]\((?:\S+/blob/job/{job}/|(?!http))(\S+?)\)", page)
    assert len(linked) >= 5 and [name for name in linked if not (folder / name.replace("%20", " ")).exists()] == []
    if substrate == "local":
        assert "no branch on GitHub" in user.run("status", job, "--web", code=2).stderr
        return

    github, state = request.getfixturevalue("github"), request.getfixturevalue("state")
    github.wait_idle()
    assert state.runs[0].summary.strip() == page.strip()
    story = [line.split(" · ")[0] for line in state.git("log", "--reverse", "--format=%s", f"job/{job}").split("\n")]
    assert (story[:2], story[-1]) == (["Queued", "Running"], "Done, proven, 1 file changed")
    monkeypatch.setattr("typer.launch", (opened := []).append)
    user.run("status", job, "--web")
    assert opened == [f"{user.env['GITHUB_SERVER_URL']}/{STATE_REPO}/tree/job/{job}"]


@pytest.mark.in_ci("local")
def test_a_failed_step_is_named_and_the_work_is_kept(user, project, substrate):
    unprepared = user.spawn("touch ran", "--repo", ".", "--setup", "exit 3", code=1)
    assert user.state(unprepared) == "failed/setup" and not user.result(unprepared)["files_changed"]

    job = user.spawn("rm old.txt", "--repo", ".", "--verify", "echo 1 test failed; false", code=1)
    assert user.state(job) == "failed/verify" and "1 test failed" in user.result(job)["verification"]["output"]
    assert "may be unfinished" in user.run("apply", job).stderr and not (project.path / "old.txt").exists()


@pytest.mark.slow
def test_a_coder_mends_what_the_check_complains_of(user, project, model, equip):
    equip("pi")
    model.script(
        *[lambda request: run(f"echo {'new' if 'want new' in request.text else 'odd'} > old.txt"), say("Done.")] * 2
    )
    check = "grep -q new old.txt || { echo want $(echo new); false; }"
    job = user.spawn("Renew it", "--verify", check, "--fix-rounds", 1, kind="coder")

    assert user.result(job)["usage"]["budget_tokens"] == model.usage["budget_tokens"]
    assert f"| {model.usage['budget_tokens']:,} of " in (user.home / "subagents" / job / "README.md").read_text()
    user.run("apply", job)
    assert project.read("old.txt") == "new\n"
