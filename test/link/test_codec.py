import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from floodscout_core.geometry.homography import translation
from floodscout_core.images.frame import size_of
from floodscout_core.masks.classes import FLOODNET, UNKNOWN
from floodscout_core.masks.coarsen import coarsen, kinds_of
from floodscout_core.masks.grid import enlarge, exact_cells
from floodscout_link.codec import prediction
from floodscout_link.codec.coder import MAX_RUN_CELLS, PREDICTED, decode_run, encode_run
from floodscout_link.codec.detail import DetailEncoder, Stage
from floodscout_link.receiver.receiver import Receiver
from masks import (
    FLOODED_ROAD,
    GRASS,
    TREE,
    WATER,
    any_masks,
    blobs,
    exact_packets_of,
    hides_water,
    packer,
    picture_of,
    pictures,
    receive,
    sealed,
)

KINDS = kinds_of(FLOODNET)
LISTED = st.sampled_from([*range(10), UNKNOWN])


@given(any_masks(), st.integers(30, 1400), st.integers(0, 255))
def test_each_run_decodes_by_itself(mask, max_bytes, carried):
    cells, start = np.where(mask == carried, PREDICTED, mask).astype(np.int16), 0
    while start < cells.size:
        count, code = encode_run(cells, start, max_bytes)
        assert count and len(code) <= max_bytes
        run = decode_run(code, width=cells.shape[1], start=start, count=count)
        assert (run == cells.ravel()[start : start + count]).all()
        start += count


@given(st.binary(max_size=300), st.integers(1, 8192), st.integers(0, 10**6), st.integers(1, 5000))
def test_any_bytes_decode_to_cells_or_to_nothing(code, width, start, count):
    run = decode_run(code, width=width, start=start, count=count)
    assert run is None or (len(run) == count and 0 <= run.min() <= run.max() <= PREDICTED)


def test_a_run_is_bounded_however_cheap_its_cells():
    assert encode_run(np.zeros((2048, 2048), np.int16), 0, 200)[0] == MAX_RUN_CELLS


@given(any_masks(), st.integers(128, 400))
def test_packets_are_lossless_for_any_values(mask, packet_bytes):
    packets = exact_packets_of(picture_of(mask, None), packet_bytes)
    assert max(map(len, packets)) <= packet_bytes
    (picture,) = pictures(receive(reversed(packets)))
    assert picture.is_exact and np.array_equal(picture.mask, mask)


@pytest.mark.parametrize("size", [(1280, 720), (600, 338), (3840, 2160), (1001, 750)])
def test_an_enlarged_mask_travels_at_its_working_size(size):
    working = blobs(576, 320)
    mask = cv2.resize(working, size, interpolation=cv2.INTER_NEAREST_EXACT)
    assert np.array_equal(exact_cells(mask), working)
    assert np.array_equal(enlarge(working, size), mask)


@given(any_masks(LISTED), st.floats(0, 1), st.floats(0, 1))
def test_coarsening_never_hides_water(mask, across, down):
    grid = max(1, round(across * mask.shape[1])), max(1, round(down * len(mask)))
    for least_wet in (0.0, 0.25, 0.5):
        cells = coarsen(mask, grid, KINDS, least_wet=least_wet)
        assert not hides_water(enlarge(cells, size_of(mask)), mask)


def test_a_cell_takes_its_commonest_class_on_its_side():
    rows = [
        ([GRASS, TREE, TREE, TREE], TREE),
        ([GRASS, GRASS, FLOODED_ROAD, FLOODED_ROAD], FLOODED_ROAD),
        ([WATER, WATER, FLOODED_ROAD, UNKNOWN], WATER),
        ([GRASS, GRASS, GRASS, FLOODED_ROAD], UNKNOWN),
        ([GRASS, GRASS, GRASS, UNKNOWN], UNKNOWN),
        ([GRASS, GRASS, GRASS, 77], UNKNOWN),
        ([77, 77, 77, 77], 77),
    ]
    mask = np.array([row for row, _ in rows], np.uint8)
    assert coarsen(mask, (1, len(rows)), KINDS)[:, 0].tolist() == [cell for _, cell in rows]
    generous = coarsen(mask, (1, len(rows)), KINDS, least_wet=0.0)[:, 0]
    assert np.array_equal(FLOODNET.is_water(generous), FLOODNET.is_water(mask).any(1))
    assert coarsen(mask, (1, len(rows)), kinds_of(None))[0, 0] == UNKNOWN


