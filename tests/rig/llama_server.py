"""llama.cpp's server with the pinned model, on loopback."""

import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2

from tests.rig.tools import real_model
from tests.rig.user import until

CONTEXT_SIZE = 8192
LISTENING = re.compile(r"server is listening on (http://\S+)\n")


@dataclass(frozen=True)
class LlamaServer:
    url: str
    log: Path

    def counters(self) -> dict[str, float]:
        """Return the server's own metrics, such as `prompt_tokens_total`."""
        text = httpx2.get(f"{self.url}/metrics", trust_env=False).raise_for_status().text
        return {name: float(value) for name, value in re.findall(r"^llamacpp:(\w+) (\S+)$", text, re.MULTILINE)}

    def context_lengths(self) -> list[int]:
        """Return how many tokens the context held at the end of each request, cached ones included."""
        text = self.log.read_text(errors="replace")
        return [int(count) for count in re.findall(r"stop processing: n_tokens = (\d+)", text)]


@contextmanager
def serving(folder: Path) -> Iterator[LlamaServer]:
    """Run the server on a free port, with one thread and no randomness. Its log is kept in the folder."""
    program, model = real_model()
    command = [program, "--model", model, "--host", "127.0.0.1", "--port", "0", "--metrics"]
    command += ["--ctx-size", str(CONTEXT_SIZE), "--parallel", "1", "--threads", "1", "--temp", "0"]
    command += ["--device", "none"]  # Without BLAS, which reads a prompt more slowly with so small a model.
    log = folder / "llama-server.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            command, env={"HOME": str(folder)}, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )

    def listening() -> re.Match | None:
        assert process.poll() is None, f"llama-server exited with {process.returncode}:\n{log.read_text()}"
        return LISTENING.search(log.read_text(errors="replace"))

    try:
        yield LlamaServer(until(listening)[1], log)
    finally:
        process.kill()
        process.wait()
