"""A labelled picture in the spool, and the squares that training cuts from it."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from floodscout_core.geometry.homography import resizing
from floodscout_core.images.frame import Image, Mask, size_of
from floodscout_lab.teacher.outputs import FEATURE_COUNT
from floodscout_lab.training.spool import Spool
from ttr_segmentation.networks.dinov2 import TOKEN_STRIDE
from ttr_segmentation.working_image import shrink

Canvas = NDArray[np.float32]

_ANCHORS_PER_CLASS = 64
_TILTED_SHARE, _MOST_SQUASH = 0.2, 2.0


@dataclass(frozen=True)
class Crop:
    """Augmentations change its arrays in place."""

    image: Canvas
    """RGB from 0 to 255."""
    label: Mask
    features: Canvas
    """The teacher's, at stride 16. They are 0 where there are none."""


class Source:
    """A picture with its label, and places where each of its classes can be found."""

    def __init__(
        self,
        image: Image,
        label: Mask,
        features: NDArray[np.int8] | None,
        *,
        working_pixels: int,
        spool: Spool,
    ) -> None:
        self._scale = min(1.0, math.sqrt(working_pixels / label.size))
        stored = min(1.0, self._scale * 2)
        self._size = round(label.shape[1] * stored), round(label.shape[0] * stored)
        self._scale /= stored
        label = cv2.resize(label, self._size, interpolation=cv2.INTER_NEAREST_EXACT)
        self._image, self._label = spool.keep(shrink(image, self._size)), spool.keep(label)
        self._features = None if features is None else spool.keep(features)
        self.anchors, self.areas = {}, {}
        coarse = label[::4, ::4]
        for value in np.unique(coarse).tolist():
            places = np.argwhere(coarse == value)[:, ::-1] * 4
            self.anchors[value] = places[:: max(1, len(places) // _ANCHORS_PER_CLASS)].copy()
            self.areas[value] = len(places)

    def crop(
        self, rng: Generator, side: int, zoom: float, *, upright: bool, at: int | None = None
    ) -> Crop:
        """A square at `zoom` times the working scale, around a pixel of class `at` if given."""
        scale, size = self._scale * zoom, np.array(self._size)
        reach = np.minimum(side / 2 / scale, size / 2)
        centre = rng.uniform(0, size)
        if at is not None:
            centre = rng.choice(self.anchors[at]) + rng.uniform(-0.7, 0.7, 2) * reach
        centre = np.clip(centre, reach, size - reach)
        angle = rng.normal(0, 5) if upright else 90 * rng.integers(4) + rng.normal(0, 15)
        warp = cv2.getRotationMatrix2D(centre.tolist(), angle, scale)
        warp[:, 2] += side / 2 - centre
        if not upright and rng.random() < _TILTED_SHARE:  # the camera looks less steeply down
            stretch = math.sqrt(rng.uniform(1, _MOST_SQUASH))
            warp *= [[stretch], [1 / stretch]]
            warp[:, 2] += side / 2 * np.array([1 - stretch, 1 - 1 / stretch])
        if rng.random() < 0.5:
            warp[0] = np.array([0, 0, side]) - warp[0]

        drawn = side if scale > 0.5 else 2 * side  # or it would alias
        image = shrink(self._warped(self._image(), warp, side, drawn), (side, side))
        label = self._warped(self._label(), warp, side, side, cv2.INTER_NEAREST)
        tokens = side // TOKEN_STRIDE
        features = np.zeros((tokens, tokens, FEATURE_COUNT), np.float32)
        if self._features:
            features = self._warped(self._features().astype(np.float32), warp, side, tokens)
        return Crop(image.astype(np.float32), label, features)

    def _warped(
        self,
        whole: NDArray[Any],
        warp: NDArray[np.float64],
        side: int,
        cells: int,
        interpolation: int = cv2.INTER_LINEAR,
    ) -> NDArray[Any]:
        """`whole` spans the picture at any resolution, and the result the crop in `cells`."""
        before = resizing(*np.divide(self._size, size_of(whole)))
        matrix = resizing(cells / side, cells / side) @ np.vstack([warp, (0, 0, 1)]) @ before
        shape, border = (cells, cells), cv2.BORDER_REFLECT
        return cv2.warpAffine(whole, matrix[:2], shape, flags=interpolation, borderMode=border)
