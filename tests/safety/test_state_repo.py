"""Which code goes to a state repo, and which GitHub gets a token."""

import json
import threading
import time

from runner.work.lfs import Pointer
from tests.rig.server import Handler, LoopbackServer
from tests.rig.user import STATE_REPO

ON_GHA = ("--substrate", "gha", "--async")


def jobs_in(repo):
    return repo.git("for-each-ref", "--format=%(refname:lstrip=3)", "refs/heads/job").split()


def test_a_repo_that_is_not_on_github_goes_only_with_repo(user, project, state):
    user.write(user.config / "kinds/worker.yaml", "binary: bash\nuses_repo: true\ndefault_budget_tokens: 0\n")
    local = user.spawn("true", "--repo", ".", kind="worker")

    for command in (("spawn", "--kind", "codex"), ("continue", local), ("spawn", "--kind", "shell", "--after", local)):
        assert "--repo .`" in user.run(*command, *ON_GHA, "true", code=2).stderr
    assert jobs_in(state) == []

    named = user.spawn("true", "--repo", ".", *ON_GHA)
    following = user.spawn("true", "--after", named, *ON_GHA)
    assert set(jobs_in(state)) == {named, following}


def test_no_code_goes_to_a_state_repo_that_has_become_public(user, project, state, github):
    project.publish(github)
    earlier = user.spawn("echo private > work.txt", "--repo", ".", "--hold", "--async")
    later = user.spawn("true", "--after", earlier, *ON_GHA)
    state.private = False

    for code in (("--repo", "."), ("--attach", "poem.txt")):
        assert "--public" in user.run("spawn", "--kind", "shell", *code, *ON_GHA, "true", code=2).stderr
    user.run("approve", earlier)

    assert "is public" in user.run("wait", later, "--json", code=1).json[0]["summary"]
    assert jobs_in(state) == [later] and "earlier/" not in state.git("ls-tree", "-r", f"job/{later}")
    assert "problem state repo" in user.run("doctor", code=1).stdout


def test_a_run_pushes_no_patch_there_unless_init_has_said_so(user, project, state, github):
    project.publish(github)
    github.mode = "direct"
    held = user.spawn("echo private > work.txt", "--repo", ".", "--hold", *ON_GHA)
    state.private = False

    user.run("approve", held)

    assert user.run("wait", held, "--json", code=1).json[0]["reason"] == "dispatch"
    assert "changes.patch" not in state.git("ls-tree", "-r", f"job/{held}")
    user.run("init", STATE_REPO, "--public")
    [again] = user.run("retry", held, "--async").lines
    user.run("approve", again)
    user.run("wait", again)
    assert "changes.patch" in state.git("ls-tree", "-r", f"job/{again}")


def test_a_job_that_is_running_then_pushes_nothing_more(user, project, state, github):
    project.publish(github)
    github.mode = "direct"
    arrived, go_on = threading.Event(), threading.Event()

    class Gate(Handler):
        def do_GET(self):
            arrived.set()
            go_on.wait()
            self.send_error(404)

    gate = LoopbackServer(Gate)
    script = f"curl -s {gate.url} >/dev/null; echo new > work.txt; cat poem.txt"
    job = user.spawn(script, "--repo", ".", "--allow", gate.url.removeprefix("http://"), *ON_GHA)
    assert arrived.wait(90)
    state.private = False
    time.sleep(1)  # The runner keeps GitHub's answer for that long.
    go_on.set()

    entry = user.run("wait", job, "--json", code=1).json[0]

    gate.stop()
    assert entry["reason"] == "output" and "is public" in entry["summary"]
    assert "changes.patch" not in state.git("ls-tree", "-r", f"job/{job}")
    assert "line 7" not in state.git("log", "-p", f"job/{job}")


def test_a_local_job_asks_the_enterprise_server_and_not_github_com(user, project):
    asked = []

    class Proxy(Handler):
        def do_CONNECT(self):
            asked.append(self.path)
            self.send_error(502)

    pointer = Pointer.to(b"content that the clone lacks").to_bytes().decode()
    project.commit({".gitattributes": "*.bin filter=lfs\n", "large.bin": pointer})
    project.git("remote", "add", "origin", "https://enterprise.test/octo/app.git")
    proxy = LoopbackServer(Proxy)
    user.env |= {"GH_HOST": "enterprise.test", "GH_TOKEN": "made-up-enterprise-token", "HTTPS_PROXY": proxy.url}

    job = user.spawn("true", "--repo", ".")

    proxy.stop()
    assert set(asked) == {"enterprise.test:443"}
    assert json.loads((user.home / "subagents" / job / "job.json").read_text())["repo"]["server"].endswith(".test")


def test_a_token_for_another_server_is_not_sent_to_the_jobs(user, project, github):
    project.publish(github, private=True)
    user.env |= github.env()
    changed = user.spawn("rm old.txt", "--repo", ".")
    held = user.spawn("cat old.txt", "--repo", "octo/app", "--hold", "--async")
    elsewhere = LoopbackServer(Handler)
    other = {"GITHUB_SERVER_URL": elsewhere.url, "GITHUB_API_URL": elsewhere.url, "GH_TOKEN": "made-up-other-token"}
    github.requests.clear()

    user.run("approve", held, env=other)

    assert user.run("wait", held, "--json", code=1, env=other).json[0]["reason"] == "checkout"
    assert github.requests and not any(request.headers["Authorization"] for request in github.requests)
    assert "Set GH_HOST" in user.run("pr", changed, env=other, code=2).stderr
    elsewhere.stop()
