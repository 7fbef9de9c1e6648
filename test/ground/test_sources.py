"""Maps and masks from a drone's store and a pilot's tlog, and from both with a recording."""

import contextlib
import json
import random
import shutil
import sqlite3

import numpy as np
import pytest
from pymavlink.dialects.v20 import common

from floodscout import InputError, MapSettings, make_map
from floodscout.cli import main
from floodscout_core.mapping.cells import DRY, UNSEEN, WATER
from floodscout_core.masks.classes import FLOODNET
from floodscout_core.masks.posed_mask import PosedMask
from floodscout_ground.station.recovery import open_store
from floodscout_link.files.recording import Recorder
from floodscout_link.files.sources import PacketFile, kind_of
from floodscout_link.files.unpack import unpack
from floodscout_link.protocol.auth import PacketAuth
from floodscout_link.protocol.packets import Session
from floodscout_link.sender.sender import Sender
from floodscout_link.settings import SenderSettings
from maps import CAMERA, NOON_S, POND, kinds_at, pose, scene
from masks import read_folder
from read_only import on_read_only_media

LEVEL = MapSettings(takeoff_height_m="0")
STREAM = "water", 50, -90, 53, 90
VIEW = scene(POND, STREAM)


def fly(store, count=4, *, north=0, is_verified=True, unvalidated=False, **options):
    """East at 50 m/s. Returns what the radio would carry, with its times."""
    sent = []
    with contextlib.closing(Sender(SenderSettings(store=str(store), **options))) as sender:
        for step in range(10 * count + 30):
            if not step % 10 and step < 10 * count:
                seen = PosedMask(
                    mask=VIEW if not step else scene(ground="nothing" if step < 30 else "grass"),
                    time_s=NOON_S + step / 10,
                    time_is_verified=is_verified,
                    classes=FLOODNET,
                    camera=CAMERA,
                    unvalidated=unvalidated,
                    pose=pose(5 * step, north),
                )
                sender.offer(seen)
            sender.work(step / 10)
            while packet := sender.next_packet(step / 10):
                sent.append((NOON_S + step / 10, packet))
    return sent


def write_recording(path, sent):
    with contextlib.closing(Recorder(path)) as recorder:
        for time_s, packet in sent:
            recorder.add(packet, time_s)
    return path


def write_tlog(path, sent, *, tunnel=False, kind=45000):
    """Among the flight's own messages, another program's, and the ground's replies."""
    drone, ground = common.MAVLink(None, 1, 191), common.MAVLink(None, 1, 25)

    def frame(end, packet):
        if tunnel:
            return end.tunnel_encode(0, 0, kind, len(packet), packet.ljust(128, b"\0")).pack(end)
        return end.v2_extension_encode(0, 0, 0, kind, packet.ljust(249, b"\0")).pack(end)

    with path.open("wb") as file:
        for time_s, packet in sent:
            for each in (
                drone.heartbeat_encode(2, 3, 0, 0, 4).pack(drone),
                frame(drone, packet),
                frame(drone, b"not ours"),
                frame(ground, Session(PacketAuth()).seal(1, [], to=7)),
            ):
                file.write(round(1e6 * time_s).to_bytes(8, "big") + each)
    return path


@pytest.mark.parametrize("is_verified", [True, False])
def test_a_store_is_mapped_at_full_detail_though_nothing_was_heard(tmp_path, is_verified):
    fly(tmp_path / "drone-1", is_verified=is_verified)
    before = (tmp_path / "drone-1").read_bytes()
    made = make_map(tmp_path / "drone-1", tmp_path / "map", LEVEL)
    assert (made["status"], made["first_seen"]) == ("complete", "2026-07-01T12:00:00Z")
    assert kinds_at(tmp_path / "map", (0, 0), (51.5, 40), (-60, 0)) == [WATER, WATER, DRY]
    assert (tmp_path / "drone-1").read_bytes() == before


def test_a_store_is_merged_with_a_mission_that_heard_nothing(tmp_path):
    fly(store := tmp_path / "store")
    (mission := tmp_path / "mission").mkdir()
    write_recording(mission / "link.fslink", [])
    open_store(mission).close()
    assert make_map([mission, store], tmp_path / "map", LEVEL)["status"] == "complete"
    assert kinds_at(tmp_path / "map", (0, 0)) == [WATER]
    write_recording(tmp_path / "map/link.fslink", [])
    with pytest.raises(InputError, match="export it alone"):
        make_map([tmp_path / "map", store], tmp_path / "again", LEVEL)


