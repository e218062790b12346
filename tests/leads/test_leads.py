"""Leads that are shell scripts, which show the mechanics without an agent."""

import json
import os
import signal

import pytest

from runner.contract.policy import Policy, narrowed
from tests.leads.asker import ASKER
from tests.rig.user import until

SLEEPING_TREE = """
branchrun spawn --kind shell --async --name sleeper 'sleep 600'
branchrun spawn --kind shell --async --name held 'echo deploy'
sleep 600
"""


def children(user, lead):
    return {entry["name"]: entry for entry in user.run("list", "--json").json if entry["lead"] == lead}


def states(user, lead):
    return {name: f"{entry['status']}/{entry['reason']}" for name, entry in children(user, lead).items()}


def file_of(user, job, name):
    with user.api() as jobs:
        return (jobs.files(job) / name).read_text()


def start_sleeping_tree(user):
    user.env["BRANCHRUN_HOLD_PATTERNS"] = "^echo deploy"
    lead = user.spawn(SLEEPING_TREE, "--max-depth", 1, "--async")
    until(lambda: states(user, lead) == {"sleeper": "running/None", "held": "queued/approval"})
    return lead


@pytest.mark.in_ci("local")
def test_a_tree_draws_on_its_leads_budget(user, substrate, equip, model):
    equip()
    user.write(user.config / "kinds/asker.yaml", ASKER)
    script = """
    branchrun spawn --kind asker --async --name one hello >/dev/null
    branchrun spawn --kind asker --budget-tokens 4000 'too dear'; echo "dear $?"
    branchrun wait one >/dev/null; branchrun result one
    branchrun spawn --kind shell --name sub --max-depth 1 --budget-tokens 2000 '
        branchrun spawn --kind shell --max-depth 1 true; echo "deep $?"
        branchrun result $(branchrun spawn --kind asker --name two hi)' >/dev/null
    branchrun result sub
    branchrun spawn --kind shell --async --name left 'sleep 600' >/dev/null
    """

    lead = user.spawn(script, "--max-depth", 2, "--budget-tokens", 5000, "--budget-usd", 1)

    result = user.result(lead)
    assert result["output"].splitlines() == ["dear 77", "done", "deep 3", "done"]
    assert result["usage"]["budget_tokens"] == 0
    assert result["children_usage"]["budget_tokens"] == model.usage["budget_tokens"] == 2200
    assert states(user, lead) == {"one": "done/None", "sub": "done/None", "left": "failed/cancelled"}
    two = children(user, children(user, lead)["sub"]["id"])["two"]
    assert (two["group"], two["substrate"], two["budget_tokens"], two["reserved_on"]) == (lead, substrate, 2000, None)
    assert 0 < two["reserved_usd"] < 1
    limit = user.run("budget", "--json").json["limits"][-1]
    assert limit["daily_limit"] - limit["remaining_tokens"] == 2200


def test_a_lead_reads_and_steers_only_its_own_children(user):
    stranger = user.spawn("branchrun spawn --kind shell true; echo $?")
    assert user.result(stranger)["output"] == "3\n"
    user.write("notes.txt", "attached\n")
    script = f"""
    say() {{ "$@" 2>&1; echo "exit $?"; }}
    branchrun spawn --kind shell --name first 'cp $BRANCHRUN_INPUT/notes.txt 任务.txt' >/dev/null
    echo 'cat 任务.txt; branchrun list; exit 4' | branchrun spawn --kind shell --name second --after first - &>/dev/null
    say branchrun result second
    branchrun diff first | git apply
    slow=$(branchrun spawn --kind shell --async 'sleep 600')
    say branchrun result $slow | tail -1
    say branchrun wait $slow --timeout 0.1 | tail -1
    branchrun cancel $slow >/dev/null; branchrun status $slow
    branchrun list | wc -l
    say branchrun status {stranger}
    say branchrun approve $slow
    say branchrun spawn --kind shell ' '
    say branchrun spawn --kind shell --timeout 0 true
    """

    result = user.result(user.spawn(script, "--max-depth", 1, "--attach", "notes.txt"))

    lines = result["output"].splitlines()
    assert "failed/agent" in lines[0] and "refusing to recurse" in lines[0]
    assert lines[1:7] == ["attached", "exit 1", "exit 8", "exit 8", "failed", "3"]
    assert lines[8::2] == ["exit 2", "exit 3", "exit 2", "exit 2"]
    assert "`timeout`" in lines[-2]
    assert result["files_changed"] == ["任务.txt"]


