"""Where each cell of each feature map lives in its cache.

A cache is a table with one row for each cell, tile after tile, and two last rows of padding.
Cells outside the picture have the padding's address, so BlockSkip is one row lookup whatever
the picture's outline, and scrolling the grid moves addresses and no features.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from floodscout_core import compiling
from ttr_segmentation.engine.layers import Halo

Tiles = NDArray[np.intp]
"""(N, 2): the row and column of each tile."""


def grid_shape(shape: tuple[int, ...], tile_px: int) -> tuple[int, int]:
    return -(-shape[0] // tile_px), -(-shape[1] // tile_px)


class AddressBook:
    def __init__(
        self, rows: int, columns: int, *, tile_px: int, strides: Iterable[int], margin: int
    ) -> None:
        self.slots = np.arange(rows * columns).reshape(rows, columns)
        self._tile_px, self._margin = tile_px, margin
        self._maps: dict[int, NDArray[np.int32]] = {}
        self._own: dict[int, NDArray[np.int32]] = {}
        self._counts = {stride: np.zeros(rows * columns, np.intp) for stride in sorted(strides)}
        self._whole = np.zeros(rows * columns, bool)
        for stride in self._counts:
            side = tile_px // stride
            shape = rows * side + 2 * margin, columns * side + 2 * margin
            self._maps[stride] = np.full(shape, self.padding_row(stride), np.int32)
            own = np.arange(self.padding_row(stride), dtype=np.int32)
            self._own[stride] = own.reshape(-1, side, side)

    def padding_row(self, stride: int) -> int:
        """The row of zeros. The row of -inf follows it."""
        return self.slots.size * (self._tile_px // stride) ** 2

    def cell_counts(self, stride: int) -> NDArray[np.intp]:
        """How many cells of each slot lie in the picture."""
        return self._counts[stride]

    def enter(self, tiles: Tiles, inside: NDArray[np.bool_]) -> dict[int, NDArray[np.bool_]]:
        """Record which pixels (N, tile, tile) are picture. A cell is, if any of its pixels is.

        Returns the cells that are picture, for each stride at which some are not.
        """
        slots = self.slots[tiles[:, 0], tiles[:, 1]]
        whole = inside.all((1, 2))
        if whole.all() and self._whole[slots].all():
            return {}
        self._whole[slots] = whole
        covers, reached = {}, 1
        for stride in self._maps:
            while reached < stride:
                inside = inside[:, ::2] | inside[:, 1::2]
                inside = inside[:, :, ::2] | inside[:, :, 1::2]
                reached *= 2
            addresses = self._own[stride][slots]
            addresses[~inside] = self.padding_row(stride)
            self._view(stride)[tiles[:, 0], tiles[:, 1]] = addresses
            self._counts[stride][slots] = list(map(np.count_nonzero, inside))
            if not inside.all():
                covers[stride] = inside
        return covers

    def forget(self, tiles: Tiles) -> None:
        at = tiles[:, 0], tiles[:, 1]
        self._whole[self.slots[at]] = False
        for stride, counts in self._counts.items():
            self._view(stride)[at] = self.padding_row(stride)
            counts[self.slots[at]] = 0

    def scroll(self, rows: int, columns: int) -> None:
        """Move every tile down and right. What crosses the grid's edge is forgotten."""
        moved = np.indices(self.slots.shape).transpose(1, 2, 0) + np.array([rows, columns])
        self.forget(np.argwhere(((moved < 0) | (moved >= self.slots.shape)).any(2)))
        self.slots = np.roll(self.slots, (rows, columns), (0, 1))
        for tiled in map(self._view, self._maps):
            tiled[:] = np.roll(tiled, (rows, columns), (0, 1))

    def windows(self, tiles: Tiles, stride: int, halo: Halo) -> NDArray[np.int32]:
        """The addresses (N, side, side) of each tile's cells and of the halo around them."""
        side = self._tile_px // stride
        start, reach = self._margin - halo.before, side + halo.before + halo.after
        addresses = _squares(self._maps[stride], np.ascontiguousarray(tiles), start, side, reach)
        if halo.lowest:
            addresses += addresses == self.padding_row(stride)
        return addresses

    def region(
        self, origin: tuple[int, int], shape: tuple[int, ...], stride: int
    ) -> NDArray[np.int32]:
        """The addresses of a rectangle of cells that starts with the tile `origin`."""
        top, left = (self._margin + count * self._tile_px // stride for count in origin)
        return self._maps[stride][top : top + shape[0], left : left + shape[1]]

    def _view(self, stride: int) -> NDArray[np.int32]:
        """A map of addresses as (rows, columns, side, side)."""
        (rows, columns), side = self.slots.shape, self._tile_px // stride
        cells = self.region((0, 0), (rows * side, columns * side), stride)
        return cells.reshape(rows, side, columns, side).swapaxes(1, 2)


@compiling.kernel
def _squares(
    table: NDArray[np.int32], tiles: Tiles, start: int, side: int, reach: int
) -> NDArray[np.int32]:
    """NumPy's indexing takes longer to set up than this takes to run."""
    squares = np.empty((len(tiles), reach, reach), np.int32)
    for tile in range(len(tiles)):
        top, left = start + tiles[tile, 0] * side, start + tiles[tile, 1] * side
        if min(top, left) < 0 or top + reach > table.shape[0] or left + reach > table.shape[1]:
            raise IndexError("a tile lies outside the grid")
        for row in range(reach):
            source, target = table[top + row, left:], squares[tile, row]
            for column in range(reach):
                target[column] = source[column]
    return squares
