import dataclasses
import gc
import json
import random
import sys
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from floodscout_core.errors import InputError
from floodscout_core.geometry.camera import Camera
from floodscout_core.geometry.pose import CameraAngles, Datum, Pose
from floodscout_core.masks.classes import FLOODNET, UNKNOWN, ClassTable, MaskClass, Role
from floodscout_core.masks.task_mask import Task
from floodscout_link.codec.coder import PREDICTED
from floodscout_link.codec.detail import DetailEncoder
from floodscout_link.codec.prediction import MAX_SHIFT
from floodscout_link.protocol.auth import PacketAuth, read_auth
from floodscout_link.protocol.mask_frame import MAX_TIME_MS, Origin
from floodscout_link.protocol.metadata import StreamMetadata
from floodscout_link.protocol.packets import Session
from floodscout_link.protocol.parts import Reference, first_fields
from floodscout_link.protocol.pose_code import pose_numbers, pose_of
from floodscout_link.protocol.wire import DroppedError, Fault
from floodscout_link.receiver.receiver import MaskId, Receiver
from floodscout_link.receiver.spill import Spill
from maps import full_disk
from masks import blobs, exact_packets_of, packer, parts_in, picture_of, pictures, receive, sealed

KEY = b"sixteen characters"
MASK = blobs()
POSE = Pose(
    latitude_deg=-33.8567844,
    longitude_deg=151.2152967,
    altitude_m=-12.34,
    datum=Datum.SEA_LEVEL,
    above_home_m=80.5,
    horizontal_error_m=1.1,
    vertical_error_m=2.5,
    angles=CameraAngles(yaw_deg=350.25, pitch_deg=-90, roll_deg=1.5, error_deg=0.5),
    above_ground_m=111.25,
    above_ground_error_m=3.5,
    yaw_correction_deg=-2.75,
)


def packets_of(mask=MASK, key=b"", **facts):
    return exact_packets_of(picture_of(mask, **facts), 128, key)


def test_everything_known_of_a_picture_crosses_in_the_smallest_packets():
    classes = [
        MaskClass(name=f"clase \u00f1 {i}", color_rgb=(i, 0, 9), role=list(Role)[i % 6])
        for i in range(255)
    ]
    metadata = StreamMetadata(
        classes=ClassTable(tuple(classes)),
        task=Task(name="roads", preserves=(3, 4)),
        camera=Camera(
            width=1280,
            height=720,
            focal_px=(912.25, 911.5),
            centre_px=(640.1, 359.7),
            distortion=(-0.1, 0.01, 1e-4, 0.0, 0.003),
        ),
    )
    sent = picture_of(MASK, metadata, pose=POSE, time_is_verified=True)
    signed = packer(128, KEY)
    parts = DetailEncoder(sent, signed).exact.parts + signed.metadata(sent)
    packets = signed.packets(sent.header.origin, parts)
    random.Random(0).shuffle(packets)
    assert 120 < max(map(len, packets)) <= 128
    (picture,) = pictures(receive(packets, KEY))
    assert (picture.header, picture.metadata) == (sent.header, metadata)
    assert np.array_equal(picture.mask, MASK)


def test_the_longest_header_leaves_room_for_noise():
    cells = np.random.default_rng(0).integers(0, PREDICTED + 1, (130, 200)).astype(np.int16)
    header = picture_of(MASK, pose=POSE, number=2**35 - 1, time_ms=MAX_TIME_MS).header
    header = dataclasses.replace(header, size=(12288, 12288), metadata_number=2**21 - 1)
    reference = Reference(header.number - 1000, (-MAX_SHIFT, MAX_SHIFT) * 4)
    parts = packer(128, KEY).parts(header, cells, exact=False, reference=reference)
    session = Session(PacketAuth(KEY))
    session.counter = 2**34
    packets = session.bundle(1, parts, 128)
    assert 125 < max(map(len, packets)) <= 128
    assert parts_in(packets, KEY) == parts


