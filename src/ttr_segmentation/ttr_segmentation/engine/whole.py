"""Running a network that cannot be cut into tiles."""

import copy

import torch
from torch import Tensor, nn


class WholeProgram:
    """Has the dense pass of a `Program`, and nothing else."""

    def __init__(self, network: nn.Module, *, device: torch.device, dtype: torch.dtype) -> None:
        self.device, self.dtype = device, dtype
        self._network = copy.deepcopy(network).eval()
        self._network.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.inference_mode()
    def run(self, x: Tensor) -> Tensor:
        """From a picture (1, H, W, C) to logits in the same layout."""
        return self._network(x.to(self.device, self.dtype).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
