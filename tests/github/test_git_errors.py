"""What git's complaints about GitHub are turned into, for the state repo and for a repo of code."""

import pytest

from runner.errors import BadInput, BranchrunError, CredentialsError, Declined, PushRefused, Unreachable
from runner.store.git_errors import explain, may_have_sent

URL = "https://github.com/octo/app.git/"
NO_WORKFLOWS = (
    "refusing to allow a Personal Access Token to create or update workflow `ci.yml` without `workflow` scope"
)
WORKFLOW_TIMEOUT = (
    "Unable to determine if workflow can be created or updated due to timeout; `workflows` scope may be required."
)

either_repo = pytest.mark.parametrize("is_state_repo", [True, False])


def http(status):
    return f"fatal: unable to access '{URL}': The requested URL returned error: {status}\n"


@either_repo
@pytest.mark.parametrize(
    ("output", "action", "expected", "advice"),
    [
        (http(401), "read", CredentialsError, "GH_TOKEN"),
        (f"fatal: Authentication failed for '{URL}'", "write to", CredentialsError, "GH_TOKEN"),
        ("fatal: could not read Username for 'https://github.com'", "read", CredentialsError, "GH_TOKEN"),
        (http(403), "read", CredentialsError, "`Contents: read`"),
        ("error: RPC failed; HTTP 403 curl 22", "write to", CredentialsError, "`Contents: write`"),
        (http(502), "read", Unreachable, "502"),
        ("error: RPC failed; HTTP 413 curl 22", "write to", PushRefused, "too large"),
    ],
)
def test_a_failed_request_means_the_same_for_either_repo(output, action, expected, advice, is_state_repo):
    error = explain(output, action, "octo/app", is_state_repo=is_state_repo)

    assert type(error) is expected
    assert advice in str(error)


@either_repo
@pytest.mark.parametrize("output", [http(429), "remote: You have exceeded a secondary rate limit.\n" + http(403)])
def test_a_rate_limit_asks_for_a_pause(output, is_state_repo):
    assert explain(output, "read", "octo/app", is_state_repo=is_state_repo).retry_after == 60


@either_repo
@pytest.mark.parametrize(
    "line", ["!\tabc:refs/heads/failure\t[remote rejected] ({})", " ! [remote rejected] abc -> failure ({})"]
)
@pytest.mark.parametrize(
    ("reason", "expected", "advice"),
    [
        (NO_WORKFLOWS, CredentialsError, "`Workflows: write`"),
        ("Internal Server Error", Declined, "usually passes"),
        (WORKFLOW_TIMEOUT, Declined, "usually passes"),
        ("failed to update ref", Declined, "usually passes"),
        ("a reason that nobody has seen", Declined, "usually passes"),
        ("protected branch hook declined", PushRefused, "rulesets"),
        ("push declined due to repository rule violations", PushRefused, "rulesets"),
        ("stale info", PushRefused, "Somebody else"),
    ],
)
def test_a_refused_push_is_explained_by_its_reason(line, reason, expected, advice, is_state_repo):
    output = f"remote: See rate limit.txt   \nTo {URL}\n{line.format(reason)}\nerror: failed to push some refs\n"

    error = explain(output, "write to", "octo/app", is_state_repo=is_state_repo)

    assert type(error) is expected
    assert advice in str(error)
    assert f"{reason} See rate limit.txt" in str(error)


@pytest.mark.parametrize(
    ("remark", "advice"),
    [
        ("error: GH001: Large files detected.", "large file"),
        ("error: GH008: Your push referenced at least 1 unknown Git LFS object", "rulesets"),
        ("error: GH013: Repository rule violations found. Push cannot contain secrets", "the secret"),
    ],
)
def test_a_policy_is_known_by_its_code(remark, advice):
    output = f"remote: {remark}\n ! [remote rejected] abc -> job/a (pre-receive hook declined)\n"

    error = explain(output, "write to", "octo/app", is_state_repo=True)

    assert (type(error), advice in str(error), remark in str(error)) == (PushRefused, True, True)


@pytest.mark.parametrize(
    ("remark", "advice"),
    [
        ("The 'octo' organization has enabled or enforced SAML SSO.", "single sign-on"),
        ("This repository was archived so it is read-only.", "Unarchive"),
        ("The repository owner has an IP allow list enabled.", "allow list."),
        ("Write access to repository not granted.", "`Contents: write`"),
    ],
)
def test_a_403_keeps_its_cause_and_gets_only_the_mend_that_fits(remark, advice):
    said = str(explain(f"remote: {remark}\n{http(403)}", "write to", "octo/app", is_state_repo=True))

    assert (remark in said, advice in said, "Contents" in said) == (True, True, "Contents" in advice)


@pytest.mark.parametrize(
    ("stderr", "expected"),
    [
        (http(502), False),
        (f"fatal: unable to access '{URL}': Could not resolve host: github.com", False),
        (f"fatal: Authentication failed for '{URL}'", False),
        ("error: RPC failed; HTTP 502 curl 22\nfatal: the remote end hung up unexpectedly", True),
        ("error: RPC failed; HTTP 403 curl 22\nfatal: the remote end hung up unexpectedly", False),
        ("error: git-remote-https died of signal 9", True),
    ],
)
def test_a_push_is_in_doubt_unless_it_was_never_sent_or_was_refused(stderr, expected):
    assert may_have_sent(stderr.encode()) is expected


def test_a_missing_repo_has_a_next_step_for_its_kind():
    output = f"remote: Repository not found.\nfatal: repository '{URL}' not found\n"

    state, code = (explain(output, "read", "octo/app", is_state_repo=is_state) for is_state in (True, False))

    assert (type(state), type(code)) == (CredentialsError, BadInput)
    assert "branchrun init octo/app" in str(state)
    assert "no folder octo/app" in str(code)


def test_a_missing_commit_is_worth_another_try_only_in_the_state_repo():
    output = "warning: ignoring --negotiation-tip=x\nfatal: remote error: upload-pack: not our ref abc\n"

    state, code = (explain(output, "read", "octo/app", is_state_repo=is_state) for is_state in (True, False))

    assert (type(state), type(code)) == (Unreachable, BranchrunError)
    assert "negotiation" not in str(state)
