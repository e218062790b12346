"""Reading a preset that was written for another tool, with `preset` and `network_policies`."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from dispatcher.config.settings import Lowercase
from dispatcher.config.userfiles import fields_of, validate
from runner.contract.access import EVERYTHING, READING, spelled
from runner.contract.base import Manifest
from runner.contract.hosts import MODEL_HOSTS, checked, is_address, parse_rule
from runner.contract.policy import Endpoint
from runner.errors import BadInput

_ACCESS = {
    "full": (EVERYTHING,),
    "read-write": (*READING, "POST", "PUT", "PATCH"),
    "read-only": READING,
    "local-only": (),
}


class _Section(Manifest):
    @model_validator(mode="before")
    @classmethod
    def _respell(cls, data: Any) -> Any:
        try:
            return fields_of(data, "it")
        except BadInput as error:  # As a ValueError it is reported with its file and place.
            raise ValueError(str(error).removesuffix(".")) from error


class _Request(_Section):
    method: str
    path: str


class _Rule(_Section):
    allow: _Request


class _Endpoint(_Section):
    host: Annotated[str, Lowercase]
    port: int | None = Field(None, gt=0, lt=1 << 16)
    access: Annotated[Literal["full", "read-write", "read-only", "local-only"] | None, Lowercase] = None
    rules: tuple[_Rule, ...] | None = None
    # Rules are always enforced, by ending TLS, whatever these say.
    protocol: str = ""
    enforcement: str = ""
    tls: str = ""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.access is None) == (self.rules is None):
            raise ValueError(f"give {self.host} either `rules` or `access`, such as `access: read-only`")
        if self.allowed():
            checked(self.address)
        return self

    @property
    def address(self) -> str:
        host = f"[{self.host}]" if is_address(self.host) and ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host

    def allowed(self) -> tuple[str, ...]:
        if self.access:
            return _ACCESS[self.access]
        return tuple(spelled(f"{rule.allow.method} {rule.allow.path}") for rule in self.rules or ())


class _Binary(_Section):
    path: str


class _Group(_Section):
    name: str = ""
    endpoints: tuple[_Endpoint, ...]
    binaries: tuple[_Binary, ...] = ()


class _Heading(_Section):
    name: str | None = None
    description: str | None = None


class _File(_Section):
    preset: _Heading | None = None
    network_policies: dict[Any, Any] = {}


def policy_fields(fields: Mapping[str, Any], path: Path) -> dict[str, Any]:
    """Return the fields of the policy that says the same. The model's hosts are left out: the gateway serves those."""
    file = validate(_File, fields, path)
    groups = [validate(_Group, group, f"{path}, under `{name}`") for name, group in file.network_policies.items()]
    endpoints = [
        Endpoint(hosts=(endpoint.address,), allow=endpoint.allowed())
        for group in groups
        for endpoint in group.endpoints
        if endpoint.allowed() and parse_rule(endpoint.address).host not in MODEL_HOSTS
    ]
    binaries = [PurePosixPath(binary.path).name for group in groups for binary in group.binaries]
    heading = file.preset.model_dump(exclude_none=True) if file.preset else {}
    return heading | {"endpoints": endpoints, "binaries": tuple(dict.fromkeys(binaries))}
