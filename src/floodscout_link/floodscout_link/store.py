"""The drone's store: each picked mask at full detail, and what is still to be sent of it."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from floodscout_core.errors import InputError
from floodscout_link.detail import Stage

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"FSst", "big")
_SIGNATURE = b"SQLite format 3\0"
_ROOM_BYTES = 64 * 1024
"""Kept free for the pages that one more picture's rows may split."""

_FIRST_RANK = {Stage.SKETCH: 0, Stage.OVERVIEW: 1, Stage.EXACT: 4}
"""Each sending adds one, so that coarse ground is repeated a few times before any is refined."""

_SCHEMA = f"""
BEGIN;
CREATE TABLE pictures (id INTEGER PRIMARY KEY AUTOINCREMENT, is_owed INTEGER NOT NULL);
CREATE INDEX pictures_to_drop ON pictures (is_owed, id);
CREATE TABLE packets (picture INTEGER NOT NULL, packet BLOB NOT NULL);
CREATE INDEX packets_of_picture ON packets (picture);
CREATE TABLE jobs (
    picture INTEGER, stage INTEGER, sends INTEGER NOT NULL, rank INTEGER NOT NULL,
    due_s REAL NOT NULL, PRIMARY KEY (picture, stage)
) WITHOUT ROWID;
CREATE INDEX jobs_in_turn ON jobs (rank, picture DESC, due_s);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Job(NamedTuple):
    picture: int
    stage: Stage
    sends: int = 0


def is_store(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_SIGNATURE)) == _SIGNATURE


def stored_packets(path: Path) -> Iterator[bytes]:
    """All that a store holds, as packets without a key."""
    database = _connect(path)
    try:
        _check(database, path)
        yield from (bytes(row[0]) for row in database.execute("SELECT packet FROM packets"))
    except (sqlite3.Error, TypeError) as error:
        raise _unusable(path, error) from error
    finally:
        database.close()


def _connect(path: Path) -> sqlite3.Connection:
    try:
        return sqlite3.connect(path, timeout=0.5)
    except sqlite3.Error as error:
        raise _unusable(path, error) from error


def _check(database: sqlite3.Connection, path: Path) -> None:
    if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise InputError(f"{path} is a database, but not a Floodscout store: give another path")
    if (version := database.execute("PRAGMA user_version").fetchone()[0]) != FORMAT_VERSION:
        raise InputError(f"{path} has store format {version}: upgrade Floodscout to read it")


def _unusable(path: Path, error: Exception) -> InputError:
    if "locked" in str(error):
        return InputError(f"the store {path} is in use: stop its sender, or give another path")
    return InputError(f"cannot use the store {path} ({error}): check it, or give another path")


class Store:
    """A picture is on the disk when `add` returns. Other changes go with the next one."""

    def __init__(self, path: Path, *, max_bytes: int) -> None:
        self.given_up = 0
        """Pictures dropped for room while the ground was still owed some of them."""
        self._max_bytes = max_bytes
        if path.is_file() and path.stat().st_size and not is_store(path):
            raise InputError(f"{path} is not a Floodscout store: give another path")
        path.parent.mkdir(parents=True, exist_ok=True)
        self._database = database = _connect(path)
        try:
            database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
            if not self._number("SELECT count(*) FROM sqlite_master"):
                database.executescript(_SCHEMA)
            _check(database, path)
            # A run's clock starts at zero.
            database.execute("UPDATE jobs SET due_s = 0 WHERE due_s > 0")
        except (sqlite3.Error, InputError) as error:
            database.close()
            raise error if isinstance(error, InputError) else _unusable(path, error) from None

    def add(self, packets: list[bytes], stages: list[Stage], *, due_s: float) -> int:
        """Room is made from the oldest pictures that the ground is not owed, then the oldest."""
        wanted = 2 * sum(map(len, packets)) + _ROOM_BYTES
        if wanted > self._max_bytes:
            raise InputError("a mask is too large for the store: raise store_mb")
        execute = self._database.execute
        while self._used_bytes() + wanted > self._max_bytes:
            row = execute("SELECT id, is_owed FROM pictures ORDER BY is_owed, id").fetchone()
            if not row:
                break
            self.given_up += row[1]
            self.drop(row[0])
        with self._database:
            picture = execute("INSERT INTO pictures (is_owed) VALUES (1)").lastrowid
            assert picture
            for packet in packets:
                execute("INSERT INTO packets VALUES (?, ?)", (picture, packet))
            for stage in stages:
                job = picture, int(stage), _FIRST_RANK[stage], due_s
                execute("INSERT INTO jobs VALUES (?, ?, 0, ?, ?)", job)
        return picture

    def packets(self, picture: int) -> list[bytes]:
        rows = self._database.execute("SELECT packet FROM packets WHERE picture = ?", (picture,))
        return [bytes(packet) for (packet,) in rows]

    def drop(self, picture: int) -> None:
        for table, column in (("jobs", "picture"), ("packets", "picture"), ("pictures", "id")):
            self._database.execute(f"DELETE FROM {table} WHERE {column} = ?", (picture,))

    def next_job(self, now_s: float) -> Job | None:
        """The coarsest and least often sent of those that are due, and of those the newest."""
        row = self._database.execute(
            "SELECT picture, stage, sends FROM jobs WHERE due_s <= ? "
            "ORDER BY rank, picture DESC LIMIT 1",
            (now_s,),
        ).fetchone()
        return Job(row[0], Stage(row[1]), row[2]) if row else None

    def sent(self, job: Job, *, again_s: float) -> None:
        self._database.execute(
            "UPDATE jobs SET sends = sends + 1, rank = rank + 1, due_s = ? "
            "WHERE picture = ? AND stage = ?",
            (again_s, job.picture, int(job.stage)),
        )

    def finish(self, picture: int, first: Stage, last: Stage) -> None:
        """These stages need no more sending."""
        self._database.execute(
            "DELETE FROM jobs WHERE picture = ? AND stage BETWEEN ? AND ?",
            (picture, int(first), int(last)),
        )
        self._database.execute(
            "UPDATE pictures SET is_owed = EXISTS (SELECT * FROM jobs WHERE picture = id) "
            "WHERE id = ?",
            (picture,),
        )

    def start_over(self, *, latest_s: float) -> None:
        """The link is back, and what was sent while it was down counts for nothing."""
        self._database.execute(
            "UPDATE jobs SET rank = rank - sends, sends = 0, due_s = min(due_s, ?) WHERE sends",
            (latest_s,),
        )

    def owed(self) -> int:
        return self._number("SELECT count(*) FROM pictures WHERE is_owed = 1")

    def close(self) -> None:
        try:
            self._database.commit()
        finally:
            self._database.close()

    def _used_bytes(self) -> int:
        pages = self._number("PRAGMA page_count") - self._number("PRAGMA freelist_count")
        return pages * self._number("PRAGMA page_size")

    def _number(self, query: str) -> int:
        return int(self._database.execute(query).fetchone()[0])
