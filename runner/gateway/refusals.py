"""What a provider's error means for the job."""

import json
import re
from dataclasses import dataclass

from runner.contract.providers import Provider
from runner.gateway.credentials import Credential
from runner.stop import JobFailure

LONGEST_WAIT = 60  # Seconds. A provider that asks for more has reached a usage limit.
BAD_KEY = re.compile(r"API_KEY_INVALID|API key (not valid|expired)")  # Gemini says so with a 400.
USED_UP = re.compile(r"insufficient_quota|usage[ _]limit|credit balance|hit your \w* ?limit|PerDay", re.IGNORECASE)


@dataclass(frozen=True)
class Refusal:
    status: int | None  # None when no reply came.
    text: str
    retry_after: float | None = None

    @property
    def may_pass(self) -> bool:
        """Whether the refusal may pass, so that it is worth waiting."""
        busy = self.status is None or self.status in (408, 429) or self.status >= 500
        return busy and not USED_UP.search(self.text) and (self.retry_after or 0) <= LONGEST_WAIT

    def failure(self, provider: Provider, credential: Credential) -> JobFailure | None:
        """Return the failure that this refusal means for the job.

        That is None for an error that the agent may mend by itself, such as a conversation that has grown too long.
        """
        said = f"HTTP {self.status}: {self._message()}" if self.status else self._message()
        if self.status in (401, 403) or BAD_KEY.search(self.text):
            advice = f"{credential.mend} and retry the job."
            return JobFailure("auth", f"{provider.name} refused {credential.name} ({said}). {advice}")
        if self.status in (402, 429) or USED_UP.search(self.text):
            when = (
                f"in {self.retry_after:.0f} seconds" if self.retry_after else "when the limit has been reset or raised"
            )
            return JobFailure(
                "rate_limit",
                f"A usage limit at {provider.name} was reached ({said}). Continue or retry the job {when}.",
            )
        if self.status is None or self.status == 408 or self.status >= 500 or self.status < 400:
            return JobFailure(
                "agent",
                f"{provider.name} gave no usable answer at {provider.base_url} ({said}). "
                "Check the address and the provider's status, then retry the job.",
            )
        return None

    def _message(self) -> str:
        try:
            message = str(json.loads(self.text)["error"]["message"])
        except (ValueError, KeyError, TypeError):
            message = self.text
        return " ".join(message.split()[:60])[:600]
