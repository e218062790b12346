"""Checking a request and turning it into the first commit of a job. Nothing is written here."""

import hashlib
import json
import os
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path, PurePosixPath

from dispatcher.config.kinds.routing import route
from dispatcher.config.settings import why_held
from dispatcher.config.userfiles import validate
from dispatcher.jobs.find import find, record_of
from dispatcher.reconcile.budget.home import chosen_limits
from dispatcher.reconcile.workdir import Placement, place
from dispatcher.spawn import inputs
from dispatcher.spawn.inputs import read_task
from dispatcher.spawn.request import Request
from dispatcher.state.service import Service
from runner.admit.handover import INPUT
from runner.agents.choice import check, would_invoke
from runner.contract.base import Substrate
from runner.contract.events import Event
from runner.contract.job import Job, Limits, Repo, is_safe_id, new_id
from runner.contract.kind import Kind, Policy
from runner.contract.providers import STAKE_MODELS
from runner.contract.record import Record
from runner.contract.result import Result, Usage
from runner.contract.secrets import Redactor
from runner.contract.template import render
from runner.errors import BadInput
from runner.store.jobs import Change

EXCERPT_LENGTH = 2000
# A hosted job may last six hours, of which the runner keeps a little for itself.
LONGEST_TIMEOUT = {"gha": 350 * 60, "local": 30 * 24 * 3600}
# They say how a job is started or where its copies go, not what it does.
NOT_INPUT = {
    "task",
    "task_file",
    "kind",
    "workdir",
    "result_file",
    "pack",
    "max_parallel",
    "source",
    "attach",
    "after",
    "files",
}


@dataclass(frozen=True)
class Draft:
    change: Change
    placement: Placement = field(default_factory=Placement)
    may_exist: bool = False  # Its id is not random, so an earlier spawn may have made it.
    must_match: bool = False  # The user chose its id: an existing job must have had the same input.

    @property
    def job(self) -> Job:
        return self.change.record.job


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()


def check_timeout(timeout: int, substrate: Substrate) -> None:
    if timeout > LONGEST_TIMEOUT[substrate]:
        limit = "a workflow run may last" if substrate == "gha" else "a job may last"
        raise BadInput(
            f"A timeout of {timeout:,} s is longer than {limit}. Use at most {LONGEST_TIMEOUT[substrate]:,}."
        )


