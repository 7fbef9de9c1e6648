"""Gimbals that report angles from the airframe, under flags that say horizon."""

import csv
import io
import itertools
import math

import numpy as np
import pytest

import autopilots
from autopilots import matrix, matrix_of, wxyz
from floodscout import InputError, TrackSettings, read_track
from floodscout.cli import main
from floodscout_core.geometry.attitude import Attitude
from floodscout_core.geometry.pose import Datum, Pose
from floodscout_core.runtime.health import Level
from floodscout_io.autopilots.autopilots import Autopilots
from floodscout_io.autopilots.mavlink import Mavlink
from floodscout_io.autopilots.navigator import Navigator
from floodscout_io.autopilots.settings import AutopilotSettings
from floodscout_io.telemetry.tlog import _messages

HERE = Pose(latitude_deg=47, longitude_deg=8, altitude_m=50, datum=Datum.HOME)


def airframe_deg(t):
    """It leans into cruise, and then weaves, brakes and turns."""
    return 40 + 9 * t, -12 + 14 * math.cos(0.6 * t), 14 * math.sin(0.9 * t) * (t > 6)


def by_servos(t, pan, tilt, *, has_roll=True, least_tilt=-135):
    """ArduPilot's report for a servo mount, and where its camera then really looks."""
    _, pitch, roll = airframe_deg(t)
    cosine, sine = math.cos(math.radians(pan)), math.sin(math.radians(pan))
    tilt = max(tilt - (pitch * cosine - roll * sine), least_tilt)
    roll = -(roll * cosine + pitch * sine) * has_roll
    joints = matrix(pan, 0, 0) @ matrix(0, 0, roll) @ matrix(0, tilt, 0)
    return matrix(pan, tilt, roll), matrix(*airframe_deg(t)) @ joints


def by_encoders(t, tilt):
    camera = matrix(airframe_deg(t)[0], tilt, 0)
    return matrix(*airframe_deg(t)).T @ camera, camera


def by_horizon(t, tilt, roll=0.0):
    return matrix(0, tilt, roll), matrix(airframe_deg(t)[0], tilt, roll)


def quaternion(rows):
    return np.float32(wxyz(rows)).tolist()


def fly(gimbal, *, flags=12, late_s=0.0, **settings):
    """The errors in degrees over 30 s, with the attitude at 20 Hz and the gimbal at 5."""
    navigator, errors = Navigator(AutopilotSettings(**settings), with_turns=False), {}
    for step in range(600):
        t = step / 20
        navigator.attitude(t, Attitude.from_degrees(*airframe_deg(t)))
        if step % 4 == 1:
            try:
                navigator.gimbal(t + late_s, quaternion(gimbal(t)[0]), flags=flags, failures=0)
            except InputError:
                assert flags == 30
            navigator.position(t, HERE)
        for sample in navigator.samples():
            if angles := sample.pose.angles:
                between = matrix_of(angles).T @ gimbal(sample.time_s)[1]
                errors[sample.time_s] = math.degrees(math.acos(min((between.trace() - 1) / 2, 1)))
    return navigator.gimbal_frame.frame, errors


SERVO_GIMBALS = {
    "straight down": lambda t: by_servos(t, 0, -90),
    "at its stop": lambda t: by_servos(t, 0, -90, least_tilt=-90),
    "oblique and panned": lambda t: by_servos(t, 70, -45),
    "without a roll servo": lambda t: by_servos(t, 0, -90, has_roll=False, least_tilt=-90),
    "tilted by the pilot": lambda t: by_servos(t, 0, -40 - 8 * min(max(t - 12, 0), 6)),
}


@pytest.mark.parametrize("flags", [12, 28, 30, 44])
@pytest.mark.parametrize("gimbal", SERVO_GIMBALS.values(), ids=SERVO_GIMBALS)
def test_a_servo_gimbal_is_corrected_once_the_airframe_has_leant(gimbal, flags):
    frame, errors = fly(gimbal, flags=flags)
    later = [error for t, error in errors.items() if t > 4]
    assert frame.value == "servo" and len(later) > 120 and max(later) < 1


def test_a_gimbal_that_reports_its_rotation_from_the_airframe_is_corrected():
    frame, errors = fly(lambda t: by_encoders(t, -80))
    assert frame.value == "airframe" and max(e for t, e in errors.items() if t > 8) < 0.1


def test_a_report_that_comes_late_is_still_told():
    frame, errors = fly(SERVO_GIMBALS["oblique and panned"], late_s=0.08)
    assert frame.value == "servo" and max(e for t, e in errors.items() if t > 5) < 2


def test_the_setting_corrects_from_the_first_report():
    _, errors = fly(SERVO_GIMBALS["straight down"], gimbal_frame="servo")
    assert len(errors) > 145 and max(errors.values()) < 0.1


GOOD_GIMBALS = {
    "straight down": lambda t: by_horizon(t, -90),
    "oblique": lambda t: by_horizon(t, -70),
    "noisy": lambda t: by_horizon(t, -89.8 + 0.2 * math.sin(917 * t), 0.2 * math.sin(733 * t)),
    "swept by the pilot": lambda t: by_horizon(t, -55 + 30 * math.sin(0.37 * t - 2)),
    "following the lean": lambda t: by_horizon(t, airframe_deg(t)[1] - 45, airframe_deg(t)[2]),
}


