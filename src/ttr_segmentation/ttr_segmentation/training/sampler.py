"""Training batches: augmented crops that depend on the seed and the step alone."""

import math
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from tqdm import tqdm

from floodscout_core.classes import FLOODNET, UNKNOWN
from floodscout_core.frame import Image, Mask
from ttr_segmentation.training import negatives
from ttr_segmentation.training.datasets import (
    ANY_WATER,
    DRY,
    NADIR,
    OBLIQUE,
    classes_of,
    labelled_photos,
)
from ttr_segmentation.training.waters import vary_water
from ttr_segmentation.working_image import shrink

_ANCHORS_PER_CLASS = 64
_MAX_ZOOM = 1.55


class _Source:
    """A photo in memory, with places where each of its classes can be found."""

    def __init__(self, image: Image, label: Mask, working_pixels: int) -> None:
        self.scale = min(1.0, math.sqrt(working_pixels / label.size))
        stored = min(1.0, self.scale * 2)
        size = round(label.shape[1] * stored), round(label.shape[0] * stored)
        self.scale /= stored
        self.image = shrink(image, size)
        self.label = cv2.resize(label, size, interpolation=cv2.INTER_NEAREST_EXACT)
        self.is_dry = not FLOODNET.is_water(self.label).any()
        self.anchors, self.areas = {}, {}
        coarse = self.label[::4, ::4]
        for value in np.unique(coarse).tolist():
            places = np.argwhere(coarse == value)[:, ::-1] * 4
            self.anchors[value] = places[:: max(1, len(places) // _ANCHORS_PER_CLASS)].copy()
            self.areas[value] = len(places)

    def crop(
        self, rng: Generator, side: int, zoom: float, *, upright: bool, at: int | None = None
    ) -> tuple[Image, Mask]:
        """A square at `zoom` times the working scale, around a pixel of class `at` if given."""
        scale = self.scale * zoom
        size = np.array(self.label.shape[::-1])
        reach = np.minimum(side / 2 / scale, size / 2)
        centre = rng.uniform(0, size)
        if at is not None:
            centre = rng.choice(self.anchors[at]) + rng.uniform(-0.7, 0.7, 2) * reach
        centre = np.clip(centre, reach, size - reach)
        angle = rng.normal(0, 5) if upright else 90 * rng.integers(4) + rng.normal(0, 15)
        warp = cv2.getRotationMatrix2D(centre.tolist(), angle, scale)
        warp[:, 2] += side / 2 - centre
        if rng.random() < 0.5:
            warp[0] = np.array([0, 0, side]) - warp[0]
        shape, border = (side, side), cv2.BORDER_REFLECT
        label = cv2.warpAffine(self.label, warp, shape, flags=cv2.INTER_NEAREST, borderMode=border)
        if scale > 0.5:
            return cv2.warpAffine(self.image, warp, shape, borderMode=border), label
        warp *= 2
        warp[:, 2] += 0.5
        large = cv2.warpAffine(self.image, warp, (2 * side, 2 * side), borderMode=border)
        return shrink(large, shape), label


class Sampler:
    """Half of each batch is FloodNet, three eighths oblique floods, one eighth dry ground.

    With `only`, all of it is from that dataset.
    """

    def __init__(
        self, root: Path, *, working_pixels: int, crop_px: int, seed: int, only: str | None = None
    ) -> None:
        self._side, self._seed, self._only = crop_px, seed, only
        self._classes = classes_of(only or NADIR)
        self._water = self._classes.names.index("water")
        self._sources = {
            dataset: [
                _Source(*photo.read(), working_pixels)
                for photo in tqdm(labelled_photos(root, dataset, "train"), dataset, leave=False)
            ]
            for dataset in ([only] if only else [NADIR, OBLIQUE, DRY])
        }
        nadir = self._sources[only or NADIR]
        building = FLOODNET.names.index("dry building")
        self._towns = [s for s in nadir if s.is_dry and building in s.areas] or self._sources.get(
            DRY, []
        )
        self._odds = {}
        for value in sorted({value for source in nadir for value in source.areas} - {UNKNOWN}):
            weights = np.sqrt([source.areas.get(value, 0) for source in nadir])
            self._odds[value] = weights / weights.sum()

    def batch(self, step: int, size: int, *, favour_water: bool) -> tuple[Image, Mask]:
        """Images (N, side, side, 3) and labels (N, side, side).

        With `favour_water`, half of the FloodNet crops are placed on water.
        """
        rng = np.random.default_rng([self._seed, step])
        nadir, oblique = self._nadir, self._oblique
        wet = partial(nadir, on_water=favour_water)
        mixed = (nadir, oblique, self._dry, wet, oblique, nadir, oblique, wet)
        kinds = (nadir, wet) if self._only else mixed
        crops = [kinds[(step * size + index) % len(kinds)](rng) for index in range(size)]
        images = [_vary_camera(rng, image) for image, _ in crops]
        return np.stack(images), np.stack([label for _, label in crops])

    def _nadir(self, rng: Generator, *, on_water: bool = False) -> tuple[negatives.Canvas, Mask]:
        sources = self._sources[self._only or NADIR]
        at = int(rng.choice(list(self._odds))) if rng.random() < 0.55 else None
        if on_water and self._water in self._odds:
            at = self._water
        source = sources[rng.choice(len(sources), p=None if at is None else self._odds[at])]
        crop, label = source.crop(rng, self._side, _zoom(rng, 0.6), upright=False, at=at)
        image = crop.astype(np.float32)
        vary_water(rng, image, self._classes.is_water(label))
        if rng.random() < 0.15:
            negatives.add_shadows(rng, image)
        return image, label

    def _oblique(self, rng: Generator) -> tuple[negatives.Canvas, Mask]:
        source = _pick(rng, self._sources[OBLIQUE])
        crop, label = source.crop(rng, self._side, _zoom(rng, 0.65), upright=True)
        image = crop.astype(np.float32)
        vary_water(rng, image, label == ANY_WATER)
        if rng.random() < 0.12:
            negatives.add_sky(rng, image, label)
        return image, label

    def _dry(self, rng: Generator) -> tuple[negatives.Canvas, Mask]:
        """Bare earth, or a patchwork of dry streets as seen from much higher up."""
        side, half = self._side, self._side // 2
        if self._sources[DRY] and rng.random() < 0.25:
            source = _pick(rng, self._sources[DRY])
            crop, label = source.crop(rng, side, _zoom(rng, 0.5), upright=False)
            return crop * np.float32(rng.uniform(1, 2.6)), label
        image, label = np.empty((side, side, 3), np.float32), np.empty((side, side), np.uint8)
        for y, x in ((0, 0), (0, half), (half, 0), (half, half)):
            quarter = np.s_[y : y + half, x : x + half]
            image[quarter], label[quarter] = _pick(rng, self._towns).crop(
                rng, half, rng.uniform(0.2, 0.5), upright=False
            )
        for _ in range(rng.integers(0, 5)):
            negatives.add_paving(rng, image, label)
        if rng.random() < 0.5:
            negatives.add_shadows(rng, image)
        if rng.random() < 0.5:  # hard sunlight, as cameras' vivid profiles render it
            image = (image - image.mean()) * rng.uniform(1, 1.7) + rng.uniform(110, 165)
        return image, label


def _pick(rng: Generator, sources: list[_Source]) -> _Source:
    return sources[rng.integers(len(sources))]


def _zoom(rng: Generator, least: float) -> float:
    return math.exp(rng.uniform(math.log(least), math.log(_MAX_ZOOM)))


def _vary_camera(rng: Generator, image: negatives.Canvas) -> Image:
    """Exposure, white balance, saturation, haze, focus, noise and compression."""
    saturation, contrast = rng.uniform(0.6, 1.35), rng.uniform(0.7, 1.25)
    gain = np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.04, 3))[:, None]
    mixing = contrast * (saturation * np.eye(3) + (1 - saturation) / 3)
    offset = np.full((3, 1), (1 - contrast) * image.mean())
    image = cv2.transform(image, gain * np.hstack([mixing, offset]))
    if rng.random() < 0.1:
        image += rng.uniform(0.1, 0.5) * (rng.uniform(150, 220) - image)
    if rng.random() < 0.2:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.3))
    if rng.random() < 0.25:
        image += rng.uniform(1, 5) * rng.standard_normal(image.shape, np.float32)
    pixels = np.clip(image, 0, 255).astype(np.uint8)
    if rng.random() < 0.2:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(30, 90))]
        pixels = cv2.imdecode(cv2.imencode(".jpg", pixels, quality)[1], cv2.IMREAD_COLOR)
    return pixels
