"""The state of each section of road, by the map."""

import enum
import threading
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from floodscout_core.runtime.clock import Clock
from floodscout_ground.mission import cells
from floodscout_ground.mission.cells import Cells
from floodscout_ground.mission.grid import Box, Points, TileKey, cell_m
from floodscout_ground.mission.snapshot import Snapshot
from floodscout_ground.roads.network import Indices, RoadNetwork
from floodscout_ground.roads.osm import RoadLevel, read_extract
from floodscout_ground.settings import RoadSettings

_HALF_ROAD_M, _UNSEEN_ERROR_M = 2.0, 5.0
_AGES_EVERY_S, _LATER_PASS_S = 10, 60


class Finding(enum.IntEnum):
    UNSEEN = 0
    CLEAR = 1
    OLD = 2
    NEAR_WATER = 3
    OVER_WATER = 4
    FLOODED = 5
    DISPUTED = 6
    UNTIMED = 7

    @property
    def state(self) -> str:
        """As users see it: flooded, uncertain, clear or unseen."""
        states = {Finding.UNSEEN: "unseen", Finding.CLEAR: "clear", Finding.FLOODED: "flooded"}
        return states.get(self, "uncertain")

    @property
    def reason(self) -> str:
        return (
            "out of view, hidden, or seen only at a slant",
            "seen clear",
            "seen clear, but long ago",
            "water within its position error",
            "a bridge, with water under it or over it",
            "water on it",
            "some pictures show water on it or beside it, and others do not",
            "looked clear, but a wrong clock leaves it unknown when",
        )[self]


@dataclass(frozen=True, kw_only=True, eq=False)
class RoadStatus:
    """The network's segments, cut into sections that each have one finding, in their order."""

    network: RoadNetwork
    clock: Clock
    bounds: Indices
    """Each one's first step, and then the count of all."""
    segments: Indices
    findings: NDArray[np.uint8]
    seen_s: NDArray[np.float64]
    """(sections, 2): the first and last view, or NaN."""
    nodes: Indices
    """(sections, 2): the extract's points, and further numbers for where a segment is cut."""

    @property
    def lengths_m(self) -> NDArray[np.float64]:
        return np.diff(self.bounds) * self.network.step_m[self.segments]

    @property
    def node_count(self) -> int:
        """A bound on the numbers in `nodes`. Not all below it are used."""
        return len(self.network.extract.points) + len(self.bounds)

    def at(self, step: float) -> int:
        """The section that holds a step."""
        return int(np.searchsorted(self.bounds, step, "right")) - 1

    def ends(self, chosen: Indices) -> Points:
        """(sections, 2, 2): where each begins and ends, in the map's cells."""
        steps = np.column_stack([self.bounds[chosen], self.bounds[chosen + 1]])
        return self.network.point_at(steps, self.segments[chosen, None])


_Steps = tuple[Indices, NDArray[np.uint8], NDArray[np.float64]]
"""With their findings, but for age, and when they were seen."""


