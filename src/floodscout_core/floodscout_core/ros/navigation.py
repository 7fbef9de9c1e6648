"""Positions and camera geometry from ROS messages."""

import math
from typing import Any

from sensor_msgs.msg import NavSatFix, NavSatStatus

from floodscout_core.camera import Camera
from floodscout_core.pose import Datum, Pose


def pose_from_fix(fix: Any, datum: Datum = Datum.ELLIPSOID) -> Pose | None:
    """None without a fix. Receivers that have none often report 0, 0."""
    if fix.status.status == NavSatStatus.STATUS_NO_FIX or not (fix.latitude or fix.longitude):
        return None
    east, north, up = fix.position_covariance[::4]
    is_known = fix.position_covariance_type != NavSatFix.COVARIANCE_TYPE_UNKNOWN
    return Pose(
        latitude_deg=fix.latitude,
        longitude_deg=fix.longitude,
        altitude_m=None if math.isnan(fix.altitude) else fix.altitude,
        datum=datum,
        horizontal_error_m=math.sqrt(max(east, north))
        if is_known and max(east, north) > 0
        else None,
        vertical_error_m=math.sqrt(up) if is_known and up > 0 else None,
    )


def camera_from_info(info: Any) -> Camera | None:
    """None for a camera that is not calibrated."""
    k = list(map(float, info.k))
    if not k[0]:
        return None
    return Camera(
        width=info.width,
        height=info.height,
        focal_px=(k[0], k[4]),
        centre_px=(k[2], k[5]),
        distortion_model=info.distortion_model,
        distortion=tuple(info.d),
    )
