"""Convolutions on x86 processors, through the oneDNN operators that torch's compiler uses.

`conv2d` reorders its weights on every call, which dwarfs the work on a few tiles, and leaves
the activation to a second pass over memory.
"""

import torch
from torch import Tensor

_ops = torch.ops.mkldnn


def is_usable(device: torch.device, dtype: torch.dtype) -> bool:
    return (
        device.type == "cpu"
        and torch.backends.cpu.get_cpu_capability().startswith("AVX")
        and hasattr(_ops, "_get_mkldnn_serialized_md")
        and (
            dtype == torch.float32 or (dtype == torch.bfloat16 and _ops._is_mkldnn_bf16_supported())
        )
    )


class PackedConvolution:
    def __init__(
        self,
        weight: Tensor,
        bias: Tensor,
        *,
        geometry: tuple[int, int, int],
        tail: tuple[str, tuple[float, ...]],
    ) -> None:
        """`geometry` is stride, dilation and groups; `tail` an activation's name and constants."""
        stride, dilation, groups = geometry
        self._weight, self._bias = weight, bias
        self._geometry = [stride] * 2, [dilation] * 2, groups
        self._tail = tail[0], list(tail[1]), ""
        self._is_matrix = weight.shape[2:] == (1, 1) and stride == groups == 1
        self._by_shape: dict[tuple[torch.Size, int], Tensor] = {}
        self._by_layout: dict[bytes, Tensor] = {}

    def __call__(self, x: Tensor, padding: int) -> Tensor:
        weight = self._by_shape.get((x.shape, padding))
        if weight is None:
            weight = self._by_shape[x.shape, padding] = self._pack(x.shape, padding)
        if self._is_matrix:
            return _ops._linear_pointwise.default(x, weight, self._bias, *self._tail)
        y = _ops._convolution_pointwise.default(
            x.permute(0, 3, 1, 2), weight, self._bias, [padding] * 2, *self._geometry, *self._tail
        )
        return y.permute(0, 2, 3, 1).contiguous()

    def _pack(self, shape: torch.Size, padding: int) -> Tensor:
        """The best layout depends on the input's shape, and a wrong one costs ten times the work.

        Most shapes want the same layout, and share one copy.
        """
        count, height, width, channels = shape
        if self._is_matrix:
            rows = count * height * width
            packed = _ops._reorder_linear_weight(self._weight.flatten(1).contiguous(), rows)
        else:
            packed = _ops._reorder_convolution_weight(
                self._weight, [padding] * 2, *self._geometry, [count, channels, height, width]
            )
        layout = _ops._get_mkldnn_serialized_md(packed).numpy().tobytes()
        return self._by_layout.setdefault(layout, packed)
