import copy
import dataclasses
import itertools
import math
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch

from floodscout import InputError
from floodscout.cli import main
from floodscout_core.masks.classes import FLOODNET, UNKNOWN
from floodscout_lab.datasets.legends import ANY_LAND, ANY_WATER
from floodscout_lab.scoring.scores import Scorer, interval
from floodscout_lab.training.depthwise import quicken_depthwise
from floodscout_lab.training.loss import segmentation_loss, shift_loss
from floodscout_lab.training.recipe import Recipe
from floodscout_lab.training.trainer import Trainer
from scenes import report, write_photo, write_video
from ttr_segmentation.weights import load_model

QUICK = Recipe(
    encoder="mobilenetv4_conv_small",
    pretrained=False,
    steps=6,
    settling_steps=2,
    crop_px=64,
    working_pixels=16384,
)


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


def test_two_processes_under_torchrun_learn_from_both_their_batches(data, tmp_path):
    recipe = dataclasses.replace(QUICK, steps=1, settling_steps=0, shifted_crops=2)
    options = "--encoder mobilenetv4_conv_small --no-pretrained --steps 1 --settling-steps 0"
    options += f" --crop-px 64 --working-pixels 16384 --shifted-crops 2 --data {data}"
    torchrun = "-m torch.distributed.run --nproc-per-node 2 --rdzv-backend c10d"
    torchrun += " --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1"
    command = f"{torchrun} -m floodscout train {options} --out {tmp_path}/two"
    done = subprocess.run([sys.executable, *command.split()], capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("Wrote")) == (0, 1), done.stderr
    assert load_model(tmp_path / "two/model.safetensors").training["processes"] == 2

    gradients = []
    for rank in range(2):
        alone = Trainer(data, tmp_path / f"alone{rank}", recipe)
        alone._processes.rank, alone._processes.size = rank, 2
        alone.modules["network"].train()
        alone._loss(settling=False).backward()
        gradients.append(alone.modules["network"].head.weight.grad.flatten())
    stored = safetensors.torch.load_file(tmp_path / "two/checkpoint.safetensors")
    last = len(list(alone.modules["network"].parameters())) - 2
    likeness = [
        torch.cosine_similarity(stored[f"{last}/exp_avg"].flatten(), gradient, 0)
        for gradient in (sum(gradients), gradients[0])
    ]
    assert likeness[0] > 0.9999 and likeness[1] < 0.999


@pytest.mark.parametrize(("kernel", "stride", "side"), [(3, 1, 9), (5, 2, 8), (5, 2, 9), (3, 2, 6)])
def test_quickened_depthwise_layers_have_torchs_gradients(kernel, stride, side):
    torch.manual_seed(0)
    plain = torch.nn.Conv2d(6, 6, kernel, stride, kernel // 2, groups=6, bias=False)
    quicken_depthwise(quick := copy.deepcopy(plain))
    assert type(quick) is not type(plain)
    x = torch.randn(2, 6, side, side + 1, requires_grad=True)
    gradients = [torch.autograd.grad(m(x).square().sum(), [x, m.weight]) for m in (plain, quick)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_the_shift_loss_is_nothing_only_for_logits_that_moved_with_the_picture():
    logits = torch.randn(1, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    moved = logits.roll((-1, -2), (2, 3))
    assert shift_loss(logits, moved + 5, (1, 2)) < 1e-9 < 0.5 < shift_loss(logits, moved, (2, 1))


def test_the_lineup_trains_and_scores_the_dense_baselines(data, tmp_path, capsys):
    options = "--only segformer bisenet --from-scratch segformer --steps 1 --settling-steps 1"
    options += f" --batch-size 2 --crop-px 64 --working-pixels 16384 --data {data} --out {tmp_path}"
    tables = []
    for _ in range(2):  # the second finds them trained
        assert main(["lineup", *options.split()]) == 0
        lines = capsys.readouterr().out.splitlines()[2:]
        tables.append([[cell.strip() for cell in line.split("|")[1:5]] for line in lines])
    assert tables[0] == tables[1]
    assert [row[:2] for row in tables[0]] == [
        [dataset, model]
        for dataset in ("flood_oblique", "floodnet")
        for model in ("SegFormer-B0", "BiSeNetV2")
    ]
    rows = report(capsys, "eval", "--data", data, "--model", tmp_path / "bisenet/model.safetensors")
    accuracy = [row["value"] for row in rows if row["score"] == "pixel accuracy"]
    assert [float(row[3]) / 100 for row in tables[0][1::2]] == pytest.approx(accuracy, abs=1e-3)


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


def test_scores_on_a_case_worked_by_hand():
    scorer = Scorer(FLOODNET)
    truth = np.array([[5, 5, 5, 3, 9, 9, 0, ANY_WATER, ANY_LAND, UNKNOWN]], np.uint8)
    mask = np.array([[5, 3, UNKNOWN, 3, 9, 5, 9, 3, 6, 5]], np.uint8)
    confusion = scorer.confusion(truth, mask)
    assert scorer.water_iou(confusion) == pytest.approx(4 / 6)
    assert scorer.water_land_miou(confusion) == pytest.approx((4 / 6 + 3 / 4) / 2)
    assert scorer.accuracy(confusion) == pytest.approx(5 / 9)
    assert scorer.unknown_share(confusion) == pytest.approx(1 / 9)
    assert scorer.class_miou(confusion) == pytest.approx((1 / 2 + 1 / 4 + 1 / 3) / 3)


def test_the_interval_resamples_whole_photos():
    scorer, water = Scorer(FLOODNET), np.full((50, 50), 5, np.uint8)
    photos = [scorer.confusion(water, water), scorer.confusion(water, water + 4)] * 50
    assert interval(photos, scorer.water_iou) == pytest.approx((0.40, 0.60), abs=0.015)


def test_the_benchmark_compares_codecs_and_update_bitrates(data, flight, capsys):
    *baselines, ours, small = report(capsys, "bench", "--part", "codec", "--data", data)["codec"]
    assert ours["bytes_a_mask"] < min(row["bytes_a_mask"] for row in (*baselines, small))
    clip = write_video(data / "clip.mp4", [flight.render(index)[0] for index in range(26)])
    row, total = report(capsys, "bench", clip, "--part", "upkeep")["upkeep"]
    assert (row["masks"], row["bytes"]) == (2, total["bytes"])
    assert row["water_iou"] >= 0.95 and row["share_of_best"] < 1
