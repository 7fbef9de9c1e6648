"""Where the drone is, in the simulator's metres."""

from dataclasses import replace

from floodscout_core.geometry.pose import Datum, Pose
from link_sim.channel import Position
from link_sim.geodesy import GeodeticPoint


class LocalFrame:
    """Without an origin, it takes the first position, or home's level below it if that is known."""

    def __init__(self, origin: GeodeticPoint | None, *, altitude_m: float) -> None:
        """`altitude_m` stands in for a pose that has no height at all."""
        self._origin, self._altitude_m = origin, altitude_m
        self._base_m = origin.altitude_m if origin else None

    def position(self, pose: Pose) -> Position:
        if pose.datum == Datum.HOME and pose.altitude_m is not None:
            pose = replace(pose, altitude_m=None, above_home_m=pose.altitude_m)
        if self._base_m is None and pose.altitude_m is not None:
            self._base_m = pose.altitude_m - (pose.above_home_m or 0.0)
        if pose.altitude_m is not None and self._base_m is not None:
            up_m = pose.altitude_m - self._base_m
        else:
            up_m = self._altitude_m if pose.above_home_m is None else pose.above_home_m
        self._origin = origin = self._origin or GeodeticPoint(
            pose.latitude_deg, pose.longitude_deg, 0.0
        )
        place = GeodeticPoint(pose.latitude_deg, pose.longitude_deg, origin.altitude_m + up_m)
        return place.seen_from(origin)