def test_a_store_larger_than_the_receivers_memory_loses_no_picture(tmp_path, monkeypatch):
    monkeypatch.setattr("floodscout_link.receiver.receiver._LIVE_BYTES", 9000)
    fly(tmp_path / "store", 30)
    made = make_map(tmp_path / "store", tmp_path / "map", LEVEL)
    assert (made["pictures_mapped"], sum(made["pictures_left_off"].values())) == (28, 2)


def test_a_keyed_mission_and_two_stores_go_onto_one_map(tmp_path):
    (tmp_path / "key").write_text("sixteen characters")
    (tmp_path / "mission").mkdir()
    key = {"key_file": str(tmp_path / "key")}
    write_recording(tmp_path / "mission/link.fslink", fly(tmp_path / "1.store", **key)[:4])
    write_tlog(tmp_path / "a.tlog", fly(tmp_path / "2.store", north=-300, drone=2, **key))
    fly(tmp_path / "3.store", north=300, drone=3)
    inputs = [tmp_path / name for name in ("3.store", "mission", "1.store", "a.tlog")]
    made = make_map(inputs, tmp_path / "map", MapSettings(takeoff_height_m="0", **key))
    assert (made["status"], made["pictures_mapped"]) == ("complete", 6)
    assert kinds_at(tmp_path / "map", (51.5, 40), (0, 300), (0, -300)) == [WATER] * 3
    made = make_map(inputs, tmp_path / "keyless", LEVEL)
    assert made["status"] == "incomplete" and "key" in made["problems"][0]
    with pytest.raises(InputError, match="together with pictures"):
        make_map([tmp_path / "a.tlog", tmp_path / "a.mp4"], tmp_path / "mixed")


@pytest.mark.parametrize("form", [{}, {"tunnel": True, "kind": 40001}])
def test_a_tlog_gives_what_the_station_would_have_recorded(tmp_path, form):
    sent = fly(tmp_path / "store", packet_bytes=128)
    tlog, recording = (
        write_tlog(tmp_path / "log", sent, **form),
        write_recording(tmp_path / "a", sent),
    )
    assert list(PacketFile(tlog)) == list(PacketFile(recording))
    assert not unpack([tlog], tmp_path / "masks").problems
    assert np.array_equal(next(iter(read_folder(tmp_path / "masks").values())), VIEW)
    assert make_map(tlog, tmp_path / "map", LEVEL)["status"] == "complete"
    assert kinds_at(tmp_path / "map", (0, 0)) == [WATER]


def test_files_without_packets_are_told_apart(tmp_path, capsys):
    write_tlog(tmp_path / "a.tlog", [(NOON_S, b"not ours")])
    (tmp_path / "empty.TLOG").touch()
    for command in ("map", "unpack"):
        for name in ("a.tlog", "empty.TLOG"):
            assert main([command, str(tmp_path / name), "--out", str(tmp_path / "out")]) == 2
            assert "no Floodscout packets" in capsys.readouterr().err
    with contextlib.closing(sqlite3.connect(tmp_path / "bag.db3")) as bag:
        bag.execute("CREATE TABLE messages (id)")
    assert kind_of(tmp_path / "bag.db3") is None


@pytest.mark.parametrize("name", ["a.store", "a.tlog", "a.fslink"])
def test_damage_anywhere_gives_only_true_packets_or_a_clear_error(tmp_path, name):
    write_tlog(tmp_path / "a.tlog", sent := fly(tmp_path / "a.store"))
    write_recording(tmp_path / "a.fslink", sent)
    path, rng, told = tmp_path / name, random.Random(0), 0
    content, whole = path.read_bytes(), [record.body for record in PacketFile(path)]
    used = [place for place, byte in enumerate(content) if byte]
    for trial in range(30 if name == "a.store" else 150):
        damaged, place, size = bytearray(content), rng.choice(used), rng.choice([4, 60, 512])
        flipped = bytes([content[place] ^ 1 << rng.randrange(8)])
        patch = [flipped, bytes(size), rng.randbytes(size)][trial % 3][: len(content) - place]
        damaged[place : place + len(patch)] = patch
        path.write_bytes(damaged)
        with contextlib.suppress(InputError):
            file = PacketFile(path)
            found = [record.body for record in file]
            assert set(found) <= set(whole)
            # A frame whose id is damaged passes for another message, as if the radio had lost it.
            assert file.problems or len(found) >= len(whole) - (name == "a.tlog")
            told += found != whole
    assert told


