"""Coarser masks that never hide water."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from floodscout_core.images.frame import Mask, size_of
from floodscout_core.masks.classes import DRY_ROLES, UNKNOWN, ClassTable, Role
from floodscout_core.masks.grid import Size, cell_of_pixel
from floodscout_core.runtime import compiling

Kinds = NDArray[np.uint8]
"""What each of the 256 values of a mask is."""

UNLISTED, WET, DRY, COVER, MAYBE_WET = range(5)
"""Those from DRY on are land. MAYBE_WET is a class with no role.

A flooded building hides its ground as cover does. To widen it would join it to its neighbours.
"""
_KINDS = {Role.WATER: WET, Role.COVER: COVER, Role.FLOODED_BUILDING: COVER, Role.NONE: MAYBE_WET}
_KINDS |= dict.fromkeys(DRY_ROLES, DRY)


def kinds_of(classes: ClassTable | None) -> Kinds:
    """By their roles. Without a table, every value is unlisted."""
    return classes.lookup(_KINDS, default=UNLISTED) if classes else np.full(256, UNLISTED, np.uint8)


def coarsen(mask: Mask, grid: Size, kinds: Kinds, *, least_wet: float = 0.5) -> Mask:
    """A cell is water from the share `least_wet` up, land only if all of it is, or else unknown.

    It takes its commonest class on that side, but is never dry ground if any of it may be wet.
    An id outside the class table needs a whole cell.
    """
    (height, width), (columns, rows) = mask.shape, grid
    xs = np.searchsorted(cell_of_pixel(width, columns), np.arange(columns + 1))
    ys = np.searchsorted(cell_of_pixel(height, rows), np.arange(rows + 1))
    return _coarsen(mask, xs, ys, kinds, least_wet)


def downscale(mask: Mask, classes: ClassTable, max_side: int) -> Mask:
    """A cell with any water in it is water, and one with unseen ground is never dry."""
    width, height = size_of(mask)
    scale = max_side / max(width, height)
    if scale >= 1:
        return mask
    grid = max(1, round(width * scale)), max(1, round(height * scale))
    return coarsen(np.ascontiguousarray(mask), grid, kinds_of(classes), least_wet=0.0)


@compiling.kernel
def _coarsen(
    mask: Mask, xs: NDArray[np.intp], ys: NDArray[np.intp], kinds: Kinds, least_wet: float
) -> Mask:
    cells = np.empty((len(ys) - 1, len(xs) - 1), np.uint8)
    counts, present = np.zeros(256, np.int64), np.empty(256, np.int64)
    varies = np.empty(mask.shape[1], np.uint8)
    for row in range(len(ys) - 1):
        # Most cells are of one class, and this test of a whole band runs on vector units.
        first = mask[min(ys[row], len(mask) - 1)]
        varies[:] = 0
        for y in range(ys[row] + 1, ys[row + 1]):
            line = mask[y]
            for x in range(len(line)):
                varies[x] |= line[x] ^ first[x]
        for column in range(len(xs) - 1):
            is_mixed = ys[row] == ys[row + 1] or xs[column] == xs[column + 1]
            for x in range(xs[column], xs[column + 1]):
                is_mixed |= (varies[x] | (first[x] ^ first[xs[column]])) != 0
            if not is_mixed:
                cells[row, column] = first[xs[column]]
                continue
            distinct = 0
            for y in range(ys[row], ys[row + 1]):
                for x in range(xs[column], xs[column + 1]):
                    value = mask[y, x]
                    if not counts[value]:
                        present[distinct] = value
                        distinct += 1
                    counts[value] += 1
            area = land = wet = 0
            may_be_wet = False
            for value in present[:distinct]:
                area += counts[value]
                land += counts[value] * (kinds[value] >= DRY)
                may_be_wet |= kinds[value] == MAYBE_WET
                wet += counts[value] * (kinds[value] == WET)
            is_wet = wet > 0 and wet >= least_wet * area
            best, most = UNKNOWN, 0
            for value in present[:distinct]:
                if is_wet:
                    may_stand = kinds[value] == WET
                else:
                    may_stand = land == area and not (may_be_wet and kinds[value] == DRY)
                if (may_stand or distinct == 1) and counts[value] > most:
                    best, most = value, counts[value]
                counts[value] = 0
            cells[row, column] = best
    return cells


@dataclass(frozen=True)
class Likeness:
    """How well a grid of cells shows a mask, in pixels."""

    area: int
    equal: int
    water_in_both: int
    water_in_either: int
    misses: NDArray[np.int64]
    """For each id, its pixels that show as another."""

    @property
    def agreement(self) -> float:
        """The share of pixels that show their own id."""
        return self.equal / self.area

    @property
    def water_iou(self) -> float:
        """1 if neither has any water."""
        return self.water_in_both / self.water_in_either if self.water_in_either else 1.0


def likeness(mask: Mask, cells: Mask, kinds: Kinds) -> Likeness:
    """Of the cells, enlarged to the mask's size."""
    rows, columns = map(cell_of_pixel, mask.shape, cells.shape)
    both, either, misses = _compare(mask, cells, rows, columns, kinds)
    return Likeness(mask.size, mask.size - int(misses.sum()), both, either, misses)


@compiling.kernel
def _compare(
    mask: Mask, cells: Mask, rows: NDArray[np.intp], columns: NDArray[np.intp], kinds: Kinds
) -> tuple[int, int, NDArray[np.int64]]:
    both, either, misses = 0, 0, np.zeros(256, np.int64)
    for y in range(len(rows)):
        line = cells[rows[y]]
        for x in range(len(columns)):
            true, shown = mask[y, x], line[columns[x]]
            is_wet, looks_wet = kinds[true] == WET, kinds[shown] == WET
            if true != shown:
                misses[true] += 1
            both += is_wet & looks_wet
            either += is_wet | looks_wet
    return both, either, misses
