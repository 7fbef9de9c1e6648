"""Which tiles each frame computes.

A tile's classes depend on features hundreds of pixels around it, so scattered tiles come out
nearly as stale as their neighbours. Most work therefore goes into one window, put where it is
worth most. Only what cannot wait for the window is computed apart from it.
"""

import math
from typing import NamedTuple

import numpy as np

from floodscout_core.runtime import compiling
from ttr_segmentation.decode import Scores
from ttr_segmentation.engine.addresses import Grid
from ttr_segmentation.engine.program import Program
from ttr_segmentation.reuse.canvas import TileStatus
from ttr_segmentation.reuse.events import EventWatch
from ttr_segmentation.reuse.strategy import Tiling, WorkingFrame
from ttr_segmentation.settings import SegmenterSettings

MAX_WAIT_S = 0.11
"""A slow camera's frames are too far apart to wait for."""

_WHOLE_SHARE = 0.85
_LARGE_PRODUCTS_PER_PX = 20_000  # MobileNetV3 has 6,000, and EfficientNet-B4 31,000
_STRONG_CHANGE = 10.0
"""Dissimilarity of this many times tau's does not wait."""
_WINDOWS_TO_COVER = 1.5
"""They overlap, so going over the picture takes this many times its area."""

# A tile's worth is its doubt times its staleness. Sure tiles get some doubt: they are context.
_SHARED_DOUBT = 0.3
_FRAMES_PER_RADIAN, _URGENCY_WORTH = 100.0, 0.3

# Any one of these calls for the window. They are for a tau of 0.99, and go with its angle.
_DOUBTFUL_CHANGE_RAD, _FLIPPED_SHARE, _TRAVEL_PX = 0.011, 0.014, 6.0
# The window grows while the need for it stays above this, and otherwise shrinks.
_STEADY_NEED, _STRETCH_GAIN, _LEAST_STRETCH, _MOST_STRETCH = 2.0, 0.1, 0.6, 1.2


class Pace(NamedTuple):
    window_share: float
    rest_frames: int
    """After each window."""
    least_doubt: float
    """Of a tile far from water. It keeps small windows from staying on the waterline alone."""


def pace_of(program: Program) -> Pace:
    """A large network reads tens of megabytes of weights in each pass, so it makes fewer.

    It goes by the network's shape and not by a clock, so that a replay gives the same masks.
    """
    is_large = program.products_per_px > _LARGE_PRODUCTS_PER_PX
    return Pace(0.42, 2, 0.002) if is_large else Pace(0.25, 0, 0.02)


