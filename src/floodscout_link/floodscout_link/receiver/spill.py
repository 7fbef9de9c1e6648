"""Frames that have left a receiver's memory, in case more of them comes later."""

import pickle
import sqlite3
import weakref
from typing import Any

from floodscout_core.errors import InputError

_CACHE_KIB = 128


class Spill:
    """A temporary file that has no name, so nothing else can write to it or leave it behind.

    Keys are told apart by their `repr`. A full disk raises InputError, and it is then spent.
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
        self._run("REPLACE INTO spilled VALUES (?, ?)", repr(key), pickle.dumps(value))

    def get(self, key: object) -> Any:
        """A copy of what was put, or None."""
        row = self._run("SELECT value FROM spilled WHERE key = ?", repr(key))
        return row and pickle.loads(row[0])

    def _run(self, statement: str, *values: object) -> Any:
        try:
            return self._database.execute(statement, values).fetchone()
        except sqlite3.Error as error:  # a caller would take it for a fault of its own database
            raise InputError(
                f"cannot use the temporary folder ({error}): make room in /var/tmp, or set TMPDIR "
                "to a folder that has some"
            ) from None
