"""Comparing a model's masks with a dataset's labels."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from floodscout_core.errors import InputError
from floodscout_core.images.frame import Image, Mask
from floodscout_core.images.sheet import Sheet
from floodscout_core.masks.classes import FLOODNET, UNKNOWN, WATER_OR_LAND, ClassTable
from floodscout_lab.datasets.labelled import Dataset, Labelled
from floodscout_lab.datasets.legends import ANY_WATER, relabelling, shares_classes
from floodscout_lab.scoring.scores import Confusion, Scorer
from ttr_segmentation.overlay import draw_errors

Score = Callable[[Confusion], float]

WATER_IOU, FALSE_WATER, CALLED_DRY = "water IoU", "false water", "water called open dry ground"
SHARE_UNKNOWN, ERROR_WHERE_KNOWN = "share unknown", "error where known"
MUCH_FALSE_WATER = 0.02

_MOST_RUNS = 100


class Evaluator:
    """Scores masks by class if the model has the dataset's classes, and as water and land.

    FloodNet's background is whatever was not labelled, lakes included, so it is in no water score.
    """

    def __init__(self, dataset: Dataset, classes: ClassTable) -> None:
        self._table = relabelling(dataset.classes, classes)
        by_class, unlabelled = shares_classes(dataset.classes, classes), []
        if dataset.classes == FLOODNET and by_class:
            unlabelled = [int(self._table[0])]
        elif dataset.classes == FLOODNET:
            self._table[0] = UNKNOWN
        self.scorer = scorer = Scorer(classes, unlabelled=unlabelled)
        self.scores: dict[str, Score] = {}
        self.scores_water = bool(dataset.classes.water_ids and classes.water_ids)
        if self.scores_water:
            self.scores[WATER_IOU] = scorer.water_iou
        if by_class:
            ids = dict(enumerate(self._table[: len(dataset.classes)].tolist()))
            counted = [i for i in ids.values() if classes.names[i].lower() != "background"]
            self.miou: Score = partial(scorer.class_miou, ids=counted)
            self.scores["nine-class mIoU" if dataset.classes == FLOODNET else "mIoU"] = self.miou
            for index, name in enumerate(dataset.classes.names):
                self.scores[f"class {index}, {name}"] = partial(scorer.class_iou, index=ids[index])
        elif self.scores_water:
            self.miou = self.scores["water-and-land mIoU"] = scorer.water_land_miou
        else:
            raise InputError(f"the model lacks the classes of {dataset.name}: train one on it")
        self.scores["pixel accuracy"] = scorer.accuracy
        self.scores[SHARE_UNKNOWN] = scorer.unknown_share
        self._kinds = np.arange(256, dtype=np.uint8)
        if self.scores_water:
            self.scores[FALSE_WATER] = scorer.false_water
            self.scores[CALLED_DRY] = scorer.water_called_dry
            self.scores[ERROR_WHERE_KNOWN] = scorer.error_where_known
            self._kinds = relabelling(classes, WATER_OR_LAND)
        self._true_kinds = self._kinds.copy()
        self._true_kinds[unlabelled] = UNKNOWN

    def confusion(self, label: Mask, mask: Mask) -> Confusion:
        """`label` is in the dataset's classes, and `mask` in the model's."""
        return self.scorer.confusion(self._table[label], mask)

    def show(self, sheet: Sheet, name: str, image: Image, label: Mask, mask: Mask) -> None:
        """Offer it to a sheet of the worst cases."""
        truth, found = self._true_kinds[self._table[label]], self._kinds[mask]
        wrong = np.count_nonzero((truth != found) & (truth != UNKNOWN)) / truth.size
        draw = partial(draw_errors, image, truth, found, ANY_WATER)
        sheet.offer(wrong, f"{name}: {wrong:.0%} wrong", draw)


class Tally:
    """What has been counted on one photo or clip. Its size does not grow with a clip's length."""

    def __init__(self, item: Labelled, evaluator: Evaluator) -> None:
        self.name, self.place = item.name, item.place
        self.runs: list[Confusion] = []
        """Each is summed over frames that follow one another."""
        self.photos = self.photos_with_much_false_water = 0
        self._evaluator, self._run_length = evaluator, math.ceil(len(item) / _MOST_RUNS)

    def add(self, label: Mask, mask: Mask) -> None:
        """Count the next frame."""
        confusion = self._evaluator.confusion(label, mask)
        if self.photos % self._run_length:
            self.runs[-1] += confusion
        else:
            self.runs.append(confusion)
        self.photos += 1
        if self._evaluator.scorer.false_water(confusion) > MUCH_FALSE_WATER:
            self.photos_with_much_false_water += 1

    @property
    def total(self) -> Confusion:
        total: Confusion = np.sum(self.runs, 0)
        return total
