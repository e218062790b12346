"""A kind of job whose every start shows at the scripted model, and the promises that must hold after any fault."""

from collections import Counter
from contextlib import contextmanager
from datetime import timedelta

from dispatcher.state.ledger.index import parse_line
from runner.contract.base import now
from tests.rig.user import STATE_REPO

CAP = 5000
USED = 1070  # The scripted model's one reply, in budget tokens.
KIND = f"""\
binary: bash
invocation: prompt-file
providers: [openai]
default_budget_tokens: {CAP}
prompt_template: |
  curl -sf "$OPENAI_BASE_URL/chat/completions" -H "Authorization: Bearer $OPENAI_API_KEY" \\
    -d '{{"model": "gpt-5", "messages": [{{"role": "user", "content": "{{{{task_id}}}}"}}]}}'
  {{{{task}}}}
"""


def install_probe(user, model, github=None):
    """The kind `probe` asks the model once, through the gateway, and then runs its task as a script."""
    user.write(user.config / "kinds/probe.yaml", KIND)
    user.env |= model.env("openai")
    if github:
        github.repos[STATE_REPO].secrets["OPENAI_API_KEY"] = user.env["OPENAI_API_KEY"]
        github.runner_env["OPENAI_BASE_URL"] = user.env["OPENAI_BASE_URL"]


def starts(model):
    return Counter(request.messages[0]["content"] for request in model.requests)


@contextmanager
def later(user, **delta):
    """The user's Dispatcher, with its clock put forward."""
    with user.api() as jobs:
        jobs.service.clock = lambda: now() + timedelta(**delta)
        yield jobs


def check_promises(user, model, printed):
    """Every printed id is final, once; no agent started twice; and the budget adds up. Returns the last entries."""
    lines = [parse_line(line) for line in (user.home / "queue/tasks.jsonl").read_bytes().splitlines()]
    last = {entry.id: entry for entry in lines}
    assert set(printed) <= last.keys()
    assert [entry.id for entry in last.values() if not entry.is_final] == []
    ends = {}
    for entry in lines:
        if entry.is_final or entry.id in ends:
            end = (entry.status, entry.reason, entry.ts_utc)
            assert ends.setdefault(entry.id, end) == end, f"{entry.id} changed after it had ended"

    started = starts(model)
    assert [job for job, count in started.items() if count > 1] == []
    for entry in last.values():
        # An unknown use keeps the reservation, and only a job whose runner died may have one.
        assert entry.used_tokens == USED * started[entry.id] or (entry.used_tokens is None and entry.started_at)
        assert entry.status == "failed" or started[entry.id] == 1
    charged = sum(CAP if entry.used_tokens is None else entry.used_tokens for entry in last.values())
    report = user.run("budget", "--json", "--days", 2).json
    assert charged == sum(
        s["used_tokens"] + s["reserved_tokens"] for day in report["days"].values() for s in day.values()
    )
    return last
