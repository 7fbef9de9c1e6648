"""The two kinds of cache: of a feature map, and of its sum over each tile."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ttr_segmentation.engine.addresses import AddressBook, Tiles
from ttr_segmentation.engine.layers import Halo, picture_sums


class Batch:
    """The tiles being computed, with the index tensors that their layers share."""

    def __init__(self, book: AddressBook, device: torch.device) -> None:
        self._book, self._device = book, device

    def begin(self, tiles: Tiles, inside: NDArray[np.bool_]) -> None:
        self._tiles, self._covers = tiles, self._book.enter(tiles, inside)
        self.slots = torch.from_numpy(self._book.slots[tiles[:, 0], tiles[:, 1]]).to(self._device)
        self._windows: dict[tuple[int, Halo], tuple[Tensor, tuple[int, ...]]] = {}
        self._pooling: dict[int, tuple[Tensor | None, Tensor]] = {}

    def windows(self, stride: int, halo: Halo) -> tuple[Tensor, tuple[int, ...]]:
        """The addresses of the tiles with their halos in one row, and the shape to give them."""
        if (stride, halo) not in self._windows:
            addresses = self._book.windows(self._tiles, stride, halo)
            flat = torch.from_numpy(addresses.ravel()).to(self._device)
            self._windows[stride, halo] = flat, (*addresses.shape, -1)
        return self._windows[stride, halo]

    def pooling(self, stride: int) -> tuple[Tensor | None, Tensor]:
        """The cells that are picture, or None if all are, and each slot's weight in the mean."""
        if stride not in self._pooling:
            cover, counts = self._covers.get(stride), self._book.cell_counts(stride)
            weights = (counts > 0).astype(np.float32) / max(1, int(counts.sum()))
            self._pooling[stride] = (
                None if cover is None else torch.from_numpy(cover[..., None]).to(self._device),
                torch.from_numpy(weights).to(self._device),
            )
        return self._pooling[stride]


class FeatureCache:
    """One layer's feature map, as the table of rows that `AddressBook` describes."""

    def __init__(self, batch: Batch, *, stride: int, cells: int) -> None:
        self._batch, self._stride, self._cells = batch, stride, cells
        self.rows = torch.empty(0)
        self._runs: dict[int, Tensor] = {}

    def store(self, x: Tensor) -> None:
        """Assemble: the batch's tiles replace their own part of the map."""
        self._write(x, self._batch.slots, run=x.shape[1] * x.shape[2])

    def adopt(self, whole: Tensor, addresses: NDArray[np.int32], *, tile_side: int) -> None:
        """Take a dense pass's map (1, H, W, C), whose cells have `addresses` (H, W)."""
        run = math.gcd(tile_side, whole.shape[2])
        starts = torch.from_numpy(addresses[:, ::run].ravel() // run)
        self._write(whole, starts.to(whole.device, torch.int64), run=run)

    def _write(self, x: Tensor, places: Tensor, *, run: int) -> None:
        """Copy in runs of `run` cells. `places` count in runs too."""
        if not self.rows.numel():
            self.rows = x.new_empty(self._cells + 2, x.shape[3])
            self.rows[-2], self.rows[-1] = 0, -torch.inf
        if (target := self._runs.get(run)) is None:
            target = self.rows[:-2].view(-1, run * x.shape[3])
            # index_copy_ moves one element at a time, so wide ones are several times faster.
            target = self._runs[run] = (
                target if target.shape[1] % 8 else target.view(torch.complex128)
            )
        target.index_copy_(0, places, x.view(places.shape[0], -1).view(target.dtype))

    def pad(self, x: Tensor, halo: Halo) -> Tensor:
        """BlockSkip: the batch's tiles, each with a halo from its neighbours."""
        self.store(x)
        addresses, shape = self._batch.windows(self._stride, halo)
        return self.rows.index_select(0, addresses).view(shape)


class MeanCache:
    """Each tile's sum of a map, so that a pass pools the whole map without reading its cells."""

    def __init__(self, batch: Batch, *, stride: int, slots: int) -> None:
        self._batch, self._stride, self._slot_count = batch, stride, slots
        self._sums = torch.empty(0)

    def store(self, x: Tensor) -> None:
        if not self._sums.numel():
            self._sums = torch.zeros(self._slot_count, x.shape[3], device=x.device)
        cover, _ = self._batch.pooling(self._stride)
        sums = picture_sums(x if cover is None else x * cover.to(x.dtype))
        self._sums.index_copy_(0, self._batch.slots, sums)

    def pool(self, x: Tensor) -> Tensor:
        self.store(x)
        return self._sums.T.mv(self._batch.pooling(self._stride)[1])
