"""The one form in which a mask goes from the extractor to the map."""

from dataclasses import dataclass, field, fields, replace

import numpy as np

from floodscout_core.geometry.camera import Camera
from floodscout_core.geometry.homography import Homography, inverse, rescaled
from floodscout_core.geometry.pose import Pose
from floodscout_core.images.frame import Mask, size_of
from floodscout_core.masks.checks import check_mask
from floodscout_core.masks.task_mask import TaskMask


@dataclass(frozen=True, kw_only=True)
class PosedMask(TaskMask):
    """A mask and its classes, with when, from where and through which camera it was taken."""

    mask: Mask = field(default_factory=lambda: np.empty((0, 0), np.uint8))
    """Empty for a frame that has not been segmented."""
    time_s: float
    """As its source stamped it: since 1970, or on a recording's own clock."""
    time_is_verified: bool = False
    """Whether that clock was set from GPS."""
    pose: Pose | None = None
    camera: Camera | None = None
    """At the frame's size. The mask covers the same view, and may have fewer pixels."""
    motion: Homography | None = None
    """From the pixels of the mask at the last reset to this one's. It does not cross the link."""
    reset_count: int = 0
    unvalidated: bool = False
    """The frame was mono or thermal, on which no model was scored."""
    fault: str = ""
    """Why it must be neither sent nor mapped, if its source knows."""

    def with_mask(self, made: TaskMask, frame_size: tuple[int, int] | None = None) -> "PosedMask":
        """The same frame with this mask, its classes and its task. InputError refuses a bad mask.

        Give the frame's width and height if `motion` is in its pixels, and not yet in the mask's.
        """
        check_mask(made.mask)
        motion, (width, height) = self.motion, size_of(made.mask)
        if motion is not None and frame_size:
            motion = rescaled(motion, width / frame_size[0], height / frame_size[1])
        parts = {each.name: getattr(made, each.name) for each in fields(TaskMask)}
        return replace(self, **parts, motion=motion)

    def motion_to(self, other: "PosedMask") -> Homography | None:
        """From this mask's pixels to the other's, if both were tracked since the same reset."""
        if self.motion is None or other.motion is None or self.reset_count != other.reset_count:
            return None
        return other.motion @ inverse(self.motion) if self.mask.shape == other.mask.shape else None
