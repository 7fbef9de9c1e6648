"""What an extract in XML says beside its objects, which osmium passes over."""

import bz2
import gzip
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from xml.parsers import expat

from floodscout_core.errors import InputError

_OPENERS: dict[str, Callable[..., Any]] = {"osm": open, "osm.gz": gzip.open, "osm.bz2": bz2.open}
_CLUE = re.compile(rb"""["']delete["']|["']false["']|<remark|<error""")
_READ_BYTES, _CLUE_BYTES, _MOST_LETTERS = 1 << 20, 16, 200


def deleted_objects(path: Path, form: str) -> set[tuple[str, int]]:
    """The kinds and ids of those that an editor such as JOSM keeps in the file as deleted.

    `form` is osmium's name for the format. Raises InputError if the server that made the file
    says in it that it failed, and ValueError if it is malformed.
    """
    try:
        if form not in _OPENERS or not _has_clue(path, form):
            return set()
        scan, parser = _Scan(), expat.ParserCreate()
        parser.StartElementHandler, parser.CharacterDataHandler = scan.start, scan.text
        for piece in _pieces(path, form):
            parser.Parse(piece)
    except (expat.ExpatError, EOFError, OSError, LookupError, zlib.error) as error:
        raise ValueError(str(error)) from error
    for tag, text in scan.reports:
        words = " ".join("".join(text).split())
        if tag == "error" or "error" in words.lower():
            raise InputError(
                f"the export of {path} failed part way, so it lacks roads (the server said: "
                f"{words[:_MOST_LETTERS]}): export it again, or a smaller area"
            )
    return scan.deleted


class _Scan:
    def __init__(self) -> None:
        self.deleted: set[tuple[str, int]] = set()
        self.reports: list[tuple[str, list[str]]] = []
        self._is_in_report = False

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._is_in_report = tag in ("remark", "error")
        if self._is_in_report:
            self.reports.append((tag, []))
        elif attributes.get("action") == "delete" or attributes.get("visible") == "false":
            self.deleted.add((tag, int(attributes.get("id", 0))))

    def text(self, text: str) -> None:
        if self._is_in_report:
            self.reports[-1][1].append(text)


def _has_clue(path: Path, form: str) -> bool:
    """Searching is many times quicker than parsing, and most extracts have nothing to find."""
    last = b""
    for piece in _pieces(path, form):
        content = last + piece.replace(b"\0", b"")  # as UTF-16 has between its letters
        if _CLUE.search(content):
            return True
        last = content[-_CLUE_BYTES:]
    return False


def _pieces(path: Path, form: str) -> Iterator[bytes]:
    with _OPENERS[form](path, "rb") as file:
        while piece := file.read(_READ_BYTES):
            yield piece
