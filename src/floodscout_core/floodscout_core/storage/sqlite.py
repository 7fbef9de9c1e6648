"""What the map and the drone's store both need of SQLite."""

import sqlite3

FAULTS = sqlite3.DatabaseError, UnicodeDecodeError
"""The second comes when SQLite's own message quotes a damaged schema."""

# SQLite has one fixed text for each result code, and Python gives the code only from 3.11.
READ_ONLY = "attempt to write a readonly database"
_NOT_OF_THE_CONTENT = {
    "access permission denied",
    READ_ONLY,
    "database is locked",
    "database table is locked",
    "database or disk is full",
    "disk I/O error",
    "locking protocol",
    "unable to open database file",
}


def is_damage(error: BaseException) -> bool:
    """Whether a database's content is at fault, and not its disk or another of its users."""
    if isinstance(error, sqlite3.OperationalError):
        return str(error) not in _NOT_OF_THE_CONTENT
    return isinstance(error, FAULTS) and not isinstance(error, sqlite3.ProgrammingError)
