"""Which masks are picked, and which of those must reach the ground for it to be covered."""

import numpy as np
from numpy.typing import NDArray

from floodscout_core.geometry.homography import project
from floodscout_core.images.frame import size_of
from floodscout_core.masks.posed_mask import PosedMask
from floodscout_link.protocol.metadata import StreamMetadata

_LEAST_OVERLAP = 0.5
_COVERED_SHARE = 0.98
_LEAST_GAP_S, _LONGEST_GAP_S = 0.2, 10.0
_SAMPLES = (np.indices((40, 40)).reshape(2, -1).T + 0.5) / 40


class Coverage:
    """The newest pick is always needed. It is let go once its neighbours show all of its ground."""

    def __init__(self, interval_s: float) -> None:
        self._interval_s, self._due_s = interval_s, 0.0
        self._kept: PosedMask | None = None
        self._last: PosedMask | None = None
        self._kept_s = self._last_s = 0.0

    def wants(self, posed: PosedMask, now_s: float) -> bool:
        """One in each interval, and more when the ground passes quickly."""
        if now_s >= self._due_s or not self._last:
            return True
        is_tracked = posed.motion_to(self._last) is not None
        is_soon = now_s - self._last_s < _LEAST_GAP_S
        return is_tracked and not is_soon and _overlap(posed, self._last) < _LEAST_OVERLAP

    def pick(self, posed: PosedMask, now_s: float) -> bool:
        """Returns whether the pick before this one is now spare."""
        last, kept = self._last, self._kept
        is_spare = bool(
            last
            and kept
            and StreamMetadata.of(last) == StreamMetadata.of(kept)
            and now_s - self._kept_s <= _LONGEST_GAP_S
            and _overlap(posed, kept) >= _LEAST_OVERLAP
            and (_seen_by(last, kept) | _seen_by(last, posed)).mean() >= _COVERED_SHARE
        )
        if not is_spare:
            self._kept, self._kept_s = last, self._last_s
        self._last, self._last_s = posed, now_s
        is_on_time = 0 <= now_s - self._due_s < self._interval_s / 2
        self._due_s = (self._due_s if is_on_time else now_s) + self._interval_s
        return is_spare


def _seen_by(posed: PosedMask, other: PosedMask) -> NDArray[np.bool_]:
    """Which of a lattice of the mask's points the other shows. None does, for all we know."""
    motion, size = posed.motion_to(other), size_of(posed.mask)
    if motion is None:
        return np.zeros(len(_SAMPLES), bool)
    with np.errstate(all="ignore"):
        points = project(motion, _SAMPLES * size)
    return ((points >= 0) & (points <= size)).all(1)


def _overlap(one: PosedMask, other: PosedMask) -> float:
    """The smaller of the shares that each shows of the other."""
    return float(min(_seen_by(one, other).mean(), _seen_by(other, one).mean()))
