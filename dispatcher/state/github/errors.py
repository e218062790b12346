"""What a failed request to GitHub means for the user."""

import re
from dataclasses import dataclass

from dispatcher.state.github.reply import Reply, Request
from runner.errors import BranchrunError, CredentialsError, Unreachable
from runner.store.mends import mend_for


class Refused(BranchrunError):
    """GitHub understood the request and did not carry it out. Another token would fare no better."""

    def __init__(self, message: str, status: int, said: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.said = said  # GitHub's own words.


class TokenRefused(CredentialsError):
    """GitHub turned a request down for who sent it, or from where."""

    def __init__(self, message: str, reply: Reply) -> None:
        super().__init__(message)
        self.reply = reply


class Paused(Unreachable):
    """The request had no effect, because GitHub's rate limit asks for a pause."""


@dataclass(frozen=True)
class Cause:
    """One reason for a refusal. Each field that is given must match."""

    mend: str = ""  # Empty for those that git meets too, whose mends are in `runner.store.mends`.
    said: str = ""  # A pattern.
    status: int | None = None
    url: str = ""  # A pattern.
    by_app: bool | None = None
    of_token: bool = False  # A poller with another token, or at another address, might get through.

    def fits(self, request: Request, reply: Reply) -> bool:
        return bool(
            self.status in (None, reply.status)
            and self.by_app in (None, request.by_app)
            and re.search(self.url, request.url)
            and re.search(self.said, reply.said, re.IGNORECASE)
        )


_INIT = "Run `branchrun init {repo}`."
# The first that fits is taken.
CAUSES = (
    Cause("Set this machine's clock.", r"'(exp|iat)'", 401, of_token=True),
    Cause(
        "Check that app_id and app_key_file are one App's, and that it is still installed.",
        status=401,
        by_app=True,
        of_token=True,
    ),
    Cause("The token is wrong or has expired. Set GH_TOKEN to a valid one.", status=401, of_token=True),
    Cause("Have the account's owner unsuspend the App's installation.", "installation .*suspended", of_token=True),
    Cause(said=r"SAML|IP allow ?list|suspended", status=403, of_token=True),
    Cause("Use a token with a shorter life.", "forbids access.*lifetime", of_token=True),
    Cause("Use a kind of token that the organisation's policy allows, or an App.", "forbids access", of_token=True),
    Cause(
        "Have an owner of the organisation approve the app that issued the token, or set GH_TOKEN to another token.",
        "OAuth App access restrictions",
        of_token=True,
    ),
    Cause("Only GitHub Support can turn it on again.", "Actions .*disabled for this (user|account)", of_token=True),
    Cause(
        "Turn Actions on in the settings of {repo}, or of its organisation. If it is on there, ask GitHub Support.",
        r"Actions (has been|is|are) (currently )?(disabled|not enabled)",
    ),
    Cause(
        "Allow that in the repo's settings for Actions, or use a user's token.",
        "Actions is not permitted",
        403,
        of_token=True,
    ),
    Cause(said="archived", status=403),
    Cause("Ask GitHub Support why {repo} is blocked.", "access blocked|access to this repository has been disabled"),
    Cause("Turn Issues on in the settings of {repo}.", "Issues (are|has been|have been) disabled"),
    Cause("Unlock the issue.", "issue is locked"),
    Cause("Open it with `branchrun pr ID --ready`.", "Draft pull requests are not supported"),
    Cause("Choose another name, or give the token access to that repo.", "name already exists"),
    Cause("Upgrade branchrun, or the Enterprise Server.", "not a supported version|API version"),
    Cause(f"The workflow {{workflow}} is disabled. {_INIT}", "disabled workflow"),
    Cause(
        f"The workflow {{workflow}} is out of date, or was edited. {_INIT}",
        "Unexpected inputs|Required input|does not have 'workflow_dispatch'|failed to parse workflow",
    ),
    Cause("Check that {repo} has a default branch.", "No ref found"),
    Cause(
        "Give the App `{permission}`, and accept that in its installation.",
        "not accessible by",
        by_app=True,
        of_token=True,
    ),
    Cause("Give the token `{permission}`.", "not accessible by|fine-grained permission", 403, of_token=True),
    Cause(
        "The token's owner needs a higher role there, or the token needs `{permission}`.",
        r"must have .*(rights|access|permission)|need admin access",
        403,
        of_token=True,
    ),
    Cause("Check the user and password in HTTPS_PROXY.", status=407, of_token=True),
    Cause("GitHub gives reasons, so look for a proxy or a firewall in between.", "^$", 403, of_token=True),
    Cause(status=403, of_token=True),
    Cause("Install the App on that account, with access to the repo.", status=404, url="/installation$"),
    Cause(
        f"The workflow {{workflow}} is missing, or the token cannot see the repo. {_INIT}",
        status=404,
        url="/actions/workflows/",
    ),
    Cause("Check the number, and that the token can see {repo}.", status=404, url=r"/(issues|pulls)/\d"),
    Cause("Check that it exists, and that the token can see it.", status=404),
    Cause(),
)


def explain(request: Request, reply: Reply) -> BranchrunError:
    """Return the error for a reply that is neither a success nor a rate limit."""
    if reply.status >= 500 or reply.status == 408:
        return unanswered(request, f"{reply.status} {reply.said}".strip())
    cause = next(cause for cause in CAUSES if cause.fits(request, reply))
    mend = cause.mend.format(
        repo=_part_of(request.url, r"/repos/([^/]+/[^/?]+)") or "the repo",
        workflow=_part_of(request.url, r"/actions/workflows/([^/?]+)"),
        permission=_permission_wanted(request, reply),
    )
    if not mend and reply.status == 403:
        mend = mend_for(reply.said) or ""
    said = reply.said.rstrip(".") or "no reason given"
    message = f"GitHub would not {request.action} ({reply.status}): {said}. {mend}".strip()
    return TokenRefused(message, reply) if cause.of_token else Refused(message, reply.status, reply.said)


def unanswered(request: Request, why: str) -> Unreachable:
    return Unreachable(f"GitHub did not answer the request to {request.action} ({why}).")


def _part_of(url: str, pattern: str) -> str:
    found = re.search(pattern, url)
    return found[1] if found else ""


def _permission_wanted(request: Request, reply: Reply) -> str:
    """Return the permissions that GitHub names, as its settings spell them. Of several sets, any one would do."""
    first_set = reply.headers.get("x-accepted-github-permissions", "").partition(";")[0]
    pairs = re.findall(r"(\w+)=(read|write|admin)", first_set)
    named = "` and `".join(f"{name.replace('_', ' ').capitalize()}: {level}" for name, level in pairs)
    # A read may be only the first step of a write.
    return request.permission if named in ("", request.permission.replace(": write", ": read")) else named
