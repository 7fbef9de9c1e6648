"""Frames that have left a receiver's memory, in case more of them comes later."""

import pickle
import sqlite3
import weakref
from typing import Any

_CACHE_KIB = 128


class Spill:
    """A temporary file that has no name, so nothing else can write to it or leave it behind.

    Keys are told apart by their `repr`. A full disk raises sqlite3.Error.
    """

    def __init__(self) -> None:
        self._database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.executescript(
            f"PRAGMA cache_size = -{_CACHE_KIB}; PRAGMA journal_mode = OFF; "
            "CREATE TABLE spilled (key TEXT PRIMARY KEY, value BLOB)"
        )

    def put(self, key: object, value: object) -> None:
        """In place of what that key had."""
        row = repr(key), pickle.dumps(value)
        self._database.execute("REPLACE INTO spilled VALUES (?, ?)", row)

    def get(self, key: object) -> Any:
        """A copy of what was put, or None."""
        query = "SELECT value FROM spilled WHERE key = ?"
        row = self._database.execute(query, [repr(key)]).fetchone()
        return row and pickle.loads(row[0])
