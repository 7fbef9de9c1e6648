"""Places on WGS 84, as metres from one another."""

import math
from dataclasses import dataclass

from floodscout_core.errors import InputError
from link_sim.channel import Position

_RADIUS_M, _ECCENTRICITY_SQUARED = 6_378_137.0, 6.69437999014e-3


@dataclass(frozen=True)
class GeodeticPoint:
    latitude_deg: float
    longitude_deg: float
    altitude_m: float

    def __post_init__(self) -> None:
        is_on_earth = abs(self.latitude_deg) <= 90 and abs(self.longitude_deg) <= 180
        if not (is_on_earth and abs(self.altitude_m) <= 1e5):
            raise InputError("a position is not on Earth, or lacks an altitude: check its source")

    def seen_from(self, origin: "GeodeticPoint") -> Position:
        (out, up), (origin_out, origin_up) = self._in_meridian(), origin._in_meridian()
        turn = math.radians(self.longitude_deg - origin.longitude_deg)
        outward, upward = out * math.cos(turn) - origin_out, up - origin_up
        sin, cos = (f(math.radians(origin.latitude_deg)) for f in (math.sin, math.cos))
        return out * math.sin(turn), cos * upward - sin * outward, cos * outward + sin * upward

    def _in_meridian(self) -> tuple[float, float]:
        """Metres from the Earth's axis, and from the plane of the equator."""
        latitude = math.radians(self.latitude_deg)
        normal = _RADIUS_M / math.sqrt(1 - _ECCENTRICITY_SQUARED * math.sin(latitude) ** 2)
        return (
            (normal + self.altitude_m) * math.cos(latitude),
            (normal * (1 - _ECCENTRICITY_SQUARED) + self.altitude_m) * math.sin(latitude),
        )
