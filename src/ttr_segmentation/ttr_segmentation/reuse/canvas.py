"""Results, on a canvas that stays still over the ground while the picture moves across it.

They are resampled on the way in and on the way out, and not from frame to frame.
"""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from floodscout_core.geometry.homography import Homography, inverse, rescaled, translation
from floodscout_core.images.frame import Image, Mask
from floodscout_core.masks.classes import UNKNOWN
from floodscout_core.runtime import compiling
from ttr_segmentation.decode import Scores
from ttr_segmentation.engine.addresses import Grid
from ttr_segmentation.reuse.gate import (
    BLOCK_PX,
    CELL_PX,
    SUMS,
    add_pair,
    cosines,
    project_point,
    sample,
)

RIM_PX = 3
"""New ground this near the picture's edge, under one cell of logits, takes the class beside it."""

_MARGIN_PX = 48
_MAX_DISTORTION = 0.06  # of half the picture's diagonal: a zoom of 6%, or a turn of 3 degrees
_NOTE_PX = 8
_RED, _FRAME, _TIME, _DOUBT, _DEPTH, _NOTES = 0, 3, 4, 5, 6, 7
"""What a cell was computed from and when, its doubt, and how far it then was from the edge."""
_SLACK = 1e-6


class TileStatus(NamedTuple):
    """The carried results under each tile of the picture."""

    similarity: Scores
    """Of the pixels now to those that the results were computed from: the worst block's."""
    age_frames: Scores
    age_s: Scores
    doubt: Scores
    """The mean, from 0 to 1, of how close water and land were."""


