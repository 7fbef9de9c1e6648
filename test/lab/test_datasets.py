"""Masks, class files and layouts, as users and the published datasets save them."""

import contextlib
import json

import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

from floodscout import InputError, Segmenter, SegmenterSettings
from floodscout_core.masks.classes import UNKNOWN, WATER_OR_LAND
from floodscout_lab.datasets.collection import open_datasets
from floodscout_lab.datasets.folders import UAVID
from floodscout_lab.datasets.labelled import read_splits
from floodscout_lab.datasets.legends import ANY_LAND, ANY_WATER, WaterLegend, read_class_file
from floodscout_lab.scoring.evaluation import evaluate
from scenes import blue_is_water, ground, is_blue, with_ponds, write_photo, write_video

IMAGE = with_ponds(ground(160, 128), 3)
WET = is_blue(IMAGE)
LEVELS = WET.astype(np.uint8)


def palette(ids, colours):
    picture = PIL.Image.fromarray(ids)
    picture.putpalette([level for colour in colours for level in colour])
    return picture


def painted(ids, colours):
    return PIL.Image.fromarray(np.array(colours, np.uint8)[ids])


def saved(picture, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path)
    return path


WATER_MASKS = {
    "0 and 255.png": PIL.Image.fromarray(LEVELS * 255),
    "0 and 1.png": PIL.Image.fromarray(LEVELS),
    "one bit.png": PIL.Image.fromarray(WET),
    "16 bits.png": PIL.Image.fromarray(WET * np.uint16(65535)),
    "jpeg.jpg": PIL.Image.fromarray(LEVELS * 255),
    "rgb.png": painted(LEVELS, [(0, 0, 0), (255, 255, 255)]),
    "palette.png": palette(LEVELS, [(0, 0, 0), (128, 0, 0)]),
    "white first.png": palette(1 - LEVELS, [(255, 255, 255), (0, 0, 0)]),
    "no palette.png": PIL.Image.frombytes("P", (160, 128), LEVELS.tobytes()),
    "a layer.png": painted(LEVELS, [(255, 255, 255, 0), (0, 0, 255, 255)]),
    "a faint layer.png": painted(LEVELS, [(0, 0, 0, 0), (0, 0, 255, 100)]),
}


@pytest.mark.parametrize("name", WATER_MASKS)
def test_a_water_mask_reads_the_same_however_it_is_saved(tmp_path, name):
    label = WaterLegend().read(saved(WATER_MASKS[name], tmp_path / name))
    assert (label == np.where(WET, ANY_WATER, ANY_LAND)).all()


def test_a_mask_of_several_classes_is_not_taken_for_a_water_mask(tmp_path):
    legend = WaterLegend()
    legend.read(saved(painted(LEVELS, [(0, 0, 0), (0, 0, 255)]), tmp_path / "a.png"))
    with pytest.raises(InputError, match=r"b.png has the unknown colour #ff0000 at x \d+"):
        legend.read(saved(painted(LEVELS, [(0, 0, 0), (255, 0, 0)]), tmp_path / "b.png"))
    with pytest.raises(InputError, match="grey level 9"):
        legend.read(write_photo(tmp_path / "c.png", np.where(WET, 255, 9).astype(np.uint8)))


IDS = LEVELS + (np.arange(160) > 140) * ~WET * np.uint8(2)
COLOURS = [(0, 200, 0), (0, 0, 255), (128, 128, 128)]


