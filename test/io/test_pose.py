import contextlib
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import autopilots
from autopilots import BOOT_S, HOME_M, UTC_S, camera_matrix, matrix, matrix_of, place, wxyz
from floodscout import InputError, TrackSettings, read_track
from floodscout_core.geometry.attitude import Attitude
from floodscout_core.geometry.pose import CameraAngles, Datum, Pose, PoseSample, pose_timeline
from floodscout_core.geometry.pose_synchronizer import PoseSynchronizer
from floodscout_core.runtime.clock_map import ClockMap
from floodscout_core.runtime.health import Level
from floodscout_io.autopilots.autopilots import Autopilots
from floodscout_io.autopilots.mavlink import Mavlink, pose_frames
from floodscout_io.autopilots.navigator import Navigator
from floodscout_io.autopilots.settings import AutopilotSettings
from floodscout_io.recordings.bags.reader import Bag
from floodscout_io.telemetry.bag import read_bag_track
from link_sim.geodesy import GeodeticPoint, LocalFrame

TIMES = [step / 5 for step in range(16)]
ANGLE = st.floats(-180, 180)
ANGLES = st.tuples(ANGLE, st.sampled_from([-90.0, 90.0]) | st.floats(-90, 90), ANGLE)


def at(latitude, longitude=8.0, **more):
    facts = {"altitude_m": 100.0, "datum": Datum.SEA_LEVEL} | more
    return Pose(latitude_deg=latitude, longitude_deg=longitude, **facts)


def flown(stack, tmp_path, lost=(), **options):
    if stack == "mavlink":
        frames = [(t, autopilots.mavlink(t, t not in lost)) for t in TIMES]
        path = autopilots.write_tlog(tmp_path / "flight.tlog", frames)
    else:
        messages = autopilots.recorded(getattr(autopilots, stack), TIMES, lost)
        path = autopilots.write_bag(tmp_path / "flight", messages)
    return read_track(path, TrackSettings(**options))


@given(ANGLES, ANGLES)
def test_rotations_agree_with_pymavlinks_even_straight_down(first, second):
    turned = Attitude.from_degrees(*first).then(Attitude.from_degrees(*second))
    assert matrix(*turned.degrees()) == pytest.approx(matrix(*first) @ matrix(*second), abs=1e-5)


def test_a_camera_that_looks_down_has_all_its_turn_in_the_yaw():
    assert Attitude.from_degrees(40, -90, 10).degrees() == pytest.approx((50, -90, 0), abs=1e-6)
    assert Attitude.from_ros(1, 0, 0, 0).degrees() == pytest.approx((90, 0, 0))  # ROS's x is east


def test_poses_blend_the_short_way_round():
    west, east = (CameraAngles(yaw_deg=yaw, pitch_deg=-90, roll_deg=0) for yaw in (350, 30))
    blended = at(10, 179.9, angles=west).toward(at(11, -179.7, altitude_m=200, angles=east), 0.75)
    assert (blended.latitude_deg, blended.longitude_deg) == pytest.approx((10.75, -179.8))
    assert (blended.altitude_m, blended.angles.yaw_deg) == pytest.approx((175, 20))
    assert at(10).toward(at(11, datum=Datum.ELLIPSOID), 0.5).altitude_m is None


def test_nothing_is_made_up_across_a_lost_fix_or_a_long_gap():
    poses = pose_timeline()
    for time_s, latitude in [(0, 10), (1, 11), (2, None), (3, 13), (9, 19)]:
        poses.add(time_s, latitude and at(latitude))
    moments = -1, 0.25, 1, 1.1, 2.9, 3.2, 6, 9.2, 9.4
    latitudes = [(pose := poses.at(time_s)) and pose.latitude_deg for time_s in moments]
    assert latitudes == [None, 10.25, 11, None, None, 13, None, 19, None]
    poses.add(0.5, at(20))
    assert poses.at(9) is None and poses.at(0.25).latitude_deg == 15


def test_another_clock_is_mapped_by_its_quickest_message():
    clock = ClockMap()
    times = [clock.local_s(t, arrival_s=500 + t + late) for t, late in enumerate([0.01, 0.8, 0.2])]
    assert times == pytest.approx([500.01, 501.01, 502.01])
    assert clock.local_s(3, arrival_s=9e8) == 9e8  # the date was set
    assert clock.local_s(0.5, arrival_s=9e8 + 4) == 9e8 + 4  # the autopilot restarted


