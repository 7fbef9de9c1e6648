"""The default reuse: caches on a canvas that follows the ground, and a gate that cannot freeze."""

import numpy as np
from numpy.typing import NDArray

from floodscout_core.classes import UNKNOWN
from floodscout_core.frame import Mask
from floodscout_core.geometry import inverse
from ttr_segmentation.decode import Decoder
from ttr_segmentation.engine.program import Program
from ttr_segmentation.engine.sparse import SparseEngine, break_even_tiles
from ttr_segmentation.reuse.canvas import RIM_PX, Canvas
from ttr_segmentation.reuse.motion import View
from ttr_segmentation.reuse.schedule import Schedule
from ttr_segmentation.reuse.strategy import Observation, Tiling, all_active, to_tensor
from ttr_segmentation.settings import SegmenterSettings

# A tile's features depend on its neighbours'. This is their wear for a whole tile of each kind.
_WEAR_BY_NEW_GROUND = 1.0
_WEAR_BY_NEW_CLASS = 2.0


class AutoReuse:
    def __init__(
        self, program: Program, decoder: Decoder, *, size: tuple[int, int], tile_px: int
    ) -> None:
        self._decoder = decoder
        self._canvas = Canvas(size, tile_px)
        rows, columns = self._canvas.grid
        self._engine = SparseEngine(program, rows=rows, columns=columns, tile_px=tile_px)
        self._most_tiles = break_even_tiles(program, size[0] * size[1], tile_px)
        self.reset()

    def reset(self) -> None:
        self._anchored = False
        self._schedule = Schedule(self._canvas.grid)

    def fill_caches(self) -> None:
        self._engine.catch_up()

    def segment(self, frame: Observation, settings: SegmenterSettings) -> tuple[Mask, Tiling]:
        canvas, schedule, view = self._canvas, self._schedule, frame.view or View(frame.image)
        if not self._anchored or frame.motion is None:
            return self._anchor(view)
        if (scroll := canvas.follow(frame.motion)) is None:
            return self._anchor(view)
        if any(scroll):
            self._engine.scroll(*scroll)
            schedule.scroll(*scroll)

        in_view, new_ground = canvas.survey(RIM_PX - 1)
        if len(gone := np.argwhere(schedule.held & ~in_view)):
            self._engine.forget(gone)
            canvas.erase(gone)
        schedule.held = in_view
        schedule.tick(frame.elapsed_s, settings)

        active = np.zeros_like(in_view)
        must_run = new_ground.any() or schedule.overdue(settings)
        if must_run or schedule.heeds_change(settings):
            changed = in_view & (canvas.compare(view) <= settings.tau)
            if must_run or changed.any():
                # Ground that is about to pass the rim would soon need a pass of its own.
                active = schedule.choose(changed, canvas.survey(RIM_PX / 2)[1], settings)
                if np.count_nonzero(active) > self._most_tiles:
                    return self._anchor(view)
                self._recompute(view, active)
        return canvas.mask(), Tiling(
            active=active,
            active_fraction=np.count_nonzero(active) / np.count_nonzero(in_view),
            oldest_frames=schedule.oldest_frames,
            to_working=inverse(canvas.from_picture),
        )

    def _anchor(self, view: View) -> tuple[Mask, Tiling]:
        logits = self._engine.run_dense(to_tensor(view.image[None]), self._canvas.origin)
        mask = self._decoder.picture(logits)
        self._schedule.restart(self._canvas.anchor(view, mask))
        self._anchored = True
        return mask, all_active(mask.shape, self._engine.tile_px)

    def _recompute(self, view: View, active: NDArray[np.bool_]) -> None:
        tiles = np.argwhere(active)
        pixels, inside = self._canvas.cut(view.image, tiles)
        self._engine.update(tiles, to_tensor(pixels), inside)
        ids = self._decoder.tiles(*self._engine.read(tiles))
        before = self._canvas.paste(tiles, ids, inside)
        new_ground = inside & (before == UNKNOWN)
        new_class = inside & (before != ids) & ~new_ground
        news = _WEAR_BY_NEW_GROUND * new_ground.mean((1, 2))
        self._schedule.computed(active, news + _WEAR_BY_NEW_CLASS * new_class.mean((1, 2)))
