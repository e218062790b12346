"""A run's rules hold on every machine that has its branch."""

import pytest

from dispatcher.spawn import submit
from tests.leads.asker import ASKER
from tests.missions.test_missions import MISSION, Mission
from tests.rig.user import STATE_REPO

pytestmark = pytest.mark.slow


@pytest.fixture
def elsewhere(user, github, state, new_user):
    user.env["BRANCHRUN_SUBSTRATE"] = "gha"
    return new_user(**github.env(), BRANCHRUN_STATE_REPO=STATE_REPO, BRANCHRUN_SUBSTRATE="gha")


@pytest.mark.parametrize(
    ("meanwhile", "code", "children"),
    [(("spawn", "--kind", "shell", "--brief", "-"), 0, ["child-01", "child-02"]), (("stop",), 2, [])],
)
def test_a_job_goes_through_the_door_again_if_its_run_has_moved(
    user, elsewhere, monkeypatch, meanwhile, code, children
):
    mission, check = Mission(user), submit.require_ready

    def lose_the_race(*args):
        monkeypatch.undo()
        elsewhere.run("mission", meanwhile[0], "--run", mission.id, *meanwhile[1:], stdin="echo theirs")
        check(*args)

    monkeypatch.setattr(submit, "require_ready", lose_the_race)

    mission.spawn("echo ours", code=code)

    assert sorted(job["child"] for job in user.run("list", "--json").json) == children


def test_the_poll_at_the_end_of_a_run_enforces_a_breach(user, state, elsewhere, equip):
    equip()
    user.write(user.config / "kinds/asker.yaml", ASKER)
    mission = Mission(user, MISSION.replace("300000", "1000"))
    waiting = mission.spawn("echo waiting", "--hold", "--json").json["job"]
    mission.spawn("Ask", kind="asker")
    state.runs[0].start().wait()  # Its one request overruns the hard limit.

    assert "Cancelled by a poll: The mission has reached a hard limit" in state.read(f"job/{waiting}", "result.json")


def test_a_stop_from_elsewhere_ends_a_local_child(user, elsewhere):
    mission = Mission(user)
    mission.spawn("echo waiting", "--hold", "--substrate", "local")
    elsewhere.run("mission", "stop", "--run", mission.id)

    user.run("poll")

    assert user.ledger()[-1]["reason"] == "cancelled"


def test_a_mission_that_holds_a_key_reaches_no_branch(user):
    user.env["ANTHROPIC_API_KEY"] = "made-up-value-1234"
    assert "must not reach git" in user.run("mission", "init", MISSION + "Use made-up-value-1234.", code=2).stderr
    mission = Mission(user)
    mission.spawn("true")
    assert (
        "must not reach git"
        in mission.decide(target="1", decision="keep", rationale="made-up-value-1234", code=2).stderr
    )


def test_a_decision_with_a_childs_secret_is_refused(user):
    user.env |= {"DB_URL": "made-up-value-1234", "OTHER": "made-up-other-5678"}
    mission = Mission(user)
    mission.spawn("true", "--env", "DB_URL")
    mission.settle()

    mission.decide(target="1", decision="keep", rationale="made-up-value-1234", code=2)
    mission.decide(target="1", message="true", env="OTHER", rationale="made-up-other-5678", code=2)

    assert "made-up" not in (user.home / "missions" / mission.id / "decisions.jsonl").read_text()


def test_an_outage_lets_no_job_past_a_run(user, github, elsewhere):
    mission = Mission(user)
    mission("stop")
    github.chaos(1, seed=1)

    refused = elsewhere.run("spawn", "--kind", "shell", "--substrate", "local", "--group", mission.id, "true", code=1)

    assert "may be a mission's run" in refused.stderr and elsewhere.ledger() == []
