"""Pixels that show no ground. The network would give them a class all the same."""

import cv2
import numpy as np

from floodscout_core import compiling
from floodscout_core.classes import UNKNOWN
from floodscout_core.frame import Image, Mask

_DARK, _BLOWN_OUT, _BLANK_SHARE = 24, 245, 0.97
_NO_DATA, _NO_DATA_PX = 3, 15


def mark_unseen(ids: Mask, image: Image) -> tuple[Mask, bool]:
    """And whether the whole picture is blank."""
    blank, may_lack_data = _scan(np.ascontiguousarray(image))
    if blank:
        return np.full_like(ids, UNKNOWN), True
    return _without_no_data(ids, image) if may_lack_data else ids, False


def is_blank(image: Image) -> bool:
    """Dark, blown out or of one colour all over, as with a covered lens or a dead feed."""
    return _scan(np.ascontiguousarray(image))[0]


@compiling.kernel
def _scan(image: Image) -> tuple[bool, bool]:
    """Whether it is blank, and whether four neighbouring samples are black, as in any patch."""
    step = _NO_DATA_PX // 2
    rows, columns = len(image) // step, image.shape[1] // step
    black, sums = np.zeros((rows + 1, columns + 1), np.bool_), np.zeros((2, 3), np.int64)
    dark = blown_out = 0
    has_patch = False
    for y in range(rows):
        for x in range(columns):
            least, most = 255, 0
            for channel in range(3):
                level = int(image[y * step + step - 1, x * step + step - 1, channel])
                least, most = min(least, level), max(most, level)
                sums[0, channel] += level
                sums[1, channel] += level * level
            dark, blown_out = dark + (most <= _DARK), blown_out + (least >= _BLOWN_OUT)
            if most <= _NO_DATA:
                black[y + 1, x + 1] = True
                at_edge = min(x, y) == 0 or x == columns - 1 or y == rows - 1
                has_patch |= at_edge or (black[y, x] and black[y, x + 1] and black[y + 1, x])
    count = max(1, rows * columns)
    variance = (sums[1] / count - (sums[0] / count) ** 2).max()
    return max(dark, blown_out) > _BLANK_SHARE * count or variance < 0.01, has_patch


def _without_no_data(ids: Mask, image: Image) -> Mask:
    """Unknown wherever a whole patch is pure black: letterbox bars, or a mosaic's border."""
    black = cv2.inRange(image, (0,) * 3, (_NO_DATA,) * 3)
    cores = cv2.erode(black, np.ones((_NO_DATA_PX,) * 2, np.uint8))
    patches = cv2.dilate(cores, np.ones((_NO_DATA_PX + 2,) * 2, np.uint8))
    return np.where(patches, np.uint8(UNKNOWN), ids)
