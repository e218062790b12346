"""What a failed request to GitHub means for the user."""

import time
from collections.abc import Mapping

from runner.errors import BranchrunError, CredentialsError, Unreachable


class Refused(BranchrunError):
    """GitHub understood the request and did not carry it out."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def explain(action: str, status: int | None, said: str, headers: Mapping[str, str], permission: str) -> BranchrunError:
    """Return the error for a failed request. `action` completes "GitHub would not ..."."""
    headers = {name.lower(): value for name, value in headers.items()}
    exhausted = headers.get("x-ratelimit-remaining") == "0"
    if status == 429 or (status == 403 and (exhausted or "retry-after" in headers or "rate limit" in said.lower())):
        seconds = 60.0
        if headers.get("retry-after", "").isdigit():
            seconds = float(headers["retry-after"])
        elif exhausted and headers.get("x-ratelimit-reset", "").isdigit():
            seconds = max(1, int(headers["x-ratelimit-reset"]) - time.time())
        return Unreachable(f"GitHub's rate limit is reached. It asks for a pause of {seconds:.0f} s.", seconds)
    if status is None or status >= 500:
        return Unreachable(f"GitHub did not answer the request to {action} ({status or said}).")
    if status == 401:
        return CredentialsError("GitHub rejected the token: it is wrong or has expired. Set GH_TOKEN to a valid one.")
    if status == 403:
        return CredentialsError(f"The token may not {action}. Give it `{permission}`. GitHub said: {said}")
    return Refused(f"GitHub would not {action} ({status}): {said}", status)
