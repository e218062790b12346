"""Making a thread's pull request agree with one of its jobs.

Each step first reads what is there, so a repeat after a crash, or another machine doing the same, adds nothing.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from dispatcher.features.pulls.push import commits_of
from dispatcher.jobs.code.patches import Patches
from dispatcher.jobs.pulls.api import WRITE_PULLS, Pull, RepoApi
from dispatcher.jobs.pulls.thread import Thread
from dispatcher.spawn.going_on import another_pull
from dispatcher.state.editing import until_no_conflict
from dispatcher.state.github.errors import Refused
from dispatcher.state.service import Service
from runner.contract.pull import Delivery, PullPlan, PullState
from runner.contract.record import Record
from runner.errors import BadInput, BranchrunError, CredentialsError
from runner.pages import pull as words
from runner.store.branches import Conflict


def usual_branch(record: Record) -> str:
    # Users choose ids too, and two of them may choose the same.
    return f"branchrun/{record.id}-{record.job.fingerprint[:6]}"


class Update:
    """Its attributes say how far it has got, also after an error."""

    def __init__(
        self,
        service: Service,
        api: RepoApi,
        patches: Patches,
        thread: Thread,
        plan: PullPlan,
        *,
        ready: bool,
        partial: bool,
    ) -> None:
        self._service, self._api, self._patches, self._thread = service, api, patches, thread
        self._ready, self._partial = ready, partial
        self._record = record = patches.record
        self._rounds = thread.rounds if record.id == thread.round.id else [*thread.rounds, record]
        self._before = thread.carried_out
        self._web_url = service.gha().store.web_url if record.job.substrate == "gha" else None
        self.plan = plan
        self.state: PullState | None = None
        self.commit = record.delivery.commit if record.delivery else None
        self.created = False
        self.shortfall: str | None = None  # What GitHub refused, once the changes were there.

    @property
    def done(self) -> PullPlan:
        """The plan to note. Leave to push workflows that `pr` has given was for this job's changes alone."""
        planned = self._record.job.pull
        fields: dict[str, object] = {"allow_workflows": bool(planned and planned.allow_workflows)}
        return self.plan.model_copy(update=fields)

    def run(self) -> None:
        self._api.follow_rename()
        for attempt in until_no_conflict():
            with attempt:
                self._once()

    def _once(self) -> None:
        pull, head, history = self._find()
        record, plan = self._record, self.plan
        if pull:
            plan = self._note(pull)
        if pull and pull.is_draft and self._ready:
            self._service.tell(f"{pull.url} was opened as a draft. *Ready for review* on its page changes that.")
        if made := [entry for entry in history.split("\0") if words.made_by(record.id) in entry]:
            self.commit = self.commit or made[-1].partition(" ")[0]
        is_noted = record.is_delivered and not (record.delivery and record.delivery.error)
        is_noted = is_noted and plan.closes == self._before.closes
        is_over = self.commit and (is_noted or not record.commit or (pull and pull.state != "open"))
        if pull and (self._thread.is_superseded or is_over):
            return self._restyle(pull) if pull.state == "open" else None
        if pull and pull.state != "open":
            raise BranchrunError(f"{pull.url} was {pull.state} without job {record.id}. {another_pull(record.id)}")
        if not (self._patches.changes(partial=self._partial) or pull):
            raise BranchrunError(f"Job {record.id} changed nothing, so there is nothing to pull.")
        with commits_of(self._service, self._api, self._patches) as commits:
            tip = None if pull else self._choose_base()
            plan, before = self.plan, head
            message = words.commit_message(self._rounds, plan, is_first=not head)
            if not head:
                head = commits.first(plan, str(tip), message)
            elif not self.commit:
                delivered = self._thread.delivered | {r.id for r in self._rounds if words.made_by(r.id) in history}
                head = commits.later(plan, head, delivered, message)
            same_files = commits.was_checked(head)
        pushed = replace(record, delivery=Delivery(at=record.job.created, commit=self.commit or head))
        text = words.description([*self._rounds[:-1], pushed], plan, self._web_url, same_files=same_files)
        has_news = (
            head != before or words.made_by(record.id) in history or bool(record.result and record.result.verification)
        )
        pull = pull or self._open(text)
        self.commit = self.commit or head
        self._restyle(pull, text if has_news else None)
        return self._set_status(head, same_files)

    def _find(self) -> tuple[Pull | None, str | None, str]:
        """Return the thread's pull request, the head of its branch, and the messages of the commits there."""
        api, plan, records = self._api, self.plan, self._thread.records
        pull = api.pull(plan.number) if plan.number else self._search()
        branch = (pull and pull.branch) or plan.branch or usual_branch(records[0])
        self.plan = plan.model_copy(update={"branch": branch})
        head = api.hosted.refs(branch)[0].get(f"refs/heads/{branch}")
        if pull and not (head and pull.state == "open"):
            head = pull.head
        history = api.hosted.messages(head) if head and head != plan.head else ""
        is_ours = pull or any(words.made_by(each.id) in history for each in (*records, self._record))
        if head and not is_ours:
            raise BadInput(
                f"{api.name} has a branch {branch} already, with other work. "
                f"Choose another: `branchrun pr {self._record.id} --branch NAME`."
            )
        if head and not pull:  # Somebody may have opened it from our branch by hand.
            pull = next((each for each in api.pulls_from(branch) if each.state == "open"), None)
        return pull, head, history

    def _search(self) -> Pull | None:
        """Find one that was opened and never noted. A name that the user has chosen may have been used before."""
        records, api = self._thread.records, self._api
        chosen = {self.plan.branch, *(each.pull.branch for each in records if each.pull)} - {None}
        for branch in sorted(map(str, chosen)):
            for pull in api.pulls_from(branch):
                if words.start_mark(records[0].id) in pull.body:
                    return pull
        for branch in dict.fromkeys(map(usual_branch, (self._record, *records))):
            if found := api.pulls_from(branch):
                return found[0]
        return None

    def _choose_base(self) -> str:
        """Settle the branch that it targets, and return that one's tip."""
        plan, repo = self.plan, self._record.job.repo
        own = repo.branch if repo else None
        refs, default = self._api.hosted.refs(*filter(None, (plan.base, own)))
        base = plan.base or (own if f"refs/heads/{own}" in refs else default)
        tip = refs.get(f"refs/heads/{base}") or (refs.get("HEAD") if base == default else None)
        if not (base and tip):
            raise BadInput(f"{self._api.name} has no branch {base or 'yet'}. Push it, or name another with --base.")
        self.plan = plan.model_copy(update={"base": base})
        return tip

    def _open(self, text: str) -> Pull:
        plan = self.plan
        fields = {"title": words.title(self._rounds, plan), "body": text, "draft": not self._ready}
        try:
            data = self._api.send(
                "POST", "/pulls", "open a pull request", WRITE_PULLS, head=plan.branch, base=plan.base, **fields
            )
        except Refused as refusal:
            if "already exists" in refusal.said:
                raise Conflict from refusal
            raise
        self.created = True
        self._note(pull := Pull.of(data))
        return pull

    def _note(self, pull: Pull) -> PullPlan:
        fields = {"repo": self._api.name, "number": pull.number, "url": pull.url, "branch": pull.branch}
        self.plan, self.state = self.plan.model_copy(update=fields | {"base": pull.base}), pull.state
        return self.plan

    def _restyle(self, pull: Pull, text: str | None = None) -> None:
        """Set only what is new, so that a title or a label stays as people have changed it."""
        api, plan, fields = self._api, self.plan, {}
        if plan.title and plan.title not in (self._before.title, pull.title):
            fields["title"] = plan.title
        if text and (body := words.updated(pull.body, text)).strip() != pull.body.strip():
            fields["body"] = body
        with self._minor():
            if fields:
                api.send("PATCH", f"/pulls/{pull.number}", "update a pull request", WRITE_PULLS, **fields)
        with self._minor():
            if labels := [label for label in plan.labels if label not in self._before.labels]:
                api.send("POST", f"/issues/{pull.number}/labels", "label a pull request", WRITE_PULLS, labels=labels)

    def _set_status(self, head: str, same_files: bool) -> None:
        result = self._record.result
        if not (status := result and words.commit_status(result, same_files=same_files)):
            return
        link = {"target_url": f"{self._web_url}/tree/job/{self._record.id}"} if self._web_url else {}
        fields = {"context": words.STATUS_CONTEXT, **status._asdict(), **link}
        with self._minor():
            self._api.send("POST", f"/statuses/{head}", "set a commit status", "Commit statuses: write", **fields)

    @contextmanager
    def _minor(self) -> Iterator[None]:
        """Go on after a refusal: the pull request is there without it."""
        try:
            yield
        except (CredentialsError, Refused) as refusal:
            self.shortfall = f"{refusal} Then `branchrun pr {self._record.id}` adds that."
