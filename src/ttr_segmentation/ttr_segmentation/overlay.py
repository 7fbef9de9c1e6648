"""Pictures for people: the water, what is unknown, the tiles that were recomputed, and errors."""

import cv2
import numpy as np

from floodscout_core.images.frame import Image, Mask, size_of
from floodscout_core.masks.classes import UNKNOWN, ClassTable
from ttr_segmentation.segmenter import Result
from ttr_segmentation.working_image import shrink

MAX_SIDE_PX, _SMALL_SIDE_PX = 1280, 640
TILE_RGB, WATER_RGB = (255, 214, 0), (0, 114, 255)
_WHITE = (255, 255, 255)


def draw_overlay(image: Image, result: Result, classes: ClassTable, *, note: str = "") -> Image:
    """An RGB copy, scaled down if large, that shows water, unknown and the recomputed tiles."""
    size = _fitted(image, MAX_SIDE_PX)
    picture = shrink(image, size)
    mask = cv2.resize(result.mask, size, interpolation=cv2.INTER_NEAREST_EXACT)

    tinted = cv2.addWeighted(picture, 0.55, classes.paint(mask), 0.45, 0)
    water, unknown = classes.is_water(mask), mask == UNKNOWN
    cv2.copyTo(tinted, (water | unknown).view(np.uint8), picture)
    shores, _ = cv2.findContours(water.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(picture, shores, -1, _WHITE)
    outlines = np.rint(result.active_outlines() * size).astype(np.int32)
    cv2.polylines(picture, list(outlines), isClosed=True, color=TILE_RGB)

    parts = [note, f"water {water.mean():.0%}", f"recomputed {result.active_fraction:.0%}"]
    if unknown.any():
        parts.append(f"UNKNOWN {unknown.mean():.0%}")
    if result.unvalidated:
        parts.append("UNVALIDATED: mono or thermal")
    _caption(picture, "  ".join(filter(None, parts)))
    return picture


def draw_errors(image: Image, truth: Mask, found: Mask, water: int) -> Image:
    """Orange where `water` was missed, magenta for other errors, and blue where it was found."""
    kinds = np.select(
        [truth == UNKNOWN, (truth == water) & (found != water), truth != found, truth == water],
        [0, 1, 2, 3],
    ).astype(np.uint8)
    return tint(image, kinds, [(255, 110, 0), (255, 0, 200), WATER_RGB])


def tint(image: Image, kinds: Mask, colours: list[tuple[int, int, int]]) -> Image:
    """A small copy, with kind 1 in the first colour, and so on. Kind 0 stays as it is."""
    picture = shrink(image, _fitted(image, _SMALL_SIDE_PX))
    kinds = cv2.resize(kinds, size_of(picture), interpolation=cv2.INTER_NEAREST_EXACT)
    tinted = cv2.addWeighted(picture, 0.5, np.array([(0, 0, 0), *colours], np.uint8)[kinds], 0.5, 0)
    return cv2.copyTo(tinted, kinds, picture)


def _fitted(image: Image, side_px: int) -> tuple[int, int]:
    scale = min(1.0, side_px / max(image.shape))
    return max(2, round(image.shape[1] * scale)), max(2, round(image.shape[0] * scale))


def _caption(picture: Image, text: str) -> None:
    font, scale = cv2.FONT_HERSHEY_SIMPLEX, max(0.3, picture.shape[1] / 1800)
    (width, height), descent = cv2.getTextSize(text, font, scale, 1)
    picture[: height + descent + 8, : width + 8] //= 4
    cv2.putText(picture, text, (4, height + 4), font, scale, _WHITE, 1, cv2.LINE_AA)
