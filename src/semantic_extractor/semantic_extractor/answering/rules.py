"""Answers from counting and measuring regions of a mask."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from floodscout_core.classes import ClassTable
from floodscout_core.frame import Mask
from semantic_extractor.answering.questions import (
    FLOODED,
    NO,
    NO_ROAD,
    NOT_FLOODED,
    PARTLY_FLOODED,
    YES,
    Kind,
)
from semantic_extractor.filters import SMALLEST_BUILDING, downscale, find_class

FLOODED_BUILDING, DRY_BUILDING = "flooded building", "dry building"
FLOODED_ROAD, DRY_ROAD = "flooded road", "dry road"
RULES_SIDE = 80
"""Finer masks are downscaled to this, so that an answer does not depend on the camera."""

_NECK, _LOBE = 0.45, 0.7
"""Roofs are two if joined by a neck under the first share of their width, and each is wider than
the second."""
_LEAST_FLOODED_SCENE, _LEAST_FLOODED_ROAD, _LEAST_ROAD = 0.005, 0.0025, 0.0003
"""Shares of the picture."""
_LEAST_DRY_PART = 0.2
"""Of a road. With less, it is flooded as a whole."""


@dataclass(frozen=True)
class Survey:
    """What a mask shows, with no regard to what it may lack."""

    mask: Mask
    classes: ClassTable

    def answer(self, kind: Kind) -> str:
        match kind:
            case Kind.BUILDINGS:
                return str(sum(self._buildings))
            case Kind.FLOODED_BUILDINGS | Kind.DRY_BUILDINGS:
                return str(self._buildings[kind is Kind.DRY_BUILDINGS])
            case Kind.SCENE:
                flooded = self._share(FLOODED_BUILDING) + self._share(FLOODED_ROAD)
                is_flooded = flooded >= _LEAST_FLOODED_SCENE or self._buildings[0]
                return (
                    FLOODED
                    if is_flooded or self._road in (FLOODED, PARTLY_FLOODED)
                    else NOT_FLOODED
                )
            case Kind.ROAD_ALL_FLOODED | Kind.ROAD_ALL_DRY if self._road != NO_ROAD:
                asked = FLOODED if kind is Kind.ROAD_ALL_FLOODED else NOT_FLOODED
                return YES if self._road == asked else NO
        assert kind is not Kind.DAMAGE
        return self._road

    @cached_property
    def _cells(self) -> Mask:
        return downscale(self.mask, self.classes, RULES_SIDE)

    def _region(self, name: str) -> Mask:
        index = find_class(self.classes, name)
        return (self._cells == (-1 if index is None else index)).view(np.uint8)

    def _share(self, name: str) -> float:
        return np.count_nonzero(self._region(name)) / self._cells.size

    @cached_property
    def _road(self) -> str:
        wet, dry = self._share(FLOODED_ROAD), self._share(DRY_ROAD)
        if wet + dry < _LEAST_ROAD:
            return NO_ROAD
        if wet < min(_LEAST_FLOODED_ROAD, dry / 4):
            return NOT_FLOODED
        return PARTLY_FLOODED if dry >= _LEAST_DRY_PART * (wet + dry) else FLOODED

    @cached_property
    def _buildings(self) -> tuple[int, int]:
        """Flooded and dry. A roof goes by the class of most of its middle."""
        flooded = self._region(FLOODED_BUILDING)
        roofs = flooded | self._region(DRY_BUILDING)
        count, patches = cv2.connectedComponents(roofs, connectivity=4)
        inside = roofs.view(bool)
        depth = np.minimum(cv2.distanceTransform(roofs, cv2.DIST_L2, 3), RULES_SIDE)
        deepest = np.zeros(count, np.float32)
        np.maximum.at(deepest, patches[inside], depth[inside])
        # Downscaling gives a flooded building's rim to the water, so its cells count double.
        areas = np.bincount(patches[inside], 1 + flooded[inside], count)
        is_large = areas >= SMALLEST_BUILDING * roofs.size
        is_core = inside & is_large[patches] & (depth > _NECK * deepest[patches])
        count, cores = cv2.connectedComponents(is_core.view(np.uint8))
        is_lobe = np.zeros(count, bool)
        is_lobe[cores[is_core & (depth >= _LOBE * deepest[patches])]] = True
        votes = np.bincount(cores[is_core], 2.0 * flooded[is_core] - 1, count)[is_lobe]
        return int((votes >= 0).sum()), int((votes < 0).sum())
