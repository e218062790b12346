from tests.work.conftest import bare, bench, boxed, either  # noqa: F401
