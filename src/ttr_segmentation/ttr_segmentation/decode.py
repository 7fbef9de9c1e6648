"""From coarse logits to class ids."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from floodscout_core.classes import ClassTable
from floodscout_core.frame import Mask
from ttr_segmentation.network import OUTPUT_STRIDE

_RAMP = (np.arange(OUTPUT_STRIDE, dtype=np.float32) + 0.5) / OUTPUT_STRIDE
_BILINEAR = np.kron(np.stack([1 - _RAMP, _RAMP], 1), np.stack([1 - _RAMP, _RAMP], 1))
"""Weights (pixels, 4) of the four cells around a square of pixels."""


class Decoder:
    """A pixel is water when the water classes together are likelier than all the others.

    A plain argmax would call it grass at 40% grass, 30% water and 30% flooded road.
    """

    def __init__(self, classes: ClassTable) -> None:
        land = [index for index in range(len(classes)) if index not in classes.water_ids]
        self._sides = classes.water_ids, land

    def picture(self, logits: Tensor) -> Mask:
        """(1, h, w, classes) to ids (4h, 4w)."""
        scores = np.pad(self._scores(logits), ((0, 0), (0, 0), (1, 1), (1, 1)), mode="edge")
        whole: Mask = _upsampled_argmax(scores)[0]
        return whole

    def tiles(self, logits: Tensor, inside: NDArray[np.bool_]) -> Mask:
        """(N, h + 2, w + 2, classes) with a halo to ids (N, 4h, 4w)."""
        # A cell that scores all classes alike leaves the choice to its neighbours.
        return _upsampled_argmax(self._scores(logits) * inside)

    def _scores(self, logits: Tensor) -> NDArray[np.float32]:
        """(classes, N, h, w), in which each side's best class carries that side's whole odds."""
        scores = logits.cpu().float().numpy().transpose(3, 0, 1, 2).copy()
        for side in self._sides:
            group = scores[side]
            scores[side] = group + np.log(np.exp(group - group.max(0)).sum(0))
        return scores


def _upsampled_argmax(scores: NDArray[np.float32]) -> Mask:
    """Bilinear upsampling and argmax, computed only between cells whose classes differ."""
    by_cell = np.ascontiguousarray(np.moveaxis(scores, 0, 3))
    best = by_cell.argmax(3).astype(np.uint8)
    first = best[:, :-1, :-1]
    mixed = (first != best[:, 1:, :-1]) | (first != best[:, :-1, 1:]) | (first != best[:, 1:, 1:])
    tile, y, x = np.nonzero(mixed)
    corners = by_cell[tile[:, None], y[:, None] + (0, 0, 1, 1), x[:, None] + (0, 1, 0, 1)]
    count, rows, columns = first.shape
    stride, half = OUTPUT_STRIDE, OUTPUT_STRIDE // 2
    ids = first.repeat(stride, 2).repeat(stride, 1).reshape(count, rows, stride, columns, stride)
    ids[tile, y, :, x] = (_BILINEAR @ corners).argmax(2).reshape(-1, stride, stride)
    return ids.reshape(count, rows * stride, columns * stride)[:, half:-half, half:-half]
