"""A step with the open network gets no code, and the changes of other steps pass by it."""

import json

import pytest

pytestmark = pytest.mark.slow

SCRIPT = "binary: bash\ninvocation: prompt-file\ndefault_budget_tokens: 0\n"
# Prints whatever of the project can be found in its box.
SEARCH = """grep -rls --exclude=prompt --exclude=history.md -e 'line 7' -e 'the change' /job
git log --oneline 2>/dev/null; echo "[${DB_URL-}]" """


@pytest.fixture(autouse=True)
def kinds(user, project):
    user.write(user.config / "kinds/web.yaml", SCRIPT + "network_policy_preset: research\n")
    user.write(user.config / "kinds/worker.yaml", SCRIPT + "uses_repo: true\n")
    user.env["DB_URL"] = "made-up-database-address"


def chain(user, *steps):
    written = {"work": {"steps": [{"agent": agent, "template": script} for agent, script in steps]}}
    user.write(user.folder / "home/.pi/agents/agent-chain.yaml", json.dumps(written))


@pytest.mark.in_ci("local")
def test_changes_pass_by_it_in_a_chain(user, project, substrate, request):
    if substrate == "gha":
        project.publish(request.getfixturevalue("github"))
    user.write("draft.txt", "line 7\n")
    chain(
        user,
        ("web", SEARCH),
        ("worker", "echo the change > old.txt"),
        ("web", f"{SEARCH}; echo found > found.txt"),
        ("worker", "cat old.txt found.txt draft.txt"),
        ("web", SEARCH),
    )

    ids = user.run("chain", "work", "--repo", ".", "--setup", "test -f poem.txt", "--verify", "test -f found.txt").lines

    results = [user.result(job) for job in ids]
    assert [result["output"] for result in results[::2]] == ["[]\n"] * 3
    assert results[3]["output"] == "the change\nfound\nline 7\n" and results[3]["verification"]["verdict"] == "proven"
    assert results[4]["files_changed"] == ["found.txt", "old.txt"] and "open network" in results[4]["notes"][0]
    user.run("apply", ids[-1])
    assert project.read("old.txt") == "the change\n"


def test_it_gets_the_code_only_by_its_own_repo(user):
    first = user.spawn("echo the change > old.txt", kind="worker")

    after = user.spawn(SEARCH, "--after", first, kind="web")
    [round_two] = user.run("continue", first, "--kind", "web", SEARCH).lines
    own = user.spawn("cat old.txt", "--after", first, "--repo", ".", kind="web")
    [own_again] = user.run("continue", own, "cat old.txt").lines
    retried = [user.run("retry", job).lines[0] for job in (after, own)]

    for job in (after, round_two, retried[0]):
        assert (user.result(job)["output"], user.result(job)["files_changed"]) == ("[]\n", ["old.txt"])
    for job in (own, own_again, retried[1]):
        assert user.result(job)["output"] == "the change\n"
    assert (
        "nothing to check"
        in user.run("spawn", "--kind", "web", "--after", first, "--verify", "true", "x", code=2).stderr
    )


def test_its_next_rounds_find_its_own_files_and_a_check_has_no_open_network(user):
    job = user.spawn(
        "echo one > notes.md", "--after", user.spawn("echo the change > old.txt", kind="worker"), kind="web"
    )

    for word in ("two", "three"):
        [job] = user.run("continue", job, f"echo {word} >> notes.md; ls; cat notes.md").lines
    [check] = user.run("verify", job, "--verify", "grep -q three notes.md && grep -q change old.txt").lines

    assert user.result(job)["output"].split() == ["notes.md", "one", "two", "three"]
    assert json.loads((user.home / "subagents" / check / "job.json").read_text())["policy"]["name"] == "packages"


def test_it_cannot_read_the_copy_in_the_active_venv(user, project):
    site = ".venv/lib/python3.11/site-packages"
    for name, url in {"mine": project.path.as_uri(), "theirs": "https://packages.test/theirs.whl"}.items():
        user.write(f"{site}/{name}/__init__.py", "# line 7\n")
        user.write(f"{site}/{name}-1.dist-info/RECORD", f"{name}/__init__.py,,\n../../../bin/{name},,\n")
        user.write(f"{site}/{name}-1.dist-info/direct_url.json", json.dumps({"url": url, "dir_info": {}}))
    user.write(".venv/pyvenv.cfg", "")
    user.env["PATH"] += f":{user.write('.venv/bin/activate', '').parent}"

    job = user.spawn(f"cd {project.path / site}; grep -rl 'line 7'", kind="web")

    assert user.run("result", job).lines == ["theirs/__init__.py"]


def test_a_chains_variables_do_not_reach_it(user):
    chain(user, ("web", SEARCH), ("shell", 'echo "${#DB_URL}"'))

    ids = user.run("chain", "work", "--env", "DB_URL").lines

    assert [user.result(job)["output"] for job in ids] == ["[]\n", "24\n"]


def test_a_member_of_a_team_gets_none(user):
    user.write(user.folder / "home/.pi/agents/teams.yaml", "crew: [worker, web]")
    outputs = []
    with user.api() as jobs:
        for member, task in (("worker", "echo the change > old.txt"), ("web", SEARCH), ("worker", "cat old.txt")):
            job = jobs.wait(jobs.teams.dispatch("crew", member, task, group="mine"))[0]
            outputs.append(jobs.result(job).output)

    assert outputs == ["", "[]\n", "the change\n"]


def test_a_lead_cannot_read_it_through_a_child(user):
    first = user.spawn("echo the change > old.txt", kind="worker")
    script = (
        "branchrun spawn --kind worker --name a 'cat old.txt; ls' >/dev/null 2>&1; branchrun result a; branchrun diff a"
    )

    lead = user.spawn(script, "--after", first, "--max-depth", 1, kind="web")

    assert (user.result(lead)["output"].strip(), user.result(lead)["files_changed"]) == ("", ["old.txt"])


def test_its_own_file_that_the_repo_has_too_is_kept_apart(user):
    first = user.spawn("echo the change > old.txt", kind="worker")

    job = user.spawn("echo mine > poem.txt", "--after", first, kind="web", code=1)

    result = user.result(job)
    assert (result["reason"], result["output_files"], result["files_changed"]) == ("checkout", ["workspace.patch"], [])
    assert "It wrote poem.txt, which the repo has too" in result["summary"]
    assert "+mine" in (user.home / "subagents" / job / "output/workspace.patch").read_text()
    [later] = user.run("continue", job, "--kind", "worker", "cat old.txt").lines
    assert user.result(later)["output"] == "the change\n"
