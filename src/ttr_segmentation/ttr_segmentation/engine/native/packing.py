"""A program's weights, laid out in the order in which the kernel reads them."""

import weakref

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ttr_segmentation.engine.native.blocks import LANES, MOST_VECTORS
from ttr_segmentation.engine.native.kernel import PANEL
from ttr_segmentation.engine.program import Kind, Program, Step

_TINY = 1e-20
"""Dead channels' weights are below this, and their products would be slow denormal numbers."""


def padded(channels: int) -> int:
    return -(-channels // LANES) * LANES


class Packed:
    """`panels` holds addresses, which last as long as this does."""

    def __init__(self, program: Program) -> None:
        self._dtype, self._held = program.dtype, list[Tensor]()
        by_step = [self._panels(step) for step in program.steps]
        self.panels: NDArray[np.void] = np.array([p for each in by_step for p in each], PANEL)
        self.counts = list(map(len, by_step))

    def _hold(self, tensor: Tensor, dtype: torch.dtype = torch.float32) -> int:
        kept = tensor.masked_fill(tensor.abs() < _TINY, 0).to(dtype).contiguous()
        self._held.append(kept)
        return kept.data_ptr()

    def _panels(self, step: Step) -> list[tuple[int, ...]]:
        size, outputs = self._dtype.itemsize, step.output.channels
        vectors, spare = padded(outputs) // LANES, padded(outputs) - outputs
        bias = torch.full((outputs,), -torch.inf) if step.kind == Kind.MAXIMUM else step.bias
        bias, weight = functional.pad(bias, (0, spare)), step.weight.flatten(2)
        if (
            step.kind == Kind.CONVOLUTION
            and (groups := step.source.channels // weight.shape[1]) > 1
        ):
            taps = [torch.block_diag(*tap.chunk(groups)) for tap in weight.unbind(2)]
            weight = torch.stack(taps, 2)
        weight = functional.pad(weight, (0, 0, 0, weight.shape[1] % 2, 0, spare))
        panels: list[tuple[int, ...]] = []
        # The other kinds load a vector for each sum, and need more registers for that.
        most = MOST_VECTORS if step.kind == Kind.CONVOLUTION else min(MOST_VECTORS, 3)
        for places in np.array_split(np.arange(vectors), -(-vectors // most)):
            first, width = int(places[0]) * LANES, len(places) * LANES
            own, start, stop = weight[first : first + width], first, first + width
            if step.kind == Kind.CONVOLUTION:
                # Of a grouped layer's inputs, a panel reads those of its own groups alone.
                used = np.flatnonzero(own.any(2).any(0)).tolist() or [0]
                start, stop = used[0] // 2 * 2, used[-1] // 2 * 2 + 2
                words = own[:, start:stop].unflatten(1, (-1, 4 // size))
                address = self._hold(words.permute(3, 1, 0, 2), self._dtype)
            else:
                address = self._hold(own[:, 0].T)
            own_bias = self._hold(bias[first : first + width])
            panels.append((first, len(places), address, own_bias, start * size, stop * size))
        return panels


_PACKED: weakref.WeakKeyDictionary[Program, Packed] = weakref.WeakKeyDictionary()


def packed(program: Program) -> Packed:
    """Once for each program, whatever the sizes that it runs at."""
    if program not in _PACKED:
        _PACKED[program] = Packed(program)
    return _PACKED[program]
