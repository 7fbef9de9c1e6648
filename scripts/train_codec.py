"""Trains the mask codec's context network: python scripts/train_codec.py DATA

The network is part of the wire format. Other weights need a new format version.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.nn import functional
from tqdm import tqdm

from floodscout_core.images.frame import Mask, size_of
from floodscout_core.masks.classes import FLOODNET, UNKNOWN, WATER_OR_LAND
from floodscout_core.masks.coarsen import coarsen, kinds_of
from floodscout_core.masks.grid import exact_cells
from floodscout_lab.datasets.collection import NADIR, OBLIQUE, labelled_photos
from floodscout_link.codec import kernel, prediction
from floodscout_link.codec.coder import MODEL_PATH, Cells
from ttr_segmentation.segmenter import Segmenter

HIDDEN, EPOCHS, BATCH = 64, 12, 2048
MOST_DECISIONS_A_GRID = 5000
rng = np.random.default_rng(0)


def masks(data: Path) -> Iterator[Mask]:
    """True and predicted masks of the training photos."""
    segmenter = Segmenter()
    for dataset in (NADIR, OBLIQUE):
        for photo in tqdm(labelled_photos(data, dataset, "train"), dataset):
            image, truth = photo.read()
            if dataset == NADIR:
                yield cv2.resize(truth, (512, 384), interpolation=cv2.INTER_NEAREST)
            yield exact_cells(segmenter.segment(image).mask)


def grids(mask: Mask) -> Iterator[Cells]:
    """The mask as a sender would send it: whole, coarse, and as a difference."""
    yield mask.astype(np.int16)
    water = FLOODNET.is_water(mask).astype(np.uint8)
    for source, classes in ((mask, FLOODNET), (water, WATER_OR_LAND)) * 4:
        sides = 2 ** (rng.uniform(0, 2) + rng.uniform(-0.3, 0.3, 2)) * (64, 48)
        columns, rows = np.minimum(sides, size_of(mask)).astype(int)
        kinds, grid = kinds_of(classes), (columns, rows)
        cells = coarsen(source, grid, kinds)
        yield cells.astype(np.int16)
        if rng.random() < 0.4:
            earlier = coarsen(np.roll(source, rng.integers(-2, 3, 2), (0, 1)), grid, kinds)
            earlier[: rng.integers(8)] = earlier[:, : rng.integers(8)] = UNKNOWN
            yield prediction.what_is_new(cells, earlier, kinds, reach=int(rng.integers(2, 4)))


def decisions(cells: Cells) -> Cells:
    """Rows of a bit and its inputs, padded with an input that has no weights."""
    trace = np.full((200_000, kernel.MOST_ACTIVE + 1), kernel.INPUTS, np.int16)
    blank = np.zeros((kernel.INPUTS, 1), np.int16), np.zeros(1, np.int32)
    even, digits = np.full(1, kernel.ONE // 2, np.int32), np.empty(10**6, np.int64)
    run, width = cells.ravel(), cells.shape[1]
    traced = kernel.walk(run, width, 0, digits, len(digits) // 2, False, *blank, even, trace)[2]
    return trace[rng.permutation(traced)[:MOST_DECISIONS_A_GRID]]


def train(rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    torch.manual_seed(0)
    weights = (0.1 * torch.randn(kernel.INPUTS, HIDDEN)).requires_grad_()
    output = (0.1 * torch.randn(HIDDEN)).requires_grad_()
    optimizer = torch.optim.AdamW([weights, output], weight_decay=0.01)
    steps = EPOCHS * -(-len(rows) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=steps)
    most = (2**15 - 1) // kernel.MOST_ACTIVE / kernel.INPUT_SCALE  # so that sums fit in 16 bits
    for _ in tqdm(range(EPOCHS), "train"):
        for chosen in torch.randperm(len(rows)).split(BATCH):
            batch = rows[chosen].long()
            inputs = torch.zeros(len(batch), kernel.INPUTS + 1).scatter_(1, batch[:, 1:], 1.0)
            logits = (inputs[:, :-1] @ weights).relu() @ output
            optimizer.zero_grad()
            functional.binary_cross_entropy_with_logits(logits, batch[:, 0].float()).backward()
            optimizer.step()
            schedule.step()
            weights.data.clamp_(-most, most)
    return weights.detach(), output.detach()


traces = [decisions(cells) for mask in masks(Path(sys.argv[1])) for cells in grids(mask)]
weights, output = train(torch.from_numpy(np.concatenate(traces)))
reach = kernel.LOGIT_LIMIT * kernel.LOGIT_SCALE
logits = (np.arange(-reach, reach) + 0.5) / kernel.LOGIT_SCALE
np.savez_compressed(
    MODEL_PATH,
    weights=np.rint(weights.numpy() * kernel.INPUT_SCALE).astype(np.int16),
    output=np.rint(output.numpy() * kernel.OUTPUT_SCALE).astype(np.int32),
    sigmoid=np.rint(kernel.ONE / (1 + np.exp(-logits))).astype(np.int32),
)
