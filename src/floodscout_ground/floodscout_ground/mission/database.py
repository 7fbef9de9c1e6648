"""The mission's file: SQLite, with each tile's cells compressed in a row."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from floodscout_core.errors import InputError
from floodscout_core.mapping.cells import DRY, WET_KINDS, Bytes, Cells
from floodscout_core.runtime.clock import Clock
from floodscout_core.storage.compression import checksummed, zstd
from floodscout_core.storage.files import unused_name
from floodscout_core.storage.sqlite import FAULTS, READ_ONLY, is_damage
from floodscout_ground.mission.grid import TILE, WORLD_TILES, TileKey
from floodscout_ground.station.locks import is_locked

NAME = "mission.sqlite"
FILES = f"{NAME}-wal", f"{NAME}-shm", NAME
FORMAT_VERSION = 2
MAPPED = ""
"""The cause of a picture that was not left off."""
WAITING = "mapping was cut short before it was aligned: give this map to `floodscout map`"
"""The cause of one that has been read, and waits to be aligned."""
_APPLICATION = int.from_bytes(b"FSMP", "big")

EVIDENCE_SCHEMA = """
CREATE INDEX by_trust ON pictures (trust, time_s);
CREATE TABLE arrivals (
    drone, run, number, stamp_s, is_verified, is_live, lag_s, time_s, wet_s, trust,
    PRIMARY KEY (drone, run, number)
);
CREATE INDEX arrivals_by_trust ON arrivals (trust, time_s);
CREATE TABLE views (x, y, drone, run, number, cells BLOB, PRIMARY KEY (drone, run, number, x, y));
CREATE INDEX unfolded ON views (x, y) WHERE cells NOTNULL;
CREATE TABLE tallies (x, y, row, cells BLOB, PRIMARY KEY (x, y, row));
CREATE INDEX views_by_tile ON views (x, y);
CREATE TABLE masks (
    drone, run, number, above_m, method TEXT, overruled TEXT, heading_deg,
    lattice BLOB, about BLOB, mask BLOB,    PRIMARY KEY (drone, run, number)
);
CREATE TABLE thumbnails (
    drone, run, number, source TEXT, jpeg BLOB, PRIMARY KEY (drone, run, number)
);
"""
"""What format 2 added, beside four columns of `pictures`."""
_SCHEMA = f"""
BEGIN;
CREATE TABLE facts (name TEXT PRIMARY KEY, value);
CREATE TABLE notes (text TEXT PRIMARY KEY);
CREATE TABLE descriptions (drone, run, number, code BLOB, PRIMARY KEY (drone, run, number));
CREATE TABLE pictures (
    drone, run, number, time_s, latitude, longitude, height_m, cause TEXT, digest,
    stamp_s, wet_s, trust, detail,
    PRIMARY KEY (drone, run, number)
);
CREATE INDEX by_time ON pictures (drone, time_s, number);
CREATE INDEX by_cause ON pictures (cause, time_s);
CREATE TABLE tiles (
    x, y, revision, water_m2, dry_m2, buildings_m2, kinds BLOB, details BLOB, PRIMARY KEY (x, y)
);
CREATE INDEX overview ON tiles (x, y, revision, water_m2, dry_m2, buildings_m2);
{EVIDENCE_SCHEMA}
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class DamagedMapError(InputError):
    pass


def connect(folder: Path, *, creates: bool = False) -> sqlite3.Connection:
    """One thread at a time may use it. Unless it `creates`, the folder may be read-only."""
    path = folder / NAME
    if not (creates or path.is_file()):
        raise InputError(f"{folder} has no {NAME}: give a folder that `ground` or `map` wrote")
    with explaining_faults(folder), contextlib.ExitStack() as stack:
        database = _open(path) if creates else _open_to_read(path)
        stack.callback(database.close)
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
        if creates and not tables:
            database.execute("PRAGMA journal_mode = WAL")
            database.executescript(_SCHEMA)
        if database.execute("PRAGMA application_id").fetchone() != (_APPLICATION,):
            if not tables or {"facts", "tiles"} <= tables:
                raise sqlite3.DatabaseError("its header is lost")
            raise InputError(f"{path} is not a Floodscout map: choose another folder")
        if database.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
            raise InputError(f"{path} is from a newer Floodscout: upgrade to read it")
        database.execute("PRAGMA synchronous = NORMAL")
        if creates:
            _verify(database)
            _try_writing(database, folder)
        else:  # each request opens its own, which reads a page about once
            database.execute("PRAGMA cache_size = -128")
        stack.pop_all()
    return database


def verify(folder: Path) -> None:
    """Reads the whole file. Raises DamagedMapError also for damage that queries would not show."""
    with contextlib.closing(connect(folder)) as database, explaining_faults(folder):
        _verify(database)


@contextlib.contextmanager
def explaining_faults(folder: Path) -> Iterator[None]:
    """Turns SQLite's errors into DamagedMapError, or into InputError if the disk is at fault."""
    try:
        yield
    except FAULTS as error:
        if is_damage(error):
            cause = "".join(filter(str.isprintable, str(error)))
            raise DamagedMapError(
                f"{folder / NAME} is damaged ({cause}): map its flight or its recording again"
            ) from error
        raise InputError(f"cannot use {folder / NAME} ({error}): check the disk") from error


def set_aside(folder: Path) -> None:
    """Renames a map that is not open for writing, with its log."""
    aside = unused_name(folder / NAME, "damaged")
    for name in FILES:
        with contextlib.suppress(FileNotFoundError):
            (folder / name).rename(f"{aside}{name.removeprefix(NAME)}")


