"""`Dispatcher.brain`."""

from dataclasses import dataclass
from pathlib import Path

from dispatcher.config.userfiles import read_text
from dispatcher.features.brain import pages, recall
from dispatcher.features.brain.index import Match
from dispatcher.state.service import Service


@dataclass(frozen=True)
class Brain:
    _service: Service

    def put(self, name: str, page: str | Path) -> Path:
        """Store a page from its text or its file, and return its path."""
        return pages.put(self._service, name, read_text(page, pages.PAGE_LIMIT) if isinstance(page, Path) else page)

    def query(self, words: str, limit: int = recall.AS_AN_ANSWER) -> list[Match]:
        return recall.query(self._service, words, limit)

    @staticmethod
    def heading(match: Match) -> str:
        return recall.heading(match)
