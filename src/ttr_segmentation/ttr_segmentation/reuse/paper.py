"""Temporal Token Reuse as published: Algorithm 1 gates tiles that are fixed in the image."""

import numpy as np

from floodscout_core.images.frame import Mask
from ttr_segmentation.decode import Decoder
from ttr_segmentation.engine.program import Program
from ttr_segmentation.reuse.gate import PaperGate
from ttr_segmentation.reuse.strategy import TilePass, Tiling, WorkingFrame
from ttr_segmentation.settings import SegmenterSettings


class PaperReuse:
    def __init__(
        self, program: Program, decoder: Decoder, *, size: tuple[int, int], tile_px: int
    ) -> None:
        self._pass, self._gate = TilePass(program, decoder, size=size, tile_px=tile_px), PaperGate()
        rows, columns = self._pass.engine.grid
        self._ids = np.zeros(size[::-1], np.uint8)
        self._pixels = np.zeros((rows * tile_px, columns * tile_px, 3), np.uint8)
        self._patches = self._pixels.reshape(rows, tile_px, columns, tile_px, 3).swapaxes(1, 2)
        self._ages = np.zeros((rows, columns), int)

    def reset(self) -> None:
        self._gate = PaperGate()

    def segment(self, frame: WorkingFrame, settings: SegmenterSettings) -> tuple[Mask, Tiling]:
        self._pixels[: len(self._ids), : self._ids.shape[1]] = frame.image
        active = self._gate.active(self._patches.reshape(self._ages.size, -1), settings.tau)
        active = active.reshape(self._ages.shape)
        if active.any():
            self._pass.compute(frame.image, active, self._ids, settings)
        self._ages = np.where(active, 0, self._ages + 1)
        return self._ids, Tiling(
            active=active, tau=settings.tau, oldest_frames=int(self._ages.max())
        )
