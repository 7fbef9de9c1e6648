"""The evidence for each tile, in the mission's file and in memory.

Each picture's view of a tile is kept, so that a finer copy can take the place of a coarse one and
a time can be corrected. Past a limit, a tile's oldest views are folded into stored tallies.
"""

import sqlite3
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from floodscout_core.mapping import evidence
from floodscout_core.mapping.cells import DRY, FLOODED_BUILDING, WATER, Bytes, Cells
from floodscout_core.mapping.evidence import Evidence, Moment, Seen, TileView
from floodscout_ground.mission import database
from floodscout_ground.mission.flights import keep_last_flight
from floodscout_ground.mission.grid import TILE, TileKey, cell_m

_HELD_TILES, _IDLE_PICTURES = 128, 32
_MOST_VIEWS = 96
EXACT = 1 << 32
"""The detail of a picture that is the drone's own. A coarse copy's is its count of cells."""
_OF_TILE, _OF_PICTURE = "x = ? AND y = ?", "drone = ? AND run = ? AND number = ?"


class MaskKey(NamedTuple):
    drone: int
    run: int
    number: int


@dataclass
class _HeldTile:
    evidence: Evidence = field(default_factory=evidence.empty)
    stale: NDArray[np.bool_] = field(default_factory=lambda: np.ones(TILE * TILE, bool))
    """Where the evidence must be counted again from the views."""
    cells: Cells = field(default_factory=lambda: Cells.unseen((TILE, TILE)))
    added: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(TILE * TILE, bool))
    """Where the evidence has grown since the cells were concluded from it."""
    used: int = 0
    is_changed: bool = False
    is_in_view: bool = False
    """It has had a new picture since it was read, and not only changes to old ones."""


