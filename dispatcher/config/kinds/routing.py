"""Choosing a kind for a task by the agent that it asks for, or else by its keywords. No model is asked."""

import re
from dataclasses import dataclass

from dispatcher.config.kinds.asked_agent import asked_agent
from dispatcher.config.kinds.catalog import Catalog
from runner.contract.kind import Kind

FALLBACK = "researcher"
# What a task is about is said early. This also bounds the work for a very long one.
READ_LENGTH = 20_000


@dataclass(frozen=True)
class Route:
    kind: str
    matches: dict[str, list[str]]  # The keywords found for each kind that had any, best kind first.
    asked: bool = False  # The task asks for the agent of that name, in the words that `matches` has for it.


def _pattern(keyword: str) -> str:
    """Return a pattern for the word with its usual English endings.

    Scripts that put no spaces between words match anywhere.
    """
    words = r"\s+".join(map(re.escape, keyword.casefold().split()))
    if not keyword.isascii():
        return words
    if words.endswith("e"):
        stem = f"{words[:-1]}(?:e|es|ed|er|ing)"
    elif words[-1].isalpha():
        stem = f"{words}(?:{words[-1]}?(?:ed|ing)|e?s)?"
    else:
        stem = words
    return rf"(?<![a-z0-9]){stem}(?![a-z0-9])"


def route(catalog: Catalog, task: str) -> Route:
    """Pick the kind of the agent that the task asks for, or else one by its keywords."""
    found = by_keywords(catalog, task)
    if not (asked := asked_agent(task[:READ_LENGTH])):
        return found
    others = {name: words for name, words in found.matches.items() if name != asked.agent}
    return Route(asked.agent, {asked.agent: [asked.words], **others}, asked=True)


def by_keywords(catalog: Catalog, task: str) -> Route:
    """Pick the kind that matches the most different keywords. Among equals, pick the one whose keyword comes first."""
    text = task[:READ_LENGTH].casefold()
    found: dict[str, dict[str, int]] = {}
    for file in catalog.visible():
        if isinstance(file.content, Kind):
            kind = catalog.read(file)
            hits = {
                word: match.start()
                for word in kind.keywords
                if word.strip() and (match := re.search(_pattern(word), text))
            }
            if hits:
                found[kind.kind] = hits
    ranked = sorted(found, key=lambda name: (-len(found[name]), min(found[name].values())))
    return Route(
        ranked[0] if ranked else FALLBACK, {name: sorted(found[name], key=found[name].__getitem__) for name in ranked}
    )
