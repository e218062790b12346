"""A git filter that stands in for git-lfs in a job: it swaps pointers for the content beside this file, and back.

Content that is not there passes through, so a file that the agent changed reaches the patch as it is. It is run as a
script, in the box too, where nothing else of branchrun can be imported. The protocol is in gitattributes(5).
"""

import hashlib
import io
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

POINTER = rb"version https://git-lfs\.github\.com/spec/v1\r?\noid sha256:([0-9a-f]{64})\r?\nsize (\d+)"
_LONGEST_PACKET = 65516


def pointer_text(oid: str, size: int) -> bytes:
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {size}\n".encode()


def _receive() -> Iterator[bytes]:
    while length := int(sys.stdin.buffer.read(4) or b"0", 16):
        yield sys.stdin.buffer.read(length - 4)


def _send(packets: Iterable[bytes]) -> None:
    for packet in packets:
        sys.stdout.buffer.write(b"%04x%s" % (len(packet) + 4, packet))
    sys.stdout.buffer.write(b"0000")
    sys.stdout.buffer.flush()


def _swapped(given: IO[bytes], store: Path, *, to_content: bool) -> IO[bytes]:
    if to_content:
        match = re.fullmatch(POINTER + rb"\n", given.read(1024))
        if match and (stored := store / match[1].decode()).exists():
            return stored.open("rb")
    elif (stored := store / hashlib.file_digest(given, "sha256").hexdigest()).exists():  # type: ignore[call-overload]
        return io.BytesIO(pointer_text(stored.name, stored.stat().st_size))
    given.seek(0)
    return given


def main(store: Path) -> None:
    for answer in ([b"git-filter-server\n", b"version=2\n"], [b"capability=clean\n", b"capability=smudge\n"]):
        list(_receive())
        _send(answer)
    while request := list(_receive()):
        with tempfile.TemporaryFile() as given:
            given.writelines(_receive())
            given.seek(0)
            with _swapped(given, store, to_content=b"command=smudge\n" in request) as swapped:
                _send([b"status=success\n"])
                _send(iter(lambda: swapped.read(_LONGEST_PACKET), b""))
                _send([])


if __name__ == "__main__":
    main(Path(__file__).parent)
