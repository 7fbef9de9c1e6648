import contextlib
import shutil
import sqlite3

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rosbags.typesys import get_types_from_msg

import autopilots
from autopilots import header, place, write_bag, write_srt
from floodscout import InputError, open_footage, read_track, run
from floodscout.cli import main
from floodscout_core.messages import topics
from floodscout_core.messages.from_msg import camera_from_info, nanoseconds
from floodscout_core.messages.to_msg import image_fields
from floodscout_io.recordings.bags.reader import Bag
from floodscout_io.recordings.bags.types import OWN_DEFINITIONS, known_types
from floodscout_io.recordings.bags.writer import BagWriter
from floodscout_io.recordings.replay.playback import Playback
from floodscout_io.recordings.replay.settings import PlayerSettings
from floodscout_io.recordings.replay.sources import open_source
from scenes import ROOT, ground, read_results, write_video

IMAGE, COMPRESSED = topics.IMAGE.type, topics.COMPRESSED_IMAGE.type
PICTURES = [ground(160, 120, seed) for seed in range(30)]
STORAGES = [
    ("mcap", None),
    ("mcap", "STORAGE"),
    ("mcap", "MESSAGE"),
    ("sqlite3", None),
    ("sqlite3", "FILE"),
    ("ros1", None),
    ("ros1", "LZ4"),
]


def images(topic="/camera/image_raw", pictures=PICTURES, stamped=True):
    return [
        (topic, IMAGE, 100.5 + n / 10, image_fields(picture, header(stamped * (100 + n / 10))))
        for n, picture in enumerate(pictures)
    ]


def pngs(topic, pictures=PICTURES):
    encoded = (cv2.imencode(".png", picture[..., ::-1])[1].tobytes() for picture in pictures)
    return [
        (topic, COMPRESSED, 100 + n, {"format": "png", "data": d}) for n, d in enumerate(encoded)
    ]


def stored(folder, storage, compression=None, messages=None):
    path = folder / ("a.bag" if storage == "ros1" else "a")
    write_bag(path, messages or images(), storage=storage, compression=compression)
    return path, path if storage == "ros1" else next(path.glob("a*"))


def are_the_first_pictures(frames):
    return all((f.image == picture).all() for f, picture in zip(frames, PICTURES, strict=False))


@pytest.mark.parametrize(("storage", "compression"), STORAGES)
def test_a_bag_gives_its_frames_and_when_cut_short_those_before_the_cut(
    tmp_path, storage, compression
):
    path, file = stored(tmp_path, storage, compression)
    for source in {path, file}:
        frames = list(footage := open_footage(source))
        assert [frame.time_s for frame in frames] == pytest.approx([n / 10 for n in range(30)])
        assert are_the_first_pictures(frames) and (footage.count, footage.problems) == (30, [])
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    frames = list(footage := open_footage(path))
    assert 8 <= len(frames) <= 16 and are_the_first_pictures(frames)
    assert "cut short" in footage.problems[0]


