"""Our git side against Gitea, so that it does not work only with the server that we wrote for it."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from functools import partial
from itertools import count
from types import SimpleNamespace

import pytest

from runner.errors import CredentialsError, PushRefused
from runner.store import branches as local_branches
from runner.store.branches import Conflict, Update, blob_id
from runner.store.remote import RemoteBranches
from tests.rig.gitea import serving
from tests.rig.user import STATE_REPO

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def gitea():
    with serving() as gitea:
        yield gitea


@pytest.fixture(scope="module")
def token(gitea):
    return gitea.add_token()


@pytest.fixture
def clone(gitea, token, tmp_path):
    """Makes a new clone of one new repo, as another home has."""
    repo, numbers = gitea.create_repo(), count()

    def make(token=token):
        return RemoteBranches(tmp_path / f"clone{next(numbers)}", gitea.url, repo, lambda: token)

    return make


def tips_there(branches):
    branches.refresh("")
    return branches.tips("")


def test_one_push_moves_all_branches_or_none_and_a_twin_loses(clone, monkeypatch):
    monkeypatch.setattr(local_branches, "time", SimpleNamespace(time=lambda: 1_800_000_000))
    first, second = clone(), clone()
    reservation = Update("budget", None, "Reserve", {"today": b"1"})
    tips = first.write([reservation, *(Update(f"job/{n}", None, "Spawn", {"task": b"x"}) for n in range(5))])

    with pytest.raises(Conflict):
        second.write([reservation])
    with pytest.raises(Conflict):
        second.write([Update("job/new", None), Update("job/0", tips["job/0"]), Update("job/1", None)])
    assert tips_there(second) == tips

    moved = second.write(
        [Update("job/0", tips["job/0"], keep_history=False), Update("job/1", tips["job/1"], delete=True)]
    )
    with pytest.raises(Conflict):
        first.write([Update("job/0", tips["job/0"], delete=True)])
    del tips["job/1"]
    assert tips_there(first) == tips_there(second) == tips | moved


@pytest.mark.whole
def test_a_large_file_is_fetched_when_it_is_read(clone):
    files = {"record": b"small", "log": os.urandom(100_000)}
    tip = clone().write([Update("job/a", None, files=files)])["job/a"]
    reader = clone()

    def missing():
        return reader.git("rev-list", "--objects", "--missing=print", "--quiet", tip).stdout.decode().split()

    reader.refresh("job/")
    assert reader.read([tip], ["record"]) == [{"record": b"small"}]
    tip = reader.write([Update("job/a", tip, files={"record": b"later"})])["job/a"]
    assert missing() == [f"?{blob_id(files['log'])}"]
    assert reader.read([tip]) == [files | {"record": b"later"}]
    assert missing() == []


@pytest.mark.whole
def test_of_writers_who_race_with_the_same_content_exactly_one_wins(clone, monkeypatch):
    monkeypatch.setattr(local_branches, "time", SimpleNamespace(time=lambda: 1_800_000_000))
    writers = [clone() for _ in range(3)]
    tip = writers[0].write([Update("budget", None)])["budget"]

    def reserve(writer, tip, turn):
        with suppress(Conflict):
            return writer.write([Update("budget", tip, files={"n": b"%d" % turn}), Update(f"job/{turn}", None)])

    for turn in range(4):
        assert {tips_there(writer)["budget"] for writer in writers} == {tip}
        with ThreadPoolExecutor() as pool:
            (won,) = filter(None, pool.map(partial(reserve, tip=tip, turn=turn), writers))
        tip = won["budget"]
        assert won.items() <= tips_there(writers[0]).items()


@pytest.mark.whole
def test_a_public_repo_is_told_from_a_private_one(gitea, clone):
    branches = clone()
    assert not branches.is_public()
    gitea.api.patch(f"/repos/{branches.repo}", json={"private": False}).raise_for_status()
    assert branches.is_public()


@pytest.mark.whole
def test_a_protected_branch_refuses_the_whole_push_for_good(gitea, clone):
    branches = clone()
    tips = branches.write([Update("main", None), Update("budget", None)])
    gitea.protect(branches.repo, "budget")

    with pytest.raises(PushRefused, match="protected branch"):
        branches.write([Update("job/a", None), Update("budget", tips["budget"])])
    assert tips_there(branches) == tips


@pytest.mark.whole
def test_a_wrong_or_weak_token_is_named_as_the_cause(gitea, clone):
    wrong, reader = clone("0" * 40), clone(gitea.add_token("read:repository"))
    for attempt in (lambda: wrong.refresh(""), lambda: wrong.write([Update("job/a", None)])):
        with pytest.raises(CredentialsError, match="rejected the token"):
            attempt()
    with pytest.raises(CredentialsError, match="may not write"):
        reader.write([Update("job/a", None)])
    assert tips_there(reader) == {}


@pytest.mark.whole
def test_the_time_is_the_servers(clone, monkeypatch):
    behind = timedelta(days=2)
    real = time.time
    branches = clone()
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: real() - behind.total_seconds())
        found = branches.skew()
    assert round((found - behind) / timedelta(hours=1)) == 0


@pytest.mark.whole
def test_jobs_are_kept_removed_backed_up_and_restored(gitea, token, github, state, new_user, tmp_path):
    """Gitea has the branches. The loopback GitHub answers the API, and starts nothing."""
    gitea.create_repo(STATE_REPO.partition("/")[2])
    seeder = RemoteBranches(tmp_path / "seeder", gitea.url, STATE_REPO, lambda: token)
    assert seeder.exchange(state.git_dir, "push", seeder.url, "main").returncode == 0
    github.tokens[token] = github.tokens[github.token]
    user, heir = (new_user(GH_TOKEN=token, GITHUB_SERVER_URL=gitea.url, GITHUB_API_URL=github.api_url) for _ in "ab")

    kept, removed = (user.spawn("true", "--substrate", "gha", "--async", "--hold") for _ in "ab")
    user.run("reject", removed)
    here, gone = user.spawn("echo answer"), user.spawn("true")
    user.run("backup")
    user.run("rm", removed, gone)
    user.run("backup")
    heir.run("restore")

    assert [heir.state(job) for job in (kept, removed, gone)] == ["queued/approval", "failed/cancelled", "done"]
    assert heir.run("result", here).stdout == "answer\n"
    assert {name.rpartition("/")[2] for name in tips_there(seeder) if "job/" in name} == {kept, here}
    heir.write(heir.home / "notes.md", "mine")
    heir.run("backup")
    assert "Nothing was overwritten" in user.run("backup", code=1).stderr
