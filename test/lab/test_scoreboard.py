"""Scores by dataset and by place, on photos whose errors are known."""

import dataclasses

import numpy as np
import pytest

from floodscout import InputError, Segmenter, SegmenterSettings
from floodscout_core.masks.classes import FLOODNET, UNKNOWN, WATER_OR_LAND
from floodscout_lab.datasets.collection import open_datasets
from floodscout_lab.datasets.labelled import Dataset
from floodscout_lab.datasets.legends import ANY_LAND, ANY_WATER
from floodscout_lab.scoring.evaluation import evaluate, quick_score, sweep_doubt
from floodscout_lab.scoring.evaluator import Evaluator
from floodscout_lab.scoring.tables import doubt_table, score_tables
from scenes import blue_is_water, ground, write_photo

OVER = "photos with over 2% false water"


def blue_on_the_left(share):
    image = ground(320, 128)
    image[:, : round(320 * share)] = 20, 60, 220
    return image


def on_the_left(share, value, elsewhere):
    return np.where(np.arange(320) < 320 * share, value, np.full((128, 1), elsewhere)).astype("u1")


@pytest.fixture(scope="module")
def segmenter():
    return Segmenter(SegmenterSettings(reuse="off"), model=blue_is_water())


def by_name(rows):
    return {(row["dataset"], row["score"]): row["value"] for row in rows}


def test_water_scores_on_a_case_worked_by_hand():
    dataset = Dataset(name="any", classes=FLOODNET, split=lambda _: [])
    truth = np.array([[5, 5, 5, 5, 3, 9, 9, 4, 6, 0, 0]], np.uint8)
    mask = np.array([[5, 9, 6, UNKNOWN, 4, 5, 9, UNKNOWN, 9, 5, 5]], np.uint8)
    evaluator = Evaluator(dataset, FLOODNET)
    scores = {
        name: score(evaluator.confusion(truth, mask)) for name, score in evaluator.scores.items()
    }
    assert scores["false water"] == pytest.approx(1 / 4)
    assert scores["water called open dry ground"] == pytest.approx(2 / 5)
    assert scores["water IoU"] == pytest.approx(1 / 6)
    assert scores["error where known"] == pytest.approx(4 / 7)
    assert scores["share unknown"] == pytest.approx(2 / 11)

    evaluator = Evaluator(dataset, WATER_OR_LAND)
    assert (
        evaluator.scores["false water"](evaluator.confusion(truth, (truth == 0).astype("u1"))) == 0
    )


def test_a_model_with_no_class_of_dry_ground_is_not_scored_as_safe():
    evaluator = Evaluator(
        Dataset(name="any", classes=WATER_OR_LAND, split=lambda _: []), WATER_OR_LAND
    )
    confusion = evaluator.confusion(np.array([[ANY_WATER, ANY_LAND]], "u1"), np.zeros((1, 2), "u1"))
    assert np.isnan(evaluator.scores["water called open dry ground"](confusion))


@pytest.fixture
def collection(tmp_path):
    for place, shares in {"town": [0.5], "farm": [0, 0, 0.1], "seen": [1]}.items():
        for number, share in enumerate(shares):
            write_photo(tmp_path / f"places/{place}/dry/{number}.png", blue_on_the_left(share))
    (tmp_path / "places/places.csv").write_text("place,split\ntown,val\nfarm,val\nseen,train\n")
    for name, labelled in (("1", 0.25), ("7405", 1)):
        folder = tmp_path / "floodnet/Train/Labeled/Flooded"
        write_photo(folder / f"image/{name}.png", blue_on_the_left(0.25))
        write_photo(folder / f"mask/{name}_lab.png", on_the_left(labelled, 5, 9))
    (tmp_path / "floodnet/splits.csv").write_text("id,split\n1,val\n7405,val\n")
    return open_datasets(tmp_path)


def test_places_weigh_alike_and_mislabelled_photos_are_scored_both_ways(collection, segmenter):
    rows = evaluate(segmenter, collection, "val")
    expected = {
        ("town", "false water"): 0.5,
        ("farm", "false water"): 0.1 / 3,
        ("farm", OVER): 1 / 3,
        ("mean of dry places", "false water"): (0.5 + 0.1 / 3) / 2,
        ("mean of dry places", OVER): 0.5,
        ("floodnet", "water IoU"): 0.4,
        ("floodnet", "water called open dry ground"): 0.6,
        ("floodnet without mislabelled photos", "water IoU"): 1,
    }
    scores = by_name(rows)
    assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=0.015)
    assert "seen" not in {row["dataset"] for row in rows}
    mean = next(row for row in rows if row["dataset"] == "mean of dry places")
    assert mean["low"] < 0.05 and mean["high"] == pytest.approx(0.5, abs=0.01)
    *_, last = score_tables(rows).splitlines()
    assert last.startswith("| mean of dry places") and f"{100 * mean['value']:.2f} (" in last
    assert quick_score(segmenter, collection) == pytest.approx(0.4, abs=0.015)


def test_your_own_places_are_scored_apart_and_kept_to_one_split(tmp_path, segmenter):
    for name, (shown, labelled) in {"a": (0.5, 0.5), "b": (0.25, 0), "c": (0, 0)}.items():
        write_photo(tmp_path / f"mine/images/{name}.png", blue_on_the_left(shown))
        write_photo(tmp_path / f"mine/masks/{name}.png", on_the_left(labelled, 255, 0))
    table = tmp_path / "mine/splits.csv"
    table.write_text("id;Place;split\na;Weir;val\nb;Mill Road;val\nc;mill  road;val\n")
    scores = by_name(evaluate(segmenter, open_datasets(table.parent), "val"))
    expected = {
        ("mine", "water IoU"): 2 / 3,
        ("mine/Weir", "water IoU"): 1,
        ("mine/Mill Road", "false water"): 0.125,
        ("mean of dry places", "false water"): 0.125,
    }
    assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=0.015)
    table.write_text("id,split,place\na,val,Weir\nb,val,Mill Road\nc,train,MILL ROAD\n")
    with pytest.raises(InputError, match="line 4: the place 'Mill Road' is in both val and train"):
        open_datasets(table.parent)


def test_the_sweep_of_doubt_gives_what_each_setting_gives(tmp_path):
    image = np.full((128, 320, 3), 100, np.uint8)
    image[..., 0], image[..., 2] = ground(320, 128)[..., 1] // 4, np.linspace(90, 104, 320)
    write_photo(tmp_path / "val/images/a.png", image)
    write_photo(tmp_path / "val/masks/a.png", on_the_left(0.5, 0, 255))
    datasets, settings = open_datasets(tmp_path), SegmenterSettings(reuse="off")
    rows = sweep_doubt(Segmenter(settings, model=blue_is_water()), datasets, "val")
    unknown = [row["value"] for row in rows if row["score"] == "share unknown"]
    assert unknown == sorted(unknown) and unknown[0] == 0 < unknown[-1]
    strict = Segmenter(dataclasses.replace(settings, dry_chance=0.95), model=blue_is_water())
    swept = by_name(row for row in rows if row["dry_chance"] == 0.95)
    assert swept == by_name(evaluate(strict, datasets, "val"))
    assert len(doubt_table(rows).splitlines()) == 2 + len(unknown)
