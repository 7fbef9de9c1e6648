"""A pose in 29 bytes."""

import math
import struct

from floodscout_core.errors import InputError
from floodscout_core.geometry.pose import CameraAngles, Datum, Pose
from floodscout_link.protocol.wire import DroppedError, Reader

_LAYOUT = struct.Struct("<iiiiBHHhhhH")
_DATUMS = (Datum.ELLIPSOID, Datum.SEA_LEVEL, Datum.HOME)
_NO_HEIGHT, _NO_ANGLE, _NO_ERROR = -(1 << 31), -(1 << 15), (1 << 16) - 1


def pose_bytes(pose: Pose) -> bytes:
    """To 1e-7 degrees of position, centimetres, and hundredths of a degree of angle."""
    turns = [_NO_ANGLE] * 3
    if angles := pose.angles:
        degrees = angles.yaw_deg, angles.pitch_deg, angles.roll_deg
        turns = [round(100 * math.remainder(angle, 360)) for angle in degrees]
    return _LAYOUT.pack(
        round(pose.latitude_deg * 1e7),
        round(pose.longitude_deg * 1e7),
        *(
            _NO_HEIGHT if m is None else round(100 * m)
            for m in (pose.altitude_m, pose.above_home_m)
        ),
        _DATUMS.index(pose.datum),
        _error_code(pose.horizontal_error_m),
        _error_code(pose.vertical_error_m),
        *turns,
        _error_code(angles.error_deg if angles else None),
    )


def _error_code(error: float | None) -> int:
    """Rounded up. One too large to hold is sent as not known, and never as a smaller one."""
    return _NO_ERROR if error is None else math.ceil(min(100 * error - 1e-6, _NO_ERROR))


def read_pose(reader: Reader) -> Pose:
    """Raises DroppedError if it is cut short or out of range."""
    fields = _LAYOUT.unpack(reader.take(_LAYOUT.size))
    latitude, longitude, altitude, above_home, datum, across, up, yaw, pitch, roll, turn = fields
    try:
        angles = None
        if yaw != _NO_ANGLE:
            angles = CameraAngles(
                yaw_deg=yaw % 36000 / 100,
                pitch_deg=pitch / 100,
                roll_deg=roll / 100,
                error_deg=_hundredths(turn, _NO_ERROR),
            )
        return Pose(
            latitude_deg=latitude / 1e7,
            longitude_deg=longitude / 1e7,
            altitude_m=_hundredths(altitude, _NO_HEIGHT),
            datum=_DATUMS[datum],
            above_home_m=_hundredths(above_home, _NO_HEIGHT),
            horizontal_error_m=_hundredths(across, _NO_ERROR),
            vertical_error_m=_hundredths(up, _NO_ERROR),
            angles=angles,
        )
    except (IndexError, InputError) as error:
        raise DroppedError from error


def _hundredths(code: int, absent: int) -> float | None:
    return None if code == absent else code / 100
