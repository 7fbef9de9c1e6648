"""Giving each mask the pose and the GPS time of its moment."""

import math
from collections import deque
from typing import Generic, TypeVar

from floodscout_core.geometry.pose import GAP_S, PoseSample, pose_timeline
from floodscout_core.geometry.timeline import Timeline

T = TypeVar("T")

_SPACING_S, _MOST_WAIT_S = 0.1, 1.5
_CLOCK_HOLDS_S = 10.0


class PoseSynchronizer(Generic[T]):
    """Holds masks back until a pose from after each has come, to blend with the one before."""

    def __init__(self) -> None:
        self._poses = pose_timeline()
        self._clock_errors = Timeline(_earlier, gap_s=GAP_S, hold_s=_CLOCK_HOLDS_S)
        self._waiting: deque[tuple[float, float, T]] = deque(maxlen=math.ceil(GAP_S / _SPACING_S))

    def add_pose(self, sample: PoseSample) -> None:
        """Its `time_s` must be on the clock of the masks' stamps."""
        self._poses.add(sample.time_s, sample.pose)
        if sample.utc_s:
            self._clock_errors.add(sample.time_s, sample.utc_s - sample.time_s)

    def add_mask(self, mask: T, time_s: float, *, now_s: float) -> None:
        """Of masks in quick succession, only the newest waits."""
        waiting = self._waiting
        if len(waiting) > 1 and abs(waiting[-1][0] - waiting[-2][0]) < _SPACING_S:
            waiting.pop()
        waiting.append((time_s, now_s, mask))

    def take(self, now_s: float) -> tuple[T, PoseSample] | None:
        """The newest mask that need wait no longer, with what is known of its moment."""
        for index in reversed(range(len(self._waiting))):
            time_s, since_s, mask = self._waiting[index]
            if abs(now_s - since_s) >= _MOST_WAIT_S or not self._poses.is_due(time_s, now_s=time_s):
                for _ in range(index + 1):
                    self._waiting.popleft()
                error_s = self._clock_errors.at(time_s)
                utc_s = None if error_s is None else time_s + error_s
                return mask, PoseSample(time_s=time_s, pose=self._poses.at(time_s), utc_s=utc_s)
        return None


def _earlier(first: float, second: float, share: float) -> float:
    """A clock is set in a step, and half a step would be no time at all."""
    return first
