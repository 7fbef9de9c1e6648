"""Scores for each dataset, for each place, and over the dry places."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from floodscout_lab.datasets.collection import NADIR, ROADS
from floodscout_lab.scoring.evaluator import (
    CALLED_DRY,
    ERROR_WHERE_KNOWN,
    FALSE_WATER,
    MUCH_FALSE_WATER,
    SHARE_UNKNOWN,
    WATER_IOU,
    Evaluator,
    Tally,
)
from floodscout_lab.scoring.scores import Confusion, Row, middle_95, resampled, rounded

DRY_PLACES = "mean of dry places"
PHOTOS_OVER = f"photos with over {MUCH_FALSE_WATER:.0%} false water"
WITHOUT_MISLABELLED = f"{NADIR} without mislabelled photos"

_MISLABELLED = {"7405", "9345", "9351"}
"""FloodNet's photos in which lawn is labelled as water."""
_DRY_SCORES = FALSE_WATER, SHARE_UNKNOWN, ERROR_WHERE_KNOWN
_WATER_SCORES = WATER_IOU, CALLED_DRY, *_DRY_SCORES
_SMALL_SHARES = CALLED_DRY, *_DRY_SCORES


@dataclass(frozen=True, kw_only=True)
class ScoredSet:
    """The photos and clips of a dataset or a place, once they have been counted."""

    name: str
    evaluator: Evaluator
    tallies: Sequence[Tally]
    is_place: bool

    @property
    def photos(self) -> int:
        return sum(tally.photos for tally in self.tallies)

    @property
    def confusions(self) -> list[Confusion]:
        """A clip's frames are alike, so clips are resampled whole, where there are several."""
        first, *others = self.tallies
        return [tally.total for tally in self.tallies] if others else first.runs

    @property
    def is_dry(self) -> bool:
        """Its labels could show water, and show none."""
        has_water = self.evaluator.scorer.has_water(np.sum(self.confusions, 0))
        return self.evaluator.scores_water and not has_water


def score_rows(datasets: Sequence[ScoredSet], split: str, *, intervals: bool = True) -> list[Row]:
    """One row for each set and score, with pixels pooled over the set.

    Without `intervals`, `low` and `high` are None.
    """
    sets = [part for dataset in datasets for part in _with_parts(dataset)]
    scored = [(each.name, each.photos, _scores(each, intervals=intervals)) for each in sets]
    if dry := [each for each in sets if each.is_place and each.is_dry]:
        photos = sum(each.photos for each in dry)
        scored.append((DRY_PLACES, photos, _dry_place_scores(dry, intervals=intervals)))
    rows = []
    for name, photos, scores in scored:
        for score, figures in scores.items():
            digits = 4 if score in _SMALL_SHARES else 3
            value, low, high = (rounded(each, digits) for each in figures)
            row = {"dataset": name, "split": split, "photos": photos, "score": score}
            rows.append(row | {"value": value, "low": low, "high": high})
    return rows


Figures = tuple[float, float, float]
"""A score, and the ends of its 95% interval."""
_NO_INTERVAL = np.nan, np.nan


def _with_parts(dataset: ScoredSet) -> Iterator[ScoredSet]:
    yield dataset
    kept = [tally for tally in dataset.tallies if tally.name not in _MISLABELLED]
    if dataset.name == NADIR and 0 < len(kept) < len(dataset.tallies):
        yield replace(dataset, name=WITHOUT_MISLABELLED, tallies=kept)
    for place in dict.fromkeys(tally.place for tally in dataset.tallies if tally.place):
        tallies = [tally for tally in dataset.tallies if tally.place == place]
        yield replace(dataset, name=f"{dataset.name}/{place}", tallies=tallies, is_place=True)


def _scores(scored: ScoredSet, *, intervals: bool) -> dict[str, Figures]:
    """Places, and the frames in which only the road is labelled, have water scores alone."""
    scores, confusions, is_dry = scored.evaluator.scores, scored.confusions, scored.is_dry
    if is_dry and (scored.is_place or scored.name == ROADS):
        scores = {name: scores[name] for name in _DRY_SCORES}
    elif scored.is_place and scored.evaluator.scores_water:
        scores = {name: scores[name] for name in _WATER_SCORES}
    total, figures = np.sum(confusions, 0), {}
    resamples = resampled(confusions, np.random.default_rng(0)) if intervals else np.empty(0)
    for name, score in scores.items():
        if is_dry and name == WATER_IOU:
            figures[name] = np.nan, *_NO_INTERVAL
        else:
            figures[name] = score(total), *middle_95([score(each) for each in resamples])
    if is_dry:
        figures[PHOTOS_OVER] = _photos_over([scored], intervals=intervals)
    return figures


def _dry_place_scores(places: Sequence[ScoredSet], *, intervals: bool) -> dict[str, Figures]:
    """Each place weighs the same. The intervals resample the places, and the photos of each."""
    figures = {}
    for name in _DRY_SCORES:
        values = [each.evaluator.scores[name](np.sum(each.confusions, 0)) for each in places]
        ends = _NO_INTERVAL
        if intervals:
            rng = np.random.default_rng(0)
            draws = [
                [each.evaluator.scores[name](total) for total in resampled(each.confusions, rng)]
                for each in places
            ]
            ends = middle_95(_mean_of_known(_redrawn(np.array(draws), rng)))
        figures[name] = float(_mean_of_known(np.array(values))), *ends
    return figures | {PHOTOS_OVER: _photos_over(places, intervals=intervals)}


def _photos_over(places: Sequence[ScoredSet], *, intervals: bool) -> Figures:
    counts = [
        [np.array([tally.photos_with_much_false_water, tally.photos]) for tally in each.tallies]
        for each in places
    ]
    over, photos = np.sum([count for place in counts for count in place], 0)
    if not intervals:
        return over / photos, *_NO_INTERVAL
    rng = np.random.default_rng(0)
    sums = _redrawn(np.array([resampled(place, rng) for place in counts]), rng).sum(0)
    return over / photos, *middle_95(sums[:, 0] / sums[:, 1])


def _redrawn(draws: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
    """(places, resamples, ...) with each entry taken from a place and a resample at random."""
    places, resamples = shape = draws.shape[:2]
    redrawn: NDArray[Any] = draws[
        rng.integers(places, size=shape), rng.integers(resamples, size=shape)
    ]
    return redrawn


def _mean_of_known(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Over the first axis, and NaN where all are."""
    with np.errstate(invalid="ignore"):
        mean: NDArray[np.float64] = np.nansum(values, 0) / np.sum(~np.isnan(values), 0)
    return mean
