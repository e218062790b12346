"""Finding words for what cannot be undone, such as deploying or paying. The words are in `deeds.toml`."""

import re
import unicodedata
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple


class Found(NamedTuple):
    deed: str
    words: str


@cache
def _deeds() -> dict[str, Any]:
    import tomllib

    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


def _plain(text: str) -> str:
    """Return the text in lower case, without accents or invisible characters, and with `drop_table` as two words."""
    letters = unicodedata.normalize("NFKD", text)
    unseen = {ord(letter): None for letter in set(letters) if unicodedata.category(letter) in ("Mn", "Cf")}
    return " ".join(letters.translate(unseen).replace("_", " ").casefold().split())


def deed_in(text: str) -> Found | None:
    without_humps = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    readings = sorted({_plain(text), _plain(without_humps)})
    for deed, lists in _deeds().items():
        words, stems = "|".join(lists["words"]), _plain("|".join(lists["stems"]))
        for reading in readings:
            if match := re.search(rf"(?<![a-z])(?:{words})[a-z]*", reading) or re.search(stems, reading):
                return Found(deed, unicodedata.normalize("NFC", match[0])[:40])
    return None
