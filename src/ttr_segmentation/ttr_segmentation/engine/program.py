"""A network as a flat list of steps, which runs on a whole picture or on a batch of tiles."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ttr_segmentation.engine.layers import ChannelAffine, Convolution

GLOBAL = 0
"""The stride of a value that has one cell for the whole picture."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Value:
    """A feature map. One cell stands for `stride` pixels a side."""

    name: str
    stride: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Step:
    layer: Callable[..., Tensor]
    inputs: tuple[Value, ...]
    output: Value


class Program:
    def __init__(
        self,
        source: Value,
        steps: list[Step],
        output: Value,
        *,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self.source, self.steps, self.output = source, steps, output
        self.device, self.dtype = device, dtype
        for step in steps:
            if isinstance(step.layer, Convolution | ChannelAffine):
                step.layer.prepare(device, dtype)
        self._layers = [step.layer for step in steps]
        last_use = {value: step for step in steps for value in step.inputs}
        self._spent = [{v for v in step.inputs if last_use[v] is step} for step in steps]

    def run(self, x: Tensor) -> Tensor:
        """The tuned dense pass, from a picture (1, H, W, C)."""
        return self.trace(x, keep=(self.output,))[self.output]

    @torch.inference_mode()
    def trace(
        self,
        x: Tensor,
        *,
        keep: Collection[Value],
        layers: Sequence[Callable[..., Tensor]] | None = None,
    ) -> dict[Value, Tensor]:
        """Run and return the values in `keep`. `layers`, if given, stand in for the steps' own."""
        values = {self.source: x.to(self.device, self.dtype).contiguous()}
        work = zip(layers or self._layers, self.steps, self._spent, strict=True)
        with torch.autocast(self.device.type, enabled=False):  # the caches hold one precision
            for layer, step, spent in work:
                values[step.output] = layer(*map(values.__getitem__, step.inputs))
                for value in spent:
                    if value not in keep:
                        del values[value]
        return {value: values[value] for value in keep}
