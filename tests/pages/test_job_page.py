"""A job's README.md, commit subjects and pull request."""

from dataclasses import replace

import pytest

from runner.contract.base import now
from runner.contract.events import Claim, Event
from runner.contract.job import Job, Limits, Repo
from runner.contract.kind import Kind
from runner.contract.policy import Policy
from runner.contract.pull import PullPlan
from runner.contract.record import Record
from runner.contract.result import CheckRun, Progress, Result, Step, Usage, Verification
from runner.pages.job import commit_subject, job_page
from runner.pages.pull import description
from runner.pages.words import RUNS
from tests.pages.reader import HOSTILE, Page

WEB = "https://github.com/octo/branchrun-state"


def stages(text, many=1):
    """One job from its spawn to its end, with this text wherever a user or an agent has a say."""
    job = Job(
        id="j1",
        created=now(),
        excerpt=text,
        kind=Kind(kind="coder", agent="pi", model=text),
        policy=Policy(name="p"),
        substrate="gha",
        limits=Limits(timeout=600, budget_tokens=5000),
        repo=Repo(path=f"/home/me/{text.replace('/', '')}", base="a" * 40, branch=text),
        group="@g #1",
        after=tuple(f"{number:064}" for number in range(many)),
    )
    held = Record(job, (Event(type="held", detail=text),))
    queued = replace(held, events=(*held.events, Event(type="approved", by=text)))
    steps, names = (Step(seconds=61, text=text),) * many, (text,) * many
    claim = Claim(nonce="n", started_at=now(), run_url=f"{WEB}/actions/runs/1")
    running = replace(queued, claim=claim, progress=Progress(timeline=steps))
    fields = dict.fromkeys(("files_changed", "output_files", "notes", "refused_hosts"), names)
    fields |= {"output": text, "timeline": steps, "started_at": now(), "usage": Usage(budget_tokens=1234, cost_usd=0.5)}

    def ended(reason):
        runs = [
            CheckRun(name=name, outcome="failed" if reason else "passed", exit_code=1, seconds=1, output=text)
            for name in RUNS
        ]
        verdict = "failed" if reason else "proven"
        check = Verification(command=text, passed=not reason, verdict=verdict, output=text, runs=runs)
        return replace(running, progress=None, result=Result.of(job, reason, text, verification=check, **fields))

    dry = Record(job, result=Result.of(job, None, "", dry_run=True, would_invoke=(text,)))
    return {
        "held": held,
        "queued": queued,
        "running": running,
        "done": ended(None),
        "failed": ended("verify"),
        "dry": dry,
    }


def pages(text):
    records = stages(text)
    bodies = [description([records[name]], PullPlan(), WEB, same_files=False) for name in ("done", "failed")]
    ours = [body[body.index("## Verification") :] for body in bodies]  # Above is the agent's own Markdown.
    return [*(job_page(record, text.encode(), WEB) for record in records.values()), *ours]


@pytest.mark.parametrize("text", HOSTILE, ids=range(len(HOSTILE)))
def test_hostile_text_stays_text(text):
    for hostile, harmless in zip(map(Page, pages(text)), map(Page, pages("plain")), strict=True):
        assert hostile.tags == harmless.tags
        assert "victim" in hostile.text and not {"@", "#", "<"} & set(hostile.live_text)
        assert all(link.startswith(WEB) for link in hostile.links)
    for subject in map(commit_subject, stages(text).values()):
        assert not any(live in subject for live in ("@victim", "#1", "\n", "\r", "\x1b"))


def test_each_stage_says_where_the_job_stands_and_what_to_do():
    records = stages("Fix it")
    assert [commit_subject(record).removesuffix(" · coder: Fix it") for record in records.values()] == [
        "Waiting for approval",
        "Approved and queued",
        "Running, at 1:01",
        "Done, proven, 1 file changed",
        "Failed (verify), verdict failed, 1 file changed",
        "Dry run",
    ]
    expected = {
        "held": ("waits for approval", "branchrun approve j1"),
        "queued": ("waits for a runner", "branchrun cancel j1"),
        "running": ("Workflow run", "1:01", "unknown of 5,000"),
        "done": ("1,234 of 5,000", "$0.50", "passed", "+new", "branchrun apply j1", "branchrun continue j1"),
        "failed": ("Failed (verify)", "branchrun retry j1"),
        "dry": ("Nothing was started",),
    }
    patch = b"diff --git a/b b/b\nGIT binary patch\nliteral 2\nNOISE\n\ndiff --git a/a b/a\n+new\n"
    for name, record in records.items():
        text = Page(job_page(record, patch, WEB)).text
        assert [said for said in expected[name] if said not in text] == []
        assert "NOISE" not in text and "/home/me" not in text


def test_a_withheld_patch_is_not_shown_as_no_changes():
    done = stages("Fix it")["done"]
    result = done.result.model_copy(update={"files_changed": (), "withheld": ("changes.patch",)})
    page = job_page(replace(done, result=result), None, WEB)
    assert "The patch was withheld" in page and "branchrun apply" not in page


@pytest.mark.parametrize("letter", ["`", "😀", "word "])
def test_pages_stay_small_whatever_the_job_holds(letter):
    records = stages(letter * 30_000, many=1000)
    sizes = {name: len(job_page(record, b"+x\n" * 10**6, WEB).encode()) for name, record in records.items()}
    assert max(sizes["held"], sizes["queued"]) < 8000 and sizes["failed"] < 200_000
    assert len(description([records["failed"]], PullPlan(), WEB, same_files=True)) < 65_536
