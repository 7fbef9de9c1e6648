"""`floodscout tune` and `teach`."""

import cv2
import numpy as np
import pytest

from floodscout import Segmenter, SegmenterSettings
from floodscout.cli import main
from floodscout_core.masks.classes import FLOODNET
from floodscout_lab.datasets.collection import open_datasets
from floodscout_lab.datasets.legends import ANY_WATER
from floodscout_lab.training.curves import Curves
from floodscout_lab.training.recipe import TUNING, Recipe
from floodscout_lab.training.trainer import Trainer
from scenes import ground, iou, is_blue, report, with_ponds, write_photo
from ttr_segmentation.weights import load_model


def red_river(seed):
    image = with_ponds(ground(192, 128, seed), 3, seed)
    water = is_blue(image)
    image[water] = ground(192, 128, seed + 99)[water][:, [1, 2, 2]]
    return image, water


@pytest.fixture
def mine(tmp_path):
    for seed in range(10):
        image, water = red_river(seed)
        write_photo(tmp_path / f"mine/images/{seed}.png", image)
        write_photo(tmp_path / f"mine/masks/{seed}.png", water.astype(np.uint8))
    return tmp_path / "mine"


def tune(mine, out, steps):
    options = f"--settling-steps {steps} --crop-px 96 --batch-size 4 --score-every 20"
    return main(["tune", "--data", str(mine), "--out", str(out), *options.split()])


def test_tuning_learns_a_new_kind_of_water_and_keeps_the_classes(mine, tmp_path, capsys):
    assert tune(mine, tmp_path / "run", 40) == 0
    before, _, after = Curves(tmp_path / "run", 40).scores
    assert f"from {before:.3f} to {after:.3f}" in capsys.readouterr().out
    assert before + 0.1 < after > 0.8
    for name in ("curves.png", "worst.jpg"):
        assert cv2.imread(str(tmp_path / "run" / name)).std() > 10
    segmenter = Segmenter(SegmenterSettings(model=str(tmp_path / "run/model.safetensors")))
    image, water = red_river(50)
    assert segmenter.classes == FLOODNET
    assert iou(FLOODNET.is_water(segmenter.segment(image).mask), water) > 0.8


def test_other_classes_get_a_new_head_and_a_model_without_water_never_runs(mine, tmp_path, capsys):
    (mine / "classes.csv").write_text("name,water\nfield,no\nclay,no\n")
    assert tune(mine, tmp_path / "run", 20) == 0
    model = tmp_path / "run/model.safetensors"
    assert load_model(model).classes.names == ["field", "clay"]
    row = report(capsys, "eval", "--data", mine, "--model", model)[0]
    assert row["score"] == "mIoU" and row["value"] > 0.6
    assert main(f"run {mine}/images --out {tmp_path}/out --model {model}".split()) == 2
    assert "no water class" in capsys.readouterr().err


def test_a_bad_val_mask_is_named_before_any_training(mine, tmp_path, capsys):
    write_photo(mine / "masks/9.png", np.full((128, 192), 77, np.uint8))
    assert tune(mine, tmp_path / "run", 1000) == 2
    assert "9.png has the unknown grey level 77" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_other_masks_do_not_resume_a_run_and_dry_ones_do_not_start_one(mine, tmp_path, capsys):
    assert tune(mine, tmp_path / "run", 1) == 0
    for count, cause in (
        (1, "started on other masks"),
        (10, "no training mask of mine shows water"),
    ):
        for seed in range(count):
            write_photo(mine / f"masks/{seed}.png", np.zeros((128, 192), np.uint8))
        assert tune(mine, tmp_path / "run", 1) == 2
        assert cause in capsys.readouterr().err


def test_a_teacher_labels_photos_and_its_student_learns_its_features(mine, tmp_path, capsys):
    for path in mine.glob("*/[4-9].png"):
        path.unlink()
    image, water = red_river(50)
    write_photo(tmp_path / "more/a.png", image)
    points = tmp_path / "points.csv"
    command = f"teach {tmp_path}/more --data {mine} --teacher facebook/dinov2-small".split()
    for row, cause in (
        ("a,500,5,land", "line 2: x 500, y 5 is outside"),
        ("3,5,5,land", "0 training photos are '3'"),  # it is in val
        ("a,5,5,roof", "the label is 'roof'"),
    ):
        points.write_text(f"file,x,y,label\n{row}\n")
        assert main([*command, "--points", str(points)]) == 2
        assert cause in capsys.readouterr().err
    distil = f"tune --data {mine} --out {tmp_path}/run --feature-weight 3 --crop-px 64".split()
    assert main(distil) == 2 and "run teach first" in capsys.readouterr().err

    assert main(command) == 0
    (photo,) = open_datasets(mine / "taught/more")[0].items("train")
    assert iou(photo.read()[1] == ANY_WATER, water) > 0.7
    teacher = Segmenter(SegmenterSettings(model=str(mine / "taught/teacher.safetensors")))
    assert iou(teacher.classes.is_water(teacher.segment(image).mask), water) > 0.7
    assert (mine / "taught/teacher.safetensors").stat().st_size < 3e6
    points.write_text("file,x,y,label\na,5,5,land\n")
    assert main([*command, "--points", str(points)]) == 2
    assert "labelled from other points" in capsys.readouterr().err

    losses = []
    for weight in (0.0, 3.0):
        recipe = Recipe(**TUNING | {"score_every": 0}, crop_px=64, feature_weight=weight)
        losses.append(Trainer(mine, tmp_path / str(weight), recipe).advance())
    assert losses[1] - losses[0] == pytest.approx(3, abs=0.6)  # a new head is at right angles
