"""A canvas that stays still over the ground while the picture moves across it."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from floodscout_core.classes import UNKNOWN
from floodscout_core.frame import Image, Mask, size_of
from floodscout_core.geometry import (
    Homography,
    Points,
    corners,
    inverse,
    project,
    translation,
)
from ttr_segmentation.engine.addresses import Tiles, grid_shape
from ttr_segmentation.reuse.gate import centred_similarity
from ttr_segmentation.reuse.motion import BLOCK_PX, THUMBNAIL_STRIDE, View
from ttr_segmentation.reuse.strategy import tiled

RIM_PX = 4
"""New ground this near the picture's edge, one cell of logits, takes the class next to it."""

_MAX_DISTORTION = 0.1  # of half the picture's diagonal: a zoom of 10%, or a turn of 6 degrees
_SUBPIXEL_BITS = 4


class Canvas:
    """Holds the class ids, and a thumbnail of the pixels that they were computed from."""

    def __init__(self, size: tuple[int, int], tile_px: int) -> None:
        self._size, self._tile_px = size, tile_px
        self._max_distortion_px = _MAX_DISTORTION * math.hypot(*size) / 2
        ring = math.ceil(self._max_distortion_px / tile_px + 0.5)
        self.origin = ring, ring
        rows, columns = grid_shape(size[::-1], tile_px)
        self.grid = rows + 2 * ring, columns + 2 * ring
        height, width = (count * tile_px for count in self.grid)
        self.ids = np.full((height, width), UNKNOWN, np.uint8)
        self._reference = np.zeros(
            (height // THUMBNAIL_STRIDE, width // THUMBNAIL_STRIDE, 3), np.uint8
        )
        self._thumbnail = self._reference.copy()
        self._inside = np.zeros(self.ids.shape, bool)
        self.from_picture: Homography = np.eye(3)

    def anchor(self, view: View, ids: Mask) -> NDArray[np.bool_]:
        """Start afresh from a whole picture. Returns the tiles that it covers."""
        top, left = (count * self._tile_px for count in self.origin)
        self.from_picture = translation(left, top)
        self.ids.fill(UNKNOWN)
        self.ids[top : top + len(ids), left : left + ids.shape[1]] = ids
        self._reference = view.warped_thumbnail(self.from_picture, size_of(self._reference))
        return self._any_by_tile(self.ids != UNKNOWN)

    def follow(self, motion: Homography) -> tuple[int, int] | None:
        """Move the picture. Returns how many rows and columns of tiles the canvas scrolled.

        None if the picture has turned or zoomed too far for features computed on the canvas to
        stand for its own.
        """
        self.from_picture = self.from_picture @ inverse(motion)
        outline = self._outline()
        shifts = outline - corners(*self._size)
        if not np.hypot(*(shifts - shifts.mean(0)).T).max() <= self._max_distortion_px:
            return None
        low, high = outline.min(0), outline.max(0) - self.ids.shape[::-1] + 1
        scroll = np.ceil(-low.clip(max=0) / self._tile_px) - np.ceil(high.clip(0) / self._tile_px)
        columns, rows = map(int, scroll)
        if rows or columns:
            down, right = rows * self._tile_px, columns * self._tile_px
            self.from_picture = translation(right, down) @ self.from_picture
            self.ids = shifted(self.ids, down, right, UNKNOWN)
            self._reference = shifted(
                self._reference, down // THUMBNAIL_STRIDE, right // THUMBNAIL_STRIDE, 0
            )
        return rows, columns

    def survey(self, inset_px: float) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """The tiles that the picture reaches, and those where it shows ground without a class.

        A band of `inset_px` along the picture's edge does not count.
        """
        core = self._fill(inset_px)
        return self._any_by_tile(core), self._any_by_tile(core & (self.ids == UNKNOWN))

    def compare(self, view: View) -> NDArray[np.float32]:
        """Each tile's similarity to the pixels that it was computed from: its worst block's."""
        self._inside = self._fill(0)
        self._thumbnail = view.warped_thumbnail(self.from_picture, size_of(self._reference))
        centres = (slice(THUMBNAIL_STRIDE // 2, None, THUMBNAIL_STRIDE),) * 2
        known = (self._inside[centres] & (self.ids[centres] != UNKNOWN)).view(np.uint8)
        # Along an edge, old or new, a thumbnail's blur took in pixels that were not there.
        comparable = cv2.erode(known, None)
        current = cv2.copyTo(self._thumbnail, comparable, self._reference.copy())
        blocks = centred_similarity(current, self._reference, BLOCK_PX // THUMBNAIL_STRIDE)
        return tiled(blocks, self._tile_px // BLOCK_PX).min((2, 3))

    def cut(self, image: Image, tiles: Tiles) -> tuple[Image, NDArray[np.bool_]]:
        """The compared picture's pixels in `tiles`, and which of them it covers."""
        side, to_picture = self._tile_px, inverse(self.from_picture)
        pixels = np.empty((len(tiles), side, side, 3), np.uint8)
        for target, (top, left) in zip(pixels, tiles * side, strict=True):
            # Bilinear sampling would blur the texture by which the network tells classes apart.
            cv2.warpPerspective(
                image,
                to_picture @ translation(left, top),
                (side, side),
                target,
                cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
                cv2.BORDER_REPLICATE,
            )
        return pixels, tiled(self._inside, side)[tuple(tiles.T)]

    def paste(self, tiles: Tiles, ids: Mask, inside: NDArray[np.bool_]) -> Mask:
        """Take the ids of freshly computed tiles. Returns the ids that they replace."""
        at, side = tuple(tiles.T), self._tile_px
        before: Mask = tiled(self.ids, side)[at]
        tiled(self.ids, side)[at] = np.where(inside, ids, np.uint8(UNKNOWN))
        small = side // THUMBNAIL_STRIDE
        tiled(self._reference, small)[at] = tiled(self._thumbnail, small)[at]
        return before

    def erase(self, tiles: Tiles) -> None:
        tiled(self.ids, self._tile_px)[tuple(tiles.T)] = UNKNOWN

    def mask(self) -> Mask:
        """The class ids as the picture sees them."""
        mask = cv2.warpPerspective(
            self.ids,
            self.from_picture,
            self._size,
            flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP,
            borderValue=(UNKNOWN,),
        )
        core = mask[RIM_PX:-RIM_PX, RIM_PX:-RIM_PX]
        nearest = cv2.copyMakeBorder(core, RIM_PX, RIM_PX, RIM_PX, RIM_PX, cv2.BORDER_REPLICATE)
        return cv2.copyTo(nearest, (mask == UNKNOWN).view(np.uint8), mask)

    def _outline(self, inset: float = 0.0) -> Points:
        return project(self.from_picture, corners(*self._size, inset))

    def _fill(self, inset: float) -> NDArray[np.bool_]:
        points = np.rint(self._outline(inset) * 2**_SUBPIXEL_BITS).astype(np.int32)
        filled = cv2.fillConvexPoly(np.zeros_like(self.ids), points, (1,), shift=_SUBPIXEL_BITS)
        return filled.view(bool)

    def _any_by_tile(self, flags: NDArray[np.bool_]) -> NDArray[np.bool_]:
        rows, columns = self.grid
        by_row = flags.reshape(rows, self._tile_px, -1).view(np.uint8).max(1)
        result: NDArray[np.bool_] = by_row.reshape(rows, columns, -1).max(2) > 0
        return result


def shifted(array: NDArray[Any], down: int, right: int, fill: float) -> NDArray[Any]:
    moved = np.roll(array, (down, right), (0, 1))
    moved[: max(0, down)] = moved[len(moved) + min(0, down) :] = fill
    moved[:, : max(0, right)] = moved[:, moved.shape[1] + min(0, right) :] = fill
    return moved
