"""Questions on a photo, where it is known what the segmenter's doubt is between."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from floodscout_core.answering.evidence import reassures
from floodscout_core.answering.features import Feature
from floodscout_core.answering.questions import (
    COUNT_KINDS,
    SOME_WATER,
    CannotAnswerError,
    Question,
    QuestionKind,
)
from floodscout_core.answering.rules import RuleAnswerer
from floodscout_core.images.frame import Mask, Pixels
from floodscout_core.masks.classes import UNKNOWN, ClassTable
from floodscout_core.masks.gaps import LEAST_GAP, large_patches
from floodscout_core.masks.task_mask import TaskMask
from semantic_extractor.answering.answer import answer
from ttr_segmentation.doubt import NO_DOUBT, MultiDecoder
from ttr_segmentation.segmenter import Segmenter

if TYPE_CHECKING:
    from semantic_extractor.learned.task import LearnedTask

_MOST_DOUBT = 0.25
"""As a share of the picture. With more, the ground is unfamiliar and no guess at it is used."""
_COUNTING_ZOOM = 1.5
"""Roofs that run together at the model's own size come apart at this. Twice is no better."""


@dataclass(frozen=True, kw_only=True)
class SegmentedPhoto:
    """The two ends of what a photo may show."""

    driest: TaskMask
    """Doubtful ground has its likeliest class, but is never a flooded road."""
    wettest: TaskMask
    """Patches of doubtful ground, but for roofs, are under water."""
    classes: ClassTable
    zoom_in: Callable[[], Mask] | None = None
    """Gives the likeliest classes at a finer scale and the same size. Only a count calls it."""

    @classmethod
    def of(
        cls,
        mask: Mask,
        likeliest: Mask,
        classes: ClassTable,
        zoom_in: Callable[[], Mask] | None = None,
    ) -> "SegmentedPhoto":
        """`mask` is unknown where the segmenter doubts, and `likeliest` has a class there."""
        doubt = mask != likeliest
        driest = likeliest.copy()
        wet_road, dry_road, water = (
            [*feature.ids(classes), UNKNOWN][0]
            for feature in (Feature.FLOODED_ROAD, Feature.DRY_ROAD, Feature.OPEN_WATER)
        )
        if doubt.mean() > _MOST_DOUBT:
            driest = wettest = mask
        else:
            driest[doubt & (likeliest == wet_road)] = dry_road
            patches = large_patches(doubt, LEAST_GAP)
            for roof in (Feature.FLOODED_BUILDING, Feature.DRY_BUILDING):
                patches &= ~roof.region(likeliest, classes)
            is_road = Feature.DRY_ROAD.region(driest, classes)
            wettest = driest.copy()
            wettest[patches], wettest[patches & is_road] = water, wet_road
        return cls(
            driest=TaskMask(mask=driest, classes=classes),
            wettest=TaskMask(mask=wettest, classes=classes),
            classes=classes,
            zoom_in=zoom_in,
        )

    def answer(
        self, question: Question, *, answerer: str = "auto", task: "LearnedTask | None" = None
    ) -> str:
        """Flooding must show without the doubtful ground, and dryness must hold in spite of it.

        Raises CannotAnswerError.
        """
        reply = answer(self.driest, question, answerer=answerer, task=task)
        if not reassures(question, reply):
            is_count = question.kind in COUNT_KINDS and question.no_if is None
            if is_count and answerer != "learned" and not task and self._finer:
                return self._finer.answer(question.kind)
            return reply
        wettest = self._without_puddles() if question.kind is QuestionKind.SCENE else self.wettest
        with contextlib.suppress(CannotAnswerError):
            if answer(wettest, question, answerer=answerer, task=task) == reply:
                return reply
        raise CannotAnswerError(
            "cannot answer: it is unknown whether part of the picture is water, and the answer "
            "depends on that; look at the photo"
        )

    def _without_puddles(self) -> TaskMask:
        """Doubt that could at worst be a puddle leaves the road unproven, but floods no scene."""
        driest, wettest = self.driest.mask, self.wettest.mask.copy()
        if RuleAnswerer(wettest, self.classes).answer(QuestionKind.ROAD) == SOME_WATER:
            road = Feature.DRY_ROAD.region(driest, self.classes)
            wettest[road] = driest[road]
        return replace(self.wettest, mask=wettest)

    @cached_property
    def _finer(self) -> RuleAnswerer | None:
        """For counts, from the roofs at the finer scale. One is flooded if either scale says so.

        None if the two disagree on whether any is flooded: the model was calibrated at its own.
        """
        if not self.zoom_in:
            return None
        classes, driest, zoomed = self.classes, self.driest.mask, self.zoom_in()
        mask = np.where(zoomed == UNKNOWN, driest, zoomed)
        was_flooded = Feature.FLOODED_BUILDING.region(driest, classes)
        np.copyto(mask, driest, where=was_flooded & Feature.DRY_BUILDING.region(mask, classes))
        first, finer = RuleAnswerer(driest, classes), RuleAnswerer(mask, classes)
        kind = QuestionKind.FLOODED_BUILDINGS
        return finer if (first.answer(kind) == "0") == (finer.answer(kind) == "0") else None


class PhotoSegmenter:
    """Segments photos for questions, with one pass of the network, and a second for a count."""

    def __init__(self, segmenter: Segmenter) -> None:
        self._classes, chances = segmenter.classes, (segmenter.settings.dry_chance, NO_DOUBT)
        self._decoder = MultiDecoder.at_chances(segmenter, chances)
        self._zoomed = MultiDecoder.at_chances(segmenter, [NO_DOUBT])

    def segment(self, image: Pixels) -> SegmentedPhoto:
        """For RGB (H, W, 3)."""
        mask, likeliest = self._decoder.masks(image)

        def zoom_in() -> Mask:
            return self._zoomed.masks(image, zoom=_COUNTING_ZOOM)[0]

        return SegmentedPhoto.of(mask, likeliest, self._classes, zoom_in)