@pytest.mark.parametrize("max_bytes", [1, 300, 10_000])
def test_a_stream_one_pixel_wide_is_never_dry_at_any_budget(max_bytes):
    mask = blobs(512, 384, side=25)
    cv2.line(mask, (0, 10), (511, 300), WATER)
    layer = DetailEncoder(picture_of(mask), packer(128), min_iou=0.8).preview(max_bytes)
    (picture,) = pictures(receive(sealed(layer.parts)))
    assert layer.size_bytes <= max(max_bytes, 128)
    assert (layer.stage == Stage.PREVIEW) == (max_bytes < 10_000)
    assert picture.grid == size_of(layer.cells) and not picture.is_exact
    assert not hides_water(picture.mask, mask)


@given(st.lists(st.floats(-60, 60), min_size=8, max_size=8))
def test_prediction_follows_a_homography(offsets):
    size, grid = (512, 384), (128, 96)
    corners = np.float32([(0, 0), (512, 0), (512, 384), (0, 384)])
    to_earlier = cv2.getPerspectiveTransform(corners, corners + np.float32(offsets).reshape(4, 2))
    earlier = blobs(*size, side=100)
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    now = cv2.warpPerspective(earlier, to_earlier, size, flags=flags, borderValue=UNKNOWN)
    predicted = prediction.predict(
        earlier[2::4, 2::4], prediction.shifts_of(to_earlier, size, grid)
    )
    assert (predicted == now[2::4, 2::4]).mean() > 0.94


def test_no_motion_moves_nothing_and_wild_motion_is_refused():
    cells = blobs(1024, 1000, side=3)
    assert np.array_equal(prediction.predict(cells, (0,) * 8), cells)
    for motion in (translation(1e6, 0), np.full((3, 3), np.nan), np.zeros((3, 3))):
        assert prediction.shifts_of(motion, (512, 384), (64, 48)) is None


@given(any_masks(LISTED), st.integers(0, 99), st.integers(1, 3))
def test_carrying_never_hides_water(cells, seed, reach):
    predicted = np.where(blobs(*size_of(cells), seed, (0, 0, 1), 2), np.flip(cells), cells)
    news = prediction.what_is_new(cells, predicted, KINDS, reach=reach)
    assert not hides_water(prediction.filled(news, predicted), cells)


@pytest.fixture
def carried():
    world = blobs(600, 384, side=90)
    first, second = world[:, :512].copy(), world[:, 40:552].copy()
    second[200:203, 100:103] = WATER
    key = DetailEncoder(picture_of(first), packer(128), min_iou=0.8).on_grid((128, 96))
    encoder = DetailEncoder(picture_of(second, number=1), packer(128), min_iou=0.8)
    rival = encoder.on_grid((128, 96))
    return second, key, rival, encoder.inter_frame(rival, key.cells, 0, translation(40, 0))


def test_only_what_is_new_is_sent(carried):
    mask, key, whole, news = carried
    assert news.size_bytes < 0.3 * whole.size_bytes
    shown = pictures(receive(sealed(news.parts + key.parts)))[1]
    assert np.array_equal(shown.mask, enlarge(whole.cells, (512, 384)))
    assert shown.received_share == 1 and not hides_water(shown.mask, mask)


def test_a_keyframe_in_use_outlasts_newer_frames_in_a_stations_memory(carried):
    mask, key, _, news = carried
    others = [exact_packets_of(picture_of(mask[:9, :9].copy(), number=n))[0] for n in (2, 3)]
    receiver = Receiver(max_frames=3)
    for packet in [*sealed(key.parts), others[0], *sealed(news.parts), others[1]]:
        receiver.accept(packet)
    assert [(each.header.number, each.received_share) for each in pictures(receiver)] == [
        (0, 1),
        (1, 1),
        (3, 1),
    ]


def test_what_is_carried_from_a_lost_packet_is_unknown(carried):
    _, key, _, news = carried
    whole = pictures(receive(sealed(key.parts + news.parts)))[1].mask
    for lost in key.parts:
        earlier, later = pictures(receive(sealed([p for p in key.parts + news.parts if p != lost])))
        hole = later.mask != whole
        assert hole.any() and (later.mask[hole] == UNKNOWN).all()
        assert (earlier.mask[:, 40:][hole[:, :-40]] == UNKNOWN).all() and not hole[:, -40:].any()
