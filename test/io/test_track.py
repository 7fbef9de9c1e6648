import contextlib
import csv
import io
import math
import subprocess
import sys

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pymavlink import mavutil

import autopilots
from autopilots import place, write_bag, write_srt, write_tlog
from floodscout import InputError, TrackSettings, read_track
from floodscout.cli import main

# Rows, and the first position, read off each file. Where the drone flew settles the order.
REAL_SRT = {
    "MAVIC3.srt": (12318, 3.41531, -3.3744),
    "air2s.srt": (17, 41.424724, 2.234156),
    "broken_empty.SRT": "is empty",
    "broken_empty2.SRT": "holds no subtitles",
    "broken_incomplete.SRT": (19, -34.7383, -58.4563),
    "m2zoom.SRT": (7113, 31.452012, 74.398751),
    "matrice_300.srt": (381, 36.6146, -6.112),
    "mavic_2_style.SRT": (468, -20.2533, 149.0251),
    "mavic_2pro_new.SRT": (8952, -35.080155, -60.286702),
    "mavic_air.SRT": "holds no positions",
    "mavic_pro.SRT": (468, -20.2533, 149.0251),
    "mix_p4rtk_mavic2pro.srt": (12, -34.6502, -59.409424),
    "old_format.SRT": (468, -20.2533, 149.0251),
    "p4_rtk.SRT": (55, -34.237922, -58.851745),
    "p4p_sample.SRT": (5, 47.4692, 8.209),
}
PHANTOM = "F/5.6, SS 400, GPS ({}, {}, {}), D 9.70m, H 85.80m, G.PRY (-24.4°, 0.0°, -76.0°)"


def track(capsys, *arguments):
    status, printed = main(["track", *map(str, arguments)]), capsys.readouterr()
    return status, list(csv.DictReader(io.StringIO(printed.out))), printed.err


def subtitles(path, *texts):
    cues = (f"{n + 1}\n00:00:0{n},000 --> 00:00:0{n + 1},000\n{t}\n\n" for n, t in enumerate(texts))
    path.write_text("".join(cues))
    return path


def places(path, **options):
    points = read_track(path, TrackSettings(**options)).points
    return [(pose := point.pose) and (pose.latitude_deg, pose.longitude_deg) for point in points]


def test_every_real_srt_gives_its_track_or_the_cause(shared_data, capsys):
    for name, expected in REAL_SRT.items():
        status, rows, errors = track(capsys, shared_data / "srt" / name)
        if isinstance(expected, str):
            assert status == 2 and expected in errors and not rows
            continue
        assert list(rows[0])[:3] == ["time_s", "latitude", "longitude"]
        assert (len(rows), float(rows[0]["latitude"]), float(rows[0]["longitude"])) == expected
        assert max(abs(float(row["latitude"]) - expected[1]) for row in rows) < 0.05
        times = [float(row["time_s"]) for row in rows]
        assert times == sorted(times) and ("cut short" in errors) == ("incomplete" in name)


@pytest.mark.parametrize("name", ["arducopter_sitl_flight", "arduplane_vtol_sitl_flight"])
def test_real_tlogs_agree_with_pymavlinks_own_reader(shared_data, capsys, name):
    path = shared_data / f"telemetry/{name}.tlog"
    log, expected, has_fix = mavutil.mavlink_connection(str(path)), {}, False
    while message := log.recv_match(type=["GLOBAL_POSITION_INT", "GPS_RAW_INT"]):
        if message.get_type() == "GPS_RAW_INT":
            has_fix = message.fix_type >= 3
        elif message.lat and has_fix and message.time_boot_ms > max(expected, default=0):
            facts = message.lat / 1e7, message.lon / 1e7, message.relative_alt / 1e3
            expected[message.time_boot_ms] = facts
    log.close()
    _, rows, _ = track(capsys, path)
    names = "latitude", "longitude", "above_home_m"
    assert [tuple(float(row[n]) for n in names) for row in rows] == list(expected.values())
    span_s = float(rows[-1]["time_s"]) - float(rows[0]["time_s"])
    assert span_s == pytest.approx((max(expected) - min(expected)) / 1e3, abs=2e-3)
    assert rows[-1]["utc"][:10] == {"c": "2024-08-16", "p": "2018-08-08"}[name[4]]


