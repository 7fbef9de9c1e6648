"""Other kinds of water. The flood photos' is nearly all brown or grey, and calm.

Without these, clear green water passes for grass, and rough water for land.
"""

import colorsys

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ttr_segmentation.training.negatives import Canvas, smooth_noise

_TINTED_SHARE, _ROUGH_SHARE = 0.22, 0.15


def vary_water(rng: Generator, image: Canvas, water: NDArray[np.bool_]) -> None:
    """Now and then, repaint the water of a float RGB image in place."""
    is_tinted, is_rough = rng.random(2) < (_TINTED_SHARE, _ROUGH_SHARE)
    if not water.any() or not (is_tinted or is_rough):
        return
    side, painted = len(image), image.copy()
    if is_tinted:
        near, far = (_clear_colour(rng) for _ in range(2))
        depth = np.clip(0.5 + 0.5 * smooth_noise(rng, side, 3), 0, 1)[..., None]
        painted *= (near + depth * (far - near)) / (image[water].mean(0) + 1)
        weed = smooth_noise(rng, side, 6) + 0.6 * smooth_noise(rng, side, 48)
        painted *= 1 - rng.uniform(0, 0.4) * np.clip(weed - 0.7, 0, 1)[..., None]
    if is_rough:
        cells = int(rng.integers(20, 90))
        waves = smooth_noise(rng, side, cells) + smooth_noise(rng, side, cells // 3)
        waves = cv2.resize(waves[:, : int(side / rng.uniform(1, 4))], (side, side))[..., None]
        painted *= 1 + rng.uniform(0.02, 0.13) * waves
        foam = np.clip(0.3 * waves + smooth_noise(rng, side, 4)[..., None] - 0.8, 0, 1)
        painted += rng.uniform(0, 0.7) * foam * (240 - painted)
    cover = cv2.GaussianBlur(water.astype(np.float32), (0, 0), 1.5)
    image += cover[..., None] * (painted - image)


def _clear_colour(rng: Generator) -> Canvas:
    """From sea green to deep blue. Plants are on the yellow side of green."""
    hue, saturation = rng.uniform(125, 220) / 360, rng.uniform(0.15, 0.6)
    return np.array(colorsys.hsv_to_rgb(hue, saturation, rng.uniform(55, 180)), np.float32)
