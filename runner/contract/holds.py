"""The settings that make jobs wait for approval. A lead carries them along, so that they hold for its children too."""

from typing import Self

from runner.contract.base import Model


class HoldSettings(Model):
    """The settings of these names."""

    hold_kinds: tuple[str, ...] = ()
    hold_patterns: tuple[str, ...] = ()
    hold_above_tokens: int | None = None
    hold_above_usd: float | None = None

    def joined(self, other: Self) -> Self:
        """Return settings that hold every job which either of the two holds."""
        both = (self, other)
        return type(self)(
            hold_kinds=tuple(dict.fromkeys(self.hold_kinds + other.hold_kinds)),
            hold_patterns=tuple(dict.fromkeys(self.hold_patterns + other.hold_patterns)),
            hold_above_tokens=min((s.hold_above_tokens for s in both if s.hold_above_tokens is not None), default=None),
            hold_above_usd=min((s.hold_above_usd for s in both if s.hold_above_usd is not None), default=None),
        )
