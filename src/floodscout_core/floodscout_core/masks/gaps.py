"""Whether the unknown parts of a mask are large enough to hide something."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from floodscout_core.images.frame import Mask
from floodscout_core.masks.classes import UNKNOWN, ClassTable, Role

LEAST_GAP = 0.0012
"""The share of a picture from which an unknown patch may hide a house, or water on a road."""
_MOST_SLIVERS = 0.05


def has_unknown(mask: Mask, classes: ClassTable) -> bool:
    """Enough to hide a building, or a stretch of flooded road.

    The segmenter's doubt leaves slivers along shores. They are the edge of water that was seen.
    Nor do scattered specks hide anything, unless they lie along a dry road.
    """
    is_unknown = mask == UNKNOWN
    share = np.count_nonzero(is_unknown) / mask.size
    if not LEAST_GAP <= share < _MOST_SLIVERS:
        return share >= LEAST_GAP
    reach = int(math.sqrt(LEAST_GAP * mask.size) / 2)
    square = np.ones((2 * reach + 1,) * 2, np.uint8)
    shores, roads = (
        cv2.dilate(classes.has_role(mask, role).view(np.uint8), square).view(bool)
        for role in (Role.WATER, Role.DRY_ROAD)
    )
    inland = is_unknown & ~shores
    if np.count_nonzero(inland) < LEAST_GAP * mask.size:
        return False
    return bool((inland & roads).mean() >= LEAST_GAP or large_patches(inland, LEAST_GAP).any())


def large_patches(region: NDArray[np.bool_], least_share: float) -> NDArray[np.bool_]:
    """The connected parts of a region that each cover at least that share of the picture."""
    _, patches, stats, _ = cv2.connectedComponentsWithStats(region.view(np.uint8))
    is_large = stats[:, cv2.CC_STAT_AREA] >= least_share * region.size
    is_large[0] = False
    found: NDArray[np.bool_] = is_large[patches]
    return found