class Canvas:
    def __init__(self, size: tuple[int, int], tile_px: int) -> None:
        self._size, self._tile_px = size, tile_px
        shape = size[1] + 2 * _MARGIN_PX, size[0] + 2 * _MARGIN_PX
        self._ids = np.empty(shape, np.uint8)
        self._notes = np.empty((shape[0] // _NOTE_PX, shape[1] // _NOTE_PX, _NOTES), np.float32)
        self._most_bend_px = _MAX_DISTORTION * math.hypot(*size) / 2
        self.clear()

    def clear(self) -> None:
        self._from_picture: Homography = translation(_MARGIN_PX, _MARGIN_PX)
        self._ids.fill(UNKNOWN)
        self._notes.fill(-1)
        self._now = np.zeros(2, np.float32)

    def follow(self, motion: Homography, elapsed_s: float) -> None:
        """Move the picture on by a frame. Where it would leave the canvas, that is laid anew."""
        self._now += (1, elapsed_s)
        self._from_picture = self._from_picture @ inverse(motion)
        x, y, bend_px = _displacement(self._from_picture, *self._size)
        reach_px = bend_px + max(abs(x - _MARGIN_PX), abs(y - _MARGIN_PX))
        if not (bend_px < self._most_bend_px and reach_px < _MARGIN_PX and self._now[0] < 2**12):
            # In straight flight this is a shift by whole notes, which loses nothing.
            self._lay(translation(*(_MARGIN_PX + math.remainder(at, _NOTE_PX) for at in (x, y))))

    def mask(self) -> tuple[Mask, Grid]:
        """The ids as the picture sees them, and the tiles that show new ground beyond the rim."""
        mask = np.empty(self._size[::-1], np.uint8)
        _warp(self._ids, self._from_picture, mask)
        return mask, _fill_rim(mask, self._tile_px)

    def status(self, thumbnail: Image) -> TileStatus:
        """For each tile of the current picture, how its stored result compares with it."""
        to_picture = inverse(self._from_picture)
        return TileStatus(*_status(self._notes, to_picture, thumbnail, self._now, self._tile_px))

    def paste(self, tiles: Grid, mask: Mask, leads: Scores, thumbnail: Image) -> None:
        """Take these tiles of a picture's ids, with the `Decoder`'s leads and the pixels."""
        to_picture, side = inverse(self._from_picture), self._tile_px
        _paste_ids(self._ids, self._from_picture, tiles, side, mask)
        _paste_notes(self._notes, to_picture, tiles, side, leads, thumbnail, self._now)

    def _lay(self, from_picture: Homography) -> None:
        def moved(plane: NDArray[Any], scale: float, border: float) -> NDArray[Any]:
            to_old = rescaled(self._from_picture @ inverse(from_picture), scale, scale)
            flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
            return cv2.warpPerspective(
                plane, to_old, plane.shape[1::-1], None, flags, 0, (border,) * 4
            )

        self._ids, self._notes = moved(self._ids, 1, UNKNOWN), moved(self._notes, 1 / _NOTE_PX, -1)
        self._from_picture = from_picture
        # Times count from now, so that float32 stays exact over any flight.
        self._notes[..., _FRAME : _TIME + 1] -= self._now
        self._now[:] = 0


@compiling.kernel
def _displacement(from_picture: Homography, width: int, height: int) -> tuple[float, float, float]:
    """How far right and down the corners lie on average, and the most that one departs from it."""
    shifts = np.empty((2, 4))
    for corner in range(4):
        x, y = corner % 2 * width, corner // 2 * height
        u, v = project_point(from_picture, x, y)
        shifts[0, corner], shifts[1, corner] = u - x, v - y
    right, down = shifts[0].mean(), shifts[1].mean()
    return right, down, max(np.abs(shifts[0] - right).max(), np.abs(shifts[1] - down).max())


@njit(forceinline=True)
def _square(ids: Mask, from_picture: Homography, top: int, left: int) -> int:
    """Where a square of 8 pixels starts. The canvas bends too little to do more than move it."""
    x, y = project_point(from_picture, left + 3.5, top + 3.5)
    u, v = min(max(0, int(x - 3)), ids.shape[1] - 9), min(max(0, int(y - 3)), len(ids) - 9)
    return v * ids.shape[1] + u


@njit(forceinline=True)
def _copy_eight(target: Mask, to: int, source: Mask, start: int) -> None:
    """All are read before any is written, so that they go as one word."""

    def at(step: int) -> Any:
        return source[np.uintp(start + step)]

    eight = at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)
    for step in range(8):
        target[np.uintp(to + step)] = eight[step]


@compiling.kernel
def _warp(ids: Mask, from_picture: Homography, mask: Mask) -> None:
    source, target, pitch, width = ids.reshape(-1), mask.reshape(-1), ids.shape[1], mask.shape[1]
    for top in range(0, len(mask), 8):
        for left in range(0, width, 8):
            start = _square(ids, from_picture, top, left)
            for row in range(8):
                _copy_eight(target, (top + row) * width + left, source, start + row * pitch)


@compiling.kernel
def _fill_rim(mask: Mask, side: int) -> Grid:
    """Returns the tiles in which any pixel is still unknown."""
    height, width = mask.shape
    is_new = np.zeros((-(-height // side), -(-width // side)), np.bool_)
    for y in range(height):
        line, inner = mask[y], mask[min(max(y, RIM_PX), height - 1 - RIM_PX)]
        most = np.uint8(0)
        for x in range(RIM_PX, width - RIM_PX):
            most = max(most, line[np.uintp(x)])
        for x in range(width if most == UNKNOWN else 2 * RIM_PX):
            at = x if most == UNKNOWN or x < RIM_PX else width - 2 * RIM_PX + x
            if line[at] == UNKNOWN:
                line[at] = inner[min(max(at, RIM_PX), width - 1 - RIM_PX)]
                is_new[y // side, at // side] |= line[at] == UNKNOWN
    return is_new


@compiling.kernel
def _paste_ids(ids: Mask, from_picture: Homography, tiles: Grid, side: int, mask: Mask) -> None:
    """Each square brings a ninth row and column, which close any crack before the next square."""
    source = mask.reshape(-1)
    target = ids.reshape(-1)
    pitch = ids.shape[1]
    height, width = mask.shape
    for top in range(0, height, 8):
        active = tiles[top // side]
        for column in np.flatnonzero(active):
            for left in range(column * side, min(width, (column + 1) * side), 8):
                to, ninth = _square(ids, from_picture, top, left), min(8, width - 1 - left)
                for row in range(9):
                    start = min(top + row, height - 1) * width + left
                    _copy_eight(target, to + row * pitch, source, start)
                    target[to + row * pitch + 8] = source[start + ninth]


@njit(forceinline=True)
def _locate(to_picture: Homography, u: int, v: int, thumbnail: Image) -> tuple[float, float, float]:
    """A note's place in the thumbnail, and how far that is inside its edge."""
    x, y = project_point(to_picture, (u + 0.5) * _NOTE_PX - 0.5, (v + 0.5) * _NOTE_PX - 0.5)
    x, y = (x + 0.5) / CELL_PX, (y + 0.5) / CELL_PX
    return x - 0.5, y - 0.5, min(x, y, thumbnail.shape[1] - x, thumbnail.shape[0] - y)


@compiling.kernel
def _paste_notes(
    notes: Scores,
    to_picture: Homography,
    tiles: Grid,
    side: int,
    leads: Scores,
    thumbnail: Image,
    now: Scores,
) -> None:
    per_cell, (height, width) = CELL_PX / side, leads.shape
    for v, u in np.ndindex(notes.shape[:2]):
        x, y, depth = _locate(to_picture, u, v, thumbnail)
        if depth > _SLACK and tiles[int((y + 0.5) * per_cell), int((x + 0.5) * per_cell)]:
            notes[v, u, _RED], notes[v, u, _RED + 1], notes[v, u, _RED + 2] = sample(
                thumbnail, x, y
            )
            top, left, doubt = min(int(y), height - 2), min(int(x), width - 2), 0.0
            for corner in range(4):
                doubt += 0.25 / (1 + leads[top + corner // 2, left + corner % 2] ** 2) ** 2
            notes[v, u, _FRAME], notes[v, u, _TIME] = now[0], now[1]
            notes[v, u, _DOUBT], notes[v, u, _DEPTH] = doubt, depth


@compiling.kernel
def _status(
    notes: Scores, to_picture: Homography, thumbnail: Image, now: Scores, side: int
) -> Scores:
    cells, blocks = BLOCK_PX // CELL_PX, side // BLOCK_PX
    sums = np.zeros((len(thumbnail) // cells, thumbnail.shape[1] // cells, SUMS), np.float32)
    found = np.zeros((4, -(-len(sums) // blocks), -(-sums.shape[1] // blocks)), np.float32)
    per_cell, share = CELL_PX / side, (_NOTE_PX / side) ** 2
    for v, u in np.ndindex(notes.shape[:2]):
        x, y, depth = _locate(to_picture, u, v, thumbnail)
        if depth <= _SLACK or notes[v, u, _DOUBT] < 0:
            continue
        row, column = np.uintp((y + 0.5) * per_cell), np.uintp((x + 0.5) * per_cell)
        found[1, row, column] = max(found[1, row, column], now[0] - notes[v, u, _FRAME])
        found[2, row, column] = max(found[2, row, column], now[1] - notes[v, u, _TIME])
        found[3, row, column] += share * notes[v, u, _DOUBT]
        # Along an edge, old or new, a thumbnail's blur took in pixels that were not there.
        if min(depth, notes[v, u, _DEPTH]) > 1.5:
            then = notes[v, u, _RED], notes[v, u, _RED + 1], notes[v, u, _RED + 2]
            block = np.uintp((y + 0.5) / cells), np.uintp((x + 0.5) / cells)
            add_pair(sums, block[0], block[1], sample(thumbnail, x, y), then)
    found[0] = 1
    for (down, along), cosine in np.ndenumerate(cosines(sums)):
        at = 0, down // blocks, along // blocks
        found[at] = min(found[at], cosine)
    return found
