"""SciPy's rotations in an autopilot's conventions."""

import functools
import math
from dataclasses import dataclass
from typing import Any

from floodscout_core.errors import InputError

_STRAIGHT_DOWN_RAD = 1.4e-6


@functools.cache
def _rotations() -> Any:
    """Every node imports poses, and most never turn one, so SciPy is loaded on first use."""
    from scipy.spatial.transform import Rotation

    return Rotation


@dataclass(frozen=True)
class Attitude:
    """A rotation that turns forward-right-down axes into north-east-down."""

    rotation: Any
    """A `scipy.spatial.transform.Rotation`."""

    @classmethod
    def from_quaternion(cls, w: float, x: float, y: float, z: float) -> "Attitude":
        """Raises InputError unless it is near to unit length."""
        if not 0.9 < math.hypot(w, x, y, z) < 1.1:
            raise InputError("an attitude is not a finite unit quaternion: check its source")
        return cls(_rotations().from_quat([float(x), float(y), float(z), float(w)]))

    @classmethod
    def from_ros(cls, w: float, x: float, y: float, z: float) -> "Attitude":
        """From REP 103's convention, which turns forward-left-up axes into east-north-up."""
        half = math.sqrt(0.5)
        return cls.from_quaternion(half * (w + z), half * (x + y), half * (x - y), half * (w - z))

    @classmethod
    def from_degrees(cls, yaw: float, pitch: float = 0.0, roll: float = 0.0) -> "Attitude":
        """Turned in that order: clockwise from north, nose up, and right side down."""
        if not all(map(math.isfinite, (yaw, pitch, roll))):
            raise InputError("an attitude has an angle that is not finite: check its source")
        return cls(_rotations().from_euler("ZYX", [yaw, pitch, roll], degrees=True))

    def degrees(self) -> tuple[float, float, float]:
        """Yaw from 0 to 360, pitch and roll. Straight down or up, all the turn is in the yaw."""
        nose, right, _ = self.rotation.as_matrix().T.tolist()
        if math.hypot(nose[0], nose[1]) < _STRAIGHT_DOWN_RAD:  # usual here, and SciPy would warn
            yaw = math.degrees(math.atan2(-right[0], right[1]))
            pitch, roll = math.copysign(90, -nose[2]), 0.0
        else:
            yaw, pitch, roll = self.rotation.as_euler("ZYX", degrees=True).tolist()
        return round(yaw, 9) % 360, pitch, roll

    def down(self) -> tuple[float, float, float]:
        """The unit vector that points down, in the turned axes. The yaw has no part in it."""
        return tuple(self.rotation.as_matrix()[2].tolist())

    def then(self, other: "Attitude") -> "Attitude":
        """This, and then `other` about the axes as this leaves them."""
        return Attitude(self.rotation * other.rotation)

    def toward(self, other: "Attitude", share: float) -> "Attitude":
        """That share of the shortest turn to `other`."""
        turn = (self.rotation.inv() * other.rotation).as_rotvec()
        return Attitude(self.rotation * _rotations().from_rotvec(share * turn))
