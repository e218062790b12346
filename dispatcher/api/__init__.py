"""The Python API. The CLI and the MCP server use nothing else.

Methods import what they need, so that asking for a status does not load what spawning takes.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dispatcher.api.starting import Starting
from dispatcher.api.steering import Steering
from dispatcher.state.ledger.entry import Entry as Entry
from dispatcher.state.service import Service
from dispatcher.wiring import HOOKS

if TYPE_CHECKING:
    from dispatcher.api.brain import Brain
    from dispatcher.api.contexts import Contexts
    from dispatcher.api.groups import Groups
    from dispatcher.api.kinds import Kinds
    from dispatcher.api.missions import Missions
    from dispatcher.api.queue import Queue
    from dispatcher.api.teams import Teams
    from dispatcher.api.upkeep import Upkeep
    from dispatcher.api.views import Views
    from dispatcher.config.settings import Settings


class Dispatcher(Starting, Steering):
    """Starts and follows jobs. A job is named by its Entry, its id, or a unique prefix of that.

    `project` is the folder whose settings, kinds and git repo apply. `tell` hears notices that stop nothing. Any
    setting can be given as a keyword. Errors are BranchrunErrors, whose text says what to do next.
    With `for_agent`, the caller is a model, and sees only the jobs of that project.
    """

    def __init__(
        self,
        home: str | Path | None = None,
        *,
        project: str | Path | None = None,
        tell: Callable[[str], None] | None = None,
        for_agent: bool = False,
        **settings: Any,
    ) -> None:
        def tell_agent(notice: str) -> None:
            from dispatcher.api.for_agent import is_about_other_projects

            if tell and not is_about_other_projects(self.service, notice):
                tell(notice)

        self.service = Service(HOOKS, home, project, settings, tell_agent if for_agent else tell, for_agent=for_agent)

    @property
    def groups(self) -> Groups:
        from dispatcher.api.groups import Groups

        return Groups(self.service)

    @property
    def missions(self) -> Missions:
        from dispatcher.api.missions import Missions

        return Missions(self.service)

    @property
    def teams(self) -> Teams:
        from dispatcher.api.teams import Teams

        return Teams(self.service)

    @property
    def queue(self) -> Queue:
        from dispatcher.api.queue import Queue

        return Queue(self.service)

    @property
    def kinds(self) -> Kinds:
        from dispatcher.api.kinds import Kinds

        return Kinds(self.service)

    @property
    def contexts(self) -> Contexts:
        from dispatcher.api.contexts import Contexts

        return Contexts(self.service)

    @property
    def brain(self) -> Brain:
        from dispatcher.api.brain import Brain

        return Brain(self.service)

    @property
    def upkeep(self) -> Upkeep:
        from dispatcher.api.upkeep import Upkeep

        return Upkeep(self.service)

    @property
    def views(self) -> Views:
        from dispatcher.api.views import Views

        return Views(self.service)

    @property
    def settings(self) -> Settings:
        return self.service.settings

    def refuse_inside_job(self) -> None:
        """Raise RecursionRefused in a job, as every method does that starts or steers one."""
        self.service.refuse_inside_job()
