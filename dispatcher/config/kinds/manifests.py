"""Reading kind and policy files."""

from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from dispatcher.config.disk import expand
from dispatcher.config.kinds.extending import inherited
from dispatcher.config.userfiles import fields_of, read_yaml, validate
from runner.contract.environment import split_variables
from runner.contract.kind import Kind
from runner.contract.pins import PINS
from runner.contract.policy import Policy
from runner.errors import BadInput

BUILT_IN = Path(__file__).parents[2] / "shipped/kinds"
BUILT_IN_POLICIES = BUILT_IN / "policies"
NO_PRESET = "model-only"  # What `network_policy_preset: ""` means.
CHOICES = ("agent", "invocation", "substrate", "sandbox", "network_policy_preset", "thinking")
LISTS = ("fallback_agents", "providers", "secrets", "skills", "keywords", "tools", "disallowed_tools")


def yaml_files(folder: Path) -> list[Path]:
    files = folder.iterdir() if folder.is_dir() else ()
    return sorted(path for path in files if path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith("."))


def split_list(text: str, *, spaces: bool) -> list[str]:
    """Split at commas, and perhaps at spaces, but not inside brackets: `Bash(git diff:*)` is one item."""
    ends, depth = [-1], 0
    for at, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if depth <= 0 and (character == "," or (spaces and character.isspace())):
            ends.append(at)
    items = (text[start + 1 : end] for start, end in pairwise([*ends, len(text)]))
    return [item.strip() for item in items if item.strip()]


def kind_from(fields: Mapping[str, Any], path: Path | None, parent: Kind | None = None) -> Kind:
    """Build a kind. `path` is where the fields were written: errors name it, and its skills lie beside it."""
    fields = {name: value for name, value in fields.items() if name != "extends"}
    if fields.get("thinking") is False:  # YAML reads `off` as a boolean.
        fields["thinking"] = "off"
    for name, value in fields.items():
        if name in CHOICES and isinstance(value, str):
            fields[name] = value.strip().lower()
        elif name in LISTS and isinstance(value, str):
            fields[name] = split_list(value, spaces=name not in ("keywords", "skills"))
    if fields.get("network_policy_preset") == "":
        fields["network_policy_preset"] = NO_PRESET
    secrets: list[str] = []
    if "env" in fields:
        fields["env"], secrets = split_variables(fields["env"])
    kind = validate(Kind, inherited(parent, fields) if parent else fields, path)
    if secrets:
        given = {name: getattr(kind, name) for name in kind.model_fields_set}
        plain = {name: value for name, value in kind.env.items() if name not in secrets}
        kind = validate(Kind, given | {"env": plain, "secrets": tuple(dict.fromkeys([*kind.secrets, *secrets]))}, path)
    if kind.output_schema is not None:
        _check_schema(kind.output_schema, path or f"Kind {kind.kind}")
    if path and "skills" in fields:
        return kind.model_copy(update={"skills": tuple(str(path.parent / expand(s)) for s in kind.skills)})
    return kind


def _check_schema(schema: dict[str, Any], path: Path | str) -> None:
    from jsonschema import SchemaError, validators

    try:
        validators.validator_for(schema).check_schema(schema)
    except SchemaError as error:
        raise BadInput(f"{path}: `output_schema` is not a JSON Schema: {error.message[-300:]}.") from error
    except (OverflowError, RecursionError) as error:
        raise BadInput(f"{path}: a pattern in `output_schema` is too large or too deep. Simplify it.") from error


def manifest_fields(path: Path) -> dict[str, Any]:
    return {"kind": path.stem, **fields_of(read_yaml(path), path)}


def read_kind(path: Path) -> Kind:
    """Read a manifest that extends none, as the built-in ones do."""
    return kind_from(manifest_fields(path), path)


def read_policy(path: Path) -> Policy:
    """Read a preset. A built-in one allows every agent, and any other only the binaries that it lists."""
    defaults: dict[str, object] = {"name": path.stem}
    if path.parent.samefile(BUILT_IN_POLICIES):  # In branchrun's own checkout, that is the project's folder too.
        defaults["binaries"] = tuple(PINS)
    fields = fields_of(read_yaml(path), path)
    if fields.keys() & {"preset", "network_policies"}:
        from dispatcher.config.kinds.network_policies import policy_fields

        fields = policy_fields(fields, path)
    return validate(Policy, defaults | fields, path)
