"""A number that remembers how a person wrote it."""

from typing import Self


class Spelled(float):
    """A fraction from a YAML or JSON file. Only its text tells `100.000`, which may mean 100,000, from `100.0`."""

    text: str

    def __new__(cls, value: float, text: str = "") -> Self:
        number = super().__new__(cls, value)
        number.text = text or repr(value)
        return number
