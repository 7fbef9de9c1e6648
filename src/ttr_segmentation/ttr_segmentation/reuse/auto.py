"""The default reuse: results follow the ground, and each frame recomputes the neediest tiles.

Tiles are fixed in the picture and cut from it unresampled, so a fresh one sees what a dense pass
would. The features around it are cached, and move with the picture's centre.
"""

import math

import numpy as np

from floodscout_core.geometry.homography import project
from floodscout_core.images.frame import Mask
from ttr_segmentation.decode import Decoder
from ttr_segmentation.engine.addresses import Grid
from ttr_segmentation.engine.program import Program
from ttr_segmentation.reuse.canvas import Canvas
from ttr_segmentation.reuse.schedule import Schedule, pace_of
from ttr_segmentation.reuse.strategy import NoReuse, TilePass, Tiling, WorkingFrame
from ttr_segmentation.settings import SegmenterSettings

_SCROLL_PX = 6.0


class AutoReuse:
    def __init__(
        self, program: Program, decoder: Decoder, *, size: tuple[int, int], tile_px: int
    ) -> None:
        self._pass = TilePass(program, decoder, size=size, tile_px=tile_px)
        self._dense, self._canvas = NoReuse(program, decoder), Canvas(size, tile_px)
        self._schedule = Schedule(self._pass.engine.grid, tile_px, pace_of(program))
        self._centre = (np.array([size]) - 1) / 2
        self._unscrolled_px = np.zeros(2)
        self.reset()

    def reset(self) -> None:
        self._is_held, self._losses = False, 0

    def segment(self, frame: WorkingFrame, settings: SegmenterSettings) -> tuple[Mask, Tiling]:
        assert frame.view
        canvas, thumbnail = self._canvas, frame.view.thumbnail
        self._losses = self._losses + 1 if frame.motion is None else 0
        if self._losses > 1:  # the next frame will likely be lost too, so caches would be wasted
            self._is_held = False
            return self._dense.segment(frame, settings)
        if frame.motion is None or not self._is_held:
            canvas.clear()
            mask = np.empty(frame.image.shape[:2], np.uint8)
            tiling = self._schedule.restart(settings)
        else:
            canvas.follow(frame.motion, frame.elapsed_s)
            step_px = (project(frame.motion, self._centre) - self._centre)[0, ::-1]
            self._unscrolled_px += step_px
            mask, is_new = canvas.mask()
            tiling = self._schedule.choose(
                canvas.status(thumbnail),
                self._scroll(is_new),
                frame,
                settings,
                speed_px=math.hypot(*step_px),
            )
        if count := np.count_nonzero(tiling.active):
            self._schedule.flipped_share = self._pass.compute(
                frame.image, tiling.active, mask, settings
            )
            canvas.paste(tiling.active, mask, self._pass.leads, thumbnail)
            # Fresh features need no moving, so slow drift never adds up to a scroll.
            self._unscrolled_px *= 1 - count / tiling.active.size
        self._is_held = True
        return mask, tiling

    def _scroll(self, is_new: Grid) -> Grid:
        """Adds the tiles that it spoils at one edge. It waits a little for those to be new."""
        steps = [0.0, 0.0]
        for axis, px in enumerate(self._unscrolled_px.tolist()):
            if abs(px) > _SCROLL_PX:
                edge = (is_new.T if axis else is_new)[0 if px > 0 else -1]
                if abs(px) > 2 * _SCROLL_PX or 2 * np.count_nonzero(edge) > len(edge):
                    steps[axis], self._unscrolled_px[axis] = px, 0
        return is_new | self._pass.engine.scroll(*steps) if any(steps) else is_new
