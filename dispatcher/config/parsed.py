"""What the readers of YAML and JSON share: the limits on what a file may turn into, and a list that knows its lines."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.errors import BadInput

MAX_DEPTH = 50


class Located(list[Any]):
    """A YAML list that knows the line on which each item starts."""

    lines: list[int]


@dataclass
class Allowance:
    """How much a file may hold. What an alias repeats counts each time, since it is copied later."""

    source: str | Path
    max_values: int = 100_000
    max_characters: int = 2_000_000
    values: int = 0
    characters: int = 0

    def spend(self, values: int, characters: int, depth: int) -> None:
        self.values += values
        self.characters += characters
        if depth > MAX_DEPTH:
            raise BadInput(f"{self.source} is nested more than {MAX_DEPTH} levels deep. Flatten it.")
        if self.values > self.max_values:
            raise BadInput(f"{self.source} holds more than {self.max_values:,} values. Split it, or use fewer aliases.")
        if self.characters > self.max_characters:
            raise BadInput(f"{self.source} expands to more than {self.max_characters:,} characters. Use fewer aliases.")
