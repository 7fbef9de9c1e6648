"""The shipped model, the default reuse and the link, on real photos and clips."""

import re

import numpy as np
import pytest

from floodscout import Segmenter, open_footage
from floodscout.bench.link.suite import true_masks
from floodscout.bench.link.upkeep import compare_upkeep, water_masks
from floodscout.cli import main
from masks import read_folder, write_folder
from scenes import ROOT
from ttr_segmentation.training.datasets import NADIR, labelled_photos
from ttr_segmentation.training.evaluation import evaluate
from ttr_segmentation.training.recipe import Recipe


def test_the_default_recipe_made_the_shipped_model(default_model):
    facts = dict(default_model.training)
    assert facts.pop("steps_done") == Recipe().steps + Recipe().settling_steps
    assert Recipe(**facts) == Recipe()


@pytest.fixture(scope="module")
def scores(shared_data, default_model):
    rows = evaluate(Segmenter(model=default_model), shared_data, "test")
    return {(row["dataset"], row["score"]): row["value"] for row in rows}


def test_the_model_card_gives_the_shipped_models_scores(scores):
    card = (ROOT / "docs/model.md").read_text()
    stated = re.findall(r"^\| (?:Oblique|FloodNet), .*? \| ([\d.]+) \(", card, re.MULTILINE)
    assert list(map(float, stated)) == pytest.approx(list(scores.values())[:3], abs=0.01)


@pytest.mark.parametrize(
    ("dataset", "score", "target"),
    [
        ("flood_oblique", "water IoU", 0.80),
        ("floodnet", "nine-class mIoU", 0.48),
        pytest.param(
            "floodnet",
            "water IoU",
            0.70,
            marks=pytest.mark.xfail(strict=True, reason="not reached: see docs/model.md"),
        ),
    ],
)
def test_accuracy_targets(scores, dataset, score, target):
    assert scores[dataset, score] >= target


def play(clip, model):
    segmenter = Segmenter(model=model)
    return ((f.time_s, segmenter.segment(f.image, f.time_s)) for f in open_footage(clip))


def test_a_dry_city_is_not_called_water(shared_data, default_model):
    results = play(shared_data / "video/dry_city_nadir_hover.mp4", default_model)
    assert np.mean([default_model.classes.water_fraction(r.mask) for _, r in results]) <= 0.02


def test_the_cuts_of_a_news_clip_reset_reuse(shared_data, default_model):
    starts = {}
    for time_s, result in play(shared_data / "video/flood_news_cuts.mp4", default_model):
        starts.setdefault(result.reset_count, time_s)
    assert list(starts.values()) == pytest.approx([0, 1.94, 4.97, 8.01, 11.41], abs=0.02)


def test_true_masks_pack_losslessly_into_1250_bytes(shared_data, tmp_path):
    masks = true_masks(labelled_photos(shared_data, NADIR, "test"))
    folder = write_folder(tmp_path / "masks", {f"{n:02d}": mask for n, mask in enumerate(masks)})
    assert main(["pack", str(folder), "--out", str(tmp_path / "packed")]) == 0
    assert main(["unpack", str(tmp_path / "packed"), "--out", str(tmp_path / "back")]) == 0
    assert np.array_equal(list(read_folder(tmp_path / "back").values()), masks)
    assert (tmp_path / "packed").stat().st_size <= 1250 * len(masks)


def test_keeping_water_masks_on_the_ground_costs_15_percent(shared_data, default_model):
    segmenter, paths = Segmenter(model=default_model), sorted(shared_data.glob("video/*.mp4"))
    *_, total = compare_upkeep((p.stem, water_masks(segmenter, open_footage(p))) for p in paths)
    assert total["water_iou"] >= 0.95 and total["water_shown_dry_px"] == 0
    assert total["bytes"] <= 0.15 * total["best_rival_bytes"]
