"""Attitudes, as unit quaternions that turn forward-right-down axes into north-east-down."""

import math
from typing import NamedTuple

from floodscout_core.errors import InputError

_STRAIGHT_DOWN = 1e-6


class Rotation(NamedTuple):
    w: float
    x: float
    y: float
    z: float

    @classmethod
    def checked(cls, w: float, x: float, y: float, z: float) -> "Rotation":
        """From a quaternion that came from outside."""
        norm = math.hypot(w, x, y, z)
        if not 0.9 < norm < 1.1:
            raise InputError("an attitude is not a finite unit quaternion: check its source")
        return cls(float(w) / norm, float(x) / norm, float(y) / norm, float(z) / norm)

    @classmethod
    def from_ros(cls, w: float, x: float, y: float, z: float) -> "Rotation":
        """From REP 103's convention, which turns forward-left-up axes into east-north-up."""
        half = math.sqrt(0.5)
        return cls(0, half, half, 0).then(cls.checked(w, x, y, z)).then(cls(0, 1, 0, 0))

    @classmethod
    def from_degrees(cls, yaw: float, pitch: float = 0.0, roll: float = 0.0) -> "Rotation":
        """Turned in that order: clockwise from north, nose up, and right side down."""
        if not all(map(math.isfinite, (yaw, pitch, roll))):
            raise InputError("an attitude has an angle that is not finite: check its source")
        (cy, sy), (cp, sp), (cr, sr) = (
            (math.cos(half), math.sin(half))
            for half in (math.radians(angle) / 2 for angle in (yaw, pitch, roll))
        )
        return cls(cy, 0, 0, sy).then(cls(cp, 0, sp, 0)).then(cls(cr, sr, 0, 0))

    def degrees(self) -> tuple[float, float, float]:
        """Yaw from 0 to 360, pitch and roll. Straight down or up, all the turn is in the yaw."""
        w, x, y, z = self
        # From half sums and differences, which stay exact where the usual formulas are 0 / 0.
        down, up = math.hypot(w - y, z + x), math.hypot(w + y, z - x)
        total, difference = math.atan2(z + x, w - y), math.atan2(z - x, w + y)
        if up < _STRAIGHT_DOWN:
            difference = total
        elif down < _STRAIGHT_DOWN:
            total = difference
        return (
            round(math.degrees(total + difference), 9) % 360,
            2 * math.degrees(math.atan2(up, down)) - 90,
            math.remainder(math.degrees(total - difference), 360),
        )

    def down(self) -> tuple[float, float, float]:
        """The unit vector that points down, in the turned axes. The yaw has no part in it."""
        w, x, y, z = self
        return 2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)

    def then(self, other: "Rotation") -> "Rotation":
        """This, and then `other` about the axes as this leaves them."""
        (a, b, c, d), (w, x, y, z) = self, other
        return Rotation(
            a * w - b * x - c * y - d * z,
            a * x + b * w + c * z - d * y,
            a * y - b * z + c * w + d * x,
            a * z + b * y - c * x + d * w,
        )

    def toward(self, other: "Rotation", share: float) -> "Rotation":
        """That share of the shortest turn to `other`."""
        w, x, y, z = Rotation(self.w, -self.x, -self.y, -self.z).then(other)
        if not (sine := math.hypot(x, y, z)):
            return self
        half = math.copysign(share * math.atan2(sine, abs(w)), w)
        scale = math.sin(half) / sine
        return self.then(Rotation(math.cos(half), scale * x, scale * y, scale * z))
