"""Masks and photos as the networks take them."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from floodscout_core.masks.classes import ClassTable


def to_planes(pictures: NDArray[np.uint8], class_count: int) -> Tensor:
    """Masks (N, H, W) to one plane for each class (N, classes, H, W), in none of which 255 shows.

    Photos (N, H, W, 3) give three planes from 0 to 1.
    """
    if pictures.ndim == 4:
        return torch.from_numpy(pictures / np.float32(255)).permute(0, 3, 1, 2)
    planes = np.eye(256, class_count, dtype=np.float32).take(pictures, 0)
    return torch.from_numpy(planes).permute(0, 3, 1, 2)


class Paint(nn.Module):
    """Planes to the paper's three colour channels, from -2 to 2. Without classes, a photo's.

    Unknown is white. In the paper it is black, and so cannot be told from background.
    """

    def __init__(self, classes: ClassTable | None) -> None:
        super().__init__()
        if classes:
            shades = torch.tensor([entry.color_rgb for entry in classes.classes]) / 255 - 1
        else:
            shades = torch.eye(3)
        self._blank = 2.0 if classes else -2.0
        self.shades: Tensor
        self.register_buffer("shades", 4 * shades, persistent=False)

    def forward(self, planes: Tensor) -> Tensor:
        return (planes.permute(0, 2, 3, 1) @ self.shades).permute(0, 3, 1, 2) + self._blank
