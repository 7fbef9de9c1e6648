"""Inter-frame prediction: cells that the ground has are moved along, and not sent again."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from floodscout_core.geometry.homography import Homography, project, rescaled
from floodscout_core.images.frame import Mask
from floodscout_core.masks.classes import UNKNOWN
from floodscout_core.masks.coarsen import DRY, WET, Kinds
from floodscout_core.masks.grid import Size
from floodscout_link.codec.coder import PREDICTED, Cells

Shifts = tuple[int, ...]
"""x and y of how far each corner of a grid lies from its own in an earlier frame's grid.

In quarter cells, clockwise from the top left."""

MAX_SHIFT, MAX_PREDICTED_SIDE = (1 << 13) - 1, 1024
_STEPS = 4
_CORNERS = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])


def shifts_of(to_earlier: Homography, size: Size, grid: Size) -> Shifts | None:
    """From the motion in pixels. None if it, or the grid, is too large."""
    corners = _CORNERS * grid - 0.5
    with np.errstate(all="ignore"):
        moved = project(rescaled(to_earlier, grid[0] / size[0], grid[1] / size[1]), corners)
        shifts = np.rint(_STEPS * (moved - corners)).ravel()
    fits = max(grid) <= MAX_PREDICTED_SIDE and (abs(shifts) <= MAX_SHIFT).all()
    return tuple(map(int, shifts)) if fits else None


def predict(earlier: NDArray[Any], shifts: Shifts) -> NDArray[Any]:
    """The earlier cells where they are now, and 255 on new ground.

    Both ends must pick the very same cells, so the map from square to quadrilateral is solved and
    applied in integers.
    """
    rows, columns = earlier.shape
    quad = _CORNERS * (_STEPS * columns, _STEPS * rows) + np.reshape(shifts, (4, 2))
    first, second, third, fourth = quad
    skew, right, bottom = first - second + third - fourth, second - third, fourth - third
    scale, tilt_x, tilt_y = (
        a[0] * b[1] - a[1] * b[0] for a, b in ((right, bottom), (skew, bottom), (right, skew))
    )
    # Cell centres, as 12-bit fractions of the grid, keep every product within 64 bits.
    u = ((2 * np.arange(columns) + 1) << 11) // columns
    v = ((2 * np.arange(rows)[:, None] + 1) << 11) // rows
    depth = _STEPS * (tilt_x * u + tilt_y * v + (scale << 12))
    along = (second - first) * scale + tilt_x * second
    down = (fourth - first) * scale + tilt_y * fourth
    x, y = (
        (along[axis] * u + down[axis] * v + (first[axis] * scale << 12)) // (depth + (depth == 0))
        for axis in range(2)
    )
    inside = (
        (np.sign(depth) * np.sign(scale) > 0) & (x >= 0) & (x < columns) & (y >= 0) & (y < rows)
    )
    predicted = np.full_like(earlier, UNKNOWN)
    predicted[inside] = earlier[y[inside], x[inside]]
    return predicted


def what_is_new(cells: Mask, predicted: Mask, kinds: Kinds, *, reach: int) -> Cells:
    """`cells`, with PREDICTED wherever the prediction may stand.

    It never may where it would show dry ground that is not known to be dry now. Other
    differences are let stand if they are thinner than `reach` cells.
    """
    was, now = kinds[predicted], kinds[cells]
    differs = predicted != cells
    still_holds = np.where(was == DRY, now == DRY, (was > DRY) & (now >= DRY))
    unsafe = differs & (predicted != UNKNOWN) & (was != WET) & ~still_holds
    square = np.ones((reach, reach), np.uint8)
    cores = cv2.erode(differs.view(np.uint8), square)
    broad = cv2.dilate(cores, np.ones((reach + 1 + reach % 2,) * 2, np.uint8)).view(bool)
    return np.where(unsafe | broad, cells, np.int16(PREDICTED)).astype(np.int16)


def filled(cells: Cells, predicted: Mask) -> Mask:
    """What the ground will show: `cells`, with the prediction wherever they are PREDICTED."""
    return np.where(cells == PREDICTED, predicted, cells).astype(np.uint8)
