"""The code that the jobs of one spawn work on. Jobs that name the same code share one look at it."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from dispatcher.reconcile.workdir import place
from dispatcher.spawn.admission import Draft
from dispatcher.spawn.request import Request
from dispatcher.spawn.screen import Screen
from dispatcher.state.service import Service
from runner.contract.base import Substrate
from runner.contract.files import (
    ADDED_FILES,
    ATTACHMENTS,
    CODE_FILES,
    LEAD_CONFIG,
    PROMPT,
    SKILLS,
    TASKS,
    THREAD,
    under,
)
from runner.contract.job import Repo
from runner.contract.kind import Kind

Code = tuple[Repo | None, dict[str, bytes]]
_IN_A_WORKDIR = (*ADDED_FILES, *TASKS, PROMPT, *CODE_FILES, ATTACHMENTS, SKILLS, THREAD, LEAD_CONFIG)


class Sources:
    def __init__(self, service: Service, requests: Sequence[Request]) -> None:
        self._service = service
        self._finders: dict[object, Callable[[], Code]] = {}
        self._screens: dict[tuple[str, ...], Screen] = {}
        self._copies = [path for request in requests for path in self._copies_of(request)]

    def require_all_used(self) -> None:
        """Refuse an --include that none of the jobs had a use for."""
        for screen in self._screens.values():
            screen.require_all_used()

    def code(
        self, request: Request, kind: Kind, substrate: Substrate, after: tuple[str, ...], drafts: Mapping[str, Draft]
    ) -> Code:
        uses_repo = kind.uses_repo or request.shares_repo
        if not (request.repo or uses_repo or request.continues or after):
            return None, {}
        from dispatcher.spawn.code import code_after

        if not (request.repo or request.continues):
            drafted = {i: (drafts[i].job, under(drafts[i].change.files, *CODE_FILES)) for i in after if i in drafts}
            inherited = code_after(self._service, request, substrate, after, drafted)
            if inherited[0] or not uses_repo:
                return inherited
        return self.finder(request, substrate)()

    def finder(self, request: Request, substrate: Substrate) -> Callable[[], Code]:
        from dispatcher.spawn.code import code_for

        key = (request.repo, request.repo_secret, request.include, request.continues, substrate, request.dry_run)
        if key not in self._finders:
            screen = self.screen(request)
            self._finders[key] = cache(partial(code_for, self._service, request, substrate, screen, self._copies))
        return self._finders[key]

    def screen(self, request: Request) -> Screen:
        if request.include not in self._screens:
            self._screens[request.include] = Screen(self._service, request.include)
        return self._screens[request.include]

    def _copies_of(self, request: Request) -> list[Path]:
        """Return where the job's own files are copied to. They must not make its repeat look like other code."""
        placement = place(self._service.folder, request.workdir, request.result_file)
        paths = [Path(placement.result_file)] if placement.result_file else []
        return paths + [Path(placement.workdir, name) for name in _IN_A_WORKDIR if placement.workdir]
