"""Algorithm 2 of Temporal Token Reuse: the forward pass over active tiles alone.

Every layer that reads beyond a tile has a cache of its input. Active tiles overwrite their part
of it (Assemble), and are read back with a halo (BlockSkip), which so comes fresh from active
neighbours and from the cache for the others. Where the paper is silent: squeeze-and-excitation
pools over the whole cached map, and whatever lies outside the picture reads as padding.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from floodscout_core.errors import InputError
from ttr_segmentation.engine.addresses import AddressBook, Tiles, grid_shape
from ttr_segmentation.engine.caches import Batch, FeatureCache, MeanCache
from ttr_segmentation.engine.depthwise import Depthwise
from ttr_segmentation.engine.layers import Convolution, GlobalMean, Halo, Windowed
from ttr_segmentation.engine.program import Program, Step, Value

BATCH_SIZES = (2, 4, 6, 8, 12, 16, 20, 24, 32)
"""Kernels are compiled for each shape that they meet, so batches are padded to a few sizes."""
OUTPUT_HALO = Halo(before=1, after=1)

# These give 38% for MobileNetV3 and 78% for ResNet-50, as fitted on two x86 cores. Tiles must also
# be cut out and decoded, and a dense pass leaves every tile fresh.
_TILE_EFFICIENCY, _STEP_OVERHEAD_PRODUCTS, _LEAST_BREAK_EVEN_SHARE = 0.8, 4.8e6, 0.3


def batch_size(tile_count: int) -> int:
    """How many tiles can be computed for the price of `tile_count`."""
    step = 1 << max(0, int(tile_count).bit_length() - 3)
    return next((n for n in BATCH_SIZES if n >= tile_count), -(-tile_count // step) * step)


def break_even_tiles(program: Program, pixels: int, tile_px: int) -> float:
    """The count of tiles above which a dense pass over `pixels` is cheaper.

    It comes from the network's shape and not from a clock, so that a replay gives the same masks.
    """
    products = pixels * sum(
        step.layer.weight.numel() / step.output.stride**2
        for step in program.steps
        if isinstance(step.layer, Convolution) and step.output.stride
    )
    share = _TILE_EFFICIENCY - _STEP_OVERHEAD_PRODUCTS * len(program.steps) / products
    return max(share, _LEAST_BREAK_EVEN_SHARE) * pixels / tile_px**2


class SparseEngine:
    """Feature caches over a grid of tiles, which starts with no picture on it."""

    def __init__(self, program: Program, *, rows: int, columns: int, tile_px: int) -> None:
        self.program, self.tile_px = program, tile_px
        for value in (step.output for step in program.steps):
            if value.stride & (value.stride - 1) or (value.stride and tile_px % value.stride):
                raise InputError(
                    f"layer {value.name!r} has stride {value.stride}: "
                    f"it must be a power of two that divides tile_px, {tile_px}"
                )
        halos = [(program.output, OUTPUT_HALO)] + [
            (step.inputs[0], step.layer.halo)
            for step in program.steps
            if isinstance(step.layer, Windowed) and step.layer.halo
        ]
        cached = {value for value, _ in halos}
        pooled = {step.inputs[0] for step in program.steps if isinstance(step.layer, GlobalMean)}
        self._book = book = AddressBook(
            rows,
            columns,
            tile_px=tile_px,
            strides={value.stride for value in cached | pooled},
            margin=max(max(halo.before, halo.after) for _, halo in halos),
        )
        self._batch = batch = Batch(book, program.device)
        self._features = {
            value: FeatureCache(batch, stride=value.stride, cells=book.padding_row(value.stride))
            for value in cached
        }
        self._means = {v: MeanCache(batch, stride=v.stride, slots=rows * columns) for v in pooled}
        self._tile_layers = list(map(self._for_tiles, program.steps))
        # Put off until the caches are needed, so that dense passes in a row copy nothing.
        self._pending: list[Callable[[], None]] = []

    def _for_tiles(self, step: Step) -> Callable[..., Tensor]:
        layer, value = step.layer, step.inputs[0]
        if isinstance(layer, Windowed) and (halo := layer.halo):
            cache, cells = self._features[value], self.tile_px // step.output.stride
            if isinstance(layer, Convolution) and Depthwise.suits(layer, cells=cells):
                return partial(cache.convolve, halo=halo, kernel=Depthwise(layer))
            return lambda x: layer.slide(cache.pad(x, halo), 0)
        return self._means[value].pool if isinstance(layer, GlobalMean) else layer

    def run_dense(self, image: Tensor, origin: tuple[int, int] = (0, 0)) -> Tensor:
        """Replace all with a picture (1, H, W, C) whose top left is that of the tile `origin`."""
        self._pending.clear()
        kept = self.program.trace(image, keep=self._features.keys() | self._means.keys())
        self._pending.append(partial(self._adopt, kept, origin))
        return kept[self.program.output]

    @torch.inference_mode()
    def update(self, tiles: Tiles, pixels: Tensor, inside: NDArray[np.bool_]) -> None:
        """Compute `tiles` from their pixels (N, tile, tile, C), of which `inside` are picture."""
        if not pixels.shape[:3] == inside.shape == (len(tiles), self.tile_px, self.tile_px):
            raise ValueError(f"each tile needs {self.tile_px} by {self.tile_px} pixels")
        self.catch_up()
        if (size := batch_size(len(tiles))) > len(tiles):
            repeated = np.arange(size) % len(tiles)
            tiles, pixels, inside = tiles[repeated], pixels[repeated.tolist()], inside[repeated]
        self._batch.begin(tiles, inside)
        output = self.program.output
        values = self.program.trace(pixels, keep=(output,), layers=self._tile_layers)
        self._features[output].store(values[output])

    @torch.inference_mode()
    def read(self, tiles: Tiles) -> tuple[Tensor, NDArray[np.bool_]]:
        """The output of `tiles` with one cell around each, and which of those cells are picture."""
        self.catch_up()
        output = self.program.output
        addresses = self._book.windows(tiles, output.stride, OUTPUT_HALO)
        rows = torch.from_numpy(addresses.ravel()).to(self.program.device)
        values = self._features[output].rows.index_select(0, rows).view(*addresses.shape, -1)
        return values, addresses != self._book.padding_row(output.stride)

    def forget(self, tiles: Tiles) -> None:
        """These tiles have left the picture."""
        self._pending.append(partial(self._book.forget, tiles))

    def scroll(self, rows: int, columns: int) -> None:
        """Move every tile down and right. What crosses the grid's edge is forgotten."""
        self._pending.append(partial(self._book.scroll, rows, columns))

    @torch.inference_mode()
    def catch_up(self) -> None:
        """Bring the caches up to date. `update` and `read` do so themselves."""
        while self._pending:
            self._pending.pop(0)()

    def _adopt(self, kept: dict[Value, Tensor], origin: tuple[int, int]) -> None:
        """Fill the caches from a dense pass."""
        output = self.program.output
        height, width = (side * output.stride for side in kept[output].shape[1:3])
        grid = grid_shape((height, width), self.tile_px)
        inside = cut_into_tiles(torch.ones(1, height, width, 1, dtype=torch.bool), self.tile_px)
        self._book.forget(np.argwhere(self._book.slots >= 0))
        self._batch.begin(np.argwhere(np.ones(grid)) + origin, inside[..., 0].numpy())
        for value, features in self._features.items():
            addresses = self._book.region(origin, kept[value].shape[1:3], value.stride)
            features.adopt(kept[value], addresses, tile_side=self.tile_px // value.stride)
        for value, means in self._means.items():
            means.pool(cut_into_tiles(kept[value], self.tile_px // value.stride))


def cut_into_tiles(whole: Tensor, side: int) -> Tensor:
    """(1, H, W, C) to (N, side, side, C) in reading order, padded with zeros to whole tiles."""
    cells = whole[0]
    height, width, channels = cells.shape
    if height % side or width % side:
        cells = functional.pad(cells, (0, 0, 0, -width % side, 0, -height % side))
    tiled = cells.unflatten(1, (-1, side)).unflatten(0, (-1, side)).transpose(1, 2)
    return tiled.reshape(-1, side, side, channels).contiguous()


def warm_up(program: Program, tile_px: int, *, most_tiles: float = math.inf) -> None:
    """Run each of the usual batch sizes that can occur once. Each one's kernels take memory."""
    most = batch_size(int(min(most_tiles, BATCH_SIZES[-1])))
    engine = SparseEngine(program, rows=1, columns=most, tile_px=tile_px)
    tiles, inside = np.argwhere(np.ones((1, most))), np.ones((most, tile_px, tile_px), bool)
    pixels = torch.zeros(most, tile_px, tile_px, 3)
    for count in (size for size in BATCH_SIZES if size <= most):
        engine.update(tiles[:count], pixels[:count], inside[:count])
