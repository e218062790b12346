from tests.code.conftest import project  # noqa: F401
from tests.work.conftest import bench, boxed, either  # noqa: F401
