"""When tiles are computed.

A pass over a few tiles costs a good part of a dense one, most of it fixed, so work is gathered
into few passes. New ground and the age limit start one at once, as does the first change after a
calm. Change that goes on, such as surf, waits for up to `max_wait_frames`.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from ttr_segmentation.engine.sparse import batch_size
from ttr_segmentation.reuse.canvas import shifted
from ttr_segmentation.settings import SegmenterSettings

MAX_WAIT_S = 0.11
"""A slow camera's frames are too far apart to wait for."""

_CALM_FRAMES = 10
_STAGGER_GROUPS = 4
_NEIGHBOURS = np.array([[0.5, 1, 0.5], [1, 0.5, 1], [0.5, 1, 0.5]])
_LEAST_BATCH = 4
_WHOLE = 1 - 1e-9


class Schedule:
    """Each tile has a life, which time uses up, and wear, which news around it adds to."""

    def __init__(self, grid: tuple[int, int]) -> None:
        self.held = np.zeros(grid, bool)
        self._ages = np.zeros(grid, int)
        self._life_spent = np.zeros(grid)
        self._wear = np.zeros(grid)
        self._idle_frames, self._idle_s = 0, 0.0
        self._calm_frames = _CALM_FRAMES

    @property
    def oldest_frames(self) -> int:
        return int(self._ages[self.held].max())

    def restart(self, held: NDArray[np.bool_]) -> None:
        """After a dense pass. Head starts keep all tiles from falling due in the same frame."""
        self.held, count = held, np.count_nonzero(held)
        self._ages[:] = self._life_spent[:] = self._wear[:] = 0
        self._wear[held] = np.arange(count) * _STAGGER_GROUPS // count / _STAGGER_GROUPS
        self._idle_frames, self._idle_s = 0, 0.0

    def scroll(self, rows: int, columns: int) -> None:
        self.held = shifted(self.held, rows, columns, False)
        self._ages = shifted(self._ages, rows, columns, 0)
        self._life_spent = shifted(self._life_spent, rows, columns, 0)
        self._wear = shifted(self._wear, rows, columns, 0)

    def tick(self, elapsed_s: float, settings: SegmenterSettings) -> None:
        life = max(1 / settings.max_age_frames, elapsed_s / settings.max_age_s)
        self._ages += 1
        self._life_spent += life
        self._wear += life
        self._idle_frames += 1
        self._idle_s += elapsed_s
        self._calm_frames += 1

    def _has_waited(self, settings: SegmenterSettings) -> bool:
        return self._idle_frames > settings.max_wait_frames or self._idle_s > MAX_WAIT_S

    def overdue(self, settings: SegmenterSettings) -> bool:
        """Whether time alone calls for a pass."""
        clock = self._wear if self._has_waited(settings) else self._life_spent
        expired = (clock >= _WHOLE) | (self._ages >= settings.max_age_frames)
        return bool(expired[self.held].any())

    def heeds_change(self, settings: SegmenterSettings) -> bool:
        return settings.tau == 1 or self._calm_frames > _CALM_FRAMES or self._has_waited(settings)

    def choose(
        self, changed: NDArray[np.bool_], new_ground: NDArray[np.bool_], settings: SegmenterSettings
    ) -> NDArray[np.bool_]:
        """The tiles of a pass: all that are due, and the most worn in the batch's spare places."""
        self._idle_frames, self._idle_s = 0, 0.0
        if changed.any():
            self._calm_frames = 0
        worn = (self._wear >= _WHOLE) | (self._ages >= settings.max_age_frames)
        due = self.held & (changed | new_ground | worn)
        count = np.count_nonzero(due)
        spare = np.flatnonzero(self.held & ~due)
        spare = spare[np.argsort(-self._wear.flat[spare], kind="stable")]
        due.flat[spare[: batch_size(max(count, _LEAST_BATCH)) - count]] = True
        return due

    def computed(self, active: NDArray[np.bool_], news: NDArray[np.float64]) -> None:
        """`news` has a value for each active tile: the wear that it puts on the tiles around."""
        self._ages[active] = self._life_spent[active] = self._wear[active] = 0
        spread = np.zeros_like(self._wear)
        spread[active] = news
        self._wear += cv2.filter2D(spread, -1, _NEIGHBOURS, borderType=cv2.BORDER_CONSTANT)
