"""Starting one of our programs quickly."""

import atexit
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """Import a program's modules. They live until it ends, and searching them for garbage took a fifth of its time."""
    # Looking for pydantic's plugins reads every installed package, and one that logs would be shown the prompts.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    atexit.register(gc.freeze)
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
