"""The pins of a small real model and of llama.cpp, and the download of the model. Only the standard library."""

import hashlib
import http.client
import os
import platform
import shutil
import sys
import urllib.request
from pathlib import Path

LLAMA_PIN = "llama.cpp ==9222 cpu_mkl_h261e0c4_0"
HAS_LLAMA_BUILD = sys.platform == "linux" and platform.machine() == "x86_64"

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
CHECKSUMS = {
    "config.json": "8eb740e8bbe4cff95ea7b4588d17a2432deb16e8075bc5828ff7ba9be94d982a",
    "tokenizer_config.json": "4ec77d44f62efeb38d7e044a1db318f6a939438425312dfa333b8382dbad98df",
    "tokenizer.json": "9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c",
    "model.safetensors": "5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c",
}


class HubUnavailable(Exception):
    """The model hub refused a file, or could not be reached."""


class WrongChecksum(Exception):
    """The model hub sent a file that is not the pinned one."""


def download(folder: Path) -> None:
    """Save the model's files. The two variables are those of the hub's own client."""
    hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
    timeout = float(os.environ.get("HF_HUB_DOWNLOAD_TIMEOUT", "20"))
    for name, checksum in CHECKSUMS.items():
        url = f"{hub}/{MODEL}/resolve/{REVISION}/{name}"
        with (folder / name).open("w+b") as file:
            try:
                with urllib.request.urlopen(url, timeout=timeout) as reply:
                    shutil.copyfileobj(reply, file)
                    if reply.length:  # Reading in pieces does not raise when the connection ends early.
                        raise ConnectionError(f"the last {reply.length} bytes never came")
            except (OSError, http.client.HTTPException) as error:
                raise HubUnavailable(f"the model hub did not give {name} of {MODEL}: {error}") from error
            file.seek(0)
            found = hashlib.file_digest(file, "sha256").hexdigest()
        if found != checksum:
            raise WrongChecksum(f"{name} of {MODEL} has the SHA-256 {found}, not the pinned {checksum}.")
