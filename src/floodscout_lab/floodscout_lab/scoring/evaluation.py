"""Scores of the whole path from picture to full-size mask."""

import math
from collections.abc import Sequence

import numpy as np
from tqdm import tqdm

from floodscout_core.errors import InputError
from floodscout_core.images.sheet import Sheet
from floodscout_core.masks.classes import FLOODNET, ClassTable
from floodscout_lab.datasets.labelled import Dataset, Labelled, thinned
from floodscout_lab.scoring.evaluator import Evaluator, Tally
from floodscout_lab.scoring.scoreboard import ScoredSet, score_rows
from floodscout_lab.scoring.scores import Row, Scorer
from ttr_segmentation.doubt import MultiDecoder
from ttr_segmentation.segmenter import Segmenter

WORST_CASES = "The worst cases. Orange: water missed. Magenta: other errors. Blue: water found."
DRY_CHANCES = 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98
_QUICK_PHOTOS = 50


def floodnet_scorer(classes: ClassTable) -> Scorer:
    if classes.names != FLOODNET.names:
        raise InputError("the labels are in FloodNet's classes: give a model that has those")
    return Scorer(classes)


def items_to_score(
    datasets: Sequence[Dataset], split: str
) -> list[tuple[Dataset, Sequence[Labelled]]]:
    """Each dataset with its items. A place is in one split alone, and is left out of the others."""
    chosen = [each for each in datasets if not each.place or split == "all" or each.split(split)]
    if datasets and not chosen:
        raise InputError(f"no place is in the split {split}: list one there, or give --split all")
    return [(dataset, dataset.items(split)) for dataset in chosen]


def evaluate(
    segmenter: Segmenter,
    datasets: Sequence[Dataset],
    split: str,
    sheet: Sheet | None = None,
    *,
    max_photos: int | None = None,
) -> list[Row]:
    """One row for each dataset or place, and score. The worst pictures are offered to `sheet`.

    A dataset with more than `max_photos` labelled pictures is thinned evenly.
    """
    sets = []
    for dataset, evaluator, items in _with_evaluators(segmenter, datasets, split):
        kept = thinned(items, max_photos) if max_photos else items
        tallies = [_tally(segmenter, evaluator, item, sheet) for item in tqdm(kept, dataset.name)]
        sets.append(_scored(dataset, evaluator, tallies))
    return score_rows(sets, split)


def sweep_doubt(segmenter: Segmenter, datasets: Sequence[Dataset], split: str) -> list[Row]:
    """The rows of `evaluate` at each of several values of `dry_chance`, without intervals.

    The network runs once on each labelled picture, with no reuse.
    """
    if not segmenter.classes.water_ids:
        raise InputError("the model has no water class, and so no doubt: leave out --doubt")
    chances = sorted({*DRY_CHANCES, segmenter.settings.dry_chance})
    swept = score_decoders(segmenter, MultiDecoder.at_chances(segmenter, chances), datasets, split)
    return [
        {"dry_chance": chance} | row
        for chance, rows in zip(chances, swept, strict=True)
        for row in rows
    ]


def score_decoders(
    segmenter: Segmenter, decoder: MultiDecoder, datasets: Sequence[Dataset], split: str
) -> list[list[Row]]:
    """The rows of `evaluate` for each of the masks that `decoder` gives, without intervals."""
    sets: list[list[ScoredSet]] = [[] for _ in range(len(decoder))]
    for dataset, evaluator, items in _with_evaluators(segmenter, datasets, split):
        tallies = [[Tally(item, evaluator) for item in items] for _ in sets]
        for index, item in enumerate(tqdm(items, dataset.name)):
            for shot in item.play():
                assert shot.label is not None
                for own, mask in zip(tallies, decoder.masks(shot.image), strict=True):
                    own[index].add(shot.label, mask)
        for scored, own in zip(sets, tallies, strict=True):
            scored.append(_scored(dataset, evaluator, own))
    return [score_rows(scored, split, intervals=False) for scored in sets]


def quick_score(segmenter: Segmenter, datasets: Sequence[Dataset]) -> float:
    """The mean water IoU on some 50 pictures of each dataset's val, or mIoU if none has water.

    Places and datasets that are dry all over are left out.
    """
    values = []
    whole = [dataset for dataset in datasets if not dataset.place]
    for dataset, evaluator, items in _with_evaluators(segmenter, whole, "val"):
        tallies = [
            _tally(segmenter, evaluator, item, None) for item in thinned(items, _QUICK_PHOTOS)
        ]
        if not _scored(dataset, evaluator, tallies).is_dry:
            first, *_ = evaluator.scores.values()
            values.append(first(np.sum([tally.total for tally in tallies], 0)))
    return float(np.mean(values)) if values else math.nan


def _with_evaluators(
    segmenter: Segmenter, datasets: Sequence[Dataset], split: str
) -> list[tuple[Dataset, Evaluator, Sequence[Labelled]]]:
    """Whatever cannot be scored is refused before any picture is."""
    chosen = items_to_score(datasets, split)
    return [(dataset, Evaluator(dataset, segmenter.classes), items) for dataset, items in chosen]


def _scored(dataset: Dataset, evaluator: Evaluator, tallies: list[Tally]) -> ScoredSet:
    return ScoredSet(
        name=dataset.name, evaluator=evaluator, tallies=tallies, is_place=bool(dataset.place)
    )


def _tally(
    segmenter: Segmenter, evaluator: Evaluator, item: Labelled, sheet: Sheet | None
) -> Tally:
    segmenter.reset()
    tally = Tally(item, evaluator)
    for name, image, time_s, label in item.play(between=segmenter.settings.reuse != "off"):
        mask = segmenter.segment(image, time_s).mask
        if label is not None:
            tally.add(label, mask)
            if sheet is not None:
                evaluator.show(sheet, name, image, label, mask)
    return tally
