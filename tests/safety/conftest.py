from tests.code.conftest import project  # noqa: F401
