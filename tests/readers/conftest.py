import resource

import psutil
import pytest

ROOM = 500_000_000


@pytest.fixture(autouse=True)
def capped_memory():
    """A reader that would exhaust the machine raises MemoryError instead."""
    before = resource.getrlimit(resource.RLIMIT_AS)
    cap = psutil.Process().memory_info().vms + ROOM
    limits = [limit for limit in (cap, *before) if limit != resource.RLIM_INFINITY]
    resource.setrlimit(resource.RLIMIT_AS, (min(limits), before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, before)
