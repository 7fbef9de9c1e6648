"""Which tiles each frame computes.

A tile's classes depend on features hundreds of pixels around it, so scattered tiles come out
nearly as stale as their neighbours. Most work therefore goes into one window, put where it is
worth most. Only what cannot wait for the window is computed apart from it.
"""

import math

import numpy as np

from floodscout_core import compiling
from ttr_segmentation.decode import Scores
from ttr_segmentation.engine.addresses import Grid
from ttr_segmentation.reuse.canvas import Survey
from ttr_segmentation.reuse.strategy import Observation, Tiling
from ttr_segmentation.settings import SegmenterSettings

MAX_WAIT_S = 0.11
"""A slow camera's frames are too far apart to wait for."""

_WINDOW_SHARE, _WHOLE_SHARE = 0.25, 0.85
_STRONG_CHANGE = 10.0
"""Dissimilarity of this many times tau's does not wait."""
_WINDOWS_TO_COVER = 1.5
"""They overlap, so going over the picture takes this many times its area."""

# A tile's worth is its doubt times its staleness. Sure tiles get some doubt: they are context.
_LEAST_DOUBT, _SHARED_DOUBT = 0.002, 0.3
_FRAMES_PER_RADIAN, _URGENCY_WORTH = 100.0, 0.3

# Any one of these calls for the window. They are for a tau of 0.99, and go with its angle.
_DOUBTFUL_CHANGE_RAD, _FLIPPED_SHARE, _TRAVEL_PX = 0.0125, 0.012, 6.0
P = dict(w=0.25, dc=1.0, fl=1.0, mv=1.0, gap=0)


class Schedule:
    def __init__(self, grid: tuple[int, int]) -> None:
        self._ages, self._ages_s, self._waits = np.zeros((3, *grid), np.float32)
        self.idle = 0
        self.flipped_share = 0.0
        """Of the last frame's fresh pixels, those that crossed the waterline."""

    def restart(self, settings: SegmenterSettings) -> Tiling:
        self._ages[:] = self._ages_s[:] = self._waits[:] = 0
        return Tiling(active=np.ones(self._ages.shape, bool), tau=settings.tau)

    def choose(
        self,
        survey: Survey,
        is_new: Grid,
        frame: Observation,
        settings: SegmenterSettings,
        *,
        speed_px: float,
    ) -> Tiling:
        """A tile's age counts both for its place in the picture and for the ground now under it."""
        tau, count, step_s = settings.tau, is_new.size, max(frame.elapsed_s, 1e-6)
        self._ages += 1
        self._ages_s += step_s
        ages = np.maximum(self._ages, survey.age_frames)
        seconds_left = settings.max_age_s - np.maximum(self._ages_s, survey.age_s)
        frames_left = np.minimum(settings.max_age_frames - ages, seconds_left / step_s - 1e-3)
        self._waits = (self._waits + 1) * (survey.similarity <= tau)
        most_wait = min(settings.max_wait_frames, MAX_WAIT_S // step_s)
        forced = is_new | (frames_left <= 0) | (survey.similarity <= 1 - _STRONG_CHANGE * (1 - tau))
        waited = (self._waits > most_wait) & ~forced

        area = P["w"] * count
        if frame.affordable_share is not None:
            room = max(0, int(frame.affordable_share * count) - np.count_nonzero(forced))
            if np.count_nonzero(waited) > room:
                tau = float(np.sort(survey.similarity[waited])[room])
                waited &= survey.similarity < tau
            area = room - np.count_nonzero(waited)
        active = forced | waited
        if area >= 1:
            notice = min(_WINDOWS_TO_COVER * count / area, settings.max_age_frames / 2)
            urgency = np.maximum(1 - frames_left / notice, 0)
            urgency += np.minimum(self._waits / (1 + most_wait), 1)
            window, need = self._window(survey, ages, urgency, area=area, speed_px=speed_px)
            self.idle += 1
            if self.idle > P["gap"] and (
                need >= math.sqrt((1 - settings.tau) / 0.01) or urgency.any()
            ):
                active[window] = True
                self.idle = 0
        if frame.affordable_share is None and np.count_nonzero(active) > _WHOLE_SHARE * count:
            active[:] = True
        for counter in (self._ages, self._ages_s, self._waits, ages):
            counter[active] = 0
        is_forced = np.count_nonzero(active) == np.count_nonzero(forced)
        return Tiling(active=active, tau=tau, oldest_frames=int(ages.max()), is_forced=is_forced)

    def _window(
        self, survey: Survey, ages: Scores, urgency: Scores, *, area: float, speed_px: float
    ) -> tuple[tuple[slice, slice], float]:
        """The best one of the picture's shape, and the need for it: 1 is enough."""
        (most_rows, most_columns), doubt = ages.shape, survey.doubt
        rows = min(math.ceil(most_rows * math.sqrt(area / ages.size)), most_rows, int(area))
        columns = min(int(area / rows), most_columns)
        angles = np.sqrt(1 - survey.similarity)
        worth = doubt + (_SHARED_DOUBT * float(doubt.mean()) + _LEAST_DOUBT)
        worth *= ages + _FRAMES_PER_RADIAN * angles
        top, left = _richest(worth / worth.max() + _URGENCY_WORTH * urgency, rows, columns)
        at = np.s_[top : top + rows, left : left + columns]
        angle = (doubt[at] * angles[at]).sum() / (doubt[at].sum() + _LEAST_DOUBT * rows * columns)
        travel_px = speed_px * float(ages[at].mean())
        needs = (
            angle / _DOUBTFUL_CHANGE_RAD / P["dc"],
            self.flipped_share / _FLIPPED_SHARE / P["fl"],
        )
        return at, max(*needs, travel_px / _TRAVEL_PX / P["mv"])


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
