"""Refusing what is not a mask. Each check raises InputError, which calls the mask `name`."""

from typing import Any

import numpy as np

from floodscout_core.errors import InputError
from floodscout_core.images.frame import MAX_SIDE_PX, Mask
from floodscout_core.masks.classes import UNKNOWN, ClassTable


def check_mask(mask: Any, *, name: str = "a mask") -> None:
    """It must be a uint8 array of height x width, with 1 to MAX_SIDE_PX pixels a side."""
    if not isinstance(mask, np.ndarray) or mask.dtype != np.uint8 or mask.ndim != 2:
        raise InputError(f"{name} must be a uint8 array of height x width: give class ids")
    check_mask_size(mask.shape[1], len(mask), name=name)


def check_mask_size(width: int, height: int, *, name: str) -> None:
    if not 1 <= min(width, height) <= max(width, height) <= MAX_SIDE_PX:
        raise InputError(f"{name} is {width}x{height}: use 1 to {MAX_SIDE_PX} pixels a side")


def check_ids(mask: Mask, classes: ClassTable, *, name: str = "a mask") -> None:
    """As `check_mask`, and each id must be in the table or be UNKNOWN."""
    check_mask(mask, name=name)
    highest = int(mask.max())
    if highest == UNKNOWN:
        highest = int((mask + np.uint8(1)).max()) - 1  # 255 wraps round to 0
    if highest >= len(classes):
        raise InputError(
            f"{name} holds the id {highest}, and its class table ends at {len(classes) - 1}: "
            "give the table of the model that made it"
        )
