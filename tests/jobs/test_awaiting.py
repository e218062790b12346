"""`wait_async` shares one thread and one look among its waits, and a cancelled one leaves nothing behind."""

import asyncio
import threading

import pytest

from dispatcher import BadInput, CredentialsError
from tests.rig.user import until

HELD = {"task": "true", "kind": "shell", "hold": True}


def waiters():
    return [thread for thread in threading.enumerate() if thread.name == "branchrun-waiter"]


def test_many_waits_share_a_thread_and_each_has_its_own_end(user):
    async def story(jobs):
        held, other = jobs.spawn_many([HELD | {"group": "both"}] * 2)
        crowd = asyncio.gather(*(jobs.wait_async(held.id[:8]) for _ in range(200)))
        dropped = asyncio.create_task(jobs.wait_async(group="both"))
        with pytest.raises(BadInput, match="no readable job"):
            await jobs.wait_async("absent")
        assert [entry.reason for entry in await jobs.wait_async([held, other], timeout=0)] == ["approval"] * 2
        assert (len(waiters()), crowd.done()) == (1, False)

        dropped.cancel()
        jobs.approve(held)
        assert {(entry.id, entry.status) for [entry] in await crowd} == {(held.id, "done")}
        until(lambda: not waiters())
        assert jobs.status(other).reason == "approval"
        assert [entry.status for entry in await jobs.wait_async(jobs.spawn("false", kind="shell"))] == ["failed"]

    with user.api() as jobs:
        asyncio.run(story(jobs))


@pytest.mark.whole
def test_a_cancelled_wait_stops_asking_github_and_a_bad_token_spares_local_waits(user, github, state):
    async def story(jobs):
        remote, here = (jobs.spawn(**HELD, substrate=substrate) for substrate in ("gha", "local"))
        github.requests.clear()
        waiting = asyncio.create_task(jobs.wait_async(remote))
        await asyncio.to_thread(until, lambda: github.requests)
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0):
                await waiting
        await asyncio.to_thread(until, lambda: not waiters())
        assert jobs.status(remote).reason == "approval"

        waiting = asyncio.create_task(jobs.wait_async(here))
        github.expire(user.env["GH_TOKEN"])
        with pytest.raises(CredentialsError):
            await jobs.wait_async(remote)
        jobs.approve(here)
        assert [entry.status for entry in await waiting] == ["done"]

    with user.api() as jobs:
        asyncio.run(story(jobs))
