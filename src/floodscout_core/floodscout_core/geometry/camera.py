"""A camera's geometry."""

import math
from dataclasses import dataclass, replace

from floodscout_core.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Camera:
    """A pinhole with distortion, as in sensor_msgs/CameraInfo, for pictures of this size."""

    width: int
    height: int
    focal_px: tuple[float, float]
    centre_px: tuple[float, float]
    distortion_model: str = "plumb_bob"
    distortion: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        is_finite = all(map(math.isfinite, (*self.focal_px, *self.centre_px, *self.distortion)))
        if not is_finite or min(self.width, self.height, *self.focal_px) <= 0:
            raise InputError(
                "a camera needs a size and focal lengths above zero, and finite numbers: "
                "calibrate it again"
            )

    @classmethod
    def centred(cls, width: int, height: int, focal_px: float) -> "Camera":
        """With square pixels and no distortion, and its axis through the picture's middle."""
        centre_px = (width - 1) / 2, (height - 1) / 2
        return cls(width=width, height=height, focal_px=(focal_px, focal_px), centre_px=centre_px)

    def resized(self, width: int, height: int) -> "Camera":
        """The same lens for the picture scaled to that size, with pixel centres kept in place."""
        if (width, height) == (self.width, self.height):
            return self
        x, y = width / self.width, height / self.height
        (fx, fy), (cx, cy) = self.focal_px, self.centre_px
        centre_px = (cx + 0.5) * x - 0.5, (cy + 0.5) * y - 0.5
        return replace(
            self, width=width, height=height, focal_px=(fx * x, fy * y), centre_px=centre_px
        )
