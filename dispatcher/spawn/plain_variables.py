"""A plain variable's value is recorded, so it must be no key."""

import os
from collections.abc import Collection, Iterable

from runner.contract.secrets import Redactor
from runner.errors import BadInput


def refuse_keys(variables: Collection[tuple[str, str]], secrets: Iterable[str]) -> None:
    """Refuse a value that holds that of one of these secrets, or has the form of a provider's token."""
    if not variables:
        return
    from dispatcher.spawn.secret_signs import has_known_form

    redactor = Redactor.for_names(secrets, os.environ)
    for name, value in variables:
        if redactor.holds_secret(os.fsencode(value)) or has_known_form(os.fsencode(value)):
            raise BadInput(
                f"The value of the plain variable {name} is a key or a token, and would be recorded. "
                f"Export it, and give only its name, as in `--env {name}`."
            )
