"""`lead.json`: what a lead may spawn. The dispatcher resolves it, since a runner has no kinds and no settings."""

from collections.abc import Mapping
from typing import Literal, Self

from pydantic import Field

from runner.contract.base import Model
from runner.contract.files import LEAD_CONFIG
from runner.contract.holds import HoldSettings
from runner.contract.kind import Kind
from runner.contract.mission import Terms
from runner.contract.policy import Policy
from runner.contract.secrets import secret_names
from runner.errors import BadInput

# free: a plain lead, whose children stay inside its own box. Otherwise the owner has named each member.
Role = Literal["free", "team", "mission"]


class Member(Model):
    kind: Kind
    policy: Policy
    team: tuple[str, ...] = Field((), description="Its own members, if it leads a team.")
    fix_rounds: int = 0


class LeadConfig(Model):
    role: Role
    members: dict[str, Member] = Field(description="Those of the whole tree, by their names in lower case.")
    offered: tuple[str, ...] = Field(description="The ones that this lead may spawn itself.")
    holds: HoldSettings = Field(default_factory=HoldSettings)
    mission: Terms | None = None

    @classmethod
    def among(cls, files: Mapping[str, bytes]) -> Self | None:
        """Return the config in these files of a branch, if they are a lead's."""
        return cls.model_validate_json(files[LEAD_CONFIG]) if LEAD_CONFIG in files else None

    @property
    def secret_names(self) -> set[str]:
        """The members' secrets. They are the lead's too, since its children get its files and answer to it."""
        return {name for member in self.members.values() for name in secret_names(member.kind, None, {})}

    def member(self, name: str | None) -> tuple[str, Member]:
        """Return a member on offer, with its name in lower case. The only one needs no name."""
        wanted = "-".join((name or "").casefold().split())
        if not wanted and len(self.offered) == 1:
            wanted = self.offered[0]
        if wanted not in self.offered:
            problem = f"This lead may not spawn `{wanted[:100]}`" if wanted else "Name the child's kind"
            raise BadInput(f"{problem}. It can choose from: {', '.join(self.offered)}.")
        return wanted, self.members[wanted]

    def roster(self) -> str:
        """Return a line for each member on offer, for the lead to choose by."""
        return "\n".join(f"- {name}: {self.members[name].kind.description}".removesuffix(": ") for name in self.offered)


def fits_inside(kind: Kind, lead: Kind) -> bool:
    """Return whether a job of this kind can do without any secret or freedom that the lead lacks."""
    unboxed = kind.sandbox == "none" and lead.sandbox != "none"
    return set(kind.secrets) <= set(lead.secrets) and not unboxed and kind.invocation != "openclaw-agent"
