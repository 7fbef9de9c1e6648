"""A received mask, for people to look at."""

import numpy as np

from floodscout_core.images.frame import Image
from floodscout_core.masks.task_mask import TaskMask

_STRIPES = np.array([[60] * 3] * 4 + [[200] * 3] * 2, np.uint8)


def paint(received: TaskMask) -> Image:
    """Unknown is hatched, since any plain colour could pass for dry ground."""
    height, width = received.mask.shape
    hatched: Image = _STRIPES[np.add.outer(np.arange(height), np.arange(width)) % len(_STRIPES)]
    if not received.classes:
        return hatched
    is_known = received.mask < len(received.classes)
    return np.where(is_known[..., None], received.classes.paint(received.mask), hatched)