def test_a_pose_keeps_what_is_not_known_and_never_shrinks_an_error():
    pose = Pose(latitude_deg=90, longitude_deg=-180, altitude_m=None, datum=Datum.HOME)
    for error, sent in [(None, None), (0, 0), (0.001, 0.01), (700, None), (float("inf"), None)]:
        coded = pose_numbers(dataclasses.replace(pose, vertical_error_m=error))
        assert pose_of(first_fields(0) | coded) == dataclasses.replace(pose, vertical_error_m=sent)
    with pytest.raises(InputError, match="latitude_deg is not from -90 to 90"):
        dataclasses.replace(pose, latitude_deg=float("nan"))


def test_a_lost_packet_loses_its_own_part_and_no_other():
    packets = packets_of(pose=POSE)
    assert len(packets) > 5
    for lost in packets:
        (picture,) = pictures(receive([packet for packet in packets if packet != lost]))
        (part,), expected = parts_in([lost]), MASK.copy()
        expected.flat[part.start : part.start + part.count] = UNKNOWN
        assert np.array_equal(picture.mask, expected) and picture.header.pose == POSE
        assert picture.received_share == pytest.approx(1 - part.count / MASK.size)


def test_finer_parts_replace_coarser_ones_in_any_order():
    encoder = DetailEncoder(picture_of(MASK), packer(128))
    coarse, fine = sealed(encoder.on_grid((32, 24)).parts), sealed(encoder.exact.parts)
    (partly,) = pictures(receive(fine[:-1] + coarse))
    assert (partly.grid, partly.received_share, partly.is_exact) == ((32, 24), 1, False)
    assert np.array_equal(partly.mask[:100], MASK[:100])
    (wholly,) = pictures(receive(coarse + fine))
    assert (wholly.grid, wholly.is_exact) == ((256, 192), True)


@pytest.mark.parametrize("key", [b"", KEY])
def test_every_flipped_bit_and_every_cut_is_dropped(key):
    packet = packets_of(key=key)[0]
    number = int.from_bytes(packet, "big")
    flipped = [(number ^ 1 << bit).to_bytes(len(packet), "big") for bit in range(8 * len(packet))]
    bad = [*flipped, *(packet[:length] for length in range(len(packet))), packet + b"\0"]
    receiver = receive(bad, key)
    assert (receiver.accepted, receiver.dropped.total()) == (0, len(bad))


def resigned(body):
    return bytes(body) + PacketAuth().check_value(bytes(body))


def test_each_fault_is_counted_by_its_name():
    plain, keyed = packets_of()[0], packets_of(key=KEY)[0]
    newer = resigned(b"\xf3" + plain[1:-4])
    clash = packets_of(time_ms=5)[0]
    ack = Session(PacketAuth()).seal(1, [], to=7)
    receiver = receive([plain, plain, plain[:-1], newer, keyed, b"GET /", bytes(5000), ack, clash])
    assert receiver.dropped == {
        Fault.REPEATED: 1,
        Fault.DAMAGED: 1,
        Fault.NEWER: 1,
        Fault.KEYED: 1,
        Fault.FOREIGN: 4,
    }
    guarded = receive([plain, packets_of(key=KEY + b"!")[0], keyed], KEY)
    assert (guarded.accepted, guarded.dropped) == (1, {Fault.UNAUTHENTIC: 2})


