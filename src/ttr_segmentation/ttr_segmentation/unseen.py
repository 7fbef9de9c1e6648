"""Pixels that show no ground. The network would give them a class all the same."""

import cv2
import numpy as np

from floodscout_core.classes import UNKNOWN
from floodscout_core.frame import Image, Mask

_DARK, _BLOWN_OUT, _BLANK_SHARE = 24, 245, 0.97
_NO_DATA, _NO_DATA_PX = 3, 15


def mark_unseen(ids: Mask, image: Image) -> tuple[Mask, bool]:
    """And whether the whole picture is blank."""
    if is_blank(image):
        return np.full_like(ids, UNKNOWN), True
    return _without_no_data(ids, image), False


def is_blank(image: Image) -> bool:
    """Dark, blown out or of one colour all over, as with a covered lens or a dead feed."""
    sample = np.ascontiguousarray(image[2::8, 2::8])
    for low, high in ((0, _DARK), (_BLOWN_OUT, 255)):
        if cv2.mean(cv2.inRange(sample, (low,) * 3, (high,) * 3))[0] > 255 * _BLANK_SHARE:
            return True
    return bool(cv2.meanStdDev(sample)[1].max() < 0.1)


def _without_no_data(ids: Mask, image: Image) -> Mask:
    """Unknown wherever a whole patch is pure black: letterbox bars, or a mosaic's border."""
    green = cv2.extractChannel(image, 1)
    if np.count_nonzero(green <= _NO_DATA) < _NO_DATA_PX**2:
        return ids
    black = cv2.inRange(image, (0,) * 3, (_NO_DATA,) * 3)
    cores = cv2.erode(black, np.ones((_NO_DATA_PX,) * 2, np.uint8))
    patches = cv2.dilate(cores, np.ones((_NO_DATA_PX + 2,) * 2, np.uint8))
    return np.where(patches, np.uint8(UNKNOWN), ids)