@pytest.mark.parametrize("damage", ["zeroed", "cut"])
def test_a_map_of_a_damaged_tlog_is_incomplete_and_so_is_its_export(tmp_path, damage):
    content = (tlog := write_tlog(tmp_path / "a.tlog", fly(tmp_path / "store"))).read_bytes()
    half = content[: len(content) // 2 + 3]
    tlog.write_bytes(half.ljust(len(content), b"\0") if damage == "zeroed" else half)
    made = make_map(tlog, tmp_path / "map", LEVEL)
    assert made["status"] == "incomplete" and "cut short or damaged" in made["problems"][0]
    assert make_map(tmp_path / "map", tmp_path / "export")["problems"] == made["problems"]


def test_a_drone_with_another_key_is_not_taken_for_noise(tmp_path):
    (tmp_path / "key").write_text("sixteen characters")
    key = {"key_file": str(tmp_path / "key")}
    ours, other = fly(tmp_path / "1.store", **key), fly(tmp_path / "2.store", drone=2)
    noisy = write_recording(tmp_path / "noisy.fslink", [*ours, (NOON_S + 9, b"noise")])
    for name, inputs, status in [
        ("noise", [noisy], "complete"),
        ("two stations", [noisy, write_recording(tmp_path / "b.fslink", other)], "incomplete"),
        ("one pilot", [write_tlog(tmp_path / "a.tlog", sorted(ours + other))], "incomplete"),
    ]:
        made = make_map(inputs, tmp_path / name, MapSettings(takeoff_height_m="0", **key))
        assert made["status"] == status


def test_a_map_of_a_damaged_store_is_incomplete(tmp_path):
    fly(tmp_path / "store", 6)
    with contextlib.closing(sqlite3.connect(tmp_path / "store")) as store, store:
        store.execute("UPDATE packets SET packet = substr(packet, 2) WHERE picture = 6")
    made = make_map(tmp_path / "store", tmp_path / "map", LEVEL)
    assert made["status"] == "incomplete" and "packets are damaged" in made["problems"][0]


def test_a_store_whose_page_has_lost_rows_and_still_reads_says_so(tmp_path):
    fly(store := tmp_path / "store")
    with contextlib.closing(sqlite3.connect(store)) as database:
        query = "SELECT (rootpage - 1) * page_size FROM sqlite_master, pragma_page_size"
        (page_at,) = database.execute(f"{query} WHERE name = 'packets'").fetchone()
    content, count = bytearray(store.read_bytes()), len(list(PacketFile(store)))
    content[page_at + 4] -= 2  # the low byte of its count of rows
    store.write_bytes(content)
    file = PacketFile(store)
    assert len(list(file)) == count - 2 and "damaged" in file.problems[0]


def test_a_store_whose_power_was_cut_is_mapped_from_a_read_only_card(tmp_path):
    (tmp_path / "drone").mkdir()
    fly(tmp_path / "drone/store")
    with contextlib.closing(sqlite3.connect(tmp_path / "drone/store")) as store:
        store.execute("PRAGMA cache_size = 1")
        store.execute("UPDATE packets SET packet = zeroblob(50000)")
        card = shutil.copytree(tmp_path / "drone", tmp_path / "card")
    assert (card / "store-journal").stat().st_size
    on_read_only_media(card, ["map", card / "store", "--out", tmp_path / "map"])
    assert json.loads((tmp_path / "map/summary.json").read_text())["status"] == "complete"
    assert kinds_at(tmp_path / "map", (0, 0)) == [WATER]


def test_thermal_pictures_are_left_off_however_they_come(tmp_path):
    sent = fly(tmp_path / "thermal", north=300, drone=2, unvalidated=True)
    write_recording(tmp_path / "link.fslink", sorted(fly(tmp_path / "colour") + sent))
    made = make_map([tmp_path / "link.fslink", tmp_path / "thermal"], tmp_path / "map", LEVEL)
    assert kinds_at(tmp_path / "map", (0, 0), (0, 300), (-60, 300)) == [WATER, UNSEEN, UNSEEN]
    assert [n for cause, n in made["pictures_left_off"].items() if "thermal" in cause] == [4]


def test_a_real_pilots_tlog(shared_data, tmp_path):
    tlog = shared_data / "telemetry/arducopter_sitl_with_masks.tlog"
    made = make_map(tlog, tmp_path / "map", LEVEL)
    assert made["status"] == "complete" and made["flooded_area_ha"] > 0.5
    assert made["pictures_mapped"] + sum(made["pictures_left_off"].values()) == 170
    assert made["pictures_mapped"] > 120