def test_fuzzed_packets_with_a_good_checksum_do_no_harm():
    small = picture_of(blobs(40, 30, side=8), pose=POSE, number=1)
    cells = np.where(small.mask == 9, PREDICTED, small.mask).astype(np.int16)
    parts = [
        *packer().metadata(small),
        *packer().parts(small.header, small.mask.astype(np.int16), exact=True),
        *packer().parts(small.header, cells, exact=False, reference=Reference(0, (3, -9) * 4)),
        *packer().parts(picture_of(small.mask).header, small.mask.astype(np.int16), exact=False),
    ]
    seeds = [*sealed(parts), *packer(1400).packets(small.header.origin, parts)]
    rng, accepted = random.Random(0), 0
    for _ in range(4000):
        body = bytearray(rng.choice(seeds)[:-4])
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(1, min(len(body), rng.choice([25, 70, 250])) + 1)
            body[at : at + rng.choice([0, 1, 1, 1, 2])] = rng.randbytes(rng.choice([0, 1, 1, 1, 2]))
        receiver = receive([resigned(body), *seeds])
        assert receiver.accepted + receiver.dropped.total() == 1 + len(seeds)
        accepted += len(pictures(receiver)) > 2
        for picture in pictures(receiver):
            assert picture.mask.shape == picture.header.size[::-1]
    assert accepted > 50


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(
            st.sampled_from(
                [
                    "classes",
                    "task",
                    "camera",
                    "name",
                    "preserves",
                    "color_rgb",
                    "is_water",
                    "focal_px",
                ]
            ),
            inner,
        )
    ),
)


@given(JSON)
def test_any_metadata_is_read_or_dropped(value):
    deflater = zlib.compressobj(wbits=-15)
    code = deflater.compress(json.dumps(value).encode()) + deflater.flush()
    try:
        read = StreamMetadata.from_code(code)
    except DroppedError as error:
        assert error.fault == Fault.DAMAGED
    else:
        assert StreamMetadata.from_code(read.code) == read


def test_metadata_are_bounded_both_ways():
    deflater = zlib.compressobj(9, wbits=-15)
    with pytest.raises(DroppedError):
        StreamMetadata.from_code(deflater.compress(b"[" * 8_000_000) + deflater.flush())
    with pytest.raises(InputError, match="shorten"):
        StreamMetadata(classes=FLOODNET, task=Task(name="x" * 70_000, preserves=())).checked()


def test_a_live_receiver_forgets_old_pictures_and_keeps_the_metadata_in_use():
    receiver = Receiver(max_bytes=20_000)
    receiver.accept(*sealed(packer().metadata(picture_of(MASK))))
    for number in range(300):
        receiver.accept(packets_of(MASK[:9, :9].copy(), number=number)[0])
    assert 10 < len(list(receiver.ids())) < 40
    assert receiver.frame(receiver.newest[1]).metadata.classes == FLOODNET


def test_a_station_holds_the_frames_last_heard_of_each_drone_and_acknowledges_all():
    receiver, small = Receiver(max_frames=3), MASK[:9, :9].copy()

    def held_after(drone, *numbers):
        for number in numbers:
            (packet,) = packets_of(small, origin=Origin(drone, 7), number=number)
            assert receiver.accept(packet).is_held
        return [(frame.origin.drone, frame.number) for frame in receiver.ids()]

    assert held_after(1, *range(10), 2) == [(1, 8), (1, 9), (1, 2)]
    assert held_after(2, *range(4)) == [(1, 9), (1, 2), (2, 0), (2, 1), (2, 2), (2, 3)]


@given(st.randoms(use_true_random=False), st.integers(1, 4))
def test_a_receiver_that_spills_shows_what_one_without_limits_does(rng, max_frames):
    packets = sealed(packer().metadata(picture_of(MASK)))
    for number in range(4):
        packets += packets_of(blobs(96, 64, number, side=6), number=number)
    packets = rng.choices(packets, k=2 * len(packets))
    whole, spilling = Receiver(), Receiver(max_frames=max_frames, spill=Spill())
    assert list(map(spilling.accept, packets)) == list(map(whole.accept, packets))
    assert len(list(spilling.ids())) <= max_frames and spilling.dropped == whole.dropped
    for mask_id in whole.ids():
        shown, meant = spilling.frame(mask_id), whole.frame(mask_id)
        assert np.array_equal(shown.mask, meant.mask) and shown.metadata == meant.metadata


