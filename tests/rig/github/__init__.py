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
    github.meddle = lambda request, is_done: ...          runs before and after each request's work, while its sender
                                                          waits. True drops the connection there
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

    github.trigger(repo, "ci.yml", "pull_request", ref=pull)
              runs the workflow of a pull request's head (`ref` may be its branch). Unlike GitHub, it checks out the
              head and not a merge with the base, and a fork's run gets the secrets. In both modes a first step
              `{id: setup, uses: actions/checkout@v4}` gives the files.

A workflow has one job. `concurrency` is ignored. A direct run's log is not masked, so a leak shows in it.

Requests
    github.requests                                       each has method, path, query, headers, body, status, and
                                                          kind: rest, graphql, log, push or fetch
    Every REST GET 200 has a weak ETag of its body and token, and `If-None-Match` gets 304. A permission is checked
    before the body is. On a pull request's number, the issues routes take `issues` or `pull_requests`.
    github.issues_cover_pulls = False                     a write there needs `pull_requests`: GitHub's docs say
                                                          either, but workflows' tokens are known to get 403

Rate limits
    github.limits.enforced = True                         5,000 requests an hour for a user, and 1,000 for all runs of
                                                          a repo, where a 304 is free; 80 POSTs a minute and 500 an
                                                          hour; 900 points a minute on one endpoint. Git has none
    github.limits.refusals                                a line for each request that they have refused
    github.traffic()                                      of `requests`: .calls["run"], .counted["user"] (without
                                                          304s), .push_attempts, .git_bytes and .all_bytes sent

People
    repo.roles["mona"] = "triage"                         admin, maintain, write, triage, read. The owner and `octo`
                                                          are admin; others none, or read if the repo is public.
                                                          Someone listed below write may not ask for roles (403)
    github.names["octo"] = "Octo Cat"                     otherwise a user's `name` is null

Issues, and pull requests as issues (all of these take `user=` and `at=`, a datetime or GitHub's text)
    issue = repo.add_issue("Title", "Body", labels=["bug"])   its author has labelled it, in the same second
    comment = repo.add_comment(issue, "Text")
    repo.label(issue, "bug"), repo.unlabel(issue, "bug"), repo.close(issue), repo.reopen(issue)
    repo.edit(issue, body="New", title="New")             also a comment or a review, whose issue's `updated_at` stays
    Without `at=`, each action in a repo, by a helper or through the API, is at least a second after the one before.
    So a burst of them runs ahead of the `Date` header and of runs' times.

Pull requests
    pull = repo.add_pull("Title", "topic", "main")        `head.sha` and refs/pull/N/head follow the branch while it
                                                          is open. Deleting the branch closes it
    fork = github.fork(repo, "mona/app")                  then add_pull(..., head_repo=fork)
    repo.merge(pull, squash=False)                        returns the base's new commit
    review = repo.add_review(pull, "CHANGES_REQUESTED", "Text", comments=[{"path": "a", "line": 1, "body": "Why?"}])
                                                          a PENDING one and its comments show only to its author.
                                                          A comment may have `start_line`, `side` or `reply_to`
    thread = repo.add_line_comment(pull, "a", 1, "Text", reply_to=review["threads"][0])   makes a COMMENTED review
    thread["resolved"] = True, thread["outdated"] = True  a push does neither. An outdated thread's `line` is null
    A list of pull requests has `merged_at`, but not `merged`, `comments` or `review_comments`.

Statuses and checks
    repo.add_status(sha, "failure", "ci/lint", "Text")    into repo.statuses, as those that the API makes
    run = repo.add_check(sha, "test", "failure", log="Text", workflow="ci.yml")
                                                          a new run in repo.runs, whose job and check are `test`.
                                                          Conclusion None: in progress, until `run.set(...)`
    repo.add_app_check(sha, "scan", "failure", "Summary", text="Text")   only among a commit's check runs
    A job's log is 404 until the job ends, and then a redirect to another port, valid for a minute. There it has a BOM
    and a time before each line. Faults apply there too ("/job-logs/"), and an Authorization header is a problem.

GraphQL, at POST /api/graphql
    Queries are checked against GitHub's schema. `viewer` and a repository's `issue` and `pullRequest` are served, with
    comments, labels, timeline and review threads: graph/nodes.py has the fields, and any other is a problem. Errors
    come with status 200, except 401 for a bad token and faults. A bot's login has no `[bot]`, except as the viewer.
    The user "ghost" is a deleted account: a null author.
"""

from tests.rig.github.access import FINE_GRAINED
from tests.rig.github.fake import FakeGitHub
from tests.rig.github.repo import Repo
from tests.rig.github.run import Run

__all__ = ["FINE_GRAINED", "FakeGitHub", "Repo", "Run"]
