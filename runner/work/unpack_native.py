"""Fetch the npm package that holds an agent's program: `python unpack_native.py PREFIX PACKAGE`.

It is one archive of hundreds of megabytes, for which npm takes three times as long. npm has put its address and
checksum into the lock file, and installs it after all if this fails. This runs in the box, on the standard library.
"""

import base64
import hashlib
import json
import shutil
import subprocess
import sys
import zlib
from pathlib import Path
from urllib.request import urlopen

_CHUNK = 1 << 18
_STALL_SECONDS = 30
_PUBLIC_REGISTRY = "https://registry.npmjs.org/"


def unpack(url: str, integrity: str, folder: Path) -> None:
    digest, inflater = hashlib.sha512(), zlib.decompressobj(wbits=31)
    command = ["tar", "-xf", "-", "--strip-components=1", "--no-same-owner"]
    with (
        urlopen(url, timeout=_STALL_SECONDS) as reply,
        subprocess.Popen(command, stdin=subprocess.PIPE, cwd=folder, pipesize=4 * _CHUNK) as tar,
    ):
        assert tar.stdin
        while chunk := reply.read(_CHUNK):
            digest.update(chunk)
            tar.stdin.write(inflater.decompress(chunk))
    if tar.returncode:
        raise ValueError("tar could not unpack it")
    if f"sha512-{base64.b64encode(digest.digest()).decode()}" not in integrity.split():
        raise ValueError("its checksum is wrong")


def _has_mirror() -> bool:
    settings = Path.home() / ".npmrc"
    lines = settings.read_text().splitlines() if settings.exists() else []
    return any(_PUBLIC_REGISTRY.rstrip("/") not in line for line in lines if "registry" in line)


def main(prefix: str, package: str) -> None:
    folder = Path(prefix, "node_modules", package)
    try:
        locked = json.loads(Path(prefix, "package-lock.json").read_bytes())["packages"][f"node_modules/{package}"]
        if locked["resolved"].startswith(_PUBLIC_REGISTRY) and _has_mirror():
            raise ValueError("only npm knows its address on the mirror")
        folder.mkdir(parents=True, exist_ok=True)
        unpack(locked["resolved"], locked["integrity"], folder)
    except Exception as error:
        shutil.rmtree(folder, ignore_errors=True)
        sys.exit(f"{package} is left to npm: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
