"""Where a camera was, and where it looked."""

import enum
import math
from dataclasses import dataclass

from floodscout_core.errors import InputError

MAX_ALTITUDE_M = 100_000.0


class Datum(str, enum.Enum):
    """What an altitude is above. They differ by tens of metres."""

    ELLIPSOID = "ellipsoid"
    SEA_LEVEL = "sea-level"
    HOME = "home"


@dataclass(frozen=True, kw_only=True)
class CameraAngles:
    """Turned in this order from looking north with the picture upright."""

    yaw_deg: float
    """Clockwise from true north."""
    pitch_deg: float
    """Up from the horizon: -90 looks straight down."""
    roll_deg: float
    """Clockwise about the line of sight."""
    error_deg: float | None = None

    def __post_init__(self) -> None:
        for name in ("yaw_deg", "pitch_deg", "roll_deg"):
            _check(name, getattr(self, name), -360, 360)
        _check("error_deg", self.error_deg, 0, math.inf)


@dataclass(frozen=True, kw_only=True)
class Pose:
    """On WGS 84. Errors are standard deviations. None is not known."""

    latitude_deg: float
    longitude_deg: float
    altitude_m: float | None
    datum: Datum
    above_home_m: float | None = None
    horizontal_error_m: float | None = None
    vertical_error_m: float | None = None
    angles: CameraAngles | None = None

    def __post_init__(self) -> None:
        _check("latitude_deg", self.latitude_deg, -90, 90)
        _check("longitude_deg", self.longitude_deg, -180, 180)
        for name in ("altitude_m", "above_home_m"):
            _check(name, getattr(self, name), -MAX_ALTITUDE_M, MAX_ALTITUDE_M)
        for name in ("horizontal_error_m", "vertical_error_m"):
            _check(name, getattr(self, name), 0, math.inf)


def _check(name: str, value: float | None, least: float, most: float) -> None:
    if value is not None and not least <= value <= most:
        raise InputError(f"a pose's {name} is {value}: it must be from {least:g} to {most:g}")