def _open(path: Path, options: str = "") -> sqlite3.Connection:
    address = f"{path.absolute().as_uri()}?{options}"
    return sqlite3.connect(address, uri=True, check_same_thread=False)


def _open_to_read(path: Path) -> sqlite3.Connection:
    """SQLite's readers share a file beside the database, which a read-only or full disk refuses."""
    database = _open(path, "mode=rw")
    try:
        database.execute("PRAGMA application_id")
    except FAULTS as error:
        database.close()
        if is_damage(error) or is_locked(path.parent):
            raise
    else:
        return database
    if not path.with_name(f"{NAME}-wal").exists():
        return _open(path, "immutable=1")
    # A killed station's newest water is in the log, which an immutable database would ignore.
    database = _open(path, "mode=ro&vfs=unix-none")
    database.execute("PRAGMA locking_mode = EXCLUSIVE")
    return database


def _try_writing(database: sqlite3.Connection, folder: Path) -> None:
    """One damaged byte of the header makes SQLite take a file for read-only."""
    try:
        database.execute("DELETE FROM facts WHERE name IS NULL")
        database.rollback()
    except sqlite3.OperationalError as error:
        paths = filter(Path.exists, [folder, *(folder / name for name in FILES)])
        if str(error) == READ_ONLY and all(os.access(path, os.W_OK) for path in paths):
            raise sqlite3.DatabaseError("its header forbids writing") from error
        raise


def _verify(database: sqlite3.Connection) -> None:
    if database.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
        raise sqlite3.DatabaseError("its pages do not fit together")
    facts = dict(database.execute("SELECT name, value FROM facts"))
    numbers = [facts.get(name, 0) for name in ("revision", "recording_bytes", "read_bytes")]
    times_s = [facts.get(name) or 0 for name in ("heard_s", "confirmed_s")]
    if (
        facts.get("clock", Clock.UTC) not in list(Clock)
        or not all(isinstance(number, int) and number >= 0 for number in numbers)
        or not all(isinstance(each, int | float) for each in (facts.get("lead_s", 0), *times_s))
    ):
        raise sqlite3.DatabaseError("its facts make no sense")


def count_pictures(database: sqlite3.Connection) -> tuple[int, dict[str, int]]:
    """How many are on the map, and how many were left off for each cause, the commonest first."""
    counts = dict(
        database.execute("SELECT cause, count(*) FROM pictures GROUP BY cause ORDER BY 2 DESC")
    )
    return counts.pop(MAPPED, 0), counts


def wrapped(key: TileKey) -> TileKey:
    """As it is stored, with the column taken round the 180th meridian."""
    return key[0] % WORLD_TILES, key[1]


def packed(cells: Cells) -> tuple[bytes, bytes]:
    """A tile's kinds, and its other planes."""
    seen_s = cells.seen_s.astype("<u4").view(np.uint8).reshape(4, TILE, TILE)
    return deflated(cells.kind), deflated(np.concatenate([np.stack(cells[1:4]), seen_s]))


def unpacked_kinds(blob: bytes) -> Bytes:
    """(TILE, TILE). Raises DatabaseError if the blob is damaged."""
    return _planes(blob, 1)[0]


def read_tile(database: sqlite3.Connection, key: TileKey) -> Cells | None:
    """Also from a map of format 1, and from a tile that has not changed since its upgrade."""
    query = "SELECT kinds, details FROM tiles WHERE x = ? AND y = ?"
    if not (row := database.execute(query, wrapped(key)).fetchone()):
        return None
    if len(planes := _planes(row[1], 7, 8)) == 8:
        return unpacked_format_1(*row)[0]
    return Cells(unpacked_kinds(row[0]), planes[0], planes[1], planes[2], _times(planes[3:]))


def unpacked_format_1(kinds: bytes, details: bytes) -> tuple[Cells, Bytes, Bytes]:
    """With each cell's rank, and how many pictures agreed with it. It did not tell roads apart."""
    kind, planes = unpacked_kinds(kinds), _planes(details, 8)
    wet, dry = np.unpackbits(planes[2:4, ..., None], axis=-1).sum(-1, dtype=np.uint8)
    agreed = np.where(np.isin(kind, WET_KINDS), wet, dry)
    percent = np.round(100 * (agreed + 1.0) / (wet + dry + 2)).astype(np.uint8) * (kind > 0)
    is_road = (kind == DRY).view(np.uint8)
    return Cells(kind, planes[1], percent, is_road, _times(planes[4:])), planes[0], agreed


def _times(planes: Bytes) -> NDArray[np.uint32]:
    return planes.reshape(-1).view("<u4").reshape(TILE, TILE)


def deflated(content: Bytes) -> bytes:
    """With a checksum."""
    return checksummed(content.tobytes(), level=1)


def _planes(blob: bytes, *counts: int) -> Bytes:
    return inflated(blob, *(count * TILE**2 for count in counts)).reshape(-1, TILE, TILE)


def inflated(blob: bytes, *sizes: int) -> Bytes:
    """Raises DatabaseError unless it is whole, and has one of those sizes in bytes."""
    content = inflated_up_to(blob, max(sizes) + 1)
    if len(content) not in sizes:
        raise sqlite3.DatabaseError("a tile cannot be read: it has the wrong size")
    return content


def inflated_up_to(blob: bytes, most: int) -> Bytes:
    """No more than that many bytes of it. Raises DatabaseError if it is damaged."""
    try:
        return np.frombuffer(bytearray(zstd.ZstdDecompressor().decompress(blob, most)), np.uint8)
    except (zstd.ZstdError, TypeError, ValueError) as error:
        raise sqlite3.DatabaseError(f"a tile cannot be read: {error}") from error
