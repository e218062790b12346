"""How to add an optional package. pipx and `uv tool` keep branchrun where a plain `pip install` never reaches."""

import sys
from pathlib import Path


def how_to_add(package: str) -> str:
    prefix = Path(sys.prefix)
    if (prefix / "pipx_metadata.json").exists():
        return f"Install it with `pipx inject branchrun {package}`."
    if (prefix / "uv-receipt.toml").exists():
        return f"Run your `uv tool install` command again, with `--with {package}`."
    return f"Install it with `pip install {package}`."
