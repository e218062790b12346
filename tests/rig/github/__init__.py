"""A GitHub on loopback: real git behind token checks, the REST routes in operations.txt, and Actions runs.

    with FakeGitHub(tmp_path) as github:
        repo = github.create_repo("octo/state")
        repo.commit({".github/workflows/job.yml": text})
        subprocess.run(["branchrun", "spawn", ...], env=github.env())
        repo.runs[0].start().wait()
        assert repo.git("show", "job/a:result.json")

Leaving the block kills what still runs, and raises if `problems` holds anything: an unknown route, a reply that
breaks GitHub's OpenAPI description, or a workflow that the rig cannot run.

Tokens
    github.token                                          may do everything, as the user `octo`
    github.add_token({"contents": "read"}, repos=["octo/state"])
    github.add_token(FINE_GRAINED)                        everything but `checks`, as a fine-grained token at best
    github.expire(token)
    github.add_app(public_key_pem, app_id=7)              its JWTs buy installation tokens, which have no /user
    github.orgs.add("acme")                               an App finds its installation there, and can create a repo

Faults (the pattern is searched in the path, without the query)
    github.fail("POST", "/dispatches$", 502, after=True)  the run is made, and the reply says otherwise
    github.fail("POST", "git-receive-pack", after=True, drop=True)
    github.fail("*", "/api/", 403, times=None, headers={"Retry-After": "60"})
    github.chaos(0.2, seed=1)
    github.refuse_pushes("failure", "Try later", times=2, when="^refs/heads/job/")
                                                          `! [remote rejected] REF (failure)`, `remote: Try later`
    github.heal()                                         ends all of these
    github.latency, .stale_lists, .returns_run_id, .refuses_run_details
    github.upload_rate = 50_000                           a push is read at so many bytes a second

GitHub's own states
    github.clock_offset = timedelta(days=2)               moves `Date`, runs' times, and a fault's X-RateLimit-Reset
    github.minutes_used_up = True                         a run fails with no steps, and only an annotation says why
    github.actions_off = True                             a dispatch gets 422, though /actions/permissions says enabled
    github.rename("octo/state", "octo/jobs")              REST redirects the old name (301, 307); git and LFS serve it
    github.org_secrets["acme"] = {"KEY": "value"}         runs get these too, and the repo's own win
    github.registers_workflows = False                    new workflow files are 404 until github.register_workflows()
    github.needs_push_trigger = True                      so are a first commit's, unless their own push triggers them
    github.enterprise_version = "3.19.0"                  shown in /meta, and in a header of every reply

Runs, by `github.mode`
    "manual"  a dispatch records a queued run; the test calls `start`, `set`, `cancel`, ...
    "direct"  bash runs the `run:` steps, but not those whose id starts with `setup`: the commit's files are
              already in the workspace, and $RUNNER_TEMP/venv is the test venv
    "act"     act runs every step, and pip installs from the wheel folder

A workflow has one job. `concurrency` is ignored. A direct run's log is not masked, so a leak shows in it.
"""

from tests.rig.github.access import FINE_GRAINED
from tests.rig.github.fake import FakeGitHub
from tests.rig.github.repo import Repo
from tests.rig.github.run import Run

__all__ = ["FINE_GRAINED", "FakeGitHub", "Repo", "Run"]
