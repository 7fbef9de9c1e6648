"""The things that questions are on, and the classes of a table that show them."""

import enum

import numpy as np
from numpy.typing import NDArray

from floodscout_core.images.frame import Mask
from floodscout_core.masks.classes import ClassTable, Role, find_class


class Feature(enum.Enum):
    """Each value is what messages call it."""

    FLOODED_BUILDING = "flooded building"
    DRY_BUILDING = "dry building"
    FLOODED_ROAD = "flooded road"
    DRY_ROAD = "dry road"
    OPEN_WATER = "water"

    def ids(self, classes: ClassTable) -> list[int]:
        """By role. No role tells a roof from a tree or a flooded road from a lake, so names do."""
        match self:
            case Feature.FLOODED_BUILDING:
                return classes.ids(Role.FLOODED_BUILDING)
            case Feature.DRY_ROAD:
                return classes.ids(Role.DRY_ROAD)
            case Feature.OPEN_WATER:
                roads = Feature.FLOODED_ROAD.ids(classes)
                return [index for index in classes.water_ids if index not in roads]
        found = (find_class(classes, name) for name in _NAMES[self])
        return [index for index in found if index is not None]

    def region(self, mask: Mask, classes: ClassTable) -> NDArray[np.bool_]:
        """Where a mask in those classes shows it."""
        found = np.zeros(mask.shape, bool)
        for index in self.ids(classes):
            found |= mask == index
        return found


_NAMES = {
    Feature.DRY_BUILDING: ("dry building", "building non flooded"),
    Feature.FLOODED_ROAD: ("flooded road", "road flooded"),
}
