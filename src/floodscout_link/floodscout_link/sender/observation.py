"""What a sender is given, and how two such views of the ground relate."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from floodscout_core.errors import InputError
from floodscout_core.geometry.homography import Homography, inverse, project
from floodscout_core.geometry.pose import Pose
from floodscout_core.images.frame import Mask, size_of
from floodscout_core.masks.checks import check_mask
from floodscout_link.protocol.mask_frame import MAX_TIME_MS
from floodscout_link.protocol.metadata import StreamMetadata

_SAMPLES = (np.indices((40, 40)).reshape(2, -1).T + 0.5) / 40


@dataclass(frozen=True, kw_only=True)
class Observation:
    mask: Mask
    time_s: float
    time_is_verified: bool = False
    metadata: StreamMetadata | None = None
    pose: Pose | None = None
    motion: Homography | None = None
    """From the pixels of the frame at the last reset to this mask's. None if it is not known."""
    reset_count: int = 0

    def __post_init__(self) -> None:
        check_mask(self.mask)
        if not (math.isfinite(self.time_s) and 0 <= 1000 * self.time_s <= MAX_TIME_MS):
            raise InputError(f"a mask's time is {self.time_s}: give seconds from 1970 onward")

    def motion_to(self, other: "Observation") -> Homography | None:
        if self.motion is None or other.motion is None or self.reset_count != other.reset_count:
            return None
        return other.motion @ inverse(self.motion) if self.mask.shape == other.mask.shape else None

    def seen_by(self, other: "Observation") -> NDArray[np.bool_]:
        """Which of a lattice of this view's points the other shows. None does, for all we know."""
        motion, size = self.motion_to(other), size_of(self.mask)
        if motion is None:
            return np.zeros(len(_SAMPLES), bool)
        with np.errstate(all="ignore"):
            points = project(motion, _SAMPLES * size)
        inside: NDArray[np.bool_] = ((points >= 0) & (points <= size)).all(1)
        return inside

    def overlap(self, other: "Observation") -> float:
        """The smaller of the shares that each shows of the other."""
        return float(min(self.seen_by(other).mean(), other.seen_by(self).mean()))
