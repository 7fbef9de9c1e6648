"""A camera frame, and the sizes that the suite accepts."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from floodscout_core.errors import InputError

Image = NDArray[np.uint8]
"""RGB, height x width x 3."""
Mask = NDArray[np.uint8]
"""Class ids, height x width."""

MIN_SIDE_PX = 64
MAX_SIDE_PX = 8192
_EARLY_S = 0.025


def size_of(pixels: NDArray[np.uint8]) -> tuple[int, int]:
    """Width and height, in OpenCV's order."""
    return pixels.shape[1], pixels.shape[0]


def is_due(last_s: float, time_s: float, every_s: float) -> bool:
    """Whether to take a frame, when about one is wanted in each interval. Time may run back."""
    return abs(time_s - last_s) >= every_s - _EARLY_S


def check_size(width: int, height: int, *, name: str = "the frame") -> None:
    """Refuse a size outside the limits. Call it before decoding wherever a header gives it."""
    if min(width, height) < MIN_SIDE_PX:
        raise InputError(
            f"{name} is {width}x{height}: use pictures of at least {MIN_SIDE_PX} pixels a side"
        )
    if max(width, height) > MAX_SIDE_PX:
        raise InputError(
            f"{name} is {width}x{height}: scale it down to at most {MAX_SIDE_PX} pixels a side"
        )


@dataclass(frozen=True, kw_only=True)
class Frame:
    image: Image
    time_s: float | None
    """None for a photo, which has nothing to do with the frame before it."""
    name: str
    """The name of its outputs, without an extension."""
    stamp_ns: int | None = None
    """From a bag, the image's own stamp and frame."""
    frame_id: str = ""
