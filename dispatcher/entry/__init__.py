"""The programs that workflows and detached runners start with `python -m`."""
