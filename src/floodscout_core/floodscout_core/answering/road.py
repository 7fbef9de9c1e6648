"""Whether water closes the road in a picture."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from floodscout_core.answering.questions import (
    FLOODED,
    NO_ROAD,
    NOT_FLOODED,
    PARTLY_FLOODED,
    SOME_WATER,
)

Region = NDArray[np.bool_]

_LEAST_ROAD, _LEAST_WATER, _LEAST_STRETCH, _LARGEST_PUDDLE = 0.0003, 0.001, 0.0025, 0.02
"""Shares of the picture."""
_LEAST_PART = 0.2
"""Of a road. With less of it dry, it is flooded as a whole."""
_SURROUNDINGS = 0.015
"""How far around a patch of water is looked at, as a share of the picture's side."""


def road_condition(*, flooded: Region, dry: Region) -> str:
    """From where a mask shows flooded road and dry road.

    Specks, and patches that the dry road runs past, are `SOME_WATER`. They are more often shadow
    than flood, but are no proof of a dry road either.
    """
    wet_share, dry_share = (np.count_nonzero(each) / each.size for each in (flooded, dry))
    road = wet_share + dry_share
    if road < _LEAST_ROAD:
        return NO_ROAD
    is_much = wet_share >= _LEAST_PART * road
    if wet_share >= _LEAST_STRETCH and (is_much or _has_flooded_stretch(flooded, dry)):
        return PARTLY_FLOODED if dry_share >= _LEAST_PART * road else FLOODED
    return SOME_WATER if is_much or wet_share >= _LEAST_WATER else NOT_FLOODED


def _has_flooded_stretch(flooded: Region, dry: Region) -> bool:
    _, patches, stats, _ = cv2.connectedComponentsWithStats(flooded.view(np.uint8))
    shares = stats[1:, cv2.CC_STAT_AREA] / flooded.size
    return any(
        shares[index] >= _LARGEST_PUDDLE or not _is_passed_by(patches == index + 1, dry)
        for index in np.flatnonzero(shares >= _LEAST_STRETCH)
    )


def _is_passed_by(patch: Region, dry: Region) -> bool:
    """Whether one piece of dry road runs round over half of it. Water across a road leaves two."""
    reach = math.ceil(_SURROUNDINGS * math.sqrt(patch.size))
    square = np.ones((2 * reach + 1,) * 2, np.uint8)
    around = cv2.dilate(patch.view(np.uint8), square).view(bool) & ~patch
    _, _, stats, _ = cv2.connectedComponentsWithStats((around & dry).view(np.uint8), connectivity=4)
    return bool((stats[1:, cv2.CC_STAT_AREA] > np.count_nonzero(around) / 2).any())
