"""Where a DJI photo was taken from, and through what lens, by its XMP and EXIF tags."""

import math
import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from PIL.ExifTags import GPS, IFD, Base

from floodscout_core.errors import InputError
from floodscout_core.geometry.camera import Camera
from floodscout_core.geometry.lens import Lens
from floodscout_core.geometry.pose import CameraAngles, Datum, Pose, is_a_place
from floodscout_core.images.pictures import open_picture
from floodscout_core.runtime.clock import local_seconds

_TAG = re.compile(r"""drone-dji:(\w+)(?:\s*=\s*["']([^"']*)["']|>([^<]+)</)""")
_RTK_FIXED, _RTK_ANGLE_ERROR_DEG = 50, 0.65
_FILM_DIAGONAL_MM, _WIDEST_SENSOR = math.hypot(36, 24), 1.55


@dataclass(frozen=True, kw_only=True)
class DjiPhoto:
    pose: Pose
    """It has an altitude only with an RTK fix, since the others can be 100 m out."""
    camera: Camera
    local_s: float | None
    """When it was taken, on Clock.LOCAL."""


def read_dji_photo(path: Path, lens: Lens) -> DjiPhoto:
    """A `lens` that is known overrules the tags."""
    with open_picture(path, name=str(path)) as picture:
        xmp, size, exif = picture.info.get("xmp", b""), picture.size, picture.getexif()
        tags = {m[1]: (m[2] or m[3] or "") for m in _TAG.finditer(xmp.decode(errors="replace"))}
        gps, details = exif.get_ifd(IFD.GPSInfo), exif.get_ifd(IFD.Exif)
    try:
        if exif.get(Base.Orientation, 1) > 1:
            raise InputError("it was turned since it was taken: use the camera's own file")
        pose = _pose(tags, gps)
        camera = lens.camera(*size) or _camera(tags, details, size)
        return DjiPhoto(pose=pose, camera=camera, local_s=_local_s(details))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (TypeError, ValueError, ArithmeticError) as error:
        raise InputError(f"{path} has damaged tags ({error}): use the camera's own file") from error


def focal_from_film(film_mm: float, size: tuple[int, int]) -> float:
    """In pixels. A 16:9 picture is cut from the sensor, and its tags still speak of all of that."""
    short, long = sorted(size)
    diagonal = math.hypot(long, short if long < _WIDEST_SENSOR * short else long * 3 / 4)
    return film_mm * diagonal / _FILM_DIAGONAL_MM


def _local_s(details: dict[int, object]) -> float | None:
    try:
        text = str(details.get(Base.DateTimeOriginal)).strip("\0 ")
        return local_seconds(datetime.strptime(text, "%Y:%m:%d %H:%M:%S"))
    except ValueError:
        return None


def _number(tags: dict[str, str], *names: str) -> float | None:
    return next((float(tags[name]) for name in names if tags.get(name, "").strip()), None)


def _pose(tags: dict[str, str], gps: dict[int, object]) -> Pose:
    latitude = _number(tags, "GpsLatitude", "Latitude")
    longitude = _number(tags, "GpsLongitude", "GpsLongtitude", "Longitude")
    if latitude is None or longitude is None:
        latitude = _degrees(gps.get(GPS.GPSLatitude), gps.get(GPS.GPSLatitudeRef) == "S")
        longitude = _degrees(gps.get(GPS.GPSLongitude), gps.get(GPS.GPSLongitudeRef) == "W")
    if not is_a_place(latitude, longitude) or tags.get("GpsStatus") == "Invalid":
        raise InputError("it has no position: use the camera's own file, taken with a GPS fix")
    yaw, pitch, roll = (_number(tags, f"Gimbal{name}Degree") for name in ("Yaw", "Pitch", "Roll"))
    if yaw is None or pitch is None or not (yaw or pitch):  # some models write 0 for all of them
        raise InputError("it has no gimbal angles: use the own file of a DJI camera that has them")
    is_fixed = _number(tags, "RtkFlag") == _RTK_FIXED
    return Pose(
        latitude_deg=latitude,
        longitude_deg=longitude,
        altitude_m=_number(tags, "AbsoluteAltitude") if is_fixed else None,
        datum=Datum.ELLIPSOID,
        above_home_m=_number(tags, "RelativeAltitude"),
        horizontal_error_m=_number(tags, "RtkStdLat") if is_fixed else None,
        vertical_error_m=_number(tags, "RtkStdHgt") if is_fixed else None,
        angles=CameraAngles(
            yaw_deg=yaw,
            pitch_deg=pitch,
            roll_deg=roll or 0.0,
            error_deg=_RTK_ANGLE_ERROR_DEG if is_fixed else None,
        ),
    )


def _degrees(parts: object, is_negative: bool) -> float:
    degrees, minutes, seconds = map(float, parts) if isinstance(parts, tuple) else (0, 0, 0)
    return (degrees + minutes / 60 + seconds / 3600) * (-1 if is_negative else 1)


def _camera(tags: dict[str, str], details: dict[int, float], size: tuple[int, int]) -> Camera:
    """Calibrations are in the sensor's pixels, whatever the photo has been scaled to since."""
    zoom = float(details.get(Base.DigitalZoomRatio, 0))
    zoom = zoom if zoom > 1 else 1.0
    x, y = (_number(tags, f"CalibratedOpticalCenter{axis}") or 0 for axis in "XY")
    sensor = 2 * x or details.get(Base.ExifImageWidth) or size[0]
    scale, middle = size[0] / sensor, [(side - 1) / 2 for side in size]
    focal, distortion = [0.0, 0.0], list[float]()
    if y and y * scale < 0.99 * size[1] / 2:
        raise InputError("it was cropped since it was taken: use the camera's own file")
    if tags.get("DewarpData") and _number(tags, "DewarpFlag") != 1:
        fx, fy, right, down, *distortion = map(float, tags["DewarpData"].split(";")[-1].split(","))
        if len(distortion) != 5:
            raise ValueError("DewarpData does not have nine numbers")
        focal = [fx * scale, fy * scale]
        middle = [middle[0] + right * scale * zoom, middle[1] + down * scale * zoom]
    elif calibrated := _number(tags, "CalibratedFocalLength"):
        focal = [calibrated * scale] * 2
    elif film_mm := details.get(Base.FocalLengthIn35mmFilm):
        focal = [focal_from_film(film_mm, size)] * 2
    else:
        raise InputError("it has no focal length: give --fov-deg or --calibration")
    return Camera(
        width=size[0],
        height=size[1],
        focal_px=(focal[0] * zoom, focal[1] * zoom),
        centre_px=(middle[0], middle[1]),
        distortion=tuple(distortion),
    )
