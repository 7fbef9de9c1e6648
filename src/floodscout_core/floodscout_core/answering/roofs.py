"""Telling roofs apart where they touch, by a watershed of the distance to their outlines."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from floodscout_core.runtime import compiling

Region = NDArray[np.bool_]

_NECK, _LEAST_DIP = 0.55, 0.01
"""Roofs are two where the depth between them falls under the first share of the lower peak's, and
by more than the second share of the picture's side. Depth is the distance to the outline."""
_LEAST_LOBE = 0.7
"""A part that is narrower than this share of its neighbour's width is a wing or a garage of it."""
_LEAST_AREA, _LEAST_WIDTH = 0.0004, 0.2
"""Shares of the picture, and of its usual roof's width. Anything less is a shed or a slip."""
_LEAST_FLOODING = 0.0012
"""A lone speck of flooded roof, under this share of the picture, is nearly always a slip."""


def count_buildings(*, flooded: Region, dry: Region) -> tuple[int, int]:
    """The flooded buildings and the dry ones, from where a mask shows each class.

    Widths are judged against the picture's own roofs, so that the flying height matters little.
    """
    roofs = flooded | dry
    side = math.sqrt(roofs.size)
    # The picture's edge is no outline: a roof that it cuts goes on beyond it.
    depth = np.minimum(cv2.distanceTransform(roofs.view(np.uint8), cv2.DIST_L2, 5), side)
    cells = np.flatnonzero(roofs)
    if not len(cells):
        return 0, 0
    cells = cells[np.argsort(-depth.ravel()[cells], kind="stable")]
    peaks = _watershed(depth, cells, _LEAST_DIP * side, _NECK, _LEAST_LOBE)
    tops, roof_of_cell, areas = np.unique(peaks, return_inverse=True, return_counts=True)
    usual = np.median(depth.ravel()[peaks])
    is_building = (areas >= _LEAST_AREA * roofs.size) & (
        depth.ravel()[tops] >= _LEAST_WIDTH * usual
    )
    is_flooded = np.bincount(roof_of_cell, flooded.ravel()[cells]) >= areas / 2
    if flooded.mean() < _LEAST_FLOODING:
        is_building &= ~is_flooded
    return int((is_building & is_flooded).sum()), int((is_building & ~is_flooded).sum())


@compiling.kernel
def _watershed(
    depth: NDArray[np.float32], cells: NDArray[np.intp], least_dip: float, neck: float, lobe: float
) -> NDArray[np.intp]:
    """For each of the flat indices `cells`, given deepest first, that of its roof's peak."""
    rows, columns = depth.shape
    levels, parents = depth.ravel(), np.full(depth.size, -1, np.intp)

    def peak_of(cell: int) -> int:
        while parents[cell] != cell:
            parents[cell] = parents[parents[cell]]
            cell = parents[cell]
        return cell

    for cell in cells:
        parents[cell], y, x = cell, cell // columns, cell % columns
        for row in range(max(y - 1, 0), min(y + 2, rows)):
            for column in range(max(x - 1, 0), min(x + 2, columns)):
                if parents[row * columns + column] < 0:
                    continue
                lower, higher = peak_of(cell), peak_of(row * columns + column)
                if levels[lower] > levels[higher]:
                    lower, higher = higher, lower
                here, top = levels[cell], levels[lower]
                if here >= min(neck * top, top - least_dip) or top < lobe * levels[higher]:
                    parents[lower] = higher
    return np.array([peak_of(cell) for cell in cells])
