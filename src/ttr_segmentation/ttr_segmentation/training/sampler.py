"""Training batches: augmented crops that depend on the seed, the step and the process alone."""

import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.random import Generator
from tqdm import tqdm

from floodscout_core.classes import FLOODNET, UNKNOWN, ClassTable
from floodscout_core.errors import InputError
from floodscout_core.frame import Image, Mask
from ttr_segmentation.training import negatives
from ttr_segmentation.training.cameras import vary_camera
from ttr_segmentation.training.crops import Source
from ttr_segmentation.training.datasets import DRY, DRY_TILES, NADIR, OBLIQUE, published
from ttr_segmentation.training.folders import taught_datasets
from ttr_segmentation.training.labelled import Dataset, thinned
from ttr_segmentation.training.legends import ANY_WATER, relabelling
from ttr_segmentation.training.recipe import Recipe
from ttr_segmentation.training.waters import vary_water

Crop = tuple[negatives.Canvas, Mask]
Kind = Callable[[Generator, int], Crop]
"""Makes a crop with that side."""
Refine = Callable[[Image, Mask], Mask]

_MAX_ZOOM = 1.55
_ON_A_CLASS_SHARE, _PATCHED_SHARE = 0.55, 0.15


class Pool:
    """The training split of a dataset, labelled for a model of `classes`."""

    def __init__(
        self, dataset: Dataset, classes: ClassTable, recipe: Recipe, refine: Refine | None = None
    ) -> None:
        self._classes, self._is_nadir = classes, dataset.is_nadir
        table = relabelling(dataset.classes, classes)
        if dataset.name == NADIR and dataset.is_nadir:
            table[0] = UNKNOWN  # its background is what was not labelled, rivers included
        self.sources, self.checksum = [], 0
        for image, label in _thinned(dataset, recipe.max_photos):
            self.checksum = zlib.crc32(label.tobytes(), self.checksum)
            label = refine(image, table[label]) if refine else table[label]
            self.sources.append(Source(image, label, recipe.working_pixels))
        self._odds = {}
        for value in sorted({v for source in self.sources for v in source.areas} - {UNKNOWN}):
            weights = np.sqrt([source.areas.get(value, 0) for source in self.sources])
            self._odds[value] = weights / weights.sum()
        if not self._odds:
            raise InputError(f"the training masks of {dataset.name} are all unknown: label some")
        waters = [v for v in (*classes.water_ids, ANY_WATER) if v in self._odds]
        self.has_water = bool(waters)
        self._water = max(waters, key=lambda v: np.count_nonzero(self._odds[v]), default=None)

    def anywhere(self, rng: Generator, side: int, at: int | None = None) -> Crop:
        source = self.sources[rng.choice(len(self.sources), p=self._odds.get(at))]
        crop, label = source.crop(rng, side, _zoom(rng, 0.6), upright=not self._is_nadir, at=at)
        image = crop.astype(np.float32)
        vary_water(rng, image, self._classes.is_water(label) | (label == ANY_WATER))
        if self._is_nadir and rng.random() < 0.15:
            negatives.add_shadows(rng, image)
        return image, label

    def balanced(self, rng: Generator, side: int) -> Crop:
        """Often on a class drawn at random, so that rare ones are seen."""
        at = int(rng.choice(list(self._odds))) if rng.random() < _ON_A_CLASS_SHARE else None
        return self.anywhere(rng, side, at)

    def wet(self, rng: Generator, side: int) -> Crop:
        return self.anywhere(rng, side, self._water)


def _thinned(dataset: Dataset, most: int) -> Iterator[tuple[Image, Mask]]:
    for item in tqdm(thinned(dataset.items("train"), most), dataset.name, leave=False):
        for shot in item.play():
            assert shot.label is not None
            yield shot.image, shot.label


