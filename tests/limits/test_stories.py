"""Jobs that meet a usage limit, and those that come after them."""

import json

import pytest

from tests.rig.model import KEYS, http_error, say
from tests.rig.probe import later
from tests.rig.user import until

pytestmark = pytest.mark.slow
HOUR = http_error(429, retry_after=3600)
NO_CREDIT = http_error(402)
WAITING, STOPPED = "queued/rate_limit", "failed/rate_limit"
CALLER = """
import json, os, urllib.request
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
body = json.dumps({"model": os.environ["BRANCHRUN_MODEL"]}).encode()
urllib.request.urlopen(urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers))
"""


@pytest.fixture
def kinds(user, model):
    """`one` has a second provider that nobody has a key for, and `two` one with a key."""
    for name, secret in {"one": "NVIDIA_API_KEY", "two": "GEMINI_API_KEY"}.items():
        spare = {"name": "spare", "base_url": f"{model.url}/v1", "secret": secret, "model": "small"}
        kind = {"binary": "python3", "args": ["-c", CALLER], "providers": ["openai", spare]}
        user.write(user.config / f"kinds/{name}.yaml", json.dumps(kind | {"default_budget_tokens": 5000}))


def refuse(model, error):
    model.script(lambda request: error if request.key == KEYS["openai"][1] else say("done"))


def batch(user, *items, options=()):
    path = user.write("batch.jsonl", "\n".join(map(json.dumps, items)))
    return user.run("spawn", "--kind", "one", "--batch", path, "--async", *options).lines


def states(user, ids):
    return [user.state(job) for job in ids]


def remaining(user):
    limit = user.run("budget", "--json").json["limits"][-1]
    return limit["daily_limit"] - limit["remaining_tokens"]


def test_a_batch_waits_for_the_reset(user, equip, model, kinds):
    equip()
    refuse(model, HOUR)
    others = ({"task": "d", "kind": "two"}, {"task": "true", "kind": "shell"})
    ids = batch(user, "a", "b", "c", *others, options=("--max-parallel", 1))

    user.run("wait", *ids[3:])

    assert (states(user, ids), len(model.requests)) == ([STOPPED, WAITING, WAITING, "done", "done"], 2)
    assert "openai was at its usage limit, so the job used spare." in user.result(ids[3])["notes"]
    before = user.entry(ids[1])
    assert before["summary"].startswith("openai is at its usage limit until 20")
    assert before["summary"] in user.run("wait", ids[1], "--timeout", 0, code=8).stderr
    user.run("poll", env={"OPENAI_API_KEY": ""})
    assert user.entry(ids[1]) == before

    model.script(say("done"))
    with later(user, minutes=61) as jobs:
        assert [entry.status for entry in jobs.wait(ids[1:3])] == ["done", "done"]


@pytest.mark.whole
def test_one_job_probes_and_a_retry_releases_the_rest(user, equip, model, kinds):
    equip()
    refuse(model, NO_CREDIT)
    first = user.spawn("a", kind="one", code=1)
    ids = batch(user, "b", "c", "d")
    assert states(user, ids) == [WAITING] * 3

    with later(user, minutes=16) as jobs:
        jobs.wait(ids[:1])
    assert (states(user, ids), len(model.requests)) == ([STOPPED, WAITING, WAITING], 2)

    model.script(say("done"))
    user.run("retry", first)
    user.run("wait", *ids[1:])


@pytest.mark.whole
def test_runs_that_were_asked_for_before_the_limit_give_their_jobs_back(
    user, new_user, github, state, equip, model, kinds
):
    equip()
    refuse(model, HOUR)
    chain = ({"task": "b", "name": "b"}, {"task": "true", "kind": "shell", "after": "b"})
    [first] = batch(user, "a", options=("--substrate", "gha"))
    ids = batch(user, *chain, options=("--substrate", "gha", "--pack", 2))

    for run in list(state.runs):
        run.start("direct")
        github.wait_idle()

    assert states(user, [first, *ids]) == [STOPPED, WAITING, "queued/dependency"]
    assert (len(model.requests), remaining(user)) == (1, 0)
    assert "usage limit until" in state.read(state.tip(f"refs/heads/job/{ids[0]}"), "README.md")
    ran = user.run("spawn", "--kind", "one", "--substrate", "gha", "--async", "c")
    assert "1 job must wait: openai is at its usage limit" in ran.stderr
    tips, stranger = state.git("for-each-ref", "refs/heads/job"), new_user(**github.env())
    stranger.run("poll", "--publish")
    assert (state.git("for-each-ref", "refs/heads/job"), len(state.runs)) == (tips, 2)
    assert "usage limit until" in state.read(state.tip("refs/heads/ledger"), "README.md")

    model.script(say("done"))
    with later(stranger, minutes=61) as jobs:
        jobs.poll()
    assert remaining(user) == 2 * 5000
    for run in state.runs[2:]:
        run.start("direct")
    user.run("wait", *ids, ran.stdout.strip())


@pytest.mark.whole
def test_on_gha_a_job_takes_the_next_provider_that_the_runner_has_a_key_for(user, github, state, equip, model, kinds):
    equip()
    refuse(model, HOUR)
    github.mode = "direct"
    user.spawn("a", "--substrate", "gha", kind="one", code=1)

    assert user.result(user.spawn("b", "--substrate", "gha", kind="two"))["provider"] == "spare"

    keyless = json.loads((user.config / "kinds/one.yaml").read_text()) | {"providers": ["openai", "openrouter"]}
    user.write(user.config / "kinds/three.yaml", json.dumps(keyless))
    job = user.spawn("c", "--substrate", "gha", "--async", kind="three")
    until(lambda: user.state(job) == WAITING)
    assert user.state(user.spawn("d", "--substrate", "gha", "--async", kind="three")) == WAITING
    assert (user.state(job), len(state.runs)) == (WAITING, 3)


@pytest.mark.whole
def test_a_leads_children_take_the_next_provider_or_wait_for_a_near_reset(user, equip, model, kinds):
    equip()
    refuse(model, HOUR)
    script = """
    branchrun spawn --kind one --name stopped a
    branchrun spawn --kind two --name other b
    branchrun spawn --kind one --name patient --async --timeout 9000 c
    branchrun spawn --kind one --name hurried d
    echo LIST; branchrun list --json
    """

    lead = user.spawn(script, "--max-depth", 1, "--budget-tokens", 50_000, "--timeout", 10_000)

    children = json.loads(user.result(lead)["output"].partition("LIST")[2])
    assert {child["name"]: (child["status"], child["reason"]) for child in children} == {
        "stopped": ("failed", "rate_limit"),
        "other": ("done", None),
        "patient": ("queued", "rate_limit"),
        "hurried": ("failed", "rate_limit"),
    }
    assert "usage limit resets, at 20" in children[2]["summary"]