class Tiles:
    """Only the tiles of the last pictures stay in memory. The caller commits after `save`."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection, self._query = connection, connection.execute
        self._held: OrderedDict[TileKey, _HeldTile] = OrderedDict()
        self._laid = 0

    def lay(
        self,
        picture: MaskKey,
        moment: Moment,
        views: Iterable[tuple[TileKey, TileView]],
        *,
        replaces: bool,
    ) -> bool:
        """Count a picture that has been entered, and return whether it shows anything.

        Unless it `replaces` its earlier copy, that copy's water stays and fills its gaps.
        """
        self._laid += 1
        keep_last_flight(self._connection, moment.time_s, self.save)
        query = f"SELECT x, y, cells FROM views WHERE {_OF_PICTURE} AND cells NOTNULL"
        earlier = {(x, y): blob for x, y, blob in self._query(query, picture)}
        shows_any = False
        for unwrapped, view in views:
            key, shows_any = database.wrapped(unwrapped), True
            shown = view
            if blob := earlier.pop(key, None):
                old = unpacked_view(blob)
                if not replaces:
                    shown = view._replace(seen=_merged(old.seen, view.seen))
                if not (differs := shown.differs_from(old)).any():
                    continue
                self._hold(key).stale |= differs.reshape(-1)
            else:
                held = self._hold(key)
                held.is_in_view = True
                evidence.add(held.evidence, view, moment)
                held.added |= view.seen.reshape(-1) > 0
            row = (*key, *picture, database.deflated(shown.content))
            self._query("REPLACE INTO views VALUES (?, ?, ?, ?, ?, ?)", row)
        for key in earlier if replaces else ():
            self._hold(key).stale[:] = True
            self._query(f"DELETE FROM views WHERE {_OF_TILE} AND {_OF_PICTURE}", (*key, *picture))
        return shows_any

    def recount(self, pictures: list[MaskKey], correct: Callable[[Evidence], None]) -> None:
        """Follow a change to these pictures' times. `correct` does the like to folded tallies."""
        touched = set[TileKey]()
        for picture in pictures:
            shown = self._query(f"SELECT x, y FROM views WHERE {_OF_PICTURE}", picture).fetchall()
            # Format 1 did not keep which tiles a picture showed.
            touched.update(shown or self._query("SELECT DISTINCT x, y FROM tallies"))
        for key in touched:
            if self._query(f"SELECT 1 FROM tallies WHERE {_OF_TILE}", key).fetchone():
                correct(tallies := self._folded(key))
                write_tallies(self._connection, key, tallies)
            self._hold(key).stale[:] = True

    def save(self) -> None:
        """Write what the map shows of each tile that has changed."""
        for key, held in list(self._held.items()):
            self._save(key, held)
            if not held.is_in_view:  # late copies come from all over a long flight
                del self._held[key]

    def _hold(self, key: TileKey) -> _HeldTile:
        """It is to be changed before the next call."""
        held = self._held.pop(key, None) or _HeldTile()
        while self._held:
            oldest = next(iter(self._held))
            is_idle = self._laid - self._held[oldest].used > _IDLE_PICTURES
            if not is_idle and len(self._held) < _HELD_TILES:
                break
            self._save(oldest, self._held.pop(oldest))
        self._held[key], held.used, held.is_changed = held, self._laid, True
        return held

    def _save(self, key: TileKey, held: _HeldTile) -> None:
        if not held.is_changed:
            return
        if len(stale := np.flatnonzero(held.stale)):
            evidence.forget(held.evidence, stale)
            for row, tallies in self._stored_tallies(key):
                used = stale[tallies["count"][stale] > 0]
                held.evidence[row, used] = tallies[used]
            for _, view, moment in self._views(key):
                evidence.add(held.evidence, view, moment, stale)
        evidence.conclude(held.evidence, held.cells, np.flatnonzero(held.stale | held.added))
        held.stale[:] = held.added[:] = False
        cells, area_m2 = held.cells, cell_m((key[1] + 0.5) * TILE) ** 2
        areas = [
            float(area_m2 * np.count_nonzero(cells.kind == kind))
            for kind in (WATER, DRY, FLOODED_BUILDING)
        ]
        last = self._query("SELECT value FROM facts WHERE name = 'revision'").fetchone()
        revision = last[0] + 1 if last else 1
        self._query("REPLACE INTO facts VALUES ('revision', ?)", [revision])
        if cells.kind.any():
            shown = (*key, revision, *areas, *database.packed(cells))
            self._query("REPLACE INTO tiles VALUES (?, ?, ?, ?, ?, ?, ?, ?)", shown)
        else:
            self._query(f"DELETE FROM tiles WHERE {_OF_TILE}", key)
        self._fold(key)
        held.is_changed = False

    def _fold(self, key: TileKey) -> None:
        query = f"SELECT count(*) FROM views WHERE {_OF_TILE} AND cells NOTNULL"
        if (count := self._query(query, key).fetchone()[0]) <= _MOST_VIEWS:
            return
        tallies = self._folded(key)
        for row, view, moment in self._views(key, count - _MOST_VIEWS // 2):
            evidence.add(tallies, view, moment)
            self._query("UPDATE views SET cells = NULL WHERE rowid = ?", [row])
        write_tallies(self._connection, key, tallies)

    def _views(self, key: TileKey, most: int = -1) -> Iterator[tuple[int, TileView, Moment]]:
        """Those that are not folded, from the least likely to be replaced."""
        for row, blob, *moment in self._query(
            "SELECT views.rowid, cells, time_s, wet_s, trust FROM views "
            f"JOIN pictures USING (drone, run, number) WHERE {_OF_TILE} AND cells NOTNULL "
            "ORDER BY detail < ?, views.rowid LIMIT ?",
            (*key, EXACT, most),
        ).fetchall():
            yield row, unpacked_view(blob), Moment(*moment)

    def _stored_tallies(self, key: TileKey) -> Iterator[tuple[int, Evidence]]:
        for row, blob in self._query(f"SELECT row, cells FROM tallies WHERE {_OF_TILE}", key):
            content = database.inflated(blob, TILE**2 * evidence.TALLY.itemsize)
            yield row, content.view(evidence.TALLY)

    def _folded(self, key: TileKey) -> Evidence:
        found = evidence.empty()
        for row, tallies in self._stored_tallies(key):
            found[row] = tallies
        return found


def write_tallies(connection: sqlite3.Connection, key: TileKey, tallies: Evidence) -> None:
    """Store them as all that a tile's folded views add up to."""
    connection.execute(f"DELETE FROM tallies WHERE {_OF_TILE}", key)
    for row, each in enumerate(tallies):
        if each["count"].any():
            blob = database.deflated(each.view(np.uint8))
            connection.execute("INSERT INTO tallies VALUES (?, ?, ?, ?)", (*key, row, blob))


def unpacked_view(blob: bytes) -> TileView:
    """Raises DatabaseError if the blob is damaged."""
    return TileView.of(database.inflated(blob, evidence.VIEW_BYTES))


def _merged(old: Bytes, new: Bytes) -> Bytes:
    is_kept = (old >= Seen.BUILDING) | (new == Seen.NOTHING)
    return np.where(is_kept & (new < Seen.BUILDING), old, new)