@pytest.mark.parametrize("key_is_late", [False, True])
def test_a_keyframe_stays_while_it_is_used_and_a_late_one_completes_spilled_frames(key_is_late):
    mask = blobs(40, 30, side=8)

    def frame(number, cells, **reference):
        header = picture_of(mask, pose=POSE, number=number).header
        return sealed(packer().parts(header, cells.astype(np.int16), exact=False, **reference))

    same = np.full(mask.shape, PREDICTED)
    frames = [frame(n, same, reference=Reference(0, (0,) * 8)) for n in range(1, 10)]
    frames.insert(len(frames) if key_is_late else 0, frame(0, mask))
    receiver = Receiver(max_frames=3, spill=Spill() if key_is_late else None)
    for packets in frames:
        assert all(receiver.accept(packet).is_held for packet in packets)
    shown = receiver.frame(MaskId(Origin(1, 7), 1 if key_is_late else 9))
    assert np.array_equal(shown.mask, mask)


def test_a_full_temporary_folder_is_named_and_not_taken_for_a_fault_of_the_map():
    spill = Spill()
    with full_disk(1000), pytest.raises(InputError, match=r"temporary folder.*TMPDIR") as caught:
        spill.put("frame", bytes(10**6))
    assert caught.value.__cause__ is None  # the station shows the cause in its place


def test_a_long_mission_adds_nothing_to_a_bounded_receivers_memory():
    receiver = Receiver.bounded(PacketAuth(), Spill())
    (part,) = parts_in(packets_of(MASK[:9, :9].copy()))

    def blocks_after(numbers):
        for number in numbers:
            header = dataclasses.replace(part.header, number=number)
            receiver.accept(*sealed([dataclasses.replace(part, header=header)]))
        gc.collect()
        return sys.getallocatedblocks()

    warm = blocks_after(range(1000))
    assert blocks_after(range(1000, 3000)) - warm < 500
    assert np.array_equal(receiver.frame(MaskId(Origin(1, 7), 0)).mask, MASK[:9, :9])


def test_the_newest_picture_survives_restarts_wrong_clocks_and_late_packets():
    receiver, small = Receiver(), MASK[:9, :9].copy()

    def newest_after(run, number, now_s, *, earlier=False):
        made = dataclasses.replace(packer(), run=99 if earlier else run)
        picture = picture_of(small, origin=Origin(1, run), number=number, time_ms=10**6 // run)
        receiver.accept(sealed(DetailEncoder(picture, made).exact.parts)[0], now_s)
        return receiver.newest[1]

    assert newest_after(1, 65535, 0) == MaskId(Origin(1, 1), 65535)
    assert newest_after(1, 65536, 1).number == newest_after(1, 5, 1).number == 65536
    restarted = MaskId(Origin(1, 2), 0)
    assert newest_after(2, 0, 2) == newest_after(1, 65537, 2.5) == restarted
    assert (
        newest_after(1, 65538, 60, earlier=True)
        == newest_after(3, 9, 60, earlier=True)
        == restarted
    )
    assert newest_after(1, 70000, 61).origin.run == 1  # the other was a replay


@pytest.mark.parametrize("saved", [KEY, KEY + b"\r\n", b"\xef\xbb\xbf " + KEY + b"\n\n"])
def test_a_key_is_the_same_however_it_is_saved(saved, tmp_path):
    (tmp_path / "key").write_bytes(saved)
    assert read_auth(str(tmp_path / "key")).check_value(b"x") == PacketAuth(KEY).check_value(b"x")


@pytest.mark.parametrize(
    "saved", [None, b"", b"short", KEY + b"\n" + KEY, KEY * 300, KEY.decode().encode("utf-16")]
)
def test_a_bad_key_file_is_refused(saved, tmp_path):
    if saved is not None:
        (tmp_path / "key").write_bytes(saved)
    with pytest.raises(InputError, match="openssl rand"):
        read_auth(str(tmp_path / "key"))
