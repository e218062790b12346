"""Which queued tasks may start with nobody's approval. Whatever is not allowed is denied."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace

from dispatcher.config.settings import why_held
from dispatcher.jobs.approvers import listed_in
from dispatcher.spawn.resolve import Draft
from dispatcher.state.service import Service
from runner.contract.events import Event
from runner.contract.job import Job
from runner.store.jobs import Change

GROUP = "queue"
# The `name` of a job that was declared so. On the branch, a poll with none of the user's files can see it.
REVERSIBLE = "reversible"

# For each deed: patterns that start a word, and stems in other scripts that count anywhere.
DEEDS = {
    "deploying": (
        r"(?:re|un|auto)?deploy|publish|roll(?:s|ed|ing)?[ -]?out|go(?:es|ing)?[ -]live|to (?:prod|production)\b"
        r"|(?:kubectl|terraform) apply|helm (?:install|upgrade)|(?:cut|ship) (?:a |the )?release|deploi|despl(?:ie|e)g",
        "деплой|развер[нт]|部署|上线|デプロイ|배포",
    ),
    "paying": (
        r"(?:re|pre)?pa(?:y(?:s|ing|ments?|outs?|er|ez)?|id)\b|buy|purchas|refund|place (?:an |the )?order"
        r"|(?:wire|transfer|charge) (?:\S+ ){0,3}(?:money|funds|card|[$€£])|bezahl|uberweis|paga[rd]?\b",
        "оплат|заплат|支付|付款|支払|결제",
    ),
    "sending as the owner": (
        r"(?:re)?send(?:s|ing|en?)?\b|as (?:me|the owner)\b|on (?:my|the owner.s) behalf|in my name|tweet\b"
        r"|from my (?:account|address|e-?mail)|post (?:\S+ ){0,4}(?:to|on)\b|envo[iy]e|envia"
        r"|(?:^|(?<=[.,;:] )|(?<=and )|(?<=then )|(?<=please ))(?:e-?mail|mail|message|text|dm|reply|forward) ",
        "отправ|发送|送信|전송",
    ),
    "force-pushing": (
        r"force(?:d|fully)?[ -]?push|push\b.{0,80}? (?:--force|--mirror|-[a-z]*f\b|\+\w|(?:with|by) force)"
        r"|rewrite (?:the |git )*history",
        "强制推送|強制プッシュ|форс.?пуш",
    ),
    "deleting": (
        r"delet|remov|eras(?:e|ing)|wip(?:e|ing)|purg(?:e|ing)|destroy|shred|unlink|rm(?:dir)?\b|truncate|reset --hard"
        r"|drop (?:\S+ ){0,3}(?:table|database|schema|column|branch|bucket)|losch|supprim|borra|elimina[r ]",
        "удал|删除|刪除|削除|삭제",
    ),
}


def _plain(text: str) -> str:
    """In lower case, without accents or invisible characters, and with `dropTable` and `drop_table` as two words."""
    letters = unicodedata.normalize("NFKD", text)
    unseen = {ord(letter): None for letter in set(letters) if unicodedata.category(letter) in ("Mn", "Cf")}
    return " ".join(letters.translate(unseen).replace("_", " ").casefold().split())


def deed_in(task: str) -> str | None:
    """Why the task's words hold it, if they do."""
    texts = {_plain(task), _plain(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", task))}
    for deed, (words, stems) in DEEDS.items():
        for text in sorted(texts):
            if match := re.search(rf"(?<![a-z])(?:{words})[a-z]*", text) or re.search(_plain(stems), text):
                return f"The task speaks of {deed} ({unicodedata.normalize('NFC', match[0])[:40]})."
    return None


def approvers_of(service: Service, state_repo: str | None) -> Sequence[str]:
    return service.settings.approvers or (listed_in(service, state_repo) if state_repo else ())


def denial(service: Service, job: Job, task: str, approvers: Sequence[str]) -> str | None:
    """Why the job must wait for a person."""
    if why := deed_in(task) or why_held(service.settings, job, task):
        return why
    if job.name != REVERSIBLE:
        return "The task was not declared --reversible."
    return f"Only {', '.join(approvers)} may let a queued task start." if approvers else None


def with_hold(service: Service, draft: Draft, why: str | None) -> Draft:
    """The draft, held for this reason or not at all."""
    events = (Event(ts=service.clock(), type="held", detail=why),) if why else ()
    return replace(draft, change=Change(replace(draft.change.record, events=events), draft.change.files))


def task_in(files: Mapping[str, bytes]) -> str:
    return (files.get("task.txt") or files.get("task.json", b"")).decode(errors="replace")
