"""Lists of phrases as people type them, and finding a mission's checkpoints in a text."""

import re
import unicodedata
from itertools import pairwise

# They say when to ask, and not about what.
_FILLERS = """
    a about add adding after all alter altering always an any anything approval approve are ask at be before change
    changes changing check checkpoint do doing each edit editing edits every first for from get human i if in into
    involves involving is it its make making me modify modifying must my need needs new of on our owner pause
    please prior require requires run running stop that the their them these this to touch touches touching up update
    updating us we when whenever with you your
"""
_ENDINGS = re.compile(r"(?:ments?|ions?|ing|ed|i?es|(?<!s)s|e|(?<![aeou])y)$")
_TOKEN = re.compile(r"\d(?:,\d{3})+|\\.|\[(?:\\.|[^]\\]){1,200}+\]|[\n,;(){}]", re.DOTALL)
_SHORTEST_STEM = 3
_IN_FULL = {"prod": "product", "db": "databas", "repo": "repositor", "config": "configurat"}  # As stems.


def split_phrases(text: str) -> list[str]:
    """Split at commas, semicolons and line ends, but not after a backslash, in brackets or in a number (1,000)."""
    ends, depth = [-1], 0
    for match in _TOKEN.finditer(text):
        token = match[0]
        depth += (token in ("(", "{")) - (token in (")", "}"))
        if token == "\n" or (depth <= 0 and token in (",", ";")):
            ends.append(match.start())
    phrases = (text[start + 1 : end] for start, end in pairwise([*ends, len(text)]))
    return [phrase.strip() for phrase in phrases if phrase.strip()]


def comparable(text: str) -> str:
    """Return the text without what differs between two typings of the same words."""
    plain = unicodedata.normalize("NFKC", text).casefold().translate(str.maketrans("‘’“”", "''\"\""))
    return " ".join("".join(c for c in plain if unicodedata.category(c) != "Cf").split())


def speaks_of(text: str, checkpoint: str) -> bool:
    """Return whether one sentence has the checkpoint's telling words, in any order and with any usual ending.

    Of a checkpoint that lists several things, one is enough.
    """
    parts = [part for phrase in split_phrases(comparable(checkpoint)) for part in re.split(" (?:or|and) ", phrase)]
    telling = [words for part in parts if (words := [word for word in _words(part) if word not in _FILLERS.split()])]
    whole = comparable(text)
    # Some scripts put no spaces between words.
    if any(not part.isascii() and part in whole for part in parts):
        return True
    if not telling:  # Then all its words must tell.
        telling = [_words(part) for part in parts if _words(part)]
    for sentence in re.split(r"[.!?]\s|\n\s*\n|\n\s*(?:[-*+]|\d+[.)])\s", text):
        said = set(map(_stem, _words(comparable(sentence))))
        if any(all(_is_among(_stem(word), said) for word in words) for words in telling):
            return True
    return False


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text)


def _stem(word: str) -> str:
    stem = _ENDINGS.sub("", word)
    return re.sub(r"(\w)\1$", r"\1", stem) if len(stem) >= _SHORTEST_STEM else word


def _is_among(stem: str, said: set[str]) -> bool:
    """Return whether it is said as it is, with a prefix, or in its short or its full form."""
    if not said.isdisjoint((stem, f"re{stem}", f"auto{stem}", _IN_FULL.get(stem, stem))):
        return True
    return any(full == stem and short in said for short, full in _IN_FULL.items())
