"""Depthwise convolution of tiles on a processor, straight from the cache."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from ttr_segmentation.engine import compiled
from ttr_segmentation.engine.layers import Convolution


class Depthwise:
    """Such a layer does so little for each cell that copying out halos would double its cost."""

    def __init__(self, layer: Convolution) -> None:
        self._geometry = (0,) * layer.kernel, (0,) * layer.stride
        self._weights = layer.weight.float().flatten(1).T.contiguous().numpy().ravel()
        self._bias = layer.bias.float().numpy()
        self._tail, self._activation = compiled.NO_TAIL, layer.activation
        if layer.activation and layer.activation.fused_as in compiled.TAILS:
            self._tail, self._activation = compiled.TAILS[layer.activation.fused_as], None

    @staticmethod
    def suits(layer: Convolution, *, cells: int) -> bool:
        """`cells` counts the outputs along a tile's side."""
        return (
            layer.weight.shape[:2] == (layer.groups, 1)
            and layer.groups >= compiled.LANES
            and layer.dilation == 1
            and cells % 2 == 0
            and compiled.suits(layer.weight)
        )

    def __call__(self, x: Tensor, rows: NDArray[Any], windows: NDArray[np.int32]) -> Tensor:
        """`x` is in the cache's `rows` already. `windows` are its addresses, with the halo."""
        count, side, _, channels = x.shape
        cells = side // len(self._geometry[1])
        y = x.new_empty(count, cells, cells, channels)
        compiled.depthwise(
            rows, windows, self._weights, self._bias, compiled.flat(y), self._geometry, self._tail
        )
        return self._activation(y) if self._activation else y
