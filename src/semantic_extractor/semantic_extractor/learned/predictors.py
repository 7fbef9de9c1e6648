"""Mask predictors: which pixels to keep. They take planes, and give logits (N, 1, H, W)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from floodscout_core.masks.classes import ClassTable
from semantic_extractor.learned.planes import Paint

_FIRST_LOGIT = 2.0
"""Training starts by keeping nearly all, so that the ground model has something to learn from."""


class Predictor(nn.Module):
    def sample(self, planes: Tensor, temperature: float = 1.0) -> tuple[Tensor, Tensor]:
        """The logits, and a draw of 0 or 1 that gradients pass through.

        This is Gumbel-Softmax over keeping and dropping. Over one channel, as Equation 9 has it,
        a softmax is constant. At a `temperature` of 0 the draw is the choice made in flight.
        """
        logits = self(planes).float()
        soft = torch.sigmoid(logits + temperature * self.noise(planes))
        return logits, (soft > 0.5) + (soft - soft.detach())

    def noise(self, planes: Tensor) -> Tensor:
        """The difference of two Gumbel draws, for each pixel."""
        return torch.rand_like(planes[:, :1]).logit(1e-6)


class PaperPredictor(Predictor):
    """Figure 3: three transposed convolutions that enlarge the mask 8 times, and then a resize."""

    def __init__(self, classes: ClassTable) -> None:
        super().__init__()
        self.layers = nn.Sequential(Paint(classes))
        for inputs, outputs in ((3, 64), (64, 32), (32, 16)):
            self.layers.extend(
                [nn.ConvTranspose2d(inputs, outputs, 4, 2, 1), nn.ReLU(inplace=True)]
            )
        self.head = nn.Conv2d(16, 1, 1)

    def forward(self, planes: Tensor) -> Tensor:
        if self.training:
            return self.head(self._what_the_resize_keeps(planes)) + _FIRST_LOGIT
        logits = self.head(self.layers(planes))
        return functional.interpolate(logits, planes.shape[2:], mode="nearest-exact") + _FIRST_LOGIT

    def _what_the_resize_keeps(self, planes: Tensor) -> Tensor:
        """The same values for a seventh of the work, since the resize takes one pixel in 64.

        Along each axis, pixel 8i + 4 of the third layer takes taps 3 and 1 of pixels 4i + 1 and
        4i + 2 of the second. They take taps (2, 0) and (3, 1) of pixels 2i and 2i + 1 of the first.
        """
        second, third = (
            layer for layer in self.layers[3:] if isinstance(layer, nn.ConvTranspose2d)
        )
        assert second.bias is not None
        taps = torch.tensor([[2, 0], [3, 1]], device=planes.device)
        by_place = second.weight[:, :, taps][..., taps].permute(1, 2, 4, 0, 3, 5).flatten(0, 2)
        first = self.layers[:3](planes)
        middle = functional.conv2d(first, by_place, second.bias.repeat_interleave(4), 2).relu()
        last = third.weight[:, :, taps[1]][..., taps[1]].transpose(0, 1).flatten(1)
        return functional.conv2d(middle, last[..., None, None], third.bias).relu()


class RegionPredictor(Predictor):
    """Decides for each class on a coarse grid, and a pixel takes the decision for its own class.

    So what it keeps ends at edges that the mask has anyway, or along straight lines, and never in
    speckle, which costs a codec more than it removes.
    """

    def __init__(self, classes: ClassTable, *, width: int = 16) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.AvgPool2d(4, ceil_mode=True),
            nn.Conv2d(len(classes), width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=2, dilation=2),
            nn.ReLU(),
            nn.Conv2d(width, len(classes), 3, padding=1),
        )

    def forward(self, planes: Tensor) -> Tensor:
        by_class = functional.interpolate(self.layers(planes), planes.shape[2:], mode="nearest")
        return (by_class * planes).sum(1, keepdim=True) + _FIRST_LOGIT

    def noise(self, planes: Tensor) -> Tensor:
        """One draw for each class of a mask, so that training sees no speckle either."""
        return (torch.rand_like(planes[..., :1, :1]).logit(1e-6) * planes).sum(1, keepdim=True)


PREDICTORS: dict[str, type[PaperPredictor] | type[RegionPredictor]] = {
    "paper": PaperPredictor,
    "region": RegionPredictor,
}