@pytest.mark.parametrize("stack", ["mavros", "ardupilot", "px4", "mavlink"])
def test_every_autopilot_tells_the_same_flight(stack, tmp_path):
    mount = {"mount": "level", "mount_yaw_deg": 30, "mount_pitch_deg": -60}
    track = flown(stack, tmp_path, lost=TIMES[5:8], **(mount if stack == "ardupilot" else {}))
    assert [point.time_s for point in track.points] == pytest.approx(TIMES, abs=1e-3)
    for t, point in zip(TIMES, track.points, strict=True):
        if t in TIMES[5:8]:
            assert point.pose is None
            continue
        pose, (latitude, longitude, height_m) = point.pose, place(t)
        assert (pose.latitude_deg, pose.longitude_deg) == pytest.approx((latitude, longitude), 1e-9)
        datum, geoid_m = (Datum.ELLIPSOID, 47) if stack == "mavros" else (Datum.SEA_LEVEL, 0)
        assert pose.datum == datum
        heights_m = pose.altitude_m, pose.above_home_m, pose.horizontal_error_m
        assert heights_m == pytest.approx((HOME_M + geoid_m + height_m, height_m, 2), abs=0.01)
        assert matrix_of(pose.angles) == pytest.approx(camera_matrix(t), abs=1e-3)
        assert t == 0 or point.utc_s == pytest.approx(UTC_S + t, abs=1e-3)


@pytest.mark.parametrize("stack", ["mavros", "ardupilot", "px4", "mavlink"])
def test_a_fixed_camera_turns_with_the_airframe(stack, tmp_path):
    last = flown(stack, tmp_path, mount="fixed").points[-1]
    expected = matrix(*autopilots.airframe_deg(TIMES[-1])) @ matrix(0, -90, 0)
    assert matrix_of(last.pose.angles) == pytest.approx(expected, abs=1e-3)


def test_no_angle_is_invented_without_a_gimbals_report(tmp_path):
    assert {point.pose.angles for point in flown("ardupilot", tmp_path).points} == {None}


@pytest.mark.parametrize(
    ("flags", "failures", "yaw_deg"),
    [(0, 0, 130), (16, 0, 30), (16 | 32, 0, 130), (64, 2, 30), (64, 8, None), (0, 256, None)],
)
def test_a_gimbals_flags_say_what_its_yaw_is_from(flags, failures, yaw_deg):
    navigator = Navigator(AutopilotSettings(), with_turns=False)
    navigator.position(1, at(47))
    navigator.attitude(1, Attitude.from_degrees(100, 20, 20))
    navigator.gimbal(1, wxyz(matrix(30, -45, 0)), flags=flags, failures=failures)
    angles = next(navigator.samples(to_the_end=True)).pose.angles
    assert (angles and round(angles.yaw_deg)) == yaw_deg
    with pytest.raises(InputError, match="set gimbal_id"):
        navigator.gimbal(1.1, (1, 0, 0, 0), flags=0, failures=0, device=154)


def test_slow_positions_and_fast_turns_meet_at_each_moment():
    navigator, samples = Navigator(AutopilotSettings(mount="level"), with_turns=True), []
    for step in 2 * list(range(21)):  # a looping bag
        t = step / 10
        navigator.attitude(t, Attitude.from_degrees(90 * t * t / 4))
        if step % 10 == 0:
            navigator.position(t, at(40 + t))
        samples += navigator.samples()
    assert [s.time_s for s in samples] == 2 * [step / 10 for step in range(21)]
    assert (samples[-6].pose.latitude_deg, samples[-6].pose.angles.yaw_deg) == pytest.approx(
        (41.5, 90 * 1.5**2 / 4)
    )


def test_an_autopilots_date_counts_only_after_a_fix():
    navigator = Navigator(AutopilotSettings(), with_turns=False)
    for time_s, pose, date_s in [(1, None, UTC_S), (2, at(47), BOOT_S), (3, at(47), UTC_S)]:
        navigator.position(time_s, pose)
        navigator.autopilot_time(time_s, date_s)
        assert next(navigator.samples(to_the_end=True)).utc_s == (UTC_S if time_s == 3 else None)


def test_health_follows_the_pose():
    hub, frames = Autopilots(AutopilotSettings(mavlink_system=1)), pose_frames()
    (adapter,) = (each for each in hub.adapters if isinstance(each, Mavlink))

    def after(t, packets):
        for found in frames.feed(b"".join(packets)):
            adapter.take(found, t)
        list(hub.samples(t))
        return (health := hub.health(t)).level, health.message.partition(":")[0]

    assert after(0, []) == (Level.ERROR, "no positions")
    assert after(0, autopilots.mavlink(0)[1:4]) == (Level.ERROR, "no GPS receiver reports")
    assert after(1, autopilots.mavlink(1, False)[:4]) == (Level.WARN, "no position")
    assert after(2, autopilots.mavlink(2)[:4]) == (Level.WARN, "no camera angles")
    assert after(3, autopilots.mavlink(3)) == (Level.OK, "following mavlink")
    assert after(7, []) == (Level.ERROR, "the pose is stale")


