import contextlib
import dataclasses
import itertools
import json
import math

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

from floodscout import InputError
from floodscout.cli import main
from floodscout_core.classes import FLOODNET, UNKNOWN
from scenes import write_photo, write_video
from ttr_segmentation.training.datasets import ANY_LAND, ANY_WATER, read_split
from ttr_segmentation.training.loss import segmentation_loss
from ttr_segmentation.training.recipe import Recipe
from ttr_segmentation.training.scores import Scorer, interval
from ttr_segmentation.training.trainer import Trainer

QUICK = Recipe(
    encoder="mobilenetv4_conv_small",
    pretrained=False,
    steps=6,
    settling_steps=2,
    crop_px=64,
    working_pixels=16384,
)


def report(capsys, *arguments):
    capsys.readouterr()
    assert main([*map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_training_reads_neither_val_nor_test_and_eval_scores_its_model(data, tmp_path, capsys):
    held_out = {path: path.read_bytes() for path in data.rglob("[2-5]*.??g")}
    assert len(held_out) == 16
    for path in held_out:
        path.write_bytes(b"unreadable")
    options = (
        "--encoder mobilenetv4_conv_small --no-pretrained --steps 3 --settling-steps 1 --crop-px 64"
    )
    options += f" --working-pixels 16384 --data {data} --out {tmp_path}/run"
    assert main(["train", *options.split()]) == 0
    for path, content in held_out.items():
        path.write_bytes(content)
    rows = report(capsys, "eval", "--data", data, "--model", tmp_path / "run/model.safetensors")
    assert (rows[0]["split"], rows[0]["score"]) == ("val", "water IoU")
    shipped = report(capsys, "eval", "--data", data)[0]
    assert rows[0]["value"] < 0.7 < shipped["low"] <= shipped["value"] <= shipped["high"]


def test_training_lowers_the_loss(data, tmp_path):
    trainer = Trainer(data, tmp_path, dataclasses.replace(QUICK, steps=80, learning_rate=0.006))
    losses = [trainer.advance() for _ in range(80)]
    assert np.mean(losses[-20:]) < 0.8 * np.mean(losses[:5])


@pytest.mark.skipif(torch.cuda.is_available(), reason="CUDA's kernels are not deterministic")
def test_a_resumed_run_ends_on_the_same_weights_and_another_seed_does_not(data, tmp_path):
    stopped = Trainer(data, tmp_path / "resumed", QUICK)
    for _ in range(3):
        stopped.advance()
    stopped.save()
    weights = []
    for name, seed, start in (("resumed", 0, 3), ("straight", 0, 0), ("other", 1, 0)):
        trainer = Trainer(data, tmp_path / name, dataclasses.replace(QUICK, seed=seed))
        assert trainer.step == start
        trainer.run()
        weights.append(safetensors.torch.load_file(trainer.weights_path))
    torch.testing.assert_close(weights[0], weights[1], rtol=0, atol=0)
    assert not torch.equal(weights[0]["head.weight"], weights[2]["head.weight"])
    with pytest.raises(InputError, match="started with steps 6, not 9"):
        Trainer(data, tmp_path / "resumed", dataclasses.replace(QUICK, steps=9))


def test_an_encoder_that_could_not_run_is_refused_before_training(data, tmp_path):
    with pytest.raises(InputError, match="cannot run layer"):
        Trainer(data, tmp_path / "run", dataclasses.replace(QUICK, encoder="convnext_atto"))


@pytest.mark.parametrize(
    ("label", "cause"),
    [
        (None, "is missing"),
        (np.zeros((64, 64), np.uint8), "not the size"),
        (np.full((270, 480), 77, np.uint8), "not FloodNet's"),
    ],
)
def test_a_bad_label_is_named_before_training(data, tmp_path, label, cause):
    path = data / "floodnet/Train/Labeled/Flooded/mask/1_lab.png"
    path.unlink()
    if label is not None:
        write_photo(path, label)
    with pytest.raises(InputError, match=f"1_lab.png.*{cause}"):
        Trainer(data, tmp_path / "run", QUICK)


def test_settling_trains_with_batch_norm_frozen(data, tmp_path):
    trainer, states = Trainer(data, tmp_path, QUICK), []
    for count in (5, 1, 2):
        for _ in range(count):
            trainer.advance()
        trainer.save()
        stored = safetensors.torch.load((tmp_path / "checkpoint.safetensors").read_bytes())
        states.append([stored[f"network/top.0.1.{name}"] for name in ("running_mean", "bias")])
    same = [list(map(torch.equal, *pair)) for pair in itertools.pairwise(states)]
    assert same == [[False, False], [True, False]]


def test_a_water_label_supervises_the_sum_of_the_water_classes():
    def loss(shares, label):
        logits = torch.full((1, 10, 8, 8), -30.0)
        for index, share in shares.items():
            logits[:, index] = math.log(share)
        return float(segmentation_loss(logits, torch.full((1, 8, 8), label), FLOODNET))

    assert loss({3: 0.5, 5: 0.5}, ANY_WATER) == pytest.approx(loss({5: 1}, ANY_WATER), abs=1e-5)
    assert loss({3: 1}, ANY_WATER) < 0.01 > loss({6: 0.5, 9: 0.5}, ANY_LAND)
    assert loss({9: 1}, ANY_WATER) > 10 < loss({3: 1}, ANY_LAND)
    assert loss({3: 1}, 5) > 10
    assert loss({3: 1}, UNKNOWN) == 0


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
    assert read_split(tmp_path / "splits.csv", "train") == ["1", "3"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,split\n1,train\n1,test\n", "line 3: '1' is in two splits"),
        ("id,split\n1,tran\n", "line 2"),
        ("1,train\n", "no header"),
        ("id,split\n1,val\n", "no photo in the split train"),
    ],
)
def test_doubtful_splits_are_refused(tmp_path, text, cause):
    (tmp_path / "splits.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_split(tmp_path / "splits.csv", "train")


@given(st.binary(max_size=40) | st.text('1,;"\n\r\0 train', max_size=40).map(str.encode))
def test_any_splits_file_gives_ids_or_a_message(tmp_path, tail):
    (tmp_path / "splits.csv").write_bytes(b"id,split\n7,train\n" + tail)
    with contextlib.suppress(InputError):
        assert read_split(tmp_path / "splits.csv", "train")[0] == "7"


def test_scores_on_a_case_worked_by_hand():
    scorer = Scorer(FLOODNET)
    truth = np.array([[5, 5, 5, 3, 9, 9, 0, ANY_WATER, ANY_LAND, UNKNOWN]], np.uint8)
    mask = np.array([[5, 3, UNKNOWN, 3, 9, 5, 9, 3, 6, 5]], np.uint8)
    confusion = scorer.confusion(truth, mask)
    assert scorer.water_iou(confusion) == pytest.approx(4 / 6)
    assert scorer.water_land_miou(confusion) == pytest.approx((4 / 6 + 3 / 4) / 2)
    assert scorer.class_miou(confusion) == pytest.approx((1 / 2 + 1 / 4 + 1 / 3) / 3)


def test_the_interval_resamples_whole_photos():
    scorer, water = Scorer(FLOODNET), np.full((50, 50), 5, np.uint8)
    photos = [scorer.confusion(water, water), scorer.confusion(water, water + 4)] * 50
    assert interval(photos, scorer.water_iou) == pytest.approx((0.40, 0.60), abs=0.015)


def test_the_benchmark_compares_codecs_and_upkeep(data, flight, capsys):
    *rivals, ours, small = report(capsys, "bench", "--part", "codec", "--data", data)["codec"]
    assert ours["bytes_a_mask"] < min(row["bytes_a_mask"] for row in (*rivals, small))
    clip = write_video(data / "clip.mp4", [flight.render(index)[0] for index in range(26)])
    row, total = report(capsys, "bench", clip, "--part", "upkeep")["upkeep"]
    assert (row["masks"], row["bytes"]) == (2, total["bytes"])
    assert row["water_iou"] >= 0.95 and row["share_of_best"] < 1