class Drafter:
    """Drafts the jobs of one spawn, which share what is costly to find out."""

    def __init__(self, service: Service) -> None:
        self.service = service
        self._created = service.clock()
        self._repos: dict[object, tuple[Repo | None, dict[str, bytes]]] = {}
        self._drafted: dict[str, tuple[Job, dict[str, bytes]]] = {}
        self._occurrences: Counter[str] = Counter()

    def draft(self, request: Request, after: tuple[str, ...], group: str | None, max_parallel: int | None) -> Draft:
        service = self.service
        task, task_name = read_task(request, service.project)
        kind, policy = self._kind(request, task)
        substrate = request.substrate or service.settings.substrate or kind.substrate
        check(kind, substrate)
        limits = self._limits(request, kind, substrate, max_parallel)
        repo, code = self._repo(request, kind, substrate, after)
        attached = inputs.attachments(service.project / os.path.expanduser(path) for path in request.attach)

        # The state of the repo is left out: running a command again after an edit must not pay for it again.
        given = (
            task,
            kind.kind,
            after,
            repo and (repo.name or repo.path),
            [(n, digest(d)) for n, d in attached.items()],
        )
        job_id = self._id(request, digest(given, request.model, request.name, request.dry_run, request.round))
        marks = (
            [match.start() for match in re.finditer(re.escape(INPUT), task)]
            if request.input_at is None
            else request.input_at
        )
        prompt, input_at = render(kind.prompt_template, task, job_id, marks if after else ())
        self._created += timedelta(microseconds=1)  # Jobs start in the order of this time.
        job = Job(
            id=job_id,
            created=self._created,
            excerpt=(request.excerpt or task).strip()[:EXCERPT_LENGTH],
            fingerprint=digest(given, request.model_dump(exclude=NOT_INPUT, exclude_defaults=True))[:16],
            kind=kind,
            policy=policy,
            substrate=substrate,
            limits=limits,
            dry_run=request.dry_run,
            models=self._models(request),
            repo=repo,
            group=group,
            name=request.name,
            after=after,
            after_elsewhere=tuple(other for other in after if self._substrate_of(other) != substrate),
            input_at=tuple(input_at),
            thread=request.thread,
            round=request.round,
            every=request.every,
            continues=request.continues,
            checks_only=request.checks_only,
        )
        self._drafted[job_id] = job, code
        if kind.brain:
            prompt += service.hooks.recall(service, kind, substrate, request.excerpt or task)
        files = {task_name: task.encode(), "prompt.txt": prompt.encode(), **code, **attached, **request.files}
        files |= inputs.skills(Path(folder) for folder in kind.skills)
        if limits.max_depth:
            from dispatcher.spawn.lead_config import usual_config

            files |= usual_config(service, job, files)
        self._refuse_secrets(job, files)
        placement = place(service.project, request.workdir, request.result_file)
        change = replace(self._first_commit(request, job, task), files=files)
        return Draft(change, placement, may_exist=bool(request.id or request.group), must_match=bool(request.id))

    def _kind(self, request: Request, task: str) -> tuple[Kind, Policy]:
        catalog = self.service.kinds
        if isinstance(request.kind, Kind):
            kind = request.kind
        elif request.kind is None:
            kind = catalog.get(route(catalog, task).kind)
            self.service.tell(
                f"Routed to {kind.kind}. `branchrun route --explain` says why, and --kind chooses another."
            )
        else:
            kind = catalog.get(request.kind)
        policy = catalog.policy(kind.network_policy_preset)
        given = {"model": request.model, "setup": request.setup, "verify": request.verify}
        changes: dict[str, object] = {name: value for name, value in given.items() if value is not None}
        if request.protect:
            changes["protect"] = tuple(dict.fromkeys([*kind.protect, *request.protect]))
        if request.may_edit_tests:
            changes["may_edit_tests"] = True
        if request.stake and not request.model:
            changes["model"] = None
        if request.env:
            changes["secrets"] = tuple(dict.fromkeys([*kind.secrets, *request.env]))
            if any("=" in name for name in request.env):
                raise BadInput("--env takes a variable's name, not NAME=VALUE. Export it, then pass the name.")
        if binary := request.binary_override:
            if PurePosixPath(binary).name not in policy.binaries and binary not in policy.binaries:
                allowed = ", ".join(policy.binaries) or "none"
                raise BadInput(f"The preset {policy.name} does not allow the binary {binary}. It allows: {allowed}.")
            changes |= {"binary": binary, "agent": None, "fallback_agents": (), "install": None, "args": ()}
            changes |= {"invocation": "prompt-stdin"}
        for host in request.allow:
            if not re.fullmatch(r"(\*\.)?[A-Za-z0-9_.-]+(:\d{1,5})?|\[[0-9a-fA-F:]+\]:\d{1,5}", host):
                raise BadInput(f"--allow {host} is not HOST or HOST:PORT. Leave out any scheme and path.")
        kind = validate(Kind, {**dict(kind), **changes}, None) if changes else kind
        return kind, policy.model_copy(update={"hosts": (*policy.hosts, *request.allow)})

    def _limits(self, request: Request, kind: Kind, substrate: Substrate, max_parallel: int | None) -> Limits:
        timeout = request.timeout or kind.default_timeout
        check_timeout(timeout, substrate)
        if request.fix_rounds and not (kind.verify or kind.protect):
            raise BadInput("--fix-rounds hands a failed verification back to the agent, so it needs --verify.")
        uses_model = bool(kind.adapter or kind.providers)
        spends = uses_model or kind.default_budget_tokens > 0 or request.max_depth > 0
        tokens = (request.budget_tokens or kind.default_budget_tokens) if spends else 0
        if uses_model and not tokens:
            raise BadInput(f"Kind {kind.kind} uses a model, so it needs a cap. Give --budget-tokens.")
        daily = chosen_limits(self.service) if tokens and substrate == "gha" else (None, None)
        return Limits(
            daily_tokens=daily[0],
            daily_usd=daily[1],
            timeout=timeout,
            budget_tokens=tokens,
            budget_usd=request.budget_usd if tokens else None,
            fix_rounds=request.fix_rounds,
            max_depth=request.max_depth,
            max_parallel=request.max_parallel or (max_parallel if substrate == "local" else None),
            pack=request.pack if substrate == "gha" else 1,
        )

    def _repo(
        self, request: Request, kind: Kind, substrate: Substrate, after: tuple[str, ...]
    ) -> tuple[Repo | None, dict[str, bytes]]:
        if not (request.repo or kind.uses_repo or request.continues or after):
            return None, {}
        from dispatcher.spawn.code import code_after, code_for

        if not (request.repo or request.continues):
            inherited = code_after(self.service, request, substrate, after, self._drafted)
            if inherited[0] or not kind.uses_repo:
                return inherited
        key = (request.repo, request.repo_secret, request.env, request.continues, substrate, request.dry_run)
        if key not in self._repos:
            self._repos[key] = code_for(self.service, request, substrate)
        return self._repos[key]

    def _substrate_of(self, job_id: str) -> Substrate | None:
        """None for a state repo other than the one that this home now uses."""
        if job_id in self._drafted:
            return self._drafted[job_id][0].substrate
        entry = self.service.ledger.get(job_id)
        return (
            entry.substrate if entry and (not entry.state_repo or entry.state_repo == self.service.gha().repo) else None
        )

    def _models(self, request: Request) -> dict[str, str]:
        stake, chosen = request.stake or "normal", self.service.settings.models
        tables = {
            name: {**(STAKE_MODELS.get(name, {}) if request.stake else {}), **chosen.get(name, {})}
            for name in {*STAKE_MODELS, *chosen}
        }
        return {name: table[stake] for name, table in sorted(tables.items()) if stake in table}

    def _id(self, request: Request, identity: str) -> str:
        if request.id is not None:
            if not is_safe_id(request.id):
                raise BadInput(
                    f"The id {request.id!r} is no safe branch name. Use up to 64 letters, digits, `.`, `_` and `-`, "
                    "starting with a letter or digit."
                )
            return request.id
        if not request.group:
            return new_id()
        # The same item of the same group gets the same id, so a second spawn finds it, from whichever machine.
        self._occurrences[identity] += 1
        return digest(request.group, identity, self._occurrences[identity])[:12]

    def _refuse_secrets(self, job: Job, files: dict[str, bytes]) -> None:
        redactor = Redactor.for_job(job, os.environ)
        files = {**files, "job.json": job.to_bytes()}
        for name in [name for name, data in files.items() if redactor.holds_secret(data)]:
            if self._new_secrets(job, name, redactor).holds_secret(files[name]):
                raise BadInput(
                    f"The job's {name} holds the value of a key, a token or an --env variable, "
                    "which must not reach git. Take it out."
                )
        if (
            job.substrate == "local"
            and not job.dry_run
            and (unset := [n for n in job.kind.secrets if not os.environ.get(n)])
        ):
            raise BadInput(f"The job needs the variable {unset[0]}, which is not set. Export it.")

    def _new_secrets(self, job: Job, name: str, redactor: Redactor) -> Redactor:
        """Return a redactor of the values that would be a leak in this file: those that the job's base lacks."""
        from dispatcher.spawn.code import new_secrets

        if job.continues and name.startswith("earlier/") and job.repo and not job.repo.path:
            # Only a runner can see that base. The last round's has searched these files, but only for its own secrets.
            searched = record_of(self.service, find(self.service, job.continues)).job.kind.secrets
            return Redactor.for_job(job, {key: value for key, value in os.environ.items() if key not in searched})
        return new_secrets(redactor, job.repo)

    def _first_commit(self, request: Request, job: Job, task: str) -> Change:
        why = (
            request.hold_because
            or why_held(self.service.settings, job, task)
            or ("Spawned with --hold." if request.hold else None)
        )
        if job.dry_run:
            notes = (f"It would wait for approval. {why}",) if why else ()
            summary = "A dry run: nothing was started. `would_invoke` is the command, and prompt.txt its prompt."
            result = Result.of(
                job, None, summary, dry_run=True, would_invoke=would_invoke(job), usage=Usage.nothing(), notes=notes
            )
            return Change(Record(job, result=result))
        return Change(Record(job, (Event(ts=job.created, type="held", detail=why),) if why else ()))
