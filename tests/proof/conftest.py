from tests.work.conftest import bench, boxed, either  # noqa: F401
