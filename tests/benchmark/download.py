"""What it costs that the proxy ends TLS and reads the requests."""

import time
from contextlib import suppress

import psutil

from tests.benchmark.stage import Row, medians
from tests.rig.internet import Internet
from tests.rig.user import until

HOST = "files.pythonhosted.org"
CURL = "curl -sf -o /dev/null -w '%{size_download} %{time_total}' https://" + HOST


def download(stage):
    """The time is curl's own, from inside the box, for the job's first request.

    The baseline is the same download through a plain tunnel. Both are medians of 9, from a loopback server on the same
    cores.

    Measured: 0.64 s against 0.42 s. Three runs gave 1.47x to 1.57x. The runner's peak memory was 65 MB, for 20 MB and
    for 1 GB.
    """
    user = stage.user("ours", on_github=False)

    def seconds(*options):
        size, taken = user.result(user.spawn(f"{CURL}/mb/200", *options))["output"].split()
        assert int(size) == 200_000_000
        until(lambda: not user.processes())
        return float(taken)

    with Internet(stage.folder / "internet") as internet:
        user.env |= internet.env()
        ruled, tunnel = medians(seconds, lambda: seconds("--allow", HOST), times=9)
        small, large = (_peak_memory(user, megabytes) for megabytes in (20, 1000))
    yield Row(
        "a 200 MB download under a preset's rules",
        f"{ruled:.2f} s",
        f"{tunnel:.2f} s with `--allow`",
        f"{ruled / tunnel:.2f}x the time; {small / 1e6:.0f} MB of memory for 20 MB, {large / 1e6:.0f} MB for 1 GB",
        "1.5x; constant memory",
        ruled <= 1.5 * tunnel and large - small < 5e6,
    )


def _peak_memory(user, megabytes):
    """The most resident memory that the runner has while its job downloads this much."""
    job = user.spawn(f"{CURL}/mb/{megabytes} && sleep 0.3", "--async")
    peak = 0
    while processes := user.processes():
        for process in processes:
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    assert user.result(job)["output"].startswith(f"{megabytes}000000 ")
    return peak
