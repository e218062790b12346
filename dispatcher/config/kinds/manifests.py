"""Reading kind and policy files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dispatcher.config.disk import expand
from dispatcher.config.userfiles import fields_of, read_yaml, validate
from runner.contract.kind import Kind
from runner.contract.pins import PINS
from runner.contract.policy import Policy
from runner.errors import BadInput

BUILT_IN = Path(__file__).parents[2] / "shipped/kinds"
BUILT_IN_POLICIES = BUILT_IN / "policies"
CHOICES = ("agent", "invocation", "substrate", "sandbox", "network_policy_preset", "thinking")
LISTS = ("fallback_agents", "providers", "secrets", "skills", "keywords", "tools", "disallowed_tools")


def yaml_files(folder: Path) -> list[Path]:
    files = folder.iterdir() if folder.is_dir() else ()
    return sorted(path for path in files if path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith("."))


def split_list(text: str, *, spaces: bool) -> list[str]:
    """Split at commas, and perhaps at spaces, but not inside brackets: `Bash(git diff:*)` is one item."""
    items, depth = [""], 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if depth <= 0 and (character == "," or (spaces and character.isspace())):
            items.append("")
        else:
            items[-1] += character
    return [item.strip() for item in items if item.strip()]


def kind_from(fields: Mapping[str, Any], path: Path) -> Kind:
    """Build a kind. `path` is where the fields were written: errors name it, and its skills lie beside it."""
    fields = dict(fields)
    if fields.get("thinking") is False:  # YAML reads `off` as a boolean.
        fields["thinking"] = "off"
    for name, value in fields.items():
        if name in CHOICES and isinstance(value, str):
            fields[name] = value.strip().lower()
        elif name in LISTS and isinstance(value, str):
            fields[name] = split_list(value, spaces=name not in ("keywords", "skills"))
    kind = validate(Kind, fields, path)
    if kind.output_schema is not None:
        _check_schema(kind.output_schema, path)
    return kind.model_copy(update={"skills": tuple(str(path.parent / expand(s)) for s in kind.skills)})


def _check_schema(schema: dict[str, Any], path: Path) -> None:
    from jsonschema import SchemaError, validators

    try:
        validators.validator_for(schema).check_schema(schema)
    except SchemaError as error:
        raise BadInput(f"{path}: `output_schema` is not a JSON Schema: {error.message}.") from error


def read_kind(path: Path) -> Kind:
    return kind_from({"kind": path.stem, **fields_of(read_yaml(path), path)}, path)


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
