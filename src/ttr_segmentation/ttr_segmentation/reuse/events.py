"""Telling an event, such as water that appears, from change that goes on, such as surf."""

import cv2
import numpy as np

from ttr_segmentation.decode import Scores
from ttr_segmentation.engine.addresses import Grid

_CONTEXT_PX = 64
"""Among features from before an event, the network often fails to see it."""
_TIMES_THE_USUAL, _MEMORY = 5.0, 0.9


class EventWatch:
    """An event is a tile that changes by all of tau in one frame, and far more than lately."""

    def __init__(self, grid: tuple[int, int], tile_px: int) -> None:
        self._unlike, self._usual = np.zeros((2, *grid), np.float32)
        self._reach = np.ones((2 * -(-_CONTEXT_PX // tile_px) + 1,) * 2, np.uint8)

    def reset(self) -> None:
        self._unlike[:] = self._usual[:] = 0

    def surroundings(self, similarity: Scores, tau: float) -> Grid | None:
        """The tiles of this frame's events and those around them, if there are any."""
        before, self._unlike = self._unlike, 1 - similarity
        jumps, usual = self._unlike - before, self._usual
        self._usual = np.maximum(_MEMORY * usual, jumps)
        if jumps.max() < 1 - tau:
            return None
        events = (jumps >= 1 - tau) & (jumps > _TIMES_THE_USUAL * cv2.dilate(usual, None))
        return cv2.dilate(events.view(np.uint8), self._reach).view(bool) if events.any() else None

    def computed(self, tiles: Grid) -> None:
        """Note that these tiles were recomputed, and so are like their results again."""
        self._unlike[tiles] = 0
