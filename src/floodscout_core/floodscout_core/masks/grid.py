"""A picture travels as a grid of cells, each of which stands for a rectangle of its pixels."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from floodscout_core.images.frame import Mask

Size = tuple[int, int]
"""Width and height."""

_WORKING_MULTIPLE = 32


@lru_cache(maxsize=512)
def cell_of_pixel(pixels: int, cells: int) -> NDArray[np.intp]:
    """Along one side, in the fixed point of OpenCV's INTER_NEAREST_EXACT."""
    step = ((cells << 16) + pixels // 2) // pixels
    return np.minimum((step * np.arange(pixels) + step // 2 - cells % 2) >> 16, cells - 1)


def enlarge(cells: NDArray[Any], size: Size) -> NDArray[Any]:
    """To a width and height in pixels, each of which takes its cell's value."""
    if cells.shape == size[::-1]:
        return cells
    wide = cells.take(cell_of_pixel(size[0], cells.shape[1]), 1)
    return wide.take(cell_of_pixel(size[1], len(cells)), 0)


def exact_cells(mask: Mask) -> Mask:
    """The mask on a grid that loses nothing. That of a segmenter's working size is found again."""
    mask = mask[_exact_samples((mask[1:] != mask[:-1]).any(1))]
    return mask.take(_exact_samples((mask[:, 1:] != mask[:, :-1]).any(0)), 1)


def _exact_samples(changes: NDArray[np.bool_]) -> NDArray[np.intp]:
    """One pixel for each cell along a side, given between which pixels the mask changes."""
    pixels, least = len(changes) + 1, np.count_nonzero(changes) // _WORKING_MULTIPLE + 1
    for count in range(least * _WORKING_MULTIPLE, pixels, _WORKING_MULTIPLE):
        cells = cell_of_pixel(pixels, count)
        if (cells[1:] != cells[:-1])[changes].all():
            return np.searchsorted(cells, np.arange(count)).clip(max=pixels - 1)
    return np.arange(pixels)
