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
_LEAST_SIDE = 512
"""A mask of twice this or more was enlarged from the network's, so it is only sampled."""


def has_unknown(mask: Mask, classes: ClassTable) -> bool:
    """Enough to hide a building, or a stretch of flooded road.

    A patch on the bank of water or of a flooded building is the segmenter's doubt of how far that
    water reaches. Such patches and scattered specks hide nothing, unless they lie along a dry road.
    """
    step = max(max(mask.shape) // _LEAST_SIDE, 1)
    mask = np.ascontiguousarray(mask[::step, ::step])
    is_unknown = mask == UNKNOWN
    share = np.count_nonzero(is_unknown) / mask.size
    if not LEAST_GAP <= share < _MOST_DOUBT:
        return share >= LEAST_GAP
    side, least = math.sqrt(mask.size), LEAST_GAP * mask.size
    reach = int(math.sqrt(least) / 2)
    shores = _near(classes.has_role(mask, Role.WATER, Role.FLOODED_BUILDING), reach)
    inland = is_unknown & ~shores
    if np.count_nonzero(inland) < least:
        return False
    if np.count_nonzero(inland & _near(classes.has_role(mask, Role.DRY_ROAD), reach)) >= least:
        return True
    _, patches = cv2.connectedComponents(is_unknown.view(np.uint8))
    areas = np.bincount(patches[is_unknown])
    areas[patches[is_unknown & shores]] = 0
    if areas.max() >= least:
        return True
    far = inland & ~_near(shores, int(_BANK_WIDTH * side))
    return np.count_nonzero(far) >= least and bool(large_patches(far, LEAST_GAP).any())


def _near(region: NDArray[np.bool_], reach: int) -> NDArray[np.bool_]:
    """A dilation by a square, in a time that does not grow with its side."""
    side = 2 * reach + 1
    return cv2.boxFilter(region.view(np.uint8), -1, (side, side), normalize=False) > 0


def large_patches(region: NDArray[np.bool_], least_share: float) -> NDArray[np.bool_]:
    """The connected parts of a region that each cover at least that share of the picture."""
    _, patches, stats, _ = cv2.connectedComponentsWithStats(region.view(np.uint8))
    is_large = stats[:, cv2.CC_STAT_AREA] >= least_share * region.size
    is_large[0] = False
    found: NDArray[np.bool_] = is_large[patches]
    return found