@given(st.lists(st.sampled_from(autopilots.mavlink(1)) | st.binary(max_size=30), max_size=20))
def test_frames_are_found_among_any_bytes_however_they_are_split(pieces):
    frames, stream = pose_frames(), b"".join(pieces) + bytes(300)
    found = [f for at in range(0, len(stream), 7) for f in frames.feed(stream[at : at + 7])]
    whole = [bytes(each.get_msgbuf()) for each in found if not isinstance(each, bytes)]
    assert whole == [piece for piece in pieces if piece in autopilots.mavlink(1)]


def test_a_mask_waits_for_the_pose_after_it_and_takes_gps_time():
    views = PoseSynchronizer()
    views.add_mask("unplaced", 9.0, now_s=0)
    assert views.take(0) == ("unplaced", PoseSample(time_s=9.0, pose=None))
    views.add_pose(PoseSample(time_s=10, pose=at(40), utc_s=UTC_S))
    for step in range(1, 31):
        views.add_mask(step, 10 + step / 25, now_s=step / 25)
        assert views.take(step / 25) is None
    views.add_pose(PoseSample(time_s=11, pose=at(41), utc_s=UTC_S + 1))
    step, moment = views.take(1.2)
    assert 22 <= step <= 25 and moment.pose.latitude_deg == pytest.approx(40 + step / 25)
    assert moment.utc_s == pytest.approx(UTC_S + step / 25, abs=1e-4)
    step, moment = views.take(5.0)  # no further pose comes
    assert (step, moment.pose.latitude_deg, views.take(9.0)) == (30, 41, None)


def test_the_simulator_places_any_pose():
    follower, first = LocalFrame(None, altitude_m=100), at(45, 7, altitude_m=560, above_home_m=60)
    assert follower.position(first) == pytest.approx((0, 0, 60), abs=1e-3)
    relative = replace(first, latitude_deg=45.001, altitude_m=None, above_home_m=80)
    assert follower.position(relative) == pytest.approx((0, 111.13, 80), abs=0.05)
    given_origin = LocalFrame(GeodeticPoint(45, 7, 400), altitude_m=100)
    assert given_origin.position(first) == pytest.approx((0, 0, 160), abs=1e-3)
    assert given_origin.position(at(45, 7, datum=Datum.HOME))[2] == pytest.approx(100)


@pytest.mark.parametrize("quaternion", [(math.nan, 0, 0, 0), (0, 0, 0, 0), np.full(4, np.inf)])
def test_a_quaternion_that_is_no_rotation_is_refused(quaternion):
    with pytest.raises(InputError, match="check its source"):
        Attitude.from_quaternion(*quaternion)


def test_px4s_servo_gimbal_gives_no_angles():
    navigator = Navigator(AutopilotSettings(), with_turns=False)
    with pytest.raises(InputError, match="set mount"):
        navigator.gimbal(1, (1, 0, 0, 0), flags=30, failures=0)


@pytest.mark.parametrize(("stack", "recorder_ahead_s"), [("px4", 2.0), ("mavros", 4.0)])
def test_neither_a_recorders_clock_nor_a_gimbals_moves_the_poses(tmp_path, stack, recorder_ahead_s):
    def told(t, has_fix):
        if stack == "mavros":
            return autopilots.mavros(t, has_fix, UTC_S)
        *own, gimbal = autopilots.px4(t)
        synced = {"timestamp": round((UTC_S + t) * 1e6)}
        gimbal[2]["timestamp"] = synced["timestamp"] + 1_500_000
        return [*((topic, kind, fields | synced) for topic, kind, fields in own), gimbal]

    late_s = UTC_S - autopilots.LOCAL_S + recorder_ahead_s
    messages = [(*m[:2], m[2] + late_s, m[3]) for m in autopilots.recorded(told, TIMES)]
    bag = Bag(autopilots.write_bag(tmp_path / "a", messages))
    points = read_bag_track(bag, AutopilotSettings()).points
    assert [point.time_s - UTC_S for point in points] == pytest.approx(TIMES, abs=1e-3)


@pytest.mark.parametrize("stray_s", [1, 6])
def test_a_stray_vehicle_and_a_clock_that_is_set_leave_the_poses_true(stray_s):
    hub, frames, samples = Autopilots(AutopilotSettings(source="mavlink")), pose_frames(), []
    for step in range(60):
        t, stray = step / 5, autopilots.mavlink(900, system=9) * (step == 5 * stray_s)
        hub.note_clock(ahead_s := float(t >= 9))
        for found in frames.feed(b"".join(autopilots.mavlink(t) + stray)):
            with contextlib.suppress(InputError):
                hub.adapters[0].take(found, t + ahead_s)
        samples += [each for each in hub.samples(t + ahead_s) if each.pose]
    assert len([each for each in samples if each.time_s > 10]) >= 14
    for sample in (each for each in samples if not 8.8 < each.time_s < 10):
        t = sample.time_s - (sample.time_s >= 10)
        assert sample.pose.latitude_deg == pytest.approx(place(t)[0], abs=2e-7)
