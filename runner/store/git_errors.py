"""What a failed git command against GitHub means for the user."""

import re
from typing import Literal

from runner.errors import BadInput, BranchrunError, CredentialsError, Declined, PushRefused, Unreachable
from runner.store.mends import mend_for

Action = Literal["read", "write to"]

RATE_LIMIT_SECONDS = 60
# GitHub marks what its rules refuse with a code such as GH013. Any other refusal may be gone at the next try.
POLICY = r"\bGH0\d\d\b|rule violations|protected branch"


def refusals_in(output: str) -> list[str]:
    """Return why each ref of a push was turned down, whether or not git ran with --porcelain."""
    return re.findall(r"^ ?!.*\[(?:remote )?rejected\].*? \((.*)\)$", output, re.MULTILINE)


def may_have_sent(stderr: bytes) -> bool:
    """Return whether a push that failed with no verdict on its refs may have been taken.

    It was not if it stopped at the first request, which only reads, or if the second was refused outright.
    """
    stopped_at_first = rb"fatal: (unable to access|could not read Username|Authentication failed|repository .* not f)"
    if re.search(rb"RPC failed; HTTP 4(?!08)", stderr):
        return False
    return b"RPC failed" in stderr or not re.search(stopped_at_first, stderr)


def explain(output: str, action: Action, repo: str, *, is_state_repo: bool) -> BranchrunError:
    """Return the error for what git printed. Any repo but the state repo is one that the user named for a job."""
    remarks = re.findall(r"remote: (.*\S)", output)
    if action == "write to" and (refusals := refusals_in(output)):
        return _refused_push(refusals, remarks, repo)
    said = " ".join(word for line in output.splitlines() if "--negotiation-tip" not in line for word in line.split())
    if re.search(r"could not read Username|Authentication failed|(error:|HTTP) 401", said):
        return _bad_token(action, repo, is_state_repo)
    if re.search(r"(error:|HTTP) 429|rate limit", said):  # Before 403, which a rate limit may also come as.
        return Unreachable(f"GitHub is rate-limiting git requests to {repo}.", retry_after=RATE_LIMIT_SECONDS)
    if re.search(r"(error:|HTTP) 403", said):
        return _forbidden(action, repo, " ".join(remarks))
    if re.search(r"(error:|HTTP) 413", said):
        return PushRefused(f"The push to {repo} is too large for GitHub, or for a proxy on the way (413). Send less.")
    if re.search(r"repository .* not found", said):
        return _not_found(repo, is_state_repo)
    # In a state repo this means that a branch was replaced during the fetch, so another try helps.
    if "not our ref" in said and not is_state_repo:
        return BranchrunError(f"GitHub would not let git {action} {repo}: {said}")
    return Unreachable(f"GitHub did not answer git for {repo}: {said}")


def _refused_push(refusals: list[str], remarks: list[str], repo: str) -> BranchrunError:
    said = " ".join([*dict.fromkeys(refusals), *remarks])
    if re.search("refusing to allow .* workflow", said):
        return CredentialsError(
            f"The token may not write workflow files in {repo}. Give it `Workflows: write` "
            f"(classic tokens: the `workflow` scope). GitHub said: {said}"
        )
    if "stale info" in refusals:
        return PushRefused(f"GitHub refused a push to {repo}: {said}. Somebody else has pushed that branch.")
    if re.search(POLICY, said, re.IGNORECASE):
        mend = mend_for(said) or "Check the repo's rulesets."
        return PushRefused(f"GitHub refused a push to {repo}: {said}. {mend}")
    return Declined(f"GitHub failed to take a push to {repo}: {said}. Such a refusal usually passes.")


def _forbidden(action: Action, repo: str, said: str) -> BranchrunError:
    permission = "Contents: read" if action == "read" else "Contents: write"
    mend = mend_for(said) or f"Give it `{permission}` on that repo."
    cause = f" GitHub said: {said}" if said else ""
    return CredentialsError(f"The token may not {action} {repo}. {mend}{cause}")


def _bad_token(action: Action, repo: str, is_state_repo: bool) -> BranchrunError:
    if is_state_repo:
        return CredentialsError("GitHub rejected the token: it is wrong or has expired. Set GH_TOKEN to a valid one.")
    # There may have been no token at all, and then GitHub asks for one even if the repo does not exist.
    return CredentialsError(
        f"GitHub wants a valid token to {action} {repo}, or there is no such repo or folder. "
        "Check the name, and set GH_TOKEN, for example to `$(gh auth token)`."
    )


def _not_found(repo: str, is_state_repo: bool) -> BranchrunError:
    if is_state_repo:
        return CredentialsError(
            f"The state repo {repo} does not exist, or the token cannot see it. "
            f"Run `branchrun init {repo}`, or give the token access to it."
        )
    return BadInput(f"There is no folder {repo}, and no repo of that name that the token can see.")
