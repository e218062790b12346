"""Settings: an argument, then a `BRANCHRUN_*` variable, then the project's file, then the user's."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, get_origin

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError, field_validator

from dispatcher.config import trust
from dispatcher.config.addresses import repo_name
from dispatcher.config.disk import expand
from dispatcher.config.environment import ProjectEnvironment
from dispatcher.config.home import config_folder
from dispatcher.config.project import SETTINGS, Project
from dispatcher.config.userfiles import fields_of, parse_yaml, read_yaml, validate
from runner.contract.amounts import Count, Days, Dollars, PositiveCount, Seconds, Tokens
from runner.contract.base import Manifest, Substrate
from runner.contract.holds import HoldSettings
from runner.contract.notify import split_urls
from runner.contract.phrases import split_phrases
from runner.errors import BadInput
from runner.git import server_in

# In a project's file, these start at the folder that the file is for.
_PATHS = ("memory_folder", "heartbeat_file", "imap_certificate", "app_key_file")


def _words(value: object) -> object:
    if not isinstance(value, str):
        return value
    if value.startswith("["):  # No name does, and a list that was read as names would silently match nothing.
        raise ValueError('write the names as a,b or as ["a", "b"]')
    return value.replace(",", " ").replace(";", " ").split()


Stake = Literal["low", "normal", "high"]
Lowercase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Words = Annotated[tuple[str, ...], BeforeValidator(_words)]
OneOrMore = Annotated[tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Phrases = Annotated[tuple[str, ...], BeforeValidator(lambda v: split_phrases(v) if isinstance(v, str) else v)]
Urls = Annotated[tuple[str, ...], BeforeValidator(lambda v: split_urls(v) if isinstance(v, str) else v)]


class Settings(Manifest):
    state_repo: str | None = Field(None, description="OWNER/NAME. By default the token owner's `branchrun-state`.")
    substrate: Annotated[Substrate | None, Lowercase] = Field(
        None, description="Where jobs run, whatever their kind says."
    )
    unconfined: bool = Field(False, description="Run local jobs even where there is no sandbox. Never a project's.")
    kinds: OneOrMore = Field((), description="More folders of kinds. The variable separates them like PATH.")
    daily_token_limit: Tokens | None = Field(None, description="Budget tokens per UTC day. By default 5,000,000.")
    daily_usd_limit: Dollars | None = Field(None, description="Dollars per UTC day.")
    max_parallel: PositiveCount = Field(4, description="How many local jobs of one batch run at once.")
    models: dict[str, dict[Stake, str]] = Field({}, description="Per provider, the model that each --stake picks.")
    poll_interval: Seconds = Field(5, gt=0, description="The time between the first looks at GitHub while waiting.")
    keep_done_days: Days = Field(7, le=36500, description="When `gc` removes a done job.")
    keep_failed_days: Days = Field(30, le=36500, description="When `gc` removes a failed job.")
    hold_kinds: Words = Field((), description="Jobs of these kinds wait for approval.")
    hold_patterns: Phrases = Field((), description="So do tasks that match one of these regular expressions.")
    hold_above_tokens: Tokens | None = Field(None, description="So do jobs whose token cap is higher.")
    hold_above_usd: Dollars | None = Field(None, description="So do jobs that could cost more.")
    approvers: Words = Field((), description="The only GitHub logins that may approve or reject.")
    notify: Urls = Field((), description="Apprise URLs that hear of holds, failures, and groups that have ended.")
    memory_folder: Path | None = Field(None, description="Where `collect` writes. By default `memory/` in the home.")
    heartbeat_file: Path | None = Field(None, description="Its checklist. By default `HEARTBEAT.md` in the home.")
    imap_host: str | None = Field(None, description="The mail server of `intake --message-id`.")
    imap_port: Count | None = Field(None, gt=0, lt=65536, description="By default 993, or 1143 for Proton Bridge.")
    imap_security: Annotated[Literal["tls", "starttls"] | None, Lowercase] = Field(
        None, description="By default tls, but starttls for port 143 and for Proton Bridge."
    )
    imap_user: str | None = Field(None, description="Its password comes from BRANCHRUN_IMAP_PASSWORD alone.")
    imap_folder: str = Field("INBOX", description="Where to look for the email.")
    imap_certificate: Path | None = Field(
        None, description="A PEM file, for Proton Bridge or another server that signs its own certificate."
    )
    app_id: int | None = Field(None, description="A GitHub App to act as, in place of a token.")
    app_key_file: Path | None = Field(None, description="That App's private key.")

    @field_validator("state_repo")
    @classmethod
    def _name_the_repo(cls, given: str | None) -> str | None:
        try:
            return None if given is None else repo_name(given, server_in(os.environ))
        except BadInput as error:
            raise ValueError(str(error).removesuffix(".")) from error

    @field_validator("hold_patterns")
    @classmethod
    def _compile(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        for pattern in patterns:
            if "\b" in pattern:
                raise ValueError(r"between double quotes, YAML reads \b as a backspace. Use single quotes")
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"{pattern!r} is not a regular expression: {error}") from error
        return patterns


class _ProjectFile(Settings, ProjectEnvironment):
    pass


def user_file() -> Path:
    return config_folder() / "config.yaml"


def _read(path: Path) -> Any:
    if path.exists():
        return read_yaml(path)
    if os.path.exists(misnamed := path.with_suffix(".yml")):
        raise BadInput(f"{misnamed} would not be read. Rename it to {path.name}.")
    return None


def _from_file(path: Path) -> dict[str, Any]:
    fields = fields_of(_read(path) or {}, path)
    if misplaced := [name for name in fields if name in ProjectEnvironment.model_fields]:
        raise BadInput(f"{path} sets `{misplaced[0]}`, which belongs in a project's {SETTINGS}, or in a kind.")
    if fields:
        validate(Settings, fields, path)
    return fields


def project_fields(data: Any, source: str | Path) -> dict[str, Any]:
    """Check what a project's file holds."""
    fields = fields_of(data or {}, source)
    if fields:
        validate(_ProjectFile, fields, source)
    if "unconfined" in fields:
        raise BadInput(f"{source} sets `unconfined`, which no project may. It belongs in {user_file()}.")
    return fields


