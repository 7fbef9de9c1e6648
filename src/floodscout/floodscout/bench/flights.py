"""Labelled flights: a virtual camera that moves over a labelled photo."""

from collections.abc import Iterator

import cv2
import numpy as np

from floodscout_core.frame import Image, Mask
from ttr_segmentation.working_image import shrink

SIZE = 576, 320
SPEEDS_PX = 0, 1, 4
RATE_HZ = 30.0
NOISE_LEVELS = 3.0
_SLOPE_RAD = 0.35  # off the axes, so that ground enters at two edges and by parts of a pixel


def fly(
    image: Image, truth: Mask, *, speed_px: float, frames: int, seed: int
) -> Iterator[tuple[Image, float, Mask]]:
    """Frames with sensor noise, their times and true masks. `seed` also picks the heading."""
    heading = np.array([np.cos(_SLOPE_RAD), np.sin(_SLOPE_RAD)])
    # All speeds see the ground at one scale: that which leaves the fastest just enough room.
    room = np.array(SIZE) + max(*SPEEDS_PX, speed_px) * frames * heading + 2
    size = np.array(truth.shape[::-1])
    size = np.ceil(size * (room / size).max()).astype(int)
    ground = shrink(image, tuple(size))
    labels = cv2.resize(truth, tuple(size), interpolation=cv2.INTER_NEAREST_EXACT)
    heading *= (1 - 2 * (seed % 2), 1 - 2 * (seed // 2 % 2))
    rng = np.random.default_rng(seed)
    for index in range(frames):
        left, top = (size - SIZE) // 2 + speed_px * (index - frames // 2) * heading
        shift = np.array([[1, 0, -left], [0, 1, -top]], float)
        view = cv2.warpAffine(ground, shift, SIZE, flags=cv2.INTER_CUBIC)
        noise = NOISE_LEVELS * rng.standard_normal(view.shape, np.float32)
        yield (
            cv2.add(view, noise, dtype=cv2.CV_8U),
            index / RATE_HZ,
            cv2.warpAffine(labels, shift, SIZE, flags=cv2.INTER_NEAREST),
        )