def test_a_log_without_a_fix_says_so(shared_data, capsys):
    status, rows, errors = track(capsys, shared_data / "telemetry/arducopter_no_gps_fix.tlog")
    assert (status, rows) == (2, []) and "no position with a GPS fix" in errors


def test_an_unknown_order_is_asked_for(tmp_path, capsys):
    path = subtitles(tmp_path / "a.srt", "GPS(8.5,47.4,18)")
    status, _, errors = track(capsys, path)
    assert status == 2 and "set order to lat-lon or lon-lat" in errors
    assert places(path, order="lon-lat") == [(47.4, 8.5)]
    assert places(path, order="lat-lon") == [(8.5, 47.4)]
    far = subtitles(tmp_path / "b.srt", PHANTOM.format(-20.2, 149.0, 18))
    assert places(far) == [(-20.2, 149.0)]
    with pytest.raises(InputError, match="beyond 90"):
        places(far, order="lon-lat")


def test_no_position_is_made_without_a_fix(tmp_path):
    lines = [(0, 0, 0), ("n/a", "n/a", 0), (8.5, 47.4, 18), (8.5, 47.4, 0), (8.5, 147.4, 18)]
    path = subtitles(tmp_path / "a.srt", *(PHANTOM.format(*line) for line in lines))
    assert places(path) == [None, None, (47.4, 8.5), None, None]
    pose = read_track(path).points[2].pose
    assert (pose.above_home_m, pose.angles.yaw_deg, pose.angles.pitch_deg) == (85.8, 284, -24.4)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("GPS(W: 6.1, N: 36.6, 20m)", (36.6, -6.1)),
        ("2022.06.21 16:06:17\nGPS(36.6,-6.1,0.0M) BAROMETER:0.3M", (36.6, -6.1)),
        ("HOME(-6.1,36.6) 2017.8.5 14:11:51\nGPS(-6.1,36.6,16) Hb:1.9 Hs:1.9", (36.6, -6.1)),
        ("[LATITUDE : 36.6] [LONGTITUDE : -6.1]\n</font>", (36.6, -6.1)),
        (f"[latitude : {math.radians(36.6)}] [longtitude : {math.radians(-6.1)}]", (36.6, -6.1)),
    ],
)
def test_dialects(tmp_path, text, expected):
    assert places(subtitles(tmp_path / "a.srt", text)) == [pytest.approx(expected)]