def project_file(folder: Path) -> dict[str, Any]:
    return project_fields(_read(folder / SETTINGS), folder / SETTINGS)


def _from_project(folder: Path) -> dict[str, Any]:
    """Return the settings of the dispatcher. The environment of jobs comes with their code."""
    return {name: value for name, value in project_file(folder).items() if name in Settings.model_fields}


def _risky(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return what a project's file may set only once it is trusted."""
    harmless = {"models"}
    if "substrate" in fields and _substrate(fields) in ("local", _substrate(_from_file(user_file()))):
        harmless.add("substrate")
    return {name: value for name, value in fields.items() if name not in harmless}


def _substrate(fields: Mapping[str, Any]) -> Substrate | None:
    return Settings.model_validate(fields).substrate


def risky_settings(project: Project) -> dict[Path, dict[str, Any]]:
    """Return what needs trust in each of the project's files."""
    return {folder / SETTINGS: _risky(_from_project(folder)) for folder in project.folders}


def why_left_out(project: Project) -> str | None:
    """Return why some of the project's settings do not count, which also stops new jobs there."""
    try:
        for path, risky in risky_settings(project).items():
            trust.require_trust(path, risky)
    except BadInput as error:
        return str(error)
    return None


def _usable(folder: Path) -> dict[str, Any]:
    """Return a project folder's settings, without the risky ones unless they are trusted.

    A broken file that was never trusted sets no limit that could be missed, so it stops only what starts a job.
    """
    try:
        fields = _from_project(folder)
    except BadInput:
        if trust.was_ever_trusted(folder / SETTINGS):
            raise
        return {}
    if not trust.is_trusted(folder / SETTINGS, risky := _risky(fields)):
        return {name: value for name, value in fields.items() if name not in risky}
    paths: dict[str, Any] = {name: folder / expand(fields[name]) for name in _PATHS if name in fields}
    if "kinds" in fields:
        paths["kinds"] = [str(folder / expand(path)) for path in Settings.model_validate(fields).kinds if path]
    return fields | paths


def _from_files(project: Project) -> dict[str, Any]:
    """Merge the user's file and the project's. The nearest wins, but it can only add to the holds of the others."""
    merged = _from_file(user_file())
    for fields in filter(None, map(_usable, reversed(project.folders))):
        above, own = (hold_settings(Settings.model_validate(part)) for part in (merged, fields))
        merged |= fields | above.joined(own).model_dump(include=fields.keys() & merged.keys())
    return merged


def _from_environment() -> dict[str, Any]:
    fields: dict[str, Any] = {}
    variables = {"CHAD_DAILY_TOKEN_LIMIT": "daily_token_limit"}
    variables |= {f"BRANCHRUN_{name.upper()}": name for name in Settings.model_fields}
    for variable, name in variables.items():
        if text := os.environ.get(variable, "").strip():
            fields[name] = _parse(name, text, variable)
            validate(Settings, {name: fields[name]}, variable)
    return fields


def _parse(name: str, text: str, variable: str) -> Any:
    """Read a variable by its setting's type: a mapping as YAML, and a list as JSON if it is a JSON list of strings."""
    container = get_origin(Settings.model_fields[name].annotation)
    if container is dict:
        return parse_yaml(text, variable)
    if container is tuple:
        with suppress(ValidationError):  # Such as the pattern `[Dd]eploy`.
            return TypeAdapter(list[str]).validate_json(text)
    return text.split(os.pathsep) if name == "kinds" else text


def load_settings(project: Project, arguments: Mapping[str, Any]) -> Settings:
    """Merge the settings of every source.

    An untrusted project's risky settings are left out here. Starting a job in that project is refused.
    """
    fields = _from_files(project) | _from_environment() | dict(arguments)
    return validate(Settings, fields, None)


def hold_settings(settings: Settings) -> HoldSettings:
    return HoldSettings.model_construct(**{name: getattr(settings, name) for name in HoldSettings.model_fields})
