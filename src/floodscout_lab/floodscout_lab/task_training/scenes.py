"""A dataset's photos with their masks, small enough to hold in memory."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from floodscout_core.errors import InputError
from floodscout_core.images.frame import Image, Mask, size_of
from floodscout_io.recordings.photos import read_photo
from floodscout_lab.datasets.collection import classes_of, labelled_photos
from ttr_segmentation.segmenter import Segmenter
from ttr_segmentation.working_image import shrink, working_size

PLAIN_PIXELS = 512 * 384
"""The size of photos and true masks. Predicted masks have their segmenter's."""

Window = tuple[float, float, float]
"""Left, top and side, as shares of the picture's width and height."""


@dataclass(frozen=True, kw_only=True)
class Scene:
    name: str
    size: tuple[int, int]
    """Of the photo as it was read."""
    photo: Image | None
    truth: Mask | None
    predicted: Mask | None

    def picture(self, source: str) -> NDArray[np.uint8]:
        """`source` is photo, truth or predicted."""
        found: NDArray[np.uint8] | None = getattr(self, source)
        assert found is not None
        return found

    def cropped(self, window: Window) -> "Scene":
        left, top, side = window

        def cut(picture: NDArray[np.uint8] | None) -> NDArray[np.uint8] | None:
            if picture is None:
                return None
            width, height = size_of(picture)
            x, y = int(left * width), int(top * height)
            return picture[y : y + round(side * height), x : x + round(side * width)]

        return replace(
            self, photo=cut(self.photo), truth=cut(self.truth), predicted=cut(self.predicted)
        )


def read_scenes(
    root: Path, dataset: str, split: str, segmenter: Segmenter | None, *, keep_photos: bool
) -> list[Scene]:
    if segmenter and segmenter.classes.names != classes_of(dataset).names:
        raise InputError(f"the labels are in {dataset}'s classes: give a model that has those")
    return [
        _scene(photo.image_path, *photo.read(), segmenter, keep_photos)
        for photo in tqdm(labelled_photos(root, dataset, split), split, unit="photo", leave=False)
    ]


def read_unlabelled(
    paths: list[Path], segmenter: Segmenter | None, *, keep_photos: bool
) -> list[Scene]:
    return [
        _scene(path, read_photo(path), None, segmenter, keep_photos)
        for path in tqdm(paths, "unlabelled", unit="photo", leave=False)
    ]


def _scene(
    path: Path, image: Image, truth: Mask | None, segmenter: Segmenter | None, keep_photo: bool
) -> Scene:
    def resized(mask: Mask, pixels: int) -> Mask:
        size = working_size(*size_of(mask), pixels)
        return cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT)

    return Scene(
        name=path.stem,
        size=size_of(image),
        photo=shrink(image, working_size(*size_of(image), PLAIN_PIXELS)) if keep_photo else None,
        truth=None if truth is None else resized(truth, PLAIN_PIXELS),
        predicted=resized(segmenter.segment(image).mask, segmenter.model.working_pixels)
        if segmenter
        else None,
    )


def flipped(rng: np.random.Generator, picture: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return np.ascontiguousarray(picture[:: rng.choice((1, -1)), :: rng.choice((1, -1))])


def relabelled(mask: Mask, changes: dict[int, int], share: float) -> Mask:
    """In the top `share` of its rows."""
    ids, rows = np.arange(256, dtype=np.uint8), math.ceil(share * len(mask))
    ids[list(changes)] = list(changes.values())
    return np.vstack([cv2.LUT(mask[:rows], ids), mask[rows:]])
