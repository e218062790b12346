"""Fetching an agent's native package beside npm."""

import base64
import hashlib
import json
import subprocess
import sys

import pytest

from runner.work import unpack_native
from tests.work.bench import shell, site, write


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [(None, ""), ("cut", "left to npm"), ("swapped", "its checksum is wrong"), ("mirror", "on the mirror")],
)
def test_a_package_is_unpacked_whole_or_left_to_npm(tmp_path, fault, complaint):
    write(tmp_path, {"package/bin/tool": "#!/bin/sh\necho works\n"})
    shell(tmp_path, "tar czf real package; echo more > package/more; tar czf swapped package; head -c 90 real > cut")
    integrity = "sha512-" + base64.b64encode(hashlib.sha512((tmp_path / "real").read_bytes()).digest()).decode()
    with site(lambda path: (tmp_path / path[1:]).read_bytes()) as server:
        proxy = f"http://{server.address}"
        url = "https://registry.npmjs.org/real" if fault == "mirror" else f"{proxy}/{fault or 'real'}"
        lock = {"packages": {"node_modules/@a/b": {"resolved": url, "integrity": integrity}}}
        write(tmp_path, {"package-lock.json": json.dumps(lock), ".npmrc": f"registry={proxy}\n"})
        env = {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin", "https_proxy": proxy}
        command = [sys.executable, "-I", "-S", unpack_native.__file__, tmp_path, "@a/b"]

        done = subprocess.run(command, env=env, capture_output=True, text=True)

    folder = tmp_path / "node_modules/@a/b"
    assert (done.returncode, folder.exists()) == (1 if fault else 0, not fault)
    assert complaint in done.stderr
    assert fault or shell(folder, "bin/tool") == "works\n"
