"""Scores from confusion matrices. A pixel called unknown counts as a miss."""

from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from floodscout_core.images.frame import Mask
from floodscout_core.masks.classes import DRY_ROLES, UNKNOWN, ClassTable
from floodscout_lab.datasets.legends import ANY_LAND, ANY_WATER

Row = dict[str, Any]
"""Of a report, by column, as JSON can hold it."""
Confusion = NDArray[np.int64]
"""Pixel counts. Rows are the truth: classes, any water, any land. Columns: classes, unknown."""

_RESAMPLES = 2000
_WATER, _LAND, _OPEN_GROUND, _UNKNOWN = range(4)


class Scorer:
    """Every score is from 0 to 1, or NaN where there are no pixels to take it over.

    Pixels whose true class is among `unlabelled` may be wet or dry, so water scores leave them out.
    """

    def __init__(self, classes: ClassTable, *, unlabelled: Sequence[int] = ()) -> None:
        self._count, self._water = len(classes), classes.water_ids
        self._land = [index for index in range(len(classes)) if index not in self._water]
        self._true_sides = np.zeros((2, self._count + 2), np.int64)
        self._true_sides[_WATER, [*self._water, -2]] = 1
        self._true_sides[_LAND, [*self._land, -1]] = 1
        self._true_sides[:, list(unlabelled)] = 0
        self._called = np.zeros((self._count + 1, 4), np.int64)
        self._called[self._water, _WATER] = self._called[self._land, _LAND] = 1
        self._called[classes.ids(*DRY_ROLES), _OPEN_GROUND] = 1
        self._called[-1, _UNKNOWN] = 1

    def confusion(self, truth: Mask, mask: Mask) -> Confusion:
        """Both are in the scorer's classes. Pixels whose truth is unknown are left out."""
        counts = np.zeros((256, 256), np.int64)
        for top in range(0, len(truth), 1024):  # calcHist counts in float32, exact up to 2**24
            strips = [truth[top : top + 1024], mask[top : top + 1024]]
            counts += cv2.calcHist(strips, [0, 1], None, [256, 256], [0, 256] * 2).astype(np.int64)
        ids = range(self._count)
        return counts[np.ix_([*ids, ANY_WATER, ANY_LAND], [*ids, UNKNOWN])]

    def class_iou(self, confusion: Confusion, index: int) -> float:
        both = confusion[index, index]
        return _share(both, confusion[index].sum() + confusion[: self._count, index].sum() - both)

    def class_miou(self, confusion: Confusion, ids: Sequence[int] = ()) -> float:
        """The mean over `ids`. By default they are all but the first, which is background."""
        return _mean([self.class_iou(confusion, index) for index in ids or range(1, self._count)])

    def accuracy(self, confusion: Confusion) -> float:
        right = np.trace(confusion[: self._count])
        right += confusion[-2, self._water].sum() + confusion[-1, self._land].sum()
        return _share(right, confusion.sum())

    def unknown_share(self, confusion: Confusion) -> float:
        return _share(confusion[:, -1].sum(), confusion.sum())

    def has_water(self, confusion: Confusion) -> bool:
        """Whether any pixel is labelled as water."""
        return any(self._by_side(confusion)[_WATER])

    def water_iou(self, confusion: Confusion) -> float:
        water, land = self._by_side(confusion)
        return _share(water[_WATER], _total(water) + land[_WATER])

    def water_land_miou(self, confusion: Confusion) -> float:
        water, land = self._by_side(confusion)
        return _mean([self.water_iou(confusion), _share(land[_LAND], _total(land) + water[_LAND])])

    def false_water(self, confusion: Confusion) -> float:
        """The share of the land that is called water."""
        land = self._by_side(confusion)[_LAND]
        return _share(land[_WATER], _total(land))

    def water_called_dry(self, confusion: Confusion) -> float:
        """The share of the water that is called open dry ground or dry road.

        Water called a tree or a roof is not in it, since the map takes those as unknown ground.
        It is NaN for a model that has no class of dry ground.
        """
        if not self._called[:, _OPEN_GROUND].any():
            return np.nan
        water = self._by_side(confusion)[_WATER]
        return _share(water[_OPEN_GROUND], _total(water))

    def error_where_known(self, confusion: Confusion) -> float:
        """Of the pixels that are not called unknown, those on the wrong side of the waterline."""
        water, land = self._by_side(confusion)
        wrong = water[_LAND] + land[_WATER]
        return _share(wrong, wrong + water[_WATER] + land[_LAND])

    def _by_side(self, confusion: Confusion) -> list[list[int]]:
        """True water and true land, by what they are called. Open ground is a part of the land."""
        counts: list[list[int]] = (self._true_sides @ confusion @ self._called).tolist()
        return counts


def _total(called: list[int]) -> int:
    return called[_WATER] + called[_LAND] + called[_UNKNOWN]


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else np.nan


def _mean(scores: list[float]) -> float:
    present = [score for score in scores if not np.isnan(score)]
    return sum(present) / len(present) if present else np.nan


def interval(
    confusions: Sequence[Confusion], score: Callable[[Confusion], float]
) -> tuple[float, float]:
    """The 95% bootstrap interval of a score of the summed matrices, resampling whole photos."""
    return middle_95([score(total) for total in resampled(confusions, np.random.default_rng(0))])


def resampled(counts: Sequence[NDArray[np.int64]], rng: np.random.Generator) -> NDArray[np.int64]:
    """Many sums of as many of the `counts`, drawn with replacement."""
    draws = rng.multinomial(len(counts), [1 / len(counts)] * len(counts), _RESAMPLES)
    return np.tensordot(draws, np.stack(counts), 1)


def middle_95(scores: ArrayLike) -> tuple[float, float]:
    """The ends of the middle 95% of the scores that are not NaN."""
    values = np.asarray(scores, np.float64)
    values = values[~np.isnan(values)]
    low, high = np.percentile(values, [2.5, 97.5]) if len(values) else (np.nan, np.nan)
    return float(low), float(high)


def rounded(value: float, digits: int) -> float | None:
    """For reports, since JSON has no NaN."""
    return None if np.isnan(value) else round(float(value), digits) + 0.0
