"""A shell that has the box's variables, for a CLI that would drop or replace some before it runs a command."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from runner.agents.base import Launch

# The values travel under names that no CLI knows, so that no secret is written to a file.
_PREFIX = "BRANCHRUN_KEPT_"
_SHELL = "shell/bash"  # The CLIs choose their arguments by this name.
_SCRIPT = """\
#!/bin/bash
unset {replaced}
for _kept in "${{!{prefix}@}}"; do
    _name=${{_kept#{prefix}}}
    [[ ${{!_name+set}} ]] || export "$_name=${{!_kept}}"
    unset "$_kept"
done
exec /bin/bash "$@"
"""


def with_plain_shell(launch: Launch, variables: Mapping[str, str], folder: Path) -> Launch:
    """Return the launch with a $SHELL that undoes what the CLI and its adapter do to the variables."""
    script = _SCRIPT.format(prefix=_PREFIX, replaced=" ".join(["PATH", "SHELL", *launch.env]))
    kept = {_PREFIX + name: value for name, value in variables.items() if name.isidentifier()}
    env = {**launch.env, **kept, "SHELL": str(folder / _SHELL)}
    return replace(launch, env=env, files={**launch.files, _SHELL: script}, programs=(_SHELL,))
