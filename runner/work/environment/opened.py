"""Seeing which files of some folders are opened, by Linux's inotify."""

import ctypes
import os
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

_IN_OPEN, _IN_OVERFLOW = 0x20, 0x4000
_EVENT = struct.Struct("iIII")


class Opened:
    def __init__(self, root: Path, folders: Iterable[str]) -> None:
        """Watch these folders below the root, each without those inside it."""
        libc = ctypes.CDLL(None)
        self._descriptor: int = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        watch = libc.inotify_add_watch
        self._folders = {watch(self._descriptor, os.fsencode(root / name), _IN_OPEN): name for name in folders}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)

    def paths(self) -> set[str] | None:
        """Return the files and folders that were opened so far, or None if the kernel could not tell them all."""
        if -1 in self._folders:
            return None
        found = set()
        for watch, mask, name in self._events():
            if mask & _IN_OVERFLOW:
                return None
            if mask & _IN_OPEN:
                found.add(f"{self._folders[watch]}/{name}".removesuffix("/"))
        return found

    def _events(self) -> Iterator[tuple[int, int, str]]:
        with suppress(BlockingIOError):
            while data := os.read(self._descriptor, 1 << 16):
                end = 0
                while end < len(data):
                    watch, mask, _, length = _EVENT.unpack_from(data, end)
                    start, end = end + _EVENT.size, end + _EVENT.size + length
                    yield watch, mask, os.fsdecode(data[start:end].rstrip(b"\0"))
