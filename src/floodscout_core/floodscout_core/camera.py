"""A camera's geometry."""

import math
from dataclasses import dataclass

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
