"""The mends for refusals that GitHub words alike to git and to its API, and that no permission of a token cures."""

import re

MENDS = {
    r"SAML|\bSSO\b": "Authorize the token for the organisation's single sign-on, in the token's settings.",
    r"IP allow ?list": "Have this machine's address added to the organisation's IP allow list.",
    r"archived": "Unarchive the repo in its settings, or use another.",
    r"suspended": "Ask the account's owner or GitHub Support to lift the suspension.",
    r"GH001|file size limit": "Leave the large file out.",
    r"GH009|[Pp]ush cannot contain secrets": "Take out the secret that push protection has found.",
}


def mend_for(said: str) -> str | None:
    return next((mend for sign, mend in MENDS.items() if re.search(sign, said)), None)
