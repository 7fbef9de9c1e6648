"""What a gimbal's angles are measured from, which its flags do not always tell.

MAVLink has a gimbal report its tilt from the horizon. A servo gimbal has no sensor, and ArduPilot
and PX4 report for it the angles that they ask of its servos, under the same flags. Those mirror
the airframe's lean. A gimbal holds its camera steady, so the true reading of its reports is the one
under which the camera's tilt stays still while the airframe's changes.
"""

import enum
import math
from typing import NamedTuple

from floodscout_core.geometry.attitude import Attitude

Vector = tuple[float, float, float]

_LEAST_STEP_DEG, _MOST_STEP_DEG = 1.0, 6.0
"""A change of lean counts from the first size on, and for no more than the second."""
_STEADY_SHARE = 0.35
"""Of the change of lean. A camera that turns by less is being held."""
_PROOF_DEG, _MOST_FOR_DEG, _MOST_AGAINST_DEG = 10.0, 90.0, 30.0
"""Of lean that the reports have mirrored, less lean that they have ignored."""
_LONGEST_STEP_S = 10.0
_AT_THE_STOP_DEG, _LOCKED_DEG, _NOTABLE_DEG = 1.0, 0.02, 3.0


class GimbalFrame(enum.Enum):
    HORIZON = "horizon"
    """As MAVLink defines it."""
    SERVO = "servo"
    """The angles of the pan, roll and tilt servos, packed as yaw, roll and pitch."""
    AIRFRAME = "airframe"
    """The camera's rotation from the airframe."""


class _Reading(NamedTuple):
    """Where down is for the airframe, and for the camera under each way to read a report."""

    time_s: float
    lean: Vector
    by_horizon: Vector
    by_servos: Vector
    by_airframe: Vector
    sums_deg: tuple[float, float]
    """The servos' tilt and roll plus the airframe's, which PX4 holds whatever the pan."""
    is_at_stop: bool


