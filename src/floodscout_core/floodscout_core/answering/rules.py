"""Answers from counting and measuring regions of a mask."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from floodscout_core.answering.features import Feature
from floodscout_core.answering.questions import (
    FLOODED,
    NO,
    NO_ROAD,
    NOT_FLOODED,
    PARTLY_FLOODED,
    SOME_WATER,
    YES,
    QuestionKind,
)
from floodscout_core.answering.road import road_condition
from floodscout_core.answering.roofs import count_buildings
from floodscout_core.images.frame import Mask
from floodscout_core.masks.classes import ClassTable
from floodscout_core.masks.coarsen import downscale

_RULES_SIDE = 256
"""Finer masks are downscaled to this, so that an answer does not depend on the camera."""
_LEAST_FLOODED_SCENE = 0.005
"""As a share of the picture."""


@dataclass(frozen=True)
class RuleAnswerer:
    """What a mask shows, with no regard to what it may lack."""

    mask: Mask
    classes: ClassTable

    def answer(self, kind: QuestionKind) -> str:
        """One of the kind's answers, a count beyond them, or `SOME_WATER`."""
        match kind:
            case QuestionKind.BUILDINGS:
                return str(sum(self._buildings))
            case QuestionKind.FLOODED_BUILDINGS | QuestionKind.DRY_BUILDINGS:
                return str(self._buildings[kind is QuestionKind.DRY_BUILDINGS])
            case QuestionKind.SCENE:
                return self._scene
            case QuestionKind.ROAD_ALL_FLOODED if self._road == SOME_WATER:
                wet, dry = (self._region(f).sum() for f in (Feature.FLOODED_ROAD, Feature.DRY_ROAD))
                return NO if dry > wet else SOME_WATER
            case QuestionKind.ROAD_ALL_FLOODED | QuestionKind.ROAD_ALL_DRY if self._road not in (
                NO_ROAD,
                SOME_WATER,
            ):
                asked = FLOODED if kind is QuestionKind.ROAD_ALL_FLOODED else NOT_FLOODED
                return YES if self._road == asked else NO
        assert kind is not QuestionKind.DAMAGE
        return self._road

    @cached_property
    def _cells(self) -> Mask:
        return downscale(self.mask, self.classes, _RULES_SIDE)

    def _region(self, feature: Feature) -> NDArray[np.bool_]:
        return feature.region(self._cells, self.classes)

    @property
    def _scene(self) -> str:
        if self._buildings[0] or self._road in (FLOODED, PARTLY_FLOODED):
            return FLOODED
        if self._region(Feature.FLOODED_BUILDING).mean() >= _LEAST_FLOODED_SCENE:
            return FLOODED
        return SOME_WATER if self._road == SOME_WATER else NOT_FLOODED

    @cached_property
    def _road(self) -> str:
        flooded, dry = self._region(Feature.FLOODED_ROAD), self._region(Feature.DRY_ROAD)
        return road_condition(flooded=flooded, dry=dry)

    @cached_property
    def _buildings(self) -> tuple[int, int]:
        flooded, dry = self._region(Feature.FLOODED_BUILDING), self._region(Feature.DRY_BUILDING)
        return count_buildings(flooded=flooded, dry=dry)
