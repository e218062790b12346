"""The one table of hooks: what the features do when jobs change. Each is imported only when it is called."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from dispatcher.state.hooks import Hooks, News, OpenMission, Reaction
from dispatcher.state.service import Service

if TYPE_CHECKING:
    from runner.contract.kind import Kind


def _answers_a_directive(news: News) -> bool:
    return news.entry.thread_type == "context" and news.entry.status == "done"


def _keep_answers(service: Service, news: Sequence[News]) -> None:
    from dispatcher.features.contexts.answers import keep_answers

    keep_answers(service, [item.entry for item in news])


def _may_have_an_issue(news: News) -> bool:
    """Pick out holds, and what a crash may have left: a decided job whose issue is still open."""
    before, entry, is_polled = news
    if not entry.state_repo:
        return False
    may_have_been_held = before.reason == "approval" if before else is_polled
    return entry.reason == "approval" or (news.has_changed and may_have_been_held)


def _announce(service: Service, news: Sequence[News]) -> None:
    from dispatcher.features.approval.announce import announce

    announce(service, news)


def _concerns_people(news: News) -> bool:
    """Pick out holds, failures, and the jobs with which a group may have ended."""
    entry = news.entry
    is_new_failure = entry.status == "failed" and news.has_changed
    return entry.reason == "approval" or is_new_failure or bool(entry.group and entry.is_final)


def _notify(service: Service, news: Sequence[News]) -> None:
    if service.settings.notify:
        from dispatcher.features.approval.notify import notify

        notify(service, news)


def _may_be_due(news: News) -> bool:
    return bool(news.is_polled and news.entry.every)


def _tend_heartbeats(service: Service, news: Sequence[News]) -> None:
    from dispatcher.features.queue.heartbeat import tend

    ids = {item.entry.id for item in news}
    tend(service, [beat for beat in service.ledger.heartbeats() if beat.id in ids])


def _is_open_in_a_mission(news: News) -> bool:
    return bool(news.is_polled and news.entry.mission and not news.entry.is_final)


def _enforce_missions(service: Service, news: Sequence[News]) -> None:
    from dispatcher.features.missions.runs import enforce

    enforce(service, {str(item.entry.mission) for item in news})


def _is_due(news: News) -> bool:
    return news.entry.due


def _deliver(service: Service, news: Sequence[News]) -> None:
    from dispatcher.features.pulls.deliver import deliver_due

    deliver_due(service, [item.entry for item in news])


def _listen(service: Service, state_repos: Sequence[str | None]) -> None:
    from runner.store.jobs import LISTENING_BRANCH

    if due := [entry for entry in service.ledger.due() if entry.state_repo in state_repos]:
        from dispatcher.features.pulls.deliver import deliver_due

        deliver_due(service, due, is_asked=True)
    if service.settings.notify:
        from dispatcher.features.approval.notify import notify_after_poll

        notify_after_poll(service, state_repos, due)
    for state_repo in state_repos:
        if threads := [entry for entry in service.ledger.listening() if entry.state_repo == state_repo]:
            from dispatcher.features.pulls.follow_up import follow_up

            follow_up(service, state_repo, threads)
        if service.substrate(state_repo).store.branches.tips(LISTENING_BRANCH):
            from dispatcher.features.intake.labels import take_labelled

            take_labelled(service, state_repo)


def _open_mission(service: Service, group: str, offline: bool) -> OpenMission | None:
    from dispatcher.features.missions.runs import open_mission

    return open_mission(service, group, offline=offline)


def _recall(service: Service, kind: Kind, substrate: str, project: str, task: str) -> str:
    from dispatcher.features.brain.recall import recall

    return recall(service, kind, substrate, project, task)


HOOKS = Hooks(
    reactions=(
        Reaction(_answers_a_directive, _keep_answers),
        Reaction(_is_due, _deliver),
        Reaction(_is_open_in_a_mission, _enforce_missions),
        Reaction(_may_have_an_issue, _announce),
        Reaction(_concerns_people, _notify),
        Reaction(_may_be_due, _tend_heartbeats),
    ),
    listen=_listen,
    recall=_recall,
    open_mission=_open_mission,
)
