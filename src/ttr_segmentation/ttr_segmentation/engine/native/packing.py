"""A program's weights, laid out in the order in which the kernel reads them."""

import weakref

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ttr_segmentation.engine.native.blocks import LANES, MOST_VECTORS
from ttr_segmentation.engine.native.kernel import PANEL
from ttr_segmentation.engine.program import OpKind, Program, Step

_TINY = 1e-20
"""Dead channels' weights are below this, and their products would be slow denormal numbers."""


def padded(channels: int) -> int:
    """Rounded up to whole vectors."""
    return -(-channels // LANES) * LANES


class PackedWeights:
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
        bias = torch.full((outputs,), -torch.inf) if step.kind == OpKind.MAXIMUM else step.bias
        bias, weight = functional.pad(bias, (0, spare)), step.weight.flatten(2)
        if (
            step.kind == OpKind.CONVOLUTION
            and (groups := step.source.channels // weight.shape[1]) > 1
        ):
            taps = [torch.block_diag(*tap.chunk(groups)) for tap in weight.unbind(2)]
            weight = torch.stack(taps, 2)
        weight = functional.pad(weight, (0, 0, 0, weight.shape[1] % 2, 0, spare))
        panels: list[tuple[int, ...]] = []
        # In float32 the other kinds load a vector for each sum, and need more registers for that.
        most = (
            MOST_VECTORS if step.kind == OpKind.CONVOLUTION or size == 2 else min(MOST_VECTORS, 3)
        )
        for places in np.array_split(np.arange(vectors), -(-vectors // most)):
            first, width = int(places[0]) * LANES, len(places) * LANES
            own, start, stop = weight[first : first + width], first, first + width
            own_bias = bias[first : first + width]
            if step.kind == OpKind.CONVOLUTION:
                # Of a grouped layer's inputs, a panel reads those of its own groups alone.
                used = np.flatnonzero(own.any(2).any(0)).tolist() or [0]
                start, stop = used[0] // 2 * 2, used[-1] // 2 * 2 + 2
                words = own[:, start:stop].unflatten(1, (-1, 4 // size))
                address = self._hold(words.permute(3, 1, 0, 2), self._dtype)
            elif step.kind == OpKind.CHANNELWISE and size == 2:
                order, pairs = _in_pairs(_keeping_sums(own[:, 0]).T)
                address, own_bias = self._hold(pairs, self._dtype), own_bias[order]
            else:
                address = self._hold(own[:, 0].T)
            panels.append(
                (first, len(places), address, self._hold(own_bias), start * size, stop * size)
            )
        return panels


def _keeping_sums(kernels: Tensor) -> Tensor:
    """Round (channels, taps) to bfloat16, from the largest tap down, each passing its error on.

    Features are smooth and far from zero, so it is the error of a kernel's sum that shows.
    """
    order = kernels.abs().argsort(dim=1, descending=True, stable=True)
    owed = torch.zeros(len(kernels))
    taps = kernels.gather(1, order)
    for tap in taps.unbind(1):
        wanted = tap + owed
        tap.copy_(wanted.bfloat16())
        owed = wanted - tap
    return kernels.scatter(1, order, taps)


def _in_pairs(taps: Tensor) -> tuple[Tensor, Tensor]:
    """The order in which `accumulate_channelwise` sums the channels, and its weights for them."""
    channels = torch.arange(taps.shape[1])
    paired = len(channels) // (2 * LANES) * 2 * LANES
    order = torch.cat([channels[:paired].view(-1, LANES, 2).mT.flatten(), channels[paired:]])
    halves = functional.one_hot(order % 2 * (order < paired), 2)
    return order, taps[:, order, None] * halves


_PACKED: weakref.WeakKeyDictionary[Program, PackedWeights] = weakref.WeakKeyDictionary()


def packed(program: Program) -> PackedWeights:
    """Once for each program, whatever the sizes that it runs at."""
    if program not in _PACKED:
        _PACKED[program] = PackedWeights(program)
    return _PACKED[program]
