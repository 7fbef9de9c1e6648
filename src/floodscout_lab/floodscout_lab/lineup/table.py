"""Training each network for one budget, and scoring them turn and turn about."""

import dataclasses
import statistics
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from floodscout_lab.bench.methods import Method, Ours
from floodscout_lab.bench.timer import InterleavedTimer
from floodscout_lab.datasets.labelled import Dataset, Labelled, LabelledPhoto
from floodscout_lab.lineup.networks import NETWORKS, NetworkSpec
from floodscout_lab.scoring.evaluator import Evaluator
from floodscout_lab.scoring.scores import rounded
from floodscout_lab.training.recipe import Recipe
from floodscout_lab.training.trainer import Trainer
from ttr_segmentation.networks.network import Model
from ttr_segmentation.settings import SegmenterSettings
from ttr_segmentation.weights import load_model


def train_all(
    names: Sequence[str], data: Path, out: Path, recipe: Recipe, *, from_scratch: Collection[str]
) -> dict[NetworkSpec, Model]:
    """Under `torchrun`, all but the first process get none."""
    models = {}
    for name in names:
        entry = NETWORKS[name]
        own = dataclasses.replace(
            recipe,
            architecture=entry.architecture,
            encoder=entry.encoder,
            pretrained=name not in from_scratch,
        )
        trainer = Trainer(data, out / name, own)
        trainer.run()
        if trainer.is_leader:
            models[entry] = load_model(trainer.weights_path)
    return models


def score_all(
    models: dict[NetworkSpec, Model], splits: Sequence[tuple[Dataset, Sequence[Labelled]]]
) -> list[dict[str, Any]]:
    """Photos have nothing to reuse, so only datasets with clips get rows with reuse."""
    classes, rows = next(iter(models.values())).classes, []
    for dataset, items in splits:
        has_clips = not all(isinstance(item, LabelledPhoto) for item in items)
        methods: dict[str, Method] = {}
        for entry, model in models.items():
            methods[entry.title] = Ours(SegmenterSettings(), model, reuse="off")
            if entry.reuses and has_clips:
                methods[f"{entry.title} with reuse"] = Ours(SegmenterSettings(), model)
        evaluator, timer = Evaluator(dataset, classes), InterleavedTimer(methods)
        totals: dict[str, Any] = dict.fromkeys(methods, 0)
        for item in tqdm(items, dataset.name):
            frames = ((shot.image, shot.time_s, shot.label) for shot in item.play(between=True))
            for masks, label in timer.run(frames):
                if label is not None:
                    for name, mask in masks.items():
                        totals[name] += evaluator.confusion(label, mask)
        for name, total in totals.items():
            mean_ms = statistics.mean(ms for ms, *_ in timer.samples[name])
            rows.append(
                {
                    "dataset": dataset.name,
                    "model": name,
                    "mIoU %": rounded(100 * evaluator.miou(total), 1),
                    "pixel accuracy %": rounded(100 * evaluator.scores["pixel accuracy"](total), 1),
                    "frames a second": rounded(1e3 / mean_ms, 1),
                }
            )
    return rows
