"""Stored pages: Markdown files in the home, which may also be edited and deleted by hand."""

import os
import re
import unicodedata
from pathlib import Path

from dispatcher.config.disk import replace_file
from dispatcher.config.userfiles import MB
from dispatcher.state.service import Service
from runner.errors import BadInput

PAGE_LIMIT = MB


def folder(service: Service) -> Path:
    return service.home.path / "brain"


def _path(service: Service, name: str) -> Path:
    plain = unicodedata.normalize("NFC", name.strip().lower()).removesuffix(".md")
    if not (plain.isprintable() and re.fullmatch(r"\w[^/\\]*", plain) and len(plain.encode()) <= 200):
        raise BadInput(
            f"{name[:200]!r} cannot name a page. Start with a letter or digit, keep it short, and use no `/`."
        )
    return folder(service) / f"{plain}.md"


def put(service: Service, name: str, text: str) -> Path:
    """Save a page, in place of any other of that name."""
    service.refuse_inside_job()
    path = _path(service, name)
    if not text.strip():
        raise BadInput("The page is empty. Give its text as an argument, with --file, or - for stdin.")
    if len(data := text.encode(errors="replace")) > PAGE_LIMIT:
        raise BadInput(f"The page is over the limit of {PAGE_LIMIT // MB} MB. Split it.")
    if path.exists():
        service.tell(f"The page {path.stem} is replaced.")
    replace_file(path, data, sync=True)
    return path


def stamps(service: Service) -> dict[str, str]:
    """Return, for each page's name, something that changes whenever its file does."""
    if not folder(service).is_dir():
        return {}
    with os.scandir(folder(service)) as files:
        stats = {f.name: f.stat() for f in files if f.name.endswith(".md") and f.name.isprintable() and f.is_file()}
    return {name.removesuffix(".md"): f"{s.st_mtime_ns} {s.st_size} {s.st_ino}" for name, s in stats.items()}
