"""Turning a request into the description that the door takes. Nothing is written here."""

import hashlib
import json
import os
import re
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dispatcher.config.kinds.routing import route
from dispatcher.config.project import SETTINGS, Project, name_at
from dispatcher.jobs.find import find, latest_try, record_of, retries_in, rounds_of
from dispatcher.reconcile.workdir import place
from dispatcher.spawn import inputs
from dispatcher.spawn.admission import Admission, Draft
from dispatcher.spawn.overrides import models_for, overridden, substrate_for
from dispatcher.spawn.request import Pulling, PullText, Request
from dispatcher.spawn.sources import Code, Sources
from dispatcher.state.service import Service
from runner.admit.description import Caps, Description
from runner.admit.handover import INPUT
from runner.agents.abilities import can_edit
from runner.contract.base import Substrate
from runner.contract.environment import AUTO
from runner.contract.job import QUEUE_GROUP, Repo, new_id
from runner.contract.kind import Kind
from runner.errors import BadInput
from runner.pages.words import some

if TYPE_CHECKING:
    from dispatcher.spawn.carry import Moved
    from dispatcher.spawn.going_on import Start

# Eight agents fit a hosted runner's memory. Twenty runs are what a Free plan runs at once, and a quarter of the
# dispatches that GitHub allows in a minute. Pro runs 40 at once, and Team 60.
BATCH_PACK, BATCH_RUNS = 8, 20
_ABOUT_PULLS = (*Pulling.model_fields, *PullText.model_fields)


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()


def input_marks(task: str) -> list[int]:
    return [match.start() for match in re.finditer(re.escape(INPUT), task)]


def batching(request: Request, substrate: Substrate, local_slots: int | None) -> dict[str, int | None]:
    """Return how a job shares runners with its group. Only a batch has `local_slots`."""
    if substrate == "local" or not local_slots:
        return {"pack": request.pack or 1, "max_parallel": request.max_parallel or local_slots}
    pack = request.pack or BATCH_PACK
    return {"pack": pack, "max_parallel": request.max_parallel or BATCH_RUNS * pack}


def _repos_in(service: Service, group: str) -> dict[str, str]:
    """Return how the group's jobs spell each repo's name, by its lower case."""
    return {entry.repo.lower(): entry.repo for entry in reversed(service.ledger.select(group=group)) if entry.repo}