class GimbalFrameDetector:
    """Give it each of a gimbal's reports, with the airframe's attitude of the same moment.

    With `known`, nothing is detected.
    """

    def __init__(self, known: GimbalFrame | None = None) -> None:
        self.frame = known
        """None until the airframe has leant enough to tell."""
        self.doubt_deg: float | None = None
        """How far the last report may be out, while there are signs but no proof of a servo."""
        self._is_given = known is not None
        self._mirrored_deg = self._servo_lead_deg = 0.0
        self._has_roll_servo = True
        self._last: _Reading | None = None

    @property
    def is_from_airframe(self) -> bool:
        """Whether reports need `camera` to correct them."""
        return self.frame in (GimbalFrame.SERVO, GimbalFrame.AIRFRAME)

    @property
    def note(self) -> str:
        """What to tell the user of a correction. Empty if there is none."""
        if self._is_given or not self.is_from_airframe:
            return ""
        return "the gimbal reports angles from the airframe, as on servos, and they are corrected"

    @property
    def is_sure(self) -> bool:
        """Whether as much evidence is in as is ever kept."""
        return self._is_given or not -_MOST_AGAINST_DEG < self._mirrored_deg < _MOST_FOR_DEG

    def camera(self, report: Attitude, airframe: Attitude) -> Attitude:
        """The camera's attitude, from a report that is measured from the airframe."""
        if self.frame is GimbalFrame.AIRFRAME:
            return airframe.then(report)
        return airframe.then(_turned_by_servos(*self._servo_angles(report, airframe)))

    def observe(self, time_s: float, report: Attitude, airframe: Attitude) -> None:
        """Weigh one report. `frame` and `doubt_deg` may change."""
        pan, tilt, roll = self._servo_angles(report, airframe)
        lean_pitch, lean_roll = _lean_at(airframe, pan)
        if abs(tilt + 90) > _LOCKED_DEG and abs(lean_roll) > _NOTABLE_DEG:
            self._has_roll_servo = abs(roll) > _NOTABLE_DEG / 3
        if self._is_given:
            return
        _, own_pitch, own_roll = airframe.degrees()
        reading = _Reading(
            time_s=time_s,
            lean=airframe.down(),
            by_horizon=report.down(),
            by_servos=airframe.then(_turned_by_servos(pan, tilt, roll)).down(),
            by_airframe=airframe.then(report).down(),
            sums_deg=(tilt + own_pitch, roll + own_roll),
            # A servo that can tilt no further reports a steady angle, as a good gimbal does.
            is_at_stop=abs(tilt + 90) < _AT_THE_STOP_DEG and lean_pitch > _AT_THE_STOP_DEG,
        )
        last = self._last
        if not (last and 0 < time_s - last.time_s <= _LONGEST_STEP_S):
            self._last = reading
        elif (step_deg := _between_deg(last.lean, reading.lean)) >= _LEAST_STEP_DEG:
            self._last = reading
            if not (last.is_at_stop or reading.is_at_stop):
                self._weigh(last, reading, step_deg)
        self.doubt_deg = self._doubt_deg(reading)

    def _weigh(self, last: _Reading, reading: _Reading, step_deg: float) -> None:
        """If the camera moved under every reading, the pilot moved it, and that says nothing."""
        horizon, servos, airframe = (
            min(turn_deg / step_deg, 1.0)
            for turn_deg in (
                _between_deg(last.by_horizon, reading.by_horizon),
                min(
                    _between_deg(last.by_servos, reading.by_servos),
                    math.dist(last.sums_deg, reading.sums_deg),
                ),
                _between_deg(last.by_airframe, reading.by_airframe),
            )
        )
        if min(horizon, servos, airframe) > _STEADY_SHARE:
            return
        weight_deg = min(step_deg, _MOST_STEP_DEG)
        mirrored_deg = self._mirrored_deg + weight_deg * (horizon - min(servos, airframe))
        self._mirrored_deg = min(max(mirrored_deg, -_MOST_AGAINST_DEG), _MOST_FOR_DEG)
        lead_deg = self._servo_lead_deg + weight_deg * (airframe - servos)
        self._servo_lead_deg = min(max(lead_deg, -_MOST_AGAINST_DEG), _MOST_AGAINST_DEG)
        if self._mirrored_deg >= _PROOF_DEG or (self.is_from_airframe and self._mirrored_deg > 0):
            is_servo = self._servo_lead_deg > -_LEAST_STEP_DEG
            self.frame = GimbalFrame.SERVO if is_servo else GimbalFrame.AIRFRAME
        elif self._mirrored_deg <= -_PROOF_DEG:
            self.frame = GimbalFrame.HORIZON
        elif self.is_from_airframe:
            self.frame = None

    def _doubt_deg(self, reading: _Reading) -> float | None:
        """In steady cruise the only sign is that the servos would point exactly straight down."""
        is_nadir = _between_deg(reading.by_servos, (1, 0, 0)) < _AT_THE_STOP_DEG
        apart_deg = _between_deg(reading.by_horizon, reading.by_servos)
        has_signs = self._mirrored_deg > _LEAST_STEP_DEG or is_nadir
        return apart_deg if not self.frame and has_signs and apart_deg > _NOTABLE_DEG else None

    def _servo_angles(self, report: Attitude, airframe: Attitude) -> Vector:
        """Pan, tilt and roll in degrees. The tilt may pass straight down."""
        pan, tilt, roll = report.degrees()
        if abs(tilt + 90) <= _LOCKED_DEG:
            # The report holds only their sum. The roll is that which cancels the airframe's.
            pan = total = pan + roll
            roll = 0.0
            for _ in range(4 if self._has_roll_servo else 0):
                roll = -_lean_at(airframe, pan)[1]
                pan = total - roll
        elif abs(roll) > 90:
            pan, tilt, roll = pan + 180, -180 - tilt, roll - math.copysign(180, roll)
        return pan, tilt, roll


def _turned_by_servos(pan: float, tilt: float, roll: float) -> Attitude:
    """The roll servo carries the tilt servo, so it turns about the nose and not about the lens."""
    return Attitude.from_degrees(pan, 0, roll).then(Attitude.from_degrees(0, tilt))


def _lean_at(airframe: Attitude, pan_deg: float) -> tuple[float, float]:
    """The airframe's pitch and roll in the direction of the pan, as ArduPilot takes them."""
    _, pitch, roll = airframe.degrees()
    cosine, sine = math.cos(math.radians(pan_deg)), math.sin(math.radians(pan_deg))
    return pitch * cosine - roll * sine, roll * cosine + pitch * sine


def _between_deg(first: Vector, second: Vector) -> float:
    return math.degrees(2 * math.asin(min(math.dist(first, second) / 2, 1.0)))
