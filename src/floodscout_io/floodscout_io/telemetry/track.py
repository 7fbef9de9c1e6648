"""A recorded flight's poses, and their table."""

import csv
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import TextIO

from floodscout_core.geometry.pose import PoseSample


@dataclass(frozen=True, kw_only=True)
class TrackPoint(PoseSample):
    extras: dict[str, str | float] = field(default_factory=dict)
    """What else the file says of that moment, by column."""


@dataclass
class Track:
    """Times are seconds of the video, or from the first position report."""

    points: list[PoseSample] = field(default_factory=list)
    """Those without a fix too, since nothing may be interpolated across them."""
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What was corrected. Unlike a problem, it leaves nothing out."""

    @property
    def fixes(self) -> int:
        """How many of its points have a pose."""
        return sum(bool(point.pose) for point in self.points)

    def write_csv(self, file: TextIO) -> None:
        """A row for each fix. Columns that are empty throughout are left out."""
        filled: dict[str, bool] = {}
        for row in map(_row, self.points):
            for name, cell in row.items():
                filled[name] = filled.get(name, False) or cell != ""
        columns = [name for name, is_filled in filled.items() if is_filled]
        table = csv.DictWriter(file, columns, extrasaction="ignore", lineterminator="\n")
        table.writeheader()
        table.writerows(filter(None, map(_row, self.points)))


def _row(point: PoseSample) -> dict[str, str | float]:
    if not (pose := point.pose):
        return {}
    angles, utc = pose.angles, point.utc_s and datetime.fromtimestamp(point.utc_s, timezone.utc)
    return {
        "time_s": _cell(point.time_s, 3),
        "latitude": _cell(pose.latitude_deg, 7),
        "longitude": _cell(pose.longitude_deg, 7),
        "altitude_m": _cell(pose.altitude_m, 3),
        "altitude_datum": "" if pose.altitude_m is None else pose.datum.value,
        "above_home_m": _cell(pose.above_home_m, 3),
        "horizontal_error_m": _cell(pose.horizontal_error_m, 2),
        "vertical_error_m": _cell(pose.vertical_error_m, 2),
        "camera_yaw_deg": _cell(angles.yaw_deg if angles else None, 2),
        "camera_pitch_deg": _cell(angles.pitch_deg if angles else None, 2),
        "camera_roll_deg": _cell(angles.roll_deg if angles else None, 2),
        "utc": utc.isoformat(timespec="milliseconds").replace("+00:00", "Z") if utc else "",
        **(point.extras if isinstance(point, TrackPoint) else {}),
    }


def _cell(number: float | None, decimals: int) -> str:
    return "" if number is None else f"{round(number, decimals) + 0.0:.{decimals}f}"