def test_a_recorder_that_was_killed_loses_nothing_from_sqlites_log(tmp_path):
    path, file = stored(tmp_path, "sqlite3")
    (path / "metadata.yaml").unlink()
    with contextlib.closing(sqlite3.connect(file, isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("DROP TABLE message_definitions")  # as on Humble
        database.execute(
            "INSERT INTO messages SELECT id + 30, topic_id, timestamp + 9e9, data FROM messages"
        )
        shutil.copytree(path, tmp_path / "copy")
    footage = open_footage(tmp_path / "copy")
    assert len(list(footage)) == 60 and "cut short" in footage.problems[0]


@pytest.mark.parametrize("storage", ["mcap", "sqlite3", "ros1"])
def test_any_damage_gives_frames_or_a_message(tmp_path, storage):
    small = [picture[:64, :64] // 64 * 64 for picture in PICTURES[:3]]
    messages = pngs("/image", small) + autopilots.recorded(autopilots.mavros, [0, 1])
    _, file = stored(tmp_path, storage, messages=messages)
    whole = file.read_bytes()

    @given(st.integers(0, len(whole)), st.binary(min_size=1, max_size=9), st.booleans())
    def check(start, noise, is_cut):
        file.write_bytes(
            (whole[:start] + noise + whole[start + len(noise) :])[: -50 if is_cut else None]
        )
        with contextlib.suppress(InputError):
            assert 1 <= len(list(open_footage(file))) <= 3
        with contextlib.suppress(InputError):
            assert 1 <= read_track(file).fixes <= 2

    check()


def test_the_camera_is_found_or_the_choices_are_listed(tmp_path):
    depth = image_fields(PICTURES[0][..., 0], header(1)) | {"encoding": "16UC1", "width": 80}
    others = [("/depth", IMAGE, 1, depth), *images("/segmentation/mask", [PICTURES[0][..., 0]])]
    one = write_bag(tmp_path / "one", images() + pngs("/camera/image_raw/compressed") + others)
    assert open_footage(one).topic == "/camera/image_raw"
    two = write_bag(tmp_path / "two", images("/left") + pngs("/right/compressed", PICTURES[:2]))
    with pytest.raises(
        InputError, match=r"set topic to one of /left \(30\), /right/compressed \(2\)"
    ):
        open_footage(two)
    frames = list(open_footage(two, topic="right"))
    assert [frame.time_s for frame in frames] == [0, 1] and are_the_first_pictures(frames)
    none = write_bag(tmp_path / "none", autopilots.recorded(autopilots.mavros, [0]))
    with pytest.raises(InputError, match=r"has no images, only .*/mavros/imu/data \(1\)"):
        open_footage(none)


def test_a_real_ros1_bag(shared_data):
    (frame,) = open_footage(shared_data / "bags/ros1_image_and_compressed.bag")
    assert frame.image.shape == (240, 360, 3) and frame.image[0, 0].tolist() == [166, 163, 175]


def test_run_skips_bad_images_follows_a_new_size_and_writes_a_bag(tmp_path, flight):
    pictures = [flight.render(0)[0][::step, ::step] for step in (2, 2, 2, 3)]
    messages = images(pictures=pictures, stamped=False)
    messages[1][3]["encoding"] = "h264"
    source, out = write_bag(tmp_path / "in", messages), tmp_path / "out"
    for _ in range(2):
        summary = run(source, out, task="roads", bag=True, overwrite=True)
    assert summary["status"] == "incomplete" and "1 images are left out" in summary["problems"][0]
    _, rows, masks = read_results(out)
    assert [float(row["time_s"]) for row in rows] == [0, 0.2, 0.3]
    bag = Bag(out / "masks_bag")
    written = [message for _, _, message in bag.messages(["/segmentation/mask"])]
    assert [m.data.tolist() for m in written] == [mask.ravel().tolist() for mask in masks]
    assert nanoseconds(written[2].header.stamp) == 100_800_000_000
    table, kept = (
        next(bag.messages([t]))[2] for t in ("/segmentation/classes", "/extractor/task_mask")
    )
    assert (table.classes[5].name, kept.task, kept.source_width) == ("water", "roads", 480)
    run(source, out, overwrite=True)
    assert not (out / "masks_bag").exists()
    (out / "masks_bag").mkdir()  # the user's own
    run(source, out, overwrite=True)
    with pytest.raises(InputError, match="is not from a run"):
        run(source, out, bag=True, overwrite=True)


def test_the_definitions_in_bags_are_the_packages_own():
    for name in OWN_DEFINITIONS:
        kind, text = f"floodscout_msgs/msg/{name}", (ROOT / f"src/msgs/msg/{name}.msg").read_text()
        assert known_types().fielddefs[kind] == get_types_from_msg(text, kind)[kind]


@pytest.mark.parametrize("quality", [0, 95])
def test_a_video_and_its_srt_convert_to_a_bag(tmp_path, capsys, quality):
    video, bag = write_video(tmp_path / "DJI_1.MP4", PICTURES[:10]), tmp_path / "bag"
    write_srt(tmp_path / "DJI_1.SRT", [0.0, 0.2, 0.4, 50.0])
    command = ["convert", str(video), "--out", str(bag), "--fov-deg", "90"]
    assert main([*command, "--jpeg-quality", str(quality)]) == 0
    assert "10 frame(s) and 3 position(s)" in capsys.readouterr().out
    for before, after in zip(open_footage(video), open_footage(bag), strict=True):
        assert after.time_s == pytest.approx(before.time_s)
        assert cv2.absdiff(before.image, after.image).mean() <= (2 if quality else 0)
    pose = read_track(bag).points[1].pose
    assert (pose.latitude_deg, pose.above_home_m, pose.angles.yaw_deg) == (place(0.2)[0], 50.4, 340)
    assert camera_from_info(next(Bag(bag).messages(["/camera_info"]))[2]).focal_px == (80, 80)
    assert main(command) == 2 and "exists" in capsys.readouterr().err


def test_an_srt_without_positions_does_not_stop_a_conversion_and_an_unclear_one_does(
    tmp_path, capsys
):
    video = write_video(tmp_path / "a.mp4", PICTURES[:2])
    for text, status, said in [
        ("GPS(8.5,47.4,18)", 2, "set order"),
        ("ISO 100", 0, "without poses"),
    ]:
        (tmp_path / "a.srt").write_text(f"1\n00:00:00,000 --> 00:00:01,000\n{text}\n")
        assert main(["convert", str(video), "--out", str(tmp_path / "bag")]) == status
        assert said in capsys.readouterr().err and (tmp_path / "bag").exists() == (not status)


def playback_of(tmp_path, **options):
    messages = [
        (t, kind, autopilots.LOCAL_S + time_s - 100.5, f)
        for t, kind, time_s, f in images(stamped=False)
    ]
    bag = write_bag(tmp_path / "a", messages + autopilots.recorded(autopilots.px4, [0, 1, 2, 3]))
    settings = PlayerSettings(input=str(bag), **options)
    return Playback(open_source(settings), settings)


def test_a_replay_keeps_its_pace_and_loops(tmp_path):
    playback = playback_of(tmp_path, rate=2, loop=True)
    played = [
        (ms, e, playback.clock_ns) for ms in range(0, 2000, 5) for e in playback.step(ms / 1e3)
    ]
    times_ms = [ms for ms, event, _ in played if event.topic == topics.IMAGE]
    assert times_ms[:30] == pytest.approx(np.arange(30) * 50, abs=5)
    assert playback.loops == 1 and 38 <= playback.frames <= 40
    assert all(0 <= clock_ns - event.time_ns < 2e7 for _, event, clock_ns in played)
    poses = [event.fields for _, event, _ in played if event.topic == topics.POSE]
    assert [pose["above_home_m"] for pose in poses] == [50, 52, 54, 56]


def test_lockstep_waits_for_each_answer_and_the_clock_runs_on_at_the_end(tmp_path):
    playback, now_s = playback_of(tmp_path, rate=1000, lockstep="extractor", linger_s=2), 0
    for count in range(1, 31):
        for _ in range(3):
            list(playback.step(now_s := now_s + 1))
            playback.answer({"sec": 1, "nanosec": 0})
        assert playback.frames == count and not playback.is_finished
        playback.answer(playback.unanswered.fields["header"]["stamp"])
    for _ in range(3):
        list(playback.step(now_s := now_s + 1))
    assert playback.is_finished and playback.clock_ns / 1e9 > autopilots.LOCAL_S + 5


@pytest.mark.parametrize("storage", ["own", "sqlite3", "ros1"])
def test_damage_in_the_middle_costs_only_its_own_frames(tmp_path, storage):
    pictures = [ground(320, 240, seed) for seed in range(40)]
    if storage == "own":
        writer = BagWriter(path := tmp_path / "a")
        for _, _, time_s, fields in images(pictures=pictures):
            writer.write(topics.IMAGE, round(time_s * 1e9), fields)
        writer.close()
        file = path / "a.mcap"
    else:
        compression = "BZ2" if storage == "ros1" else None
        path, file = stored(tmp_path, storage, compression, images(pictures=pictures))
    with file.open("r+b") as opened:
        opened.seek(file.stat().st_size // 20)
        opened.write(bytes([7]) * (9000 if storage == "sqlite3" else 1))
    frames = list(footage := open_footage(path))
    assert 34 <= len(frames) < 40
    assert all((f.image == pictures[round(f.stamp_ns / 1e8) - 1000]).all() for f in frames)
    assert f"{40 - len(frames)} images are left out" in footage.problems[-1]


def test_other_files_in_a_bags_folder_are_passed_over_and_ros1_splits_are_joined(tmp_path):
    path, file = stored(tmp_path, "sqlite3")
    shutil.copy(file, path / "a (copy).db3")
    cv2.imwrite(str(path / "preview.png"), PICTURES[0])
    (splits := tmp_path / "splits").mkdir()
    for number, part in ((2, images()[:9]), (10, images()[9:])):
        write_bag(splits / f"a_{number}.bag", part, storage="ros1")
    for folder in (path, splits):
        frames = list(footage := open_footage(folder))
        assert (len(frames), footage.problems) == (30, []) and are_the_first_pictures(frames)


def test_stamps_that_are_zero_or_stand_still_move_on_with_the_recording(tmp_path):
    messages = images()[:5]
    for message, stamp_s in zip(messages, (7, 0, 7.2, 7.2, 7.2), strict=True):
        message[3]["header"] = header(stamp_s)
    frames = open_footage(write_bag(tmp_path / "a", messages))
    assert [frame.time_s for frame in frames] == pytest.approx([0, 0.1, 0.2, 0.3, 0.4])


def test_a_camera_that_starts_badly_is_still_a_choice(tmp_path):
    messages = images("/a") + images("/b", PICTURES[:1])
    messages[0][3].update(width=0, data=b"")
    with pytest.raises(InputError, match="several cameras"):
        open_footage(write_bag(tmp_path / "a", messages))
