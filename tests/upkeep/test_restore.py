"""`restore` and `backup` are killed, and run again."""

import shutil
from itertools import count

import pytest

from runner.store.branches import Branches
from tests.rig.user import until
from tests.upkeep.kills import killed

NOT_COMPARED = ("state.git", "remotes", "locks", "queue")
LEFT_OVER = ("staging/*/config", "refs/**/*.lock", "*.lock", "objects/pack/*.keep")
FETCHING = "^prepared refs/heads/job/"
PUBLISHING = "^os.rename .*packed-refs"
POLLING = "^os.rename .*subagents/done/"
# Outside a git, killing the command alone is the same as killing its group.
every_point = pytest.mark.parametrize(
    ("pattern", "whole_group"), [(".", True), ("^(prepared|committed) ", False)], ids=["group", "alone"]
)


@pytest.fixture
def original(user, state):
    """A home with a job in each state, and a file of its own."""
    user.spawn("echo answer", "--id", "done")
    user.spawn("true", "--id", "removed")
    user.run("rm", "removed")
    user.spawn("true", "--id", "held", "--hold", "--async")
    user.spawn("sleep 600", "--id", "running", "--async")
    until(lambda: user.state("running") == "running")
    user.write(user.home / "memory/notes.md", "mine")
    user.run("backup")
    return user


@pytest.fixture
def new_heir(original, new_user, github):
    return lambda: new_user(**github.env())


def contents(user):
    """Return what must not depend on a kill.

    The job that was running is ended at another time in each home, and any killed command may leave a hidden draft.
    """
    repo = Branches(user.home / "state.git")
    repo.git("fsck", "--connectivity-only")
    paths = [path.relative_to(user.home) for path in user.home.rglob("*") if path.is_file()]
    paths = [path for path in paths if path.parts[0] not in NOT_COMPARED and "/." not in f"/{path}"]
    return {
        "files": {path: "running" in path.parts or (user.home / path).read_bytes() for path in paths},
        "ledger": sorted((line["id"], line["status"], line["reason"]) for line in user.ledger()),
        "branches": {name: name == "job/running" or tip for name, tip in repo.tips("").items()},
        "id": (repo.git_dir / "home-id").read_text(),
        "left over": [path for pattern in LEFT_OVER for path in repo.git_dir.glob(pattern)],
    }


def restored(heir):
    return heir.run("restore", "--json").json, contents(heir)


def test_a_killed_restore_is_finished_by_the_next(new_heir):
    expected = restored(new_heir())
    assert ("running", "failed", "lost") in expected[1]["ledger"]

    for pattern, whole_group in [(FETCHING, True), (FETCHING, False), (PUBLISHING, True), (POLLING, True)]:
        heir = new_heir()
        with killed(heir, "restore", pattern, whole_group=whole_group) as point:
            assert point
            heir.write(heir.home / "state.git/objects/pack/pack-0.keep", "")  # As the fetch of a larger backup leaves.
            report = heir.run("restore", "--json").json
        assert (report, contents(heir)) == expected, point


@pytest.mark.whole
def test_half_a_restore_is_mixed_with_no_other_backup_and_no_job_of_the_homes_own(original, new_heir):
    heir, busy = new_heir(), new_heir()
    for user in (heir, busy):
        with killed(user, "restore", PUBLISHING) as point:
            assert point
    id_file = original.home / "state.git/home-id"
    first = id_file.read_text()
    id_file.unlink()
    second = original.run("backup", "--json").json["home_id"]

    assert f"a part of backup {first}" in heir.run("restore", "--home", second, code=2).stderr
    assert heir.run("restore", "--json").json["home_id"] == first
    assert "already has local jobs" in heir.run("restore", "--home", second, code=2).stderr
    busy.spawn("true", "--hold", "--async")
    assert "already has local jobs" in busy.run("restore", code=2).stderr


@pytest.mark.whole
@pytest.mark.timeout(900)
@every_point
def test_restore_is_killed_at_every_point(new_heir, pattern, whole_group):
    expected = restored(new_heir())
    for number in count(1):
        heir = new_heir()
        with killed(heir, "restore", pattern, number, whole_group=whole_group) as point:
            report = heir.run("restore", "--json").json
        assert (report, contents(heir)) == expected, point
        if not point:
            break
    assert number > 5


@pytest.mark.whole
@pytest.mark.timeout(900)
@every_point
def test_a_first_backup_is_killed_at_every_point(original, new_user, github, state, pattern, whole_group):
    original.run("cancel", "running")
    original.run("wait", "running", code=None)
    for number in count(1):
        user = new_user(**github.env())
        shutil.copytree(original.home, user.home, ignore=shutil.ignore_patterns("remotes", "home-id"))
        user.write(user.home / "memory/notes.md", "changed")
        before = set(state.git("for-each-ref", "--format=%(refname)", "refs/heads/backup").split())
        with killed(user, "backup", pattern, number, whole_group=whole_group) as point:
            home_id = user.run("backup", "--json").json["home_id"]
        prefix = f"refs/heads/backup/{home_id}/"
        pushed = set(state.git("for-each-ref", "--format=%(refname)", "refs/heads/backup").split()) - before
        tips = Branches(user.home / "state.git").tips("")
        assert {ref: state.tip(ref) for ref in pushed} == {prefix + name: tip for name, tip in tips.items()}, point
        assert state.read(f"{prefix}home", "files/memory/notes.md") == "changed"
        if not point:
            break
    assert number > 2