@pytest.mark.parametrize("gimbal", GOOD_GIMBALS.values(), ids=GOOD_GIMBALS)
def test_a_good_gimbal_is_left_alone(gimbal):
    _, errors = fly(gimbal)
    assert len(errors) > 145 and max(errors.values()) < 0.1


def test_a_pilot_who_once_tilts_against_the_lean_does_not_fool_it_for_long():
    frame, errors = fly(lambda t: by_horizon(t, -80 - airframe_deg(min(t, 3))[1]))
    assert frame.value == "horizon" and max(e for t, e in errors.items() if t > 10) < 0.1


def test_started_in_steady_cruise_the_angles_carry_their_doubt():
    hub = Autopilots(AutopilotSettings(source="mavlink"))
    navigator = hub.adapters[0].navigator
    for t in (0.0, 0.5, 1.0):
        navigator.position(t, HERE)
        navigator.attitude(t, Attitude.from_degrees(90, -22))
        navigator.gimbal(t, wxyz(matrix(0, -68, 0)), flags=44, failures=0)
    errors = [sample.pose.angles.error_deg for sample in hub.samples(1.0)]
    assert errors == pytest.approx([22] * 3) and hub.health(1.0).level == Level.WARN


@pytest.mark.parametrize("stack", ["px4", "mavros"])
def test_a_bag_is_corrected_from_its_start(stack, tmp_path, monkeypatch):
    def told(t, has_fix):
        *own, (topic, kind, fields) = getattr(autopilots, stack)(t + 4)
        q = quaternion(by_servos(t + 4, 0, -90)[0])
        q = dict(zip("wxyz", q, strict=True)) if stack == "mavros" else q
        return [*own, (topic, kind, fields | {"q": q})]

    monkeypatch.setattr(autopilots, "airframe_deg", airframe_deg)
    monkeypatch.setattr(autopilots, "LOCAL_S", autopilots.LOCAL_S + 4)
    messages = autopilots.recorded(told, [step / 5 for step in range(30)])
    track = read_track(autopilots.write_bag(tmp_path / "flight", messages))
    assert [p.pose.angles.pitch_deg for p in track.points] == pytest.approx([-90] * 30, abs=0.1)
    assert "corrected" in track.notes[0] and not track.problems


def in_cruise(points):
    """How far from straight down the camera is, where the drone makes over 5 m/s."""
    off_deg = []
    for last, point in itertools.pairwise(points):
        north = point.pose.latitude_deg - last.pose.latitude_deg
        east = point.pose.longitude_deg - last.pose.longitude_deg
        moved_m = 111e3 * math.hypot(north, east * math.cos(math.radians(last.pose.latitude_deg)))
        if moved_m > 5 * (point.time_s - last.time_s):
            off_deg.append(90 + point.pose.angles.pitch_deg if point.pose.angles else 90)
    assert len(off_deg) > 50
    return np.array(off_deg)


@pytest.mark.parametrize("name", ["servo_gimbal", "with_masks"])
def test_ardupilots_servo_gimbal_points_straight_down_in_cruise(name, shared_data, capsys):
    path = shared_data / "telemetry" / f"arducopter_sitl_{name}.tlog"
    as_reported = read_track(path, TrackSettings(gimbal_frame="horizon"))
    assert np.median(in_cruise([point for point in as_reported.points if point.pose])) > 15
    assert np.median(in_cruise([point for point in read_track(path).points if point.pose])) < 0.5
    assert main(["track", str(path)]) == 0
    printed = capsys.readouterr()
    pitches = [row["camera_pitch_deg"] for row in csv.DictReader(io.StringIO(printed.out))]
    assert sum(-80 < float(pitch) < -10 for pitch in pitches if pitch) < 0.02 * len(pitches)
    assert "corrected" in printed.err


def test_ardupilots_servo_gimbal_is_corrected_live(shared_data):
    hub, samples = Autopilots(AutopilotSettings()), []
    (adapter,) = (each for each in hub.adapters if isinstance(each, Mavlink))
    now_s = 0.0
    for _, message in _messages(shared_data / "telemetry" / "arducopter_sitl_servo_gimbal.tlog"):
        now_s = max(now_s, getattr(message, "time_boot_ms", 0) / 1e3) + 1e-4
        adapter.take(message, now_s)
        samples += [each for each in hub.samples(now_s) if each.pose]
    off_deg = in_cruise(samples)
    assert np.median(off_deg) < 0.5 and np.percentile(off_deg, 95) < 3
    health = hub.health(now_s)
    assert health.level == Level.OK and health.values["gimbal_frame"] == "servo"


def test_mount_angles_that_a_gimbal_overrules_are_told(tmp_path, capsys):
    srt = str(autopilots.write_srt(tmp_path / "a.srt", [0.0, 1.0]))
    for mount, is_told in ("gimbal", True), ("fixed", False):
        assert main(["track", srt, "--mount", mount, "--mount-pitch-deg", "-45"]) == 0
        assert ("angles are unused" in capsys.readouterr().err) == is_told