def test_an_srt_cut_anywhere_gives_only_true_values(tmp_path):
    whole = write_srt(tmp_path / "a.srt", [1.0, 2.0]).read_bytes()
    for end in range(len(whole) // 2, len(whole)):
        (tmp_path / "a.srt").write_bytes(whole[:end])
        for point in read_track(tmp_path / "a.srt").points:
            if pose := point.pose:
                latitude, longitude, height_m = place(point.time_s)
                assert (pose.latitude_deg, pose.longitude_deg) == pytest.approx(
                    (latitude, longitude)
                )
                assert pose.above_home_m in (None, height_m)
                assert pose.altitude_m in (None, 400 + height_m)


WORDS = "00:00:01,000 --> |\n|\n7\n|GPS(|)|,|-|0|47.5|1e9|999999999|[latitude: |[longitude: |"
WORDS += "]| H |m|rel_alt: |G.PRY (|"
WORDS += "2020-13-01 10:00:00|0001.1.1 0:00:00|٣|focal_len: "


@given(st.lists(st.sampled_from(WORDS.split("|")) | st.text(max_size=3), max_size=40))
@example(["00:00:01,000 -->\n[latitude: 1] [longitude: 2] [rel_alt: 999999999 ]"])
def test_any_text_gives_a_track_or_a_message(tmp_path_factory, words):
    path = tmp_path_factory.mktemp("fuzz") / "a.srt"
    path.write_text("".join(words), errors="replace")
    with contextlib.suppress(InputError):
        found = read_track(path, TrackSettings(order="lat-lon"))
        found.write_csv(table := io.StringIO())
        assert table.getvalue().count("\n") == 1 + found.fixes > 1


@given(st.data())
def test_a_damaged_tlog_gives_only_true_positions(tmp_path_factory, data):
    path = tmp_path_factory.mktemp("fuzz") / "a.tlog"
    content = bytearray(
        write_tlog(path, [(t, autopilots.mavlink(t)) for t in range(9)]).read_bytes()
    )
    for _ in range(3):
        start = data.draw(st.integers(0, len(content)))
        content[start : start + data.draw(st.integers(0, 40))] = data.draw(st.binary(max_size=40))
    path.write_bytes(content)
    found = list(filter(None, places(path)))
    assert len(found) >= 3 and set(found) <= {
        tuple(round(x, 7) for x in place(t)[:2]) for t in range(9)
    }


def test_a_tlog_of_two_vehicles_asks_which_and_runs_on_across_a_reboot(tmp_path):
    frames = [(t, autopilots.mavlink(t) + autopilots.mavlink(t + 100, system=7)) for t in range(3)]
    frames.append((60, autopilots.mavlink(50, system=7)))
    path = write_tlog(tmp_path / "a.tlog", frames)
    with pytest.raises(InputError, match=r"systems \[1, 7\] send positions: set mavlink_system"):
        read_track(path)
    points = read_track(path, TrackSettings(mavlink_system=7)).points
    assert [p.time_s for p in points] == pytest.approx([0, 1, 2, 60])
    assert [p.pose.above_home_m for p in points] == [250, 252, 254, 150]


def test_a_bag_of_two_drones_asks_which(tmp_path):
    flights = [autopilots.recorded(autopilots.mavros, [t, t + 1]) for t in (0, 10)]
    messages = [(f"/uav{n}{m[0]}", *m[1:]) for n, flight in enumerate(flights) for m in flight]
    path = write_bag(tmp_path / "two", messages, storage="sqlite3")
    with pytest.raises(InputError, match="/uav0/mavros, /uav1/mavros: set autopilot"):
        read_track(path)
    assert places(path, autopilot="uav1/mavros") == [place(10)[:2], place(11)[:2]]


def test_any_gps_driver_serves_and_a_nan_is_counted(tmp_path, capsys):
    fixes = [autopilots.navsat(autopilots.UTC_S + t, t, 500.0, True) for t in range(3)]
    fixes[1]["latitude"] = math.nan
    messages = [("/navsat", "sensor_msgs/msg/NavSatFix", 1 + t, f) for t, f in enumerate(fixes)]
    _, rows, errors = track(capsys, write_bag(tmp_path / "a.bag", messages, storage="ros1"))
    assert [(r["time_s"], r["altitude_datum"], r.get("utc")) for r in rows] == [
        ("0.000", "ellipsoid", None),
        ("2.000", "ellipsoid", None),
    ]
    assert "1 messages are skipped: a pose's latitude_deg" in errors


def test_track_loads_no_torch(tmp_path):
    code = "import sys, floodscout.cli as c; c.main(sys.argv[1:]); sys.exit('torch' in sys.modules)"
    path = write_srt(tmp_path / "a.SRT", [0.0])
    printed = subprocess.check_output([sys.executable, "-c", code, "track", path], text=True)
    assert printed.splitlines()[1].startswith("0.000,47.0000000,8.0000000,450.000,sea-level,50.000")


def test_radians_are_told_on_a_long_flight_with_a_wild_line(tmp_path):
    flown = [(52.0, 5.0), (52.0, 5.2), (3000.0, 4000.0)]
    lines = (f"[latitude : {math.radians(a)}] [longtitude : {math.radians(b)}]" for a, b in flown)
    assert places(subtitles(tmp_path / "a.srt", *lines)) == [*map(pytest.approx, flown[:2]), None]
