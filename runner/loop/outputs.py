"""What a step of a workflow puts out: lines of its log, and values for the later steps."""

from collections.abc import Mapping

from runner.pages.markdown import printable


def set_output(environ: Mapping[str, str], name: str, line: str) -> None:
    if path := environ.get("GITHUB_OUTPUT"):
        with open(path, "a") as outputs:
            print(f"{name}={line}", file=outputs)


def say(job_id: str, line: str) -> None:
    # The Actions runner obeys a line that starts with `::`, and `##[` anywhere in a line.
    text = " ".join(printable(line).split()).replace("##[", "# #[")
    print(f"[{job_id}] {text}", flush=True)
