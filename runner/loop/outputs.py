"""Handing values from one step of a workflow to the later ones."""

from collections.abc import Mapping


def set_output(environ: Mapping[str, str], name: str, line: str) -> None:
    if path := environ.get("GITHUB_OUTPUT"):
        with open(path, "a") as outputs:
            print(f"{name}={line}", file=outputs)
