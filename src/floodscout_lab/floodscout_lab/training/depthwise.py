"""Depthwise convolutions that train quickly on a processor.

oneDNN has no fast gradients for most of them. In bf16, they took two thirds of a step.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from floodscout_core.runtime import compiling


def quicken_depthwise(network: nn.Module) -> None:
    """Give its depthwise layers, in place, a backward pass that is faster on a processor."""
    for module in network.modules():
        if (
            type(module) is nn.Conv2d
            and 1 < module.groups == module.in_channels == module.out_channels
            and (module.bias, module.dilation) == (None, (1, 1))
            and module.kernel_size == tuple(2 * int(each) + 1 for each in module.padding)
        ):
            module.__class__ = _Depthwise


class _Depthwise(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        return _Convolution.apply(input, self.weight.to(input.dtype), self.stride, self.padding)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, stride: Any, padding: Any) -> Tensor:
        context.save_for_backward(x, weight)
        context.geometry = stride, padding
        return functional.conv2d(x, weight, None, stride, padding, groups=len(weight))

    @staticmethod
    def backward(context: Any, change: Tensor) -> tuple[Tensor, Tensor, None, None]:
        (x, weight), (stride, padding) = context.saved_tensors, context.geometry
        change = change.contiguous(memory_format=torch.channels_last)
        # The input's gradient is a forward convolution too, over the change spread by the stride.
        spread = change
        if stride != (1, 1):
            spread = torch.zeros_like(x, memory_format=torch.channels_last)
            spread[:, :, :: stride[0], :: stride[1]] = change
        of_x = functional.conv2d(spread, weight.flip(2, 3), None, 1, padding, groups=len(weight))
        sums = np.zeros((*weight.shape[2:], len(weight)), np.float32)
        for pair in zip(x.detach(), change, strict=True):  # one picture stays in the cache
            seen, changed = (each.permute(1, 2, 0).float().contiguous().numpy() for each in pair)
            _correlate(seen, changed, stride, padding, sums)
        return of_x, torch.from_numpy(sums).permute(2, 0, 1)[:, None].to(weight.dtype), None, None


@compiling.kernel
def _correlate(
    x: NDArray[np.float32],
    change: NDArray[np.float32],
    stride: tuple[int, int],
    padding: tuple[int, int],
    sums: NDArray[np.float32],
) -> None:
    for row in range(len(change)):
        for down, along in np.ndindex(sums.shape[:2]):
            y, total = row * stride[0] - padding[0] + down, sums[down, along]
            for column in range(change.shape[1] if 0 <= y < len(x) else 0):
                at = column * stride[1] - padding[1] + along
                if 0 <= at < x.shape[1]:
                    for channel in range(len(total)):
                        total[channel] += x[y, at, channel] * change[row, column, channel]
