"""The part of a project's settings that says what its jobs need: set-up, services, check and so on."""

import posixpath
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from dispatcher.config import trust
from runner.contract import environment
from runner.contract.base import Manifest
from runner.contract.environment import AUTO, Environment, split_variables

_NEED_TRUST = ("allow", "secrets")
_RUN_IN_THE_BOX = ("setup", "services", "verify", "env")


class ProjectEnvironment(Manifest):
    setup: environment.Setup = Field(None, description="As --setup. A list is commands that must all succeed.")
    services: environment.Services = Field(None, description="Each as --service.")
    verify: environment.Check = Field(None, description="As --verify.")
    env: Annotated[environment.Variables, BeforeValidator(lambda given: split_variables(given)[0])] = Field(
        {}, description="`NAME: VALUE` is a plain variable. A name with no value is a secret, and needs trust."
    )
    protect: environment.Globs = Field((), description="Each as --protect.")
    tests: environment.TestGlobs = Field((), description="More globs of test files. `!GLOB` takes files out.")
    allow: Annotated[
        tuple[Annotated[str, AfterValidator(environment.allowed_server)], ...], BeforeValidator(environment.as_list)
    ] = Field((), description="Each as --allow. It needs trust.")

    @model_validator(mode="before")
    @classmethod
    def _check_secrets(cls, fields: Any) -> Any:
        for name in split_variables(fields.get("env", ()))[1]:
            if not (isinstance(name, str) and name.isidentifier() and name.isascii()):
                raise ValueError("`env`: write each variable as `NAME: VALUE` or NAME=VALUE, and a secret as NAME")
        return fields


def environment_of(files: Mapping[str, Mapping[str, Any]], start: str) -> Environment:
    """Merge the checked settings of the folders from the repo's top down to the job's `start`.

    The nearest command wins, and runs in the folder that its file is for. Lists add up.
    """
    merged: dict[str, Any] = {"protect": (), "tests": (), "allow": ()}
    variables: dict[str, str | None] = {}
    for folder, fields in files.items():
        own = ProjectEnvironment.model_validate(
            {k: v for k, v in fields.items() if k in ProjectEnvironment.model_fields}
        )
        way = posixpath.relpath(folder or ".", start or ".")
        for name in own.model_fields_set & {"setup", "verify"}:
            merged[name] = _run_in(way, getattr(own, name))
        if own.services is not None:
            merged["services"] = [_run_in(way, command) for command in own.services]
        variables |= own.env | dict.fromkeys(split_variables(fields.get("env", ()))[1])
        merged["allow"] += own.allow
        merged["protect"] += tuple(_from(folder, glob) for glob in own.protect)
        merged["tests"] += tuple(_from(folder, glob) for glob in own.tests)
    merged["env"], merged["secrets"] = split_variables(variables)
    return Environment.model_validate(merged)


def _run_in(folder: str, command: str) -> str:
    return command if folder == "." or command in ("", AUTO) else f"cd {shlex.quote(folder)}; {command}"


def _from(folder: str, glob: str) -> str:
    """Return a glob of this folder's file as one that starts at the repo's top."""
    sign, pattern = ("!", glob[1:]) if glob.startswith("!") else ("", glob)
    if not folder:
        return glob
    anywhere = "" if "/" in pattern.rstrip("/") else "**/"
    return f"{sign}{folder}/{anywhere}{pattern.lstrip('/')}"


def with_trust(project: str, found: Environment) -> Environment:
    """Return the environment with the trust that it has now. What an earlier job was trusted with stands."""
    trusted = found.trusted or not any(_untrusted(project, found, _NEED_TRUST))
    unboxed = found.trusted_unboxed or not any(_untrusted(project, found, _RUN_IN_THE_BOX))
    return found.model_copy(update={"trusted": trusted, "trusted_unboxed": unboxed})


def grant(project: str, found: Environment) -> dict[str, Any]:
    """Trust all of it, in every checkout of the project and for its OWNER/NAME. Return what was not trusted yet."""
    new = list(_untrusted(project, found, (*_NEED_TRUST, *_RUN_IN_THE_BOX)))
    for item in new:
        trust.grant(_place(project), item)
    return found.model_dump(mode="json", include={name for item in new for name in item})


def _untrusted(project: str, found: Environment, names: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    """Yield each host, secret and command by itself, since the folders of a monorepo share some."""
    for name in names:
        value = getattr(found, name)
        for item in filter(None, value if isinstance(value, tuple) else [value]):
            if not trust.is_trusted(_place(project), {name: item}):
                yield {name: item}


def _place(project: str) -> Path:
    return Path("/", project)