class Schedule:
    def __init__(self, grid: tuple[int, int], tile_px: int, pace: Pace) -> None:
        self._pace, self._events = pace, EventWatch(grid, tile_px)
        self._ages, self._ages_s, self._waits = np.zeros((3, *grid), np.float32)
        self._rested_frames, self._stretch = 0, 1.0
        self.flipped_share = 0.0
        """Of the last pass's pixels, those that crossed the waterline."""

    def restart(self, settings: SegmenterSettings) -> Tiling:
        """Forget all ages, and return a pass over every tile."""
        self._ages[:] = self._ages_s[:] = self._waits[:] = 0
        self._rested_frames, self._stretch = 0, 1.0
        self._events.reset()
        return Tiling(active=np.ones(self._ages.shape, bool), tau=settings.tau)

    def choose(
        self,
        status: TileStatus,
        is_new: Grid,
        frame: WorkingFrame,
        settings: SegmenterSettings,
        *,
        speed_px: float,
    ) -> Tiling:
        """A tile's age counts both for its place in the picture and for the ground now under it."""
        tau, count, step_s = settings.tau, is_new.size, max(frame.elapsed_s, 1e-6)
        self._ages += 1
        self._ages_s += step_s
        self._rested_frames += 1
        ages = np.maximum(self._ages, status.age_frames)
        seconds_left = settings.max_age_s - np.maximum(self._ages_s, status.age_s)
        frames_left = np.minimum(settings.max_age_frames - ages, seconds_left / step_s - 1e-3)
        self._waits = (self._waits + 1) * (status.similarity <= tau)
        most_wait = min(settings.max_wait_frames, MAX_WAIT_S // step_s)

        is_strong = status.similarity <= 1 - _STRONG_CHANGE * (1 - tau)
        forced = is_new | (frames_left <= 0) | is_strong
        if (events := self._events.surroundings(status.similarity, tau)) is not None:
            forced |= events
        waited = (self._waits > most_wait) & ~forced
        if frame.affordable_share is None:
            area = max(1, self._pace.window_share * self._stretch * count)
            is_resting = self._rested_frames <= min(self._pace.rest_frames, MAX_WAIT_S // step_s)
            if is_resting or events is not None:
                area = 0
        else:
            room = max(0, int(frame.affordable_share * count) - np.count_nonzero(forced))
            if np.count_nonzero(waited) > room:
                tau = float(np.sort(status.similarity[waited])[room])
                waited &= status.similarity < tau
            area = room - np.count_nonzero(waited)

        active = forced | waited
        if area:
            frames = _WINDOWS_TO_COVER * count / area * (1 + self._pace.rest_frames)
            urgency = np.maximum(1 - frames_left / min(frames, settings.max_age_frames / 3), 0)
            urgency += np.minimum(self._waits / (1 + most_wait), 1)
            window, need = self._window(status, ages, urgency, area=area, speed_px=speed_px)
            need /= math.sqrt(max(1 - settings.tau, 1e-9) / 0.01)
            stretch = self._stretch * (need / _STEADY_NEED) ** _STRETCH_GAIN
            self._stretch = min(max(stretch, _LEAST_STRETCH), _MOST_STRETCH)
            if need < 1 and urgency.any():
                window = _richest_window(urgency + ages / settings.max_age_frames, area)
            if need >= 1 or urgency.any():
                active[window], self._rested_frames = True, 0
        if frame.affordable_share is None and np.count_nonzero(active) > _WHOLE_SHARE * count:
            active[:] = True
        for counter in (self._ages, self._ages_s, self._waits, ages):
            counter[active] = 0
        self._events.computed(active)
        is_forced = np.count_nonzero(active) == np.count_nonzero(forced)
        return Tiling(active=active, tau=tau, oldest_frames=int(ages.max()), is_forced=is_forced)

    def _window(
        self, status: TileStatus, ages: Scores, urgency: Scores, *, area: float, speed_px: float
    ) -> tuple[tuple[slice, slice], float]:
        """The best one, and the need for it: 1 is enough."""
        doubt, least_doubt = status.doubt, self._pace.least_doubt
        angles = np.sqrt(1 - status.similarity)
        worth = doubt + (_SHARED_DOUBT * float(doubt.mean()) + least_doubt)
        worth *= ages + _FRAMES_PER_RADIAN * angles
        at = _richest_window(worth / worth.max() + _URGENCY_WORTH * urgency, area)
        angle = (doubt[at] * angles[at]).sum() / (doubt[at].sum() + least_doubt * area)
        travel_px = speed_px * float(ages[at].mean())
        needs = angle / _DOUBTFUL_CHANGE_RAD, self.flipped_share / _FLIPPED_SHARE
        return at, max(*needs, travel_px / _TRAVEL_PX)


def _richest_window(worth: Scores, area: float) -> tuple[slice, slice]:
    """Of about the picture's shape, and of at most that many tiles."""
    rows = min(math.ceil(len(worth) * math.sqrt(area / worth.size)), len(worth), int(area))
    columns = min(int(area / rows), worth.shape[1])
    top, left = _richest(worth, rows, columns)
    return np.s_[top : top + rows, left : left + columns]


@compiling.kernel
def _richest(worth: Scores, rows: int, columns: int) -> tuple[int, int]:
    """The top left of the window with the greatest sum."""
    sums = np.zeros((len(worth) + 1, worth.shape[1] + 1))
    best, most = (0, 0), -1.0
    for y in range(1, len(sums)):
        for x in range(1, sums.shape[1]):
            sums[y, x] = worth[y - 1, x - 1] + sums[y - 1, x] + sums[y, x - 1] - sums[y - 1, x - 1]
            top, left = y - rows, x - columns
            if top >= 0 and left >= 0:
                inside = sums[y, x] - sums[top, x] - sums[y, left] + sums[top, left]
                if inside > most:
                    best, most = (top, left), inside
    return best