def test_a_lead_without_a_sandbox_has_the_same_command(user):
    user.write(user.config / "kinds/bare.yaml", "binary: bash\nsandbox: none\ndefault_budget_tokens: 0\n")

    lead = user.spawn("branchrun result $(branchrun spawn --kind bare 'echo hi')", "--max-depth", 1, kind="bare")

    assert (user.result(lead)["output"], user.result(lead)["sandbox"]) == ("hi\n", "none")


def test_a_child_gets_no_more_than_its_lead(user):
    user.env |= {"DEPLOY_KEY": "made-up-deploy-key", "OWN_KEY": "made-up-own-key"}
    user.write(user.config / "kinds/keyed.yaml", "binary: cat\nsecrets: [DEPLOY_KEY]\n")
    user.write(user.config / "kinds/unboxed.yaml", "binary: cat\nsandbox: none\n")
    user.write(user.config / "kinds/web.yaml", "binary: cat\nnetwork_policy_preset: research\ndefault_budget_tokens: 0")
    user.write("kinds/cloned.yaml", "binary: cat\n")
    script = """
    for kind in keyed unboxed cloned; do branchrun spawn --kind $kind task; echo $?; done
    branchrun spawn --kind web "use $OWN_KEY"; echo $?
    branchrun spawn --kind web --name web --timeout 9999 task >/dev/null
    """

    lead = user.spawn(script, "--max-depth", 1, "--timeout", 200, "--env", "OWN_KEY")

    assert user.result(lead)["output"].split() == ["2"] * 4
    own, child = (json.loads(file_of(user, job, "job.json")) for job in (lead, children(user, lead)["web"]["id"]))
    assert child["policy"]["hosts"] == own["policy"]["hosts"]
    assert child["limits"]["timeout"] < 200


@pytest.mark.parametrize(
    ("lead", "child", "both"),
    [
        ([], ["*"], []),
        (["*"], ["pypi.org", "localhost", "db.example:5432", "10.0.0.1"], ["pypi.org"]),
        (["*.github.com", "pypi.org"], ["api.github.com", "github.com"], ["api.github.com"]),
        (["a.example:443"], ["a.example"], ["a.example:443"]),
    ],
)
def test_a_child_reaches_only_hosts_that_both_allow(lead, child, both):
    assert list(narrowed(Policy(name="child", hosts=child), Policy(name="lead", hosts=lead)).hosts) == both


@pytest.mark.in_ci("local")
def test_a_held_child_waits_for_the_owner(user, substrate):
    user.env["BRANCHRUN_HOLD_PATTERNS"] = "^echo deploy"
    script = "for n in yes no; do branchrun spawn --kind shell --async --name $n 'echo deploy'; done; branchrun wait"
    lead = user.spawn(script, "--max-depth", 1, "--async")
    until(lambda: states(user, lead) == {"yes": "queued/approval", "no": "queued/approval"})

    user.run("approve", children(user, lead)["yes"]["id"])
    user.run("reject", children(user, lead)["no"]["id"])

    user.run("wait", lead, code=1)
    assert states(user, lead) == {"yes": "done/None", "no": "failed/cancelled"}
    approved = children(user, lead)["yes"]["id"]
    claims = [json.loads(file_of(user, job, "claim.json")) for job in (lead, approved)]
    assert claims[0]["ticket"] == claims[1]["ticket"]


@pytest.mark.in_ci("gha")
def test_cancelling_a_lead_cancels_its_tree(user, substrate):
    lead = start_sleeping_tree(user)

    user.run("cancel", lead)

    assert user.state(lead) == "failed/cancelled"
    assert set(states(user, lead).values()) == {"failed/cancelled"}


def test_no_child_outlives_its_leads_runner(user):
    lead = start_sleeping_tree(user)

    os.kill(json.loads(file_of(user, lead, "claim.json"))["pid"], signal.SIGKILL)

    until(lambda: user.state(lead) == "failed/lost")
    assert states(user, lead) == {"sleeper": "failed/lost", "held": "failed/cancelled"}
    until(lambda: not user.processes())


def test_a_leads_option_given_twice_is_not_dropped(user):
    script = """
    branchrun spawn --kind shell --name one --name one true >/dev/null
    branchrun spawn --kind shell --after one --after two true 2>&1 || echo "exit $?"
    """

    lead = user.spawn(script, "--max-depth", 1)

    assert user.result(lead)["output"] == "branchrun: This command takes one --after. Keep one.\nexit 2\n"
    assert list(children(user, lead)) == ["one"]