@pytest.mark.parametrize(
    "text",
    [
        "name,color,water\ngrass,#00c800,no\nriver,#0000ff,yes\nroad,#808080,no\n",
        "\ufeffMine\r\n\r\nID;Name;Colour\r\n0;grass;0,200,0\r\n1;river;0000FF\r\n2;road;grey",
        "name\tr\tg\tb\tIs water\ngrass\t0\t200\t0\nriver\t0\t0\t255\tTRUE\nroad\t128\t128\t128\t0",
    ],
)
def test_class_masks_and_class_files_read_the_same_however_they_are_saved(tmp_path, text):
    (tmp_path / "classes.csv").write_bytes(text.encode())
    legend = read_class_file(tmp_path / "classes.csv")
    assert (legend.classes.names, legend.classes.water_ids) == (["grass", "river", "road"], [1])
    for picture in (
        PIL.Image.fromarray(IDS),
        PIL.Image.fromarray(IDS).convert("RGB"),
        painted(IDS, COLOURS),
        palette(2 - IDS, COLOURS[::-1]),
        palette(IDS, [(0, 0, 0), (128, 0, 0), (0, 128, 0)]),
    ):
        assert (legend.read(saved(picture, tmp_path / "mask.png")) == IDS).all()
    assert (legend.read(write_photo(tmp_path / "mask.png", IDS | 255)) == UNKNOWN).all()
    with pytest.raises(InputError, match=r"#010203 at x 141, y .*add it to classes\.csv"):
        legend.read(saved(painted(IDS, [*COLOURS[:2], (1, 2, 3)]), tmp_path / "mask.png"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name\ngrass\nwet bits\n", "which classes are water"),
        ("name,water\ngrass,no\nriver,perhaps\n", "line 3: water is 'perhaps'"),
        ("name,id\ngrass,1\nriver,1\n", "line 3: an earlier class has the same id"),
        ("name,color\ngrass,0 300 0\nriver,blue\n", "line 2: the colour"),
        ("name\ngrass\nriver\npond\n", "which classes are water"),
        ("name\nriver\nlake\n", "land among them"),
    ],
)
def test_a_doubtful_class_file_is_refused(tmp_path, text, cause):
    (tmp_path / "classes.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_class_file(tmp_path / "classes.csv")


@pytest.mark.parametrize(
    ("text", "picture", "expected"),
    [
        ("name,color\nland,white\nwater,black", PIL.Image.fromarray(~WET * np.uint8(255)), WET),
        ("name,color\nwater,white\nland,black", WATER_MASKS["0 and 255.png"], WET),
        ("name\nland\nwater", WATER_MASKS["0 and 255.png"], WET),
        (WATER_OR_LAND.to_json(), WATER_MASKS["0 and 255.png"], WET),
        ("name\nwater\nland", WATER_MASKS["0 and 255.png"], "grey level 255"),
        ("name,color\nland,lime\nwater,blue", palette(1 - LEVELS, [(0, 1, 255), (0, 255, 0)]), "#"),
        ("name\nland\nwater", painted(LEVELS, [(0, 0, 0, 0), (0, 0, 0, 255)]), "only black"),
    ],
)
def test_water_is_never_read_as_land(tmp_path, text, picture, expected):
    (path := tmp_path / ("classes.json" if "[" in text else "classes.csv")).write_text(text)
    legend, mask = read_class_file(path), saved(picture, tmp_path / "mask.png")
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            legend.read(mask)
    else:
        assert (legend.read(mask) == np.where(expected, ANY_WATER, ANY_LAND)).all()


CELLS = [
    "",
    "1",
    "7",
    "300",
    "1.0",
    "#fff",
    "1 2 3",
    "hsl(1,999%,2%)",
    "yes",
    "void",
    "a",
    "\0",
    '"',
]


@given(st.lists(st.lists(st.sampled_from(CELLS) | st.text(max_size=3), max_size=5), max_size=3))
def test_any_class_file_gives_classes_or_a_message(tmp_path, rows):
    text = "name,id,color,water\nland,0\nriver,9,,yes\n" + "\n".join(map(",".join, rows))
    (tmp_path / "classes.csv").write_text(text)
    with contextlib.suppress(InputError):
        assert read_class_file(tmp_path / "classes.csv").classes.names[:2] == ["land", "river"]


@pytest.fixture
def mine(tmp_path):
    for number in range(8, 13):
        write_photo(tmp_path / f"mine/Images/DJI_{number}.JPG", IMAGE)
        write_photo(tmp_path / f"mine/Masks/dji_{number}_mask.png", LEVELS * 255)
    return tmp_path / "mine"


def names(root, split):
    return [item.name for item in open_datasets(root)[0].items(split)]


def test_own_photos_hold_back_their_last_fifth_or_follow_a_table(mine):
    assert names(mine, "val") == ["DJI_12"] and len(names(mine, "all")) == 5
    with pytest.raises(InputError, match="nothing in the split test"):
        names(mine, "test")
    rows = "id,split\nDJI_8.JPG,test\n" + "".join(f"DJI_{n},train\n" for n in range(9, 12))
    (mine / "splits.csv").write_text(rows)
    with pytest.raises(InputError, match="does not list 'DJI_12'"):
        names(mine, "test")
    (mine / "splits.csv").write_text(rows + "DJI_12,val")
    assert names(mine, "test") == ["DJI_8"]


@pytest.mark.parametrize("pattern", ["{split}/{kind}/{split}1.png", "{kind}/{split}/{split}1.png"])
def test_folders_may_give_the_splits(tmp_path, pattern):
    for split in ("train", "val", "test"):
        for kind, picture in (("images", IMAGE), ("masks", LEVELS)):
            write_photo(tmp_path / pattern.format(split=split, kind=kind), picture)
    assert [names(tmp_path, split) for split in ("train", "test")] == [["train1"], ["test1"]]


def test_a_video_beside_photos_is_not_theirs_and_labelled_clips_are_all_read(mine):
    write_video(mine / "flight.mp4", [IMAGE])
    for name in ("test", "_DSC1"):
        write_photo(mine / name / "masks/0.png", LEVELS)
        write_video(mine / name / "video.mp4", [IMAGE])
        (mine / name / "label.json").touch()
    write_photo(mine / "taught/photos/images/a.png", IMAGE)
    assert names(mine, "all") == [*(f"DJI_{n}" for n in range(8, 13)), "_DSC1", "test"]


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("Images/extra.png", "extra.png has no mask"),
        ("Masks/extra.png", "extra.png has no photo"),
        ("Masks/DJI_9.png", "stand for the same picture"),
        ("Masks/dji_12_mask.png", r"dji_12_mask.png is not the size of .*64x64, not 160x128"),
    ],
)
def test_files_that_do_not_pair_are_named(mine, path, cause):
    write_photo(mine / path, np.zeros((64, 64), np.uint8))
    with pytest.raises(InputError, match=cause):
        [item.read() for item in open_datasets(mine)[0].items("all")]