class Sampler:
    """Deals out `kinds` in turn, and `wet_kinds` when water is favoured."""

    def __init__(self, kinds: Sequence[Kind], wet_kinds: Sequence[Kind]) -> None:
        self._kinds = kinds, wet_kinds

    def batch(
        self, rng: Generator, first: int, size: int, side: int, *, favour_water: bool
    ) -> tuple[Image, Mask]:
        """Images (size, side, side, 3) and their labels. `first` counts the crops before them."""
        kinds = self._kinds[favour_water]
        crops = [kinds[(first + index) % len(kinds)](rng, side) for index in range(size)]
        for index in np.flatnonzero(rng.random(size) < _PATCHED_SHARE):
            _patch(rng, crops[index], crops[index - 1])
        images = [vary_camera(rng, image) for image, _ in crops]
        return np.stack(images), np.stack([label for _, label in crops])


def one_dataset(pool: Pool, taught: Sequence[Pool]) -> Sampler:
    """A third of the crops are from the taught photos, if there are any."""
    other: list[Kind] = [partial(_from_any, taught)] if taught else []
    return Sampler([pool.balanced, pool.balanced, *other], [pool.balanced, pool.wet, *other])


def _from_any(pools: Sequence[Pool], rng: Generator, side: int) -> Crop:
    return pools[rng.integers(len(pools))].anywhere(rng, side)


def flood_mix(root: Path, load: Callable[[Dataset], Pool]) -> Sampler:
    """A third FloodNet and a third oblique floods. The rest is dry ground and taught photos."""
    building, water = FLOODNET.names.index("dry building"), set(FLOODNET.water_ids)
    oblique, nadir = (load(published(root, name)) for name in (OBLIQUE, NADIR))
    earth = load(published(root, DRY)).sources
    towns = [s for s in nadir.sources if building in s.areas and not water & s.areas.keys()]
    dry = partial(_dry, earth=earth, towns=towns or earth)
    tiles = load(published(root, DRY_TILES)).anywhere if (root / DRY_TILES).is_dir() else dry
    other = partial(_from_any, list(map(load, taught_datasets(root))) or [nadir])

    def slanted(rng: Generator, side: int) -> Crop:
        image, label = oblique.anywhere(rng, side)
        if rng.random() < 0.12:
            negatives.add_sky(rng, image, label)
        return image, label

    def mix(second: Kind) -> list[Kind]:
        sixes = ([nadir.balanced, slanted, each, second, slanted, other] for each in (dry, tiles))
        return [kind for six in sixes for kind in six]

    return Sampler(mix(nadir.balanced), mix(nadir.wet))


def _dry(rng: Generator, side: int, *, earth: list[Source], towns: list[Source]) -> Crop:
    """Bare earth, or a patchwork of dry streets as seen from much higher up."""
    half = side // 2
    if rng.random() < 0.25:
        crop, label = _pick(rng, earth).crop(rng, side, _zoom(rng, 0.5), upright=False)
        return crop * np.float32(rng.uniform(1, 2.6)), label
    image, label = np.empty((side, side, 3), np.float32), np.empty((side, side), np.uint8)
    for y, x in ((0, 0), (0, half), (half, 0), (half, half)):
        quarter = np.s_[y : y + half, x : x + half]
        image[quarter], label[quarter] = _pick(rng, towns).crop(
            rng, half, rng.uniform(0.2, 0.5), upright=False
        )
    for _ in range(rng.integers(0, 5)):
        negatives.add_paving(rng, image, label)
    if rng.random() < 0.5:
        negatives.add_shadows(rng, image)
    if rng.random() < 0.5:  # hard sunlight, as cameras' vivid profiles render it
        image = (image - image.mean()) * rng.uniform(1, 1.7) + rng.uniform(110, 165)
    return image, label


def _patch(rng: Generator, crop: Crop, other: Crop) -> None:
    """Lay a large blob of one crop over another, so that a scene does not vouch for its parts."""
    blob = negatives.smooth_noise(rng, len(crop[0]), 3) > 0.3
    np.copyto(crop[0], other[0], where=blob[..., None])
    np.copyto(crop[1], other[1], where=blob)


def _pick(rng: Generator, sources: list[Source]) -> Source:
    return sources[rng.integers(len(sources))]


def _zoom(rng: Generator, least: float) -> float:
    return math.exp(rng.uniform(math.log(least), math.log(_MAX_ZOOM)))
