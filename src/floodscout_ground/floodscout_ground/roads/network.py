"""Roads as one long line of steps, each at most a cell long. A place on them is a number."""

from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from floodscout_ground.mission.grid import TILE, Box, Points, beside, cell_m
from floodscout_ground.roads.osm import Extract, RoadLevel

Indices = NDArray[np.intp]

REACH_M = 500.0
"""A place further than this from any road is not on the network."""
_HALF_DIAGONAL = int(TILE * 0.71) + 2


class RoadNetwork:
    def __init__(self, extract: Extract) -> None:
        self.extract = extract
        self.lines: Points = extract.points[extract.ends]
        lengths = np.linalg.norm(self.lines[:, 1] - self.lines[:, 0], axis=1)
        self.counts: Indices = np.maximum(np.ceil(lengths), 1).astype(np.intp)
        self.firsts: Indices = np.concatenate([[0], np.cumsum(self.counts)])
        """Each segment's first step, and then the count of all."""
        self.step_m = lengths * cell_m(self.lines[:, :, 1].mean(1)) / self.counts
        self._tree = shapely.STRtree(shapely.linestrings(self.lines))
        self._levels = np.array([way.level for way in extract.ways])[extract.way_of]
        # With flat ends, so that a bridge does not hide its own approaches.
        self._decks = shapely.STRtree(
            [
                shapely.LineString(points).buffer(reach_m / cell_m(points[0, 1]), cap_style="flat")
                for points, reach_m in extract.decks
            ]
        )
        self.place_steps = [self.nearest(place) for place in extract.places]

    def segment_of(self, steps: Any) -> Indices:
        """The segment that each of these steps lies on."""
        found = np.searchsorted(self.firsts, steps, "right") - 1
        return np.minimum(found, len(self.counts) - 1)

    def point_at(self, steps: Any, segments: Indices) -> Points:
        """In the map's cells, for steps that may have fractions, each on its segment."""
        shares = ((steps - self.firsts[segments]) / self.counts[segments])[..., None]
        return self.lines[segments, 0] * (1 - shares) + self.lines[segments, 1] * shares

    def near_side(self, box: Box) -> Box:
        """The same box, on the roads' side of the 180th meridian."""
        turn = int(beside(box.left, self.lines[0, 0, 0])) - box.left
        return box._replace(left=box.left + turn, right=box.right + turn)

    def segments_in(self, box: Box) -> Indices:
        """Those whose bounds touch the box, in the network's order."""
        return np.sort(self._tree.query(shapely.box(*self.near_side(box))))

    def steps_in(self, tile: Box) -> tuple[Indices, Points, NDArray[np.int_]]:
        """Those with their middles in a tile, those middles, and their levels."""
        tile, segments = self.near_side(tile), self.segments_in(tile)
        middles = self._along(segments, tile.middle).astype(np.intp)
        # The steps of a segment that is longer than a cell are over half a cell long.
        steps = middles[:, None] + np.arange(-2 * _HALF_DIAGONAL, 2 * _HALF_DIAGONAL)
        is_on = (steps >= self.firsts[segments, None]) & (steps < self.firsts[segments + 1, None])
        steps, segments = steps[is_on], np.repeat(segments, is_on.sum(1))
        points = self.point_at(steps + 0.5, segments)
        is_inside = ((points >= tile[:2]) & (points < tile[2:])).all(1)
        points, levels = points[is_inside], self._levels[segments[is_inside]]
        under = self._decks.query(shapely.points(points), "intersects")[0]
        levels[under[levels[under] == RoadLevel.GROUND]] = RoadLevel.UNDERPASS
        return steps[is_inside], points, levels

    def nearest(self, point: Points) -> tuple[float, float] | None:
        """The step, with its fraction, and how many metres away that is."""
        point = np.array([beside(point[0], self.lines[0, 0, 0]), point[1]])
        side_m = float(cell_m(point[1]))
        found, apart = self._tree.query_nearest(
            shapely.Point(point), REACH_M / side_m, return_distance=True, all_matches=False
        )
        if not len(found):
            return None
        step = min(self._along(found, point)[0], self.firsts[found[0] + 1] - 1e-3)
        return step, apart[0] * side_m

    def _along(self, segments: Indices, point: Points) -> NDArray[np.float64]:
        starts, ways = self.lines[segments, 0], self.lines[segments, 1] - self.lines[segments, 0]
        shares = ((point - starts) * ways).sum(1) / np.maximum((ways**2).sum(1), 1e-12)
        return self.firsts[segments] + shares.clip(0, 1) * self.counts[segments]
