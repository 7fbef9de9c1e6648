"""The kinds of layer that the engine runs. Tensors are contiguous (N, H, W, C)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ttr_segmentation.engine import compiled, onednn


def channels_first(function: Callable[..., Tensor], x: Tensor, *arguments: object) -> Tensor:
    """Call one of torch's (N, C, H, W) functions, which sees `x` as channels-last."""
    return function(x.permute(0, 3, 1, 2), *arguments).permute(0, 2, 3, 1).contiguous()


class Halo(NamedTuple):
    """The cells that a layer reads beyond a tile, and whether padding is -inf rather than zero."""

    before: int
    after: int
    lowest: bool = False


@dataclass(frozen=True)
class Activation:
    function: Callable[[Tensor], Tensor]
    fused_as: str | None = None
    """oneDNN's name for it as the tail of a convolution."""
    scalars: tuple[float, ...] = ()

    def __call__(self, x: Tensor) -> Tensor:
        return self.function(x)


class Windowed:
    """A layer that slides a window: it pads a whole map itself, and takes tiles already padded."""

    def __init__(self, *, kernel: int, stride: int, padding: int, lowest: bool = False) -> None:
        self.kernel, self.stride, self.padding = kernel, stride, padding
        after = max(0, kernel - stride - padding)
        self.halo = Halo(before=padding, after=after, lowest=lowest) if padding or after else None

    def __call__(self, x: Tensor) -> Tensor:
        return self.slide(x, self.padding)

    def slide(self, x: Tensor, padding: int) -> Tensor:
        raise NotImplementedError


class MaxPool(Windowed):
    def slide(self, x: Tensor, padding: int) -> Tensor:
        pooled = channels_first(functional.max_pool2d, x, self.kernel, self.stride, padding)
        # Cells of a tile that lie outside the picture see nothing but padding.
        return pooled if padding else pooled.nan_to_num_(neginf=0.0)


class AveragePool(Windowed):
    def slide(self, x: Tensor, padding: int) -> Tensor:
        return channels_first(functional.avg_pool2d, x, self.kernel, self.stride, padding)


class Convolution(Windowed):
    """A convolution with the batch norm and the activation that follow it folded in."""

    def __init__(self, conv: nn.Conv2d) -> None:
        self.dilation, self.groups = conv.dilation[0], conv.groups
        reach = self.dilation * (conv.kernel_size[0] - 1) + 1
        super().__init__(kernel=reach, stride=conv.stride[0], padding=int(conv.padding[0]))
        self.weight = conv.weight.detach()
        self.bias = self.weight.new_zeros(len(self.weight))
        if conv.bias is not None:
            self.bias = conv.bias.detach()
        self.activation: Activation | None = None
        self._packed: onednn.PackedConvolution | None = None

    def fold(self, scale: Tensor, shift: Tensor) -> None:
        self.weight = self.weight * scale[:, None, None, None]
        self.bias = self.bias * scale + shift

    def prepare(self, device: torch.device, dtype: torch.dtype) -> None:
        self.weight = self.weight.to(device, dtype).contiguous(memory_format=torch.channels_last)
        self.bias = self.bias.to(device, dtype)
        if onednn.is_usable(device, dtype):
            tail = self.activation
            self._packed = onednn.PackedConvolution(
                self.weight,
                self.bias,
                geometry=(self.stride, self.dilation, self.groups),
                tail=(tail.fused_as, tail.scalars) if tail and tail.fused_as else ("none", ()),
            )

    def slide(self, x: Tensor, padding: int) -> Tensor:
        if self._packed:
            y = self._packed(x, padding)
            if self.activation and self.activation.fused_as:
                return y
        else:
            y = channels_first(
                functional.conv2d,
                x,
                self.weight,
                self.bias,
                self.stride,
                padding,
                self.dilation,
                self.groups,
            )
        return self.activation(y) if self.activation else y


class PooledConvolution(Convolution):
    """The excitation of squeeze-and-excitation. On one vector, convolving is all overhead."""

    def prepare(self, device: torch.device, dtype: torch.dtype) -> None:
        # Processors multiply by a vector three times as fast in fp16 as in bf16 or fp32.
        dtype = torch.float16 if dtype == torch.bfloat16 else dtype
        self.weight = self.weight.flatten(1).to(device, dtype).contiguous()
        self.bias = self.bias.to(device, dtype)

    def slide(self, x: Tensor, padding: int) -> Tensor:
        y = torch.addmv(self.bias, self.weight, x.to(self.bias.dtype))
        return self.activation(y) if self.activation else y


class ChannelAffine:
    """A batch norm that follows no convolution."""

    def __init__(self, scale: Tensor, shift: Tensor) -> None:
        self._scale, self._shift = scale, shift

    def prepare(self, device: torch.device, dtype: torch.dtype) -> None:
        self._scale, self._shift = self._scale.to(device, dtype), self._shift.to(device, dtype)

    def __call__(self, x: Tensor) -> Tensor:
        return x * self._scale + self._shift


class GlobalMean:
    """The squeeze of squeeze-and-excitation: the whole picture's mean, a float32 vector (C,)."""

    def __call__(self, x: Tensor) -> Tensor:
        _, height, width, channels = x.shape
        if not (compiled.suits(x) and channels >= compiled.LANES):
            return picture_sums(x)[0] / (height * width)
        slot, count = np.zeros(1, np.intp), np.full(1, height * width, np.intp)
        sums = np.empty(channels, np.float32)
        mean = compiled.pool(compiled.flat(x), compiled.EVERY_CELL, slot, sums, count)
        return torch.from_numpy(mean)


def picture_sums(x: Tensor) -> Tensor:
    """(N, C) in float32. Casting first would copy the map, which only fp16's small range needs."""
    return x.sum((1, 2), dtype=torch.float32 if x.dtype == torch.float16 else None).float()
