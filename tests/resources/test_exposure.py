"""Which shortages may have touched a job."""

import time

import pytest

from runner.work.resources.exposure import Exposure
from runner.work.resources.rule import Gauge

SECOND = 10**9


@pytest.mark.parametrize(
    ("empty", "is_warned", "wrote_meanwhile", "lack"),
    [
        ("disk", False, True, "disk"),
        ("disk", False, False, None),
        (None, True, True, "disk"),
        (None, True, False, None),
        (None, False, True, None),
        ("memory", False, True, None),
        ("files", False, False, "files"),
    ],
)
def test_a_shortage_counts_only_where_it_can_have_done_harm(tmp_path, empty, is_warned, wrote_meanwhile, lack):
    exposure = Exposure([tmp_path])
    (tmp_path / "work").touch()
    start = time.time_ns() + (-9 if wrote_meanwhile else 9) * SECOND
    warned_at = start + SECOND if is_warned else 1

    exposure.observe([], 1, start)
    exposure.observe([Gauge(empty, 0, 10**12)] if empty else [], warned_at, start + SECOND)
    exposure.observe([], warned_at, start + 2 * SECOND)

    assert exposure.lack_since(0) == lack
    assert exposure.lack_since(exposure.count) is None
