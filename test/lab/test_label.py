"""`floodscout label`, with the real SAM 2."""

import contextlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from floodscout import InputError
from floodscout.cli import main
from floodscout_lab.datasets.labelled import read_splits
from floodscout_lab.datasets.points import read_points
from scenes import BLUE, ground, iou, is_blue, report, write_photo, write_video


@pytest.fixture
def clip(tmp_path):
    wide = cv2.ellipse(ground(480, 240), (200, 120), (70, 50), 20, 0, 360, BLUE, -1)
    frames = [wide[:, 8 * number :][:, :320].copy() for number in range(11)]
    return write_video(tmp_path / "pond.mp4", frames), frames


def label(video, prompts, *options):
    path = video.with_name("prompts.csv")
    path.write_text("frame,x,y,label\n" + prompts)
    out = video.with_name("out")
    return main(["label", str(video), "--prompts", str(path), "--out", str(out), *options])


@pytest.mark.upstream
def test_points_spread_both_ways_into_a_dataset_and_a_run_resumes(clip, tmp_path, capsys):
    (video, frames), prompts = clip, "5,160,120,water\n5,20,20,land\n"
    assert label(video, prompts, "--split", "test") == 0
    paths = sorted((tmp_path / "out/pond/masks").iterdir())
    assert [path.name for path in paths] == ["000000.png", "000005.png", "000010.png"]
    for path, frame in zip(paths, frames[::5], strict=True):
        assert iou(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) == 255, is_blue(frame)) > 0.95
    assert cv2.imread(str(tmp_path / "out/pond/review.jpg")).std() > 10
    row = report(capsys, "eval", "--data", tmp_path / "out", "--split", "test")[0]
    assert (row["photos"], row["score"]) == (3, "water IoU")

    last, kept = paths[2].read_bytes(), paths[0].stat().st_mtime_ns
    paths[2].unlink()
    write_photo(paths[1], cv2.imread(str(paths[1])) // 255 * np.uint8([0, 114, 255]))
    assert label(video, prompts) == 0
    assert (paths[2].read_bytes(), paths[0].stat().st_mtime_ns) == (last, kept)
    assert label(video, "5,161,120,water\n") == 2
    assert "labelled from other points" in capsys.readouterr().err


@pytest.mark.upstream
def test_a_dry_clip_joins_the_splits_that_are_there(clip, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/splits.csv").write_text("ID;Split\nmine;test\n")
    assert label(clip[0], "0,5,5,land\n") == 0
    assert read_splits(tmp_path / "out/splits.csv") == {"mine": "test", "pond": "train"}
    assert not cv2.imread(str(tmp_path / "out/pond/masks/000010.png")).any()


@pytest.mark.parametrize(
    ("prompts", "cause"),
    [
        ("0,320,10,water\n", "line 2: x 320, y 10 is outside"),
        ("0,5,5,water\n11,5,5,water\n", "has no frame 11; give 0 to 10"),
        ("0,0.5,0.5,water\n", "look like fractions"),
        ("0,5,5,wet?\n", "line 2: the label is 'wet?'"),
        ("0,1.200,5,water\n", "line 2: x is '1.200'"),
        ("", "has no points"),
        ("0,5,5,water\n", "give their folder as --sam"),
    ],
)
def test_bad_prompts_and_a_missing_model_write_nothing(clip, tmp_path, capsys, prompts, cause):
    assert label(clip[0], prompts, "--sam", str(tmp_path / "nowhere")) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "text",
    [
        "frame,x,y,label\n30,12.5,40,water\n30,7,8,land\n",
        "\ufeffClicks\r\nLabel;X;Y;Frame\r\nPositive;12,5;4,00E+01;30\r\n;;;\r\n0; 7; 8; 30,0",
    ],
)
def test_points_read_the_same_however_they_are_saved(tmp_path, text):
    (tmp_path / "points.csv").write_bytes(text.encode())
    points = read_points(tmp_path / "points.csv", has_frames=True)
    assert [(p.frame, p.x, p.y, p.is_water) for p in points] == [(30, 12.5, 40, 1), (30, 7, 8, 0)]


@given(st.binary(max_size=30) | st.text('019,.-e"\n water', max_size=30).map(str.encode))
def test_any_table_gives_points_or_a_message(tmp_path, tail):
    (tmp_path / "points.csv").write_bytes(b"frame,x,y,label\n1,2,3,water\n" + tail)
    with contextlib.suppress(InputError):
        assert read_points(tmp_path / "points.csv", has_frames=True)[0].y == 3
