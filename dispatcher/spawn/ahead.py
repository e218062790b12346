"""Asking GitHub for its time while the rest of a spawn loads, so that the answer costs no wait."""

from collections.abc import Sequence
from contextlib import suppress
from threading import Thread
from typing import TYPE_CHECKING

from dispatcher.spawn.overrides import substrate_for
from dispatcher.spawn.request import Request
from dispatcher.state.service import Service
from runner.errors import BranchrunError

if TYPE_CHECKING:
    from dispatcher.state.substrates.gha import Gha


def ask_the_time(service: Service, requests: Sequence[Request]) -> None:
    """Begin to ask, if the first job plainly goes there. The spawn itself meets and reports any error."""
    if not requests or requests[0].kind is None or requests[0].dry_run:
        return

    def ask(gha: "Gha") -> None:
        with suppress(BranchrunError):
            gha.branches.skew()

    with suppress(BranchrunError):
        if substrate_for(service, requests[0], service.kinds.get(requests[0].kind)) == "gha":
            service.access.token()  # An App's token must not be made twice.
            Thread(target=ask, args=[service.gha()], daemon=True).start()
