"""Whether the unknown parts of a mask are large enough to hide something."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from floodscout_core.images.frame import Mask
from floodscout_core.masks.classes import UNKNOWN, ClassTable, Role

LEAST_GAP = 0.0012
"""The share of a picture from which an unknown patch may hide a house, or water on a road."""
_MOST_DOUBT = 0.15
"""More than this is a gap wherever it lies."""
_BANK_WIDTH = 0.125
"""As a share of the picture's mean side. A patch that reaches further inland may be a road."""


def has_unknown(mask: Mask, classes: ClassTable) -> bool:
    """Enough to hide a building, or a stretch of flooded road.

    A patch on the bank of water or of a flooded building is the segmenter's doubt of how far that
    water reaches. Such patches and scattered specks hide nothing, unless they lie along a dry road.
    """
    is_unknown = mask == UNKNOWN
    share = np.count_nonzero(is_unknown) / mask.size
    if not LEAST_GAP <= share < _MOST_DOUBT:
        return share >= LEAST_GAP
    reach = int(math.sqrt(LEAST_GAP * mask.size) / 2)
    square = np.ones((2 * reach + 1,) * 2, np.uint8)
    shores, roads = (
        cv2.dilate(classes.has_role(mask, *roles).view(np.uint8), square).view(bool)
        for roles in ((Role.WATER, Role.FLOODED_BUILDING), (Role.DRY_ROAD,))
    )
    if np.count_nonzero(is_unknown & ~shores & roads) >= LEAST_GAP * mask.size:
        return True
    count, patches = cv2.connectedComponents(is_unknown.view(np.uint8))
    adjoins = np.bincount(patches[is_unknown & shores], minlength=count) > 0
    side = 2 * int(_BANK_WIDTH * math.sqrt(mask.size)) + 1
    banks = cv2.dilate(shores.view(np.uint8), np.ones((side, side), np.uint8)).view(bool)
    return bool(large_patches(is_unknown & ~(adjoins[patches] & banks), LEAST_GAP).any())


def large_patches(region: NDArray[np.bool_], least_share: float) -> NDArray[np.bool_]:
    """The connected parts of a region that each cover at least that share of the picture."""
    _, patches, stats, _ = cv2.connectedComponentsWithStats(region.view(np.uint8))
    is_large = stats[:, cv2.CC_STAT_AREA] >= least_share * region.size
    is_large[0] = False
    found: NDArray[np.bool_] = is_large[patches]
    return found
