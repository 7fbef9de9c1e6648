"""Scores of the whole path from photo to full-size mask."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from floodscout_core.classes import FLOODNET, ClassTable
from floodscout_core.errors import InputError
from ttr_segmentation.segmenter import Segmenter
from ttr_segmentation.training.datasets import NADIR, OBLIQUE, labelled_photos
from ttr_segmentation.training.scores import Confusion, Scorer, interval, rounded


def floodnet_scorer(classes: ClassTable) -> Scorer:
    if classes.names != FLOODNET.names:
        raise InputError("the labels are in FloodNet's classes: give a model that has those")
    return Scorer(classes)


def evaluate(segmenter: Segmenter, data: Path, split: str) -> list[dict[str, Any]]:
    """One row for each dataset and score, with pixels pooled over the split's photos."""
    scorer = floodnet_scorer(segmenter.classes)
    rows = []
    for dataset, photos in {d: labelled_photos(data, d, split) for d in (OBLIQUE, NADIR)}.items():
        confusions = []
        for photo in tqdm(photos, dataset, unit="photo"):
            image, truth = photo.read()
            confusions.append(scorer.confusion(truth, segmenter.segment(image).mask))
        scores: dict[str, Callable[[Confusion], float]] = {"water IoU": scorer.water_iou}
        if dataset == NADIR:
            scores["nine-class mIoU"] = scorer.class_miou
            for index, name in enumerate(FLOODNET.names):
                scores[f"class {index}, {name}"] = partial(scorer.class_iou, index=index)
        for name, score in scores.items():
            values = score(np.sum(confusions, 0)), *interval(confusions, score)
            row = {"dataset": dataset, "split": split, "photos": len(photos), "score": name}
            names = "value", "low", "high"
            rows.append(row | {k: rounded(v, 3) for k, v in zip(names, values, strict=True)})
    return rows
