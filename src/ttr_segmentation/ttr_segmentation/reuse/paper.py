"""Temporal Token Reuse as published: Algorithm 1 gates tiles that are fixed in the image."""

import numpy as np

from floodscout_core.frame import Mask
from ttr_segmentation.decode import Decoder
from ttr_segmentation.engine.addresses import grid_shape
from ttr_segmentation.engine.program import Program
from ttr_segmentation.engine.sparse import SparseEngine
from ttr_segmentation.reuse.gate import PaperGate
from ttr_segmentation.reuse.strategy import Observation, Tiling, tiled, to_tensor
from ttr_segmentation.settings import SegmenterSettings


class PaperReuse:
    def __init__(
        self, program: Program, decoder: Decoder, *, size: tuple[int, int], tile_px: int
    ) -> None:
        rows, columns = grid_shape(size[::-1], tile_px)
        self._engine = SparseEngine(program, rows=rows, columns=columns, tile_px=tile_px)
        self._decoder, self._gate = decoder, PaperGate()
        self._picture = np.s_[: size[1], : size[0]]
        self._ids = np.zeros((rows * tile_px, columns * tile_px), np.uint8)
        self._pixels = np.zeros((*self._ids.shape, 3), np.uint8)
        self._inside = np.zeros(self._ids.shape, bool)
        self._inside[self._picture] = True
        self._ages = np.zeros((rows, columns), int)

    def reset(self) -> None:
        self._gate = PaperGate()

    def fill_caches(self) -> None:
        self._engine.catch_up()

    def segment(self, frame: Observation, settings: SegmenterSettings) -> tuple[Mask, Tiling]:
        side = self._engine.tile_px
        self._pixels[self._picture] = frame.image
        patches = tiled(self._pixels, side)
        active = self._gate.active(patches.reshape(self._ages.size, -1), settings.tau)
        active = active.reshape(self._ages.shape)
        if active.all():
            logits = self._engine.run_dense(to_tensor(frame.image[None]))
            self._ids[self._picture] = self._decoder.picture(logits)
        elif active.any():
            tiles = np.argwhere(active)
            inside = tiled(self._inside, side)[active]
            self._engine.update(tiles, to_tensor(patches[active]), inside)
            tiled(self._ids, side)[active] = self._decoder.tiles(*self._engine.read(tiles))
        self._ages = np.where(active, 0, self._ages + 1)
        return self._ids[self._picture], Tiling(
            active=active, active_fraction=active.mean(), oldest_frames=int(self._ages.max())
        )
