"""The two kinds of cache: of a feature map, and of its sum over each tile.

On a processor their work is compiled. On a GPU, and in fp16, torch does it.
"""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ttr_segmentation.engine import compiled
from ttr_segmentation.engine.addresses import AddressBook, Tiles
from ttr_segmentation.engine.depthwise import Depthwise
from ttr_segmentation.engine.layers import Halo, picture_sums


class Batch:
    """The tiles being computed, with the indices that their layers share."""

    def __init__(self, book: AddressBook, device: torch.device) -> None:
        self._book, self._device = book, device

    def begin(self, tiles: Tiles, inside: NDArray[np.bool_]) -> None:
        self._tiles, self._covers = tiles, self._book.enter(tiles, inside)
        self.slots: NDArray[np.intp] = self._book.slots[tiles[:, 0], tiles[:, 1]]
        self._windows: dict[tuple[int, Halo], NDArray[np.int32]] = {}
        self._tensors: dict[int, tuple[NDArray[Any], Tensor]] = {}

    def windows(self, stride: int, halo: Halo) -> NDArray[np.int32]:
        """The addresses (N, side, side) of the tiles with their halos."""
        if (stride, halo) not in self._windows:
            self._windows[stride, halo] = self._book.windows(self._tiles, stride, halo)
        return self._windows[stride, halo]

    def pooling(self, stride: int) -> tuple[NDArray[np.bool_], NDArray[np.intp]]:
        """Which of the batch's cells are picture, and how many in each slot are."""
        return self._covers.get(stride, compiled.EVERY_CELL), self._book.cell_counts(stride)

    def tensor(self, shared: NDArray[Any]) -> Tensor:
        """One of those arrays in a row, copied to the device once."""
        if id(shared) not in self._tensors:
            self._tensors[id(shared)] = shared, torch.from_numpy(shared.ravel()).to(self._device)
        return self._tensors[id(shared)][1]


class FeatureCache:
    """One layer's feature map, as the table of rows that `AddressBook` describes."""

    def __init__(self, batch: Batch, *, stride: int, cells: int) -> None:
        self._batch, self._stride, self._cells = batch, stride, cells
        self.rows = torch.empty(0)
        self._flat: NDArray[Any] | None = None

    def store(self, x: Tensor) -> None:
        """Assemble: the batch's tiles replace their own part of the map."""
        self._write(x, self._batch.slots)

    def adopt(self, whole: Tensor, addresses: NDArray[np.int32], *, tile_side: int) -> None:
        """Take a dense pass's map (1, H, W, C), whose cells have `addresses` (H, W)."""
        run = math.gcd(tile_side, whole.shape[2])
        self._write(whole, addresses[:, ::run].ravel().astype(np.intp) // run)

    def _write(self, x: Tensor, places: NDArray[np.intp]) -> None:
        """Copy in equal runs, one to each place. Places count in runs too."""
        if not self.rows.numel():
            self.rows = x.new_empty(self._cells + 2, x.shape[3])
            self.rows[-2], self.rows[-1] = 0, -torch.inf
            self._flat = compiled.flat(self.rows) if compiled.suits(x) else None
        if self._flat is not None:
            compiled.scatter(compiled.flat(x), places, self._flat)
        else:
            runs = x.view(len(places), -1)
            self.rows[:-2].view(-1, runs.shape[1]).index_copy_(0, self._batch.tensor(places), runs)

    def pad(self, x: Tensor, halo: Halo) -> Tensor:
        """BlockSkip: the batch's tiles, each with a halo from its neighbours."""
        self.store(x)
        windows = self._batch.windows(self._stride, halo)
        if self._flat is None:
            return self.rows.index_select(0, self._batch.tensor(windows)).view(*windows.shape, -1)
        padded = x.new_empty(*windows.shape, x.shape[3])
        compiled.gather(self._flat, windows.ravel(), compiled.flat(padded))
        return padded

    def convolve(self, x: Tensor, halo: Halo, kernel: Depthwise) -> Tensor:
        """BlockSkip and a depthwise layer in one, with no copy between them."""
        self.store(x)
        assert self._flat is not None
        return kernel(x, self._flat, self._batch.windows(self._stride, halo))


class MeanCache:
    """Each tile's sum of a map, so that a pass pools the whole map without reading its cells."""

    def __init__(self, batch: Batch, *, stride: int, slots: int) -> None:
        self._batch, self._stride, self._slot_count = batch, stride, slots
        self._sums: Any = None

    def pool(self, x: Tensor) -> Tensor:
        """Store the batch's sums, and return the whole picture's mean."""
        batch, (count, side, _, channels) = self._batch, x.shape
        cover, counts = batch.pooling(self._stride)
        if compiled.suits(x) and channels >= compiled.LANES:
            if self._sums is None:
                self._sums = np.zeros(self._slot_count * channels, np.float32)
            mean = compiled.pool(compiled.flat(x), cover.ravel(), batch.slots, self._sums, counts)
            return torch.from_numpy(mean)
        if self._sums is None:
            self._sums = torch.zeros(self._slot_count, channels, device=x.device)
        covered = x * batch.tensor(cover).view(count, side, side, 1) if cover.size else x
        self._sums.index_copy_(0, batch.tensor(batch.slots), picture_sums(covered))
        pooled: Tensor = self._sums.T.mv(batch.tensor(counts).sign().float()) / max(1, counts.sum())
        return pooled