class Roads:
    """Looks again only where the map has changed. Threads may share it."""

    def __init__(self, network: RoadNetwork, *, old_after_s: float) -> None:
        self.network, self._old_after_s = network, old_after_s
        self._tiles: dict[TileKey, tuple[list[int | None], _Steps]] = {}
        self._last: tuple[tuple[int, float], RoadStatus] | None = None
        self._lock = threading.Lock()

    def status(self, snapshot: Snapshot, now_s: float) -> RoadStatus:
        """Ages count from `now_s`, on the map's clock. The result is shared: do not change it."""
        with self._lock:
            moment = snapshot.revision, now_s // _AGES_EVERY_S
            if not self._last or self._last[0] != moment:
                self._last = moment, self._assess(snapshot, now_s)
            return self._last[1]

    def _assess(self, snapshot: Snapshot, now_s: float) -> RoadStatus:
        network = self.network
        for x, y in snapshot.tiles:
            around = [snapshot.tiles.get((x + i, y + j)) for i in (-1, 0, 1) for j in (-1, 0, 1)]
            if (x, y) not in self._tiles or self._tiles[x, y][0] != around:
                self._tiles[x, y] = around, self._look(snapshot, Box.of_tiles([(x, y)]))
        parts = [_NO_STEPS, *(self._tiles[key][1] for key in snapshot.tiles)]
        steps, findings, seen_s = map(np.concatenate, zip(*parts, strict=True))
        findings[(findings == Finding.CLEAR) & (now_s - seen_s > self._old_after_s)] = Finding.OLD

        # Unless a step has a finding of its own, unseen road begins there.
        others = np.concatenate([steps + 1, network.firsts])
        marks, sources = np.unique(np.concatenate([steps, others]), return_index=True)
        marks, sources = marks[:-1], np.minimum(sources[:-1], len(steps))
        findings = np.append(findings, np.uint8(0))[sources]
        seen_s = np.append(seen_s, np.nan)[sources]
        segments = network.segment_of(marks)
        is_joint = marks == network.firsts[segments]
        starts = np.flatnonzero(is_joint | (findings != np.roll(findings, 1)))
        segments, is_joint = segments[starts], is_joint[starts]
        ends = network.extract.ends[segments]
        cuts = np.arange(len(starts)) + len(network.extract.points)
        tails = np.where(np.roll(is_joint, -1), ends[:, 1], cuts + 1)
        return RoadStatus(
            network=network,
            clock=snapshot.clock,
            bounds=np.append(marks[starts], network.firsts[-1]),
            segments=segments,
            findings=findings[starts],
            seen_s=np.column_stack([end.reduceat(seen_s, starts) for end in (np.fmin, np.fmax)]),
            nodes=np.column_stack([np.where(is_joint, ends[:, 0], cuts), tails]),
        )

    def _look(self, snapshot: Snapshot, tile: Box) -> _Steps:
        steps, points, levels = self.network.steps_in(tile)
        if not len(steps):
            return _NO_STEPS
        here, side_m = snapshot.at(points), float(cell_m(tile.top))
        errors_m = np.where(here.kind, here.error * cells.ERROR_STEP_M, _UNSEEN_ERROR_M)
        reach = (errors_m + _HALF_ROAD_M) / side_m
        box = Box.around(points).grown(int(reach.max() + cells.MAX_DRY_ERROR_M / side_m) + 1)
        around = snapshot.window(box)
        x, y = (np.floor(points).astype(np.intp) - box[:2]).T

        def is_near(chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
            if not chosen.any():
                return np.zeros(len(steps), bool)
            others = (~chosen).view(np.uint8)
            apart = cv2.distanceTransform(others, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
            return np.asarray(apart[y, x] <= reach)

        is_bridge, is_open = levels == RoadLevel.BRIDGE, levels == RoadLevel.GROUND
        is_in_view, is_water = is_open | is_bridge, np.isin(here.kind, cells.WET_KINDS)
        apart, water = _nearest_water(around, x, y)
        # A later pass has errors of its own, which may have moved its water off this road.
        is_later = water.seen_s > here.seen_s.astype(float) + _LATER_PASS_S
        its_error_m = np.minimum(water.error * cells.ERROR_STEP_M, cells.MAX_DRY_ERROR_M)
        is_by_water = apart <= reach + np.where(is_later & (here.kind > 0), its_error_m / side_m, 0)
        # Format 1 took ground for dry however unsure its place was.
        is_dry = (here.kind == cells.DRY) & (errors_m <= cells.MAX_DRY_ERROR_M)
        # The road is somewhere within the error. Either it shows there, or nothing could hide it.
        is_itself_seen = is_near(around.is_road > 0) | ~is_near(_could_hide(around, side_m))
        is_deck_dry = is_bridge & is_dry
        rules = {
            Finding.FLOODED: is_water & (is_open | (levels == RoadLevel.UNDERPASS)),
            Finding.OVER_WATER: is_by_water & is_bridge & ~is_deck_dry,
            Finding.NEAR_WATER: is_by_water & ~is_bridge,
            Finding.DISPUTED: is_near(around.kind == cells.DISPUTED) & ~is_deck_dry,
            Finding.CLEAR: is_in_view & is_dry & is_itself_seen,
            Finding.UNTIMED: is_in_view & (here.kind == cells.UNTIMED),
        }
        findings = np.select(list(rules.values()), list(rules), Finding.UNSEEN).astype(np.uint8)
        is_seen = (findings != Finding.UNSEEN) & ~np.isin(here.kind, (cells.UNSEEN, cells.UNTIMED))
        return steps, findings, np.where(is_seen, here.seen_s, np.nan)


def _could_hide(around: Cells, side_m: float) -> NDArray[np.bool_]:
    """Cover, and gaps as wide as a road amid seen ground, such as doubtful water leaves."""
    is_seen, reached = around.kind != cells.UNSEEN, np.logical_or.accumulate
    in_row = reached(is_seen, 1) & reached(is_seen[:, ::-1], 1)[:, ::-1]
    in_column = reached(is_seen) & reached(is_seen[::-1])[::-1]
    square = np.ones((2 * round(_HALF_ROAD_M / side_m) + 1,) * 2, np.uint8)
    gaps = ((in_row | in_column) & ~is_seen).view(np.uint8)
    is_wide = cv2.morphologyEx(gaps, cv2.MORPH_OPEN, square) > 0
    return np.asarray(is_wide | (around.kind == cells.COVERED))


def _nearest_water(around: Cells, x: Indices, y: Indices) -> tuple[NDArray[np.float64], Cells]:
    """For each of those cells, how many cells away the nearest wet one is, and what it holds."""
    is_land = ~np.isin(around.kind, cells.WET_KINDS)
    if is_land.all():
        return np.full(len(x), np.inf), Cells.unseen(x.shape)
    shore = np.argwhere(~is_land & (cv2.dilate(is_land.view(np.uint8), np.ones((3, 3))) > 0))
    wet = np.vstack([shore, np.column_stack([y, x])[~is_land[y, x]]])
    apart, nearest = KDTree(wet).query(np.column_stack([y, x]))
    return apart, around.take(wet[nearest, 0] * is_land.shape[1] + wet[nearest, 1])


_NO_STEPS: _Steps = np.empty(0, np.intp), np.empty(0, np.uint8), np.empty(0)


def load_roads(settings: RoadSettings) -> Roads | None:
    """None if no extract was given. Raises InputError if it cannot be read."""
    if not settings.roads:
        return None
    network = RoadNetwork(read_extract(Path(settings.roads).expanduser()))
    return Roads(network, old_after_s=60 * settings.old_after_min)