@pytest.mark.parametrize("layout", ["video", "frames", "by kind"])
def test_reuse_runs_between_a_clips_labelled_frames(tmp_path, layout):
    wide = with_ponds(ground(400, 192))
    frames = [wide[:, 2 * number :][:, :256].copy() for number in range(12)]
    pictures, masks = ("images/a", "masks/a") if layout == "by kind" else ("a/frames", "a/masks")
    for number, frame in enumerate(frames):
        if layout != "video":
            write_photo(tmp_path / pictures / f"frame_{number}.png", frame)
        if number in (0, 5, 10):
            write_photo(tmp_path / masks / f"{number:06d}.png", is_blue(frame) * np.uint8(255))
    if layout == "video":
        write_video(tmp_path / "a/flight.mp4", frames)
    segmenter, results = Segmenter(SegmenterSettings(), model=blue_is_water()), []
    segment = segmenter.segment
    segmenter.segment = lambda *frame: results.append(segment(*frame)) or results[-1]
    row = evaluate(segmenter, open_datasets(tmp_path), "train")[0]
    assert (row["photos"], row["score"]) == (2, "water IoU") and row["value"] > 0.9
    assert len(results) == 6 and max(result.active_fraction for result in results[1:]) < 1


def shots(root, split):
    (dataset,) = open_datasets(root)
    return dataset.classes, [s for item in dataset.items(split) for s in item.play(between=True)]


def test_uavid(tmp_path):
    for number in (0, 100):
        for part in ("uavid_train/seq1", "uavid_val/seq16", "uavid_test/seq21"):
            write_photo(tmp_path / part / f"Images/{number:06d}.png", IMAGE)
            if "test" not in part:
                label = painted(LEVELS, [(128, 64, 128), (64, 0, 128)])
                saved(label, tmp_path / part / f"Labels/{number:06d}.png")
    classes, (first, second) = shots(tmp_path, "val")
    assert classes == UAVID and (second.name, second.time_s) == ("seq16 100", 5)
    assert [classes.names[index] for index in np.unique(first.label)] == ["road", "moving car"]
    with pytest.raises(InputError, match="lacks the classes"):
        evaluate(Segmenter(model=blue_is_water()), open_datasets(tmp_path), "val")


def test_a2d2(tmp_path):
    colours = {"#ff0000": "Car 1", "#c80000": "Car 2", "#87ceff": "Sky"}
    (tmp_path / "class_list.json").write_text(json.dumps(colours))
    for drive in ("20180807_145028", "20180810_142822"):
        for number in (91, 127):
            name = f"cam_front_center/{drive.replace('_', '')}_{{}}_frontcenter_{number:09d}.png"
            write_photo(tmp_path / drive / "camera" / name.format("camera"), IMAGE)
            label = painted(IDS, [(135, 206, 255), (255, 0, 0), (200, 0, 0)])
            saved(label, tmp_path / drive / "label" / name.format("label"))
    classes, (first, second) = shots(tmp_path, "val")
    assert classes.names == ["Car", "Sky"] and (first.label == (IDS == 0)).all()
    assert (first.name, second.time_s - first.time_s) == ("20180810_142822 91", pytest.approx(1.2))


@pytest.mark.parametrize(
    "text",
    [
        "id,split\n1,train\n2,val\n3,train\n",
        "\ufeffID;Split\r\n1;Train\r\n;\r\n2;VAL\r\n3 ; train",
        'My splits\n\nnote\tsplit\tid\n"a, b"\ttrain\t1\n\tval\t2\n\ttrain\t"3"\n\n',
    ],
)
def test_splits_read_the_same_however_they_are_saved(tmp_path, text):
    (tmp_path / "splits.csv").write_bytes(text.encode())
    assert read_splits(tmp_path / "splits.csv") == {"1": "train", "2": "val", "3": "train"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,split\n1,train\n1,test\n", "line 3: '1' is in two splits"),
        ("id,split\n1,tran\n", "line 2"),
        ("1,train\n", "no header"),
    ],
)
def test_doubtful_splits_are_refused(tmp_path, text, cause):
    (tmp_path / "splits.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_splits(tmp_path / "splits.csv")


@given(st.binary(max_size=40) | st.text('1,;"\n\r\0 train', max_size=40).map(str.encode))
def test_any_splits_file_gives_ids_or_a_message(tmp_path, tail):
    (tmp_path / "splits.csv").write_bytes(b"id,split\n7,train\n" + tail)
    with contextlib.suppress(InputError):
        assert read_splits(tmp_path / "splits.csv")["7"] == "train"