class Resolver:
    """Drafts the jobs of one spawn, which share what is costly to find out."""

    def __init__(self, admission: Admission, requests: Sequence[Request]) -> None:
        self._admission = admission
        self._service = admission.service
        self._created = datetime.fromtimestamp(0, UTC)
        self._sources = Sources(self._service, requests)
        self._task_files: dict[Path, tuple[str, str]] = {}
        self._drafted: dict[str, Draft] = {}
        self._occurrences: Counter[str] = Counter()
        self._project_at = cache(Project)
        self._file_digest = cache(digest)
        self._spellings = cache(partial(_repos_in, self._service))
        self._retries = cache(partial(retries_in, self._service))

    def draft(self, request: Request, after: tuple[str, ...], group: str | None, max_parallel: int | None) -> Draft:
        service = self._service
        if request.lead_config:
            from dispatcher.spawn.lead_config import shared_out

            config, request = shared_out(request.lead_config, request)
            request = request.model_copy(update={"lead_config": config})
        task, task_file = self._task(request)
        named = self._kind(request, task)
        kit = request.kit
        kind, policy = overridden(
            named, kit.policy if kit else service.kinds.policy(named.network_policy_preset), request
        )
        if (request.words or request.excerpt) and kind.is_script and not named.is_script:
            raise BadInput(f"{kind.binary} would run the text around the task as a script. Choose a shell with --kind.")
        substrate = substrate_for(service, request, kind)
        start = request.start or self._start(request, kind, substrate)
        moved = start.moved if start else None
        repo, code = (
            (moved.repo, moved.files) if moved else self._sources.code(request, kind, substrate, after, self._drafted)
        )
        if repo and repo.name and request.group:  # GitHub ignores the letter case, so a repeat may have another.
            repo = repo.model_copy(update={"name": self._spellings(request.group).get(repo.name.lower(), repo.name)})
        if moved and moved.conflicts and kind.is_script:
            raise BadInput(
                f"The thread's changes conflict with that code in {some(moved.conflicts)}, and kind {kind.kind} cannot "
                "resolve that. Hand this round to an agent with --kind, or spawn a new job."
            )
        screen = self._sources.screen(request)
        attached = inputs.attachments((service.folder / os.path.expanduser(path) for path in request.attach), screen)
        job_id = self._id(request, (task, kind.kind, after, repo and (repo.name or repo.path)), attached)
        follows_a_repeat = any(other in self._drafted and other not in self._admission.drafts for other in after)
        if after and request.group:  # In a group, a retry stands for its job.
            after = tuple(latest_try(other, self._retries(request.group)) for other in after)
        if follows_a_repeat and not (moved or service.ledger.get(job_id)):
            # A new job needs the code that the jobs before it really had, or their changes would not fit.
            repo, code = self._sources.code(request, kind, substrate, after, self._admission.drafts)
        caps = {name: value for name, value in request if name in Caps.model_fields}
        caps |= kit.model_dump(include=set(Caps.model_fields)) if kit else {}
        caps |= batching(request, substrate, max_parallel)
        now = self._admission.now(substrate, request.dry_run)
        self._created = max(self._created, now, request.not_before or now) + timedelta(microseconds=1)

        # A field of the request that is named like one of the description passes as it is, unless it is settled here.
        fields: dict[str, Any] = {name: value for name, value in request if name in Description.model_fields}
        fields |= {
            "id": job_id,
            "created": self._created,  # Jobs start in the order of this time.
            "kind": kind,
            "policy": policy,
            "substrate": substrate,
            "models": models_for(service, request),
            "repo": repo,
            "project": request.project or self._project_of(repo),
            "routed": request.routed or request.kind is None,
            "unconfined": "chosen" if request.unconfined else None,
            "group": group or self._inherited_group(request),
            "after": after,
            "after_elsewhere": tuple(other for other in after if self._substrate_of(other) != substrate),
            "task": task,
            "task_file": task_file,
            "input_at": (),
            "caps": Caps(**caps),
            "files": {**code, **attached, **request.files, **(kit.skills if kit else inputs.skills(kind, screen))},
            "moved": bool(moved),
            "conflicts": self._conflicts(request, moved),
            "post": None,
        }
        fields |= kit.fields(repo) if kit else {}
        if start or request.subject or (repo and repo.pull) or any(getattr(request, name) for name in _ABOUT_PULLS):
            from dispatcher.spawn.pull_options import fields_for

            inherited = (start.plan, start.subject, start.write_secret) if start else (None, None, None)
            fields |= fields_for(service, request, substrate, repo, inherited)
        if request.repo:
            fields["repo_option"] = "shared" if request.shares_repo else "own"
        if after:
            fields["input_at"] = input_marks(task) if request.input_at is None else request.input_at
        # Such a job could pass on all that it is told: over the network, or in what it writes on GitHub.
        speaks_out = policy.is_open or fields["post"] or fields.get("pull") or (repo and repo.from_fork)
        if kind.brain and not speaks_out:
            words = request.excerpt or request.words or task
            fields["notes"] = service.hooks.recall(service, kind, substrate, fields["project"], words)
        if request.max_depth:
            from dispatcher.spawn.lead_config import free_config, members_files

            config = fields["lead_config"] = request.lead_config or free_config(service, kind, substrate)
            fields["files"] |= members_files(config, screen)
        wanted = Description.model_construct(**fields)  # All of it is checked, and a validator takes long to build.
        may_exist = bool(request.id or request.group)
        self._drafted[job_id] = self._admission.admit(wanted, may_exist=may_exist, decision=request.decision)
        return replace(
            self._drafted[job_id],
            placement=place(service.folder, request.workdir, request.result_file),
            must_match=True,
            may_differ=request.only_missing,
        )

    def finder(self, request: Request) -> Callable[[], Code]:
        """Return what finds the code of the request's --repo. Another thread may call it, ahead of the draft."""
        try:
            substrate = substrate_for(self._service, request, self._kind(request, self._task(request)[0]))
            if substrate == "gha" and self._service.access.is_available:
                self._service.gha()  # Or each thread would ask whose the token is.
            return self._sources.finder(request, substrate)
        except BadInput as error:
            raise request.located(error) from error

    def finish(self) -> None:
        """Refuse an --include that none of the jobs had a use for, and say what the jobs lack."""
        self._sources.require_all_used()
        jobs = [draft.job for draft in self._admission.drafts.values()]
        for name in dict.fromkeys(job.kind.kind for job in jobs if job.kind.invocation == "openclaw-agent"):
            self._service.tell(f"Kind {name} runs your own openclaw, with no sandbox and no cap on tokens.")
        if any(job.kind.setup == AUTO and not job.setup for job in jobs):
            self._service.tell("No set-up could be inferred from the job's code, so none runs. --setup gives one.")
        unchecked = (job for job in jobs if job.round == 1 and not job.kept_from_code and can_edit(job.kind))
        if check := next(filter(None, (job.suggested_check for job in unchecked)), None):
            self._service.tell(
                f"No check will prove the patch. Add --verify {shlex.quote(check)}, or `verify:` in {SETTINGS}."
            )

    def _inherited_group(self, request: Request) -> str | None:
        """Return the group of the job that a round or a check goes on from. A mission and the queue choose theirs."""
        rounds = rounds_of(self._service, request.thread) if request.thread else []
        earlier = rounds[-1] if rounds else request.continues and self._service.ledger.get(request.continues)
        return earlier.group if earlier and not earlier.mission and earlier.group != QUEUE_GROUP else None

    def _task(self, request: Request) -> tuple[str, str]:
        """Read a file once for all of its jobs, since it may be a pipe."""
        if request.task is not None or not request.task_file:
            return inputs.read_task(request, self._service.folder)
        if request.task_file not in self._task_files:
            self._task_files[request.task_file] = inputs.read_task(request, self._service.folder)
        return self._task_files[request.task_file]

    def _kind(self, request: Request, task: str) -> Kind:
        catalog = self._service.kinds
        if request.kind is not None:
            return catalog.get(request.kind)
        kind = catalog.get(route(catalog, task).kind)
        self._service.tell(f"Routed to {kind.kind}. `branchrun route --explain` says why, and --kind chooses another.")
        return kind

    def _start(self, request: Request, kind: Kind, substrate: Substrate) -> "Start | None":
        """Return what a round takes over from the one that it continues."""
        if not request.continues or request.checks_only:
            return None
        from dispatcher.spawn.going_on import GoingOn

        going_on = GoingOn(self._service, find(self._service, request.continues))
        return going_on.start(request, substrate, partial(self._sources.code, request, kind, substrate, (), {}))

    def _conflicts(self, request: Request, moved: "Moved | None") -> tuple[str, ...]:
        """Return the files that have, or may still have, a conflict."""
        if moved and moved.conflicts:
            self._service.tell(f"The thread's changes conflict in {some(moved.conflicts)}. The agent resolves that.")
        if moved or not request.continues:
            return moved.conflicts if moved else ()
        earlier = record_of(self._service, find(self._service, request.continues))
        return earlier.job.conflicts if earlier.status == "failed" else ()

    def _project_of(self, repo: Repo | None) -> str | None:
        if repo and repo.path and os.path.isdir(repo.path):
            return self._project_at(Path(repo.path)).name
        if repo and repo.name:
            return name_at(f"{self._service.access.server_url}/{repo.name}")
        return self._service.project.name

    def _substrate_of(self, job_id: str) -> Substrate | None:
        """Return None for a state repo other than the one that this home now uses."""
        if draft := self._admission.drafts.get(job_id):
            return draft.job.substrate
        entry = self._service.ledger.get(job_id)
        if not entry or (entry.state_repo and entry.state_repo != self._service.gha().repo):
            return None
        return entry.substrate

    def _id(self, request: Request, item: tuple[object, ...], attached: dict[str, bytes]) -> str:
        if request.id is not None:
            return request.id
        if not request.group:
            return new_id()
        # The same item of the same group gets the same id, so a second spawn finds it, from whichever machine. The
        # state of the repo is left out: running a command again after an edit must not pay for it again.
        given = (*item, [(name, self._file_digest(data)) for name, data in attached.items()])
        identity = digest(given, request.model, request.name, request.dry_run, request.round)
        self._occurrences[identity] += 1
        return digest(request.group, identity, self._occurrences[identity])[:12]
