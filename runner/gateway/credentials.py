"""What the gateway puts in place of the agent's throwaway key."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qs

from runner.contract.kind import Api
from runner.contract.providers import SECRET_PLACEHOLDER, Provider

KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key", "api-key")
OAUTH_BETA = "oauth-2025-04-20"


@dataclass(frozen=True)
class Credential:
    """An API key, or the access token of a subscription."""

    value: str = field(repr=False)  # Empty for a server that wants no key.
    name: str  # As in "anthropic refused ...".
    mend: str = "Replace it"  # As in "... and retry the job".
    is_login: bool = False
    account: Mapping[str, str] = field(default_factory=dict, repr=False)  # Headers that say whose login it is.

    @classmethod
    def key(cls, provider: Provider, value: str) -> "Credential":
        return cls(value, f"the key in {provider.secret or 'its `secret`'}")

    def signed(self, headers: Mapping[str, str], provider: Provider, api: Api) -> dict[str, str]:
        """Return a request's headers, whose names are in lower case, as the provider must get them."""
        kept = {name: value for name, value in headers.items() if name not in KEY_HEADERS}
        plain = {name: value for name, value in provider.headers if not SECRET_PLACEHOLDER.search(value)}
        keyed = {
            name: SECRET_PLACEHOLDER.sub(lambda _: self.value, value)
            for name, value in provider.headers
            if name not in plain
        }
        if betas := [each["anthropic-beta"] for each in (kept, plain) if "anthropic-beta" in each]:
            plain["anthropic-beta"] = ",".join(betas)  # The agent's requests depend on its own.
        kept |= plain
        if not self.value:
            return kept
        if keyed and not self.is_login:
            return kept | keyed
        if "api-version" in parse_qs(provider.query) and not self.is_login:  # Azure
            kept["api-key"] = self.value
        bearer = {"authorization": f"Bearer {self.value}"}
        if api == "gemini":
            return kept | {"x-goog-api-key": self.value}
        if api != "anthropic":
            return kept | bearer | dict(self.account)
        if self.is_login:
            betas = [*kept.get("anthropic-beta", "").replace(",", " ").split(), OAUTH_BETA]
            return kept | bearer | {"anthropic-beta": ",".join(dict.fromkeys(betas))}
        # Others that speak Anthropic's protocol differ in which header they read.
        return kept | {"x-api-key": self.value} | ({} if provider.name == "anthropic" else bearer)
