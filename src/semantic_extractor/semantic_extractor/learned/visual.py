"""The ground models' visual encoders, by name."""

import torch
from torch import Tensor, nn

from floodscout_core.masks.classes import ClassTable
from semantic_extractor.learned.planes import Paint
from ttr_segmentation.networks.encoders import conv_norm, create_encoder

SMALL = "small"
_WIDTH = 32


class _Residual(nn.Module):
    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(_WIDTH, _WIDTH, 3, padding=dilation, dilation=dilation, bias=False)
        self.norm = nn.BatchNorm2d(_WIDTH)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.norm(self.conv(features)).relu()


class VisualEncoder(nn.Module):
    """Planes to a feature map. `small` reads the planes, and timm's encoders their colours.

    `classes` is None for photos.
    """

    def __init__(self, name: str, classes: ClassTable | None, *, pretrained: bool) -> None:
        super().__init__()
        self._is_small = name == SMALL
        self.paint = nn.Identity() if self._is_small else Paint(classes)
        self.body: nn.Module
        if self._is_small:
            self.body = nn.Sequential(
                nn.Conv2d(len(classes) if classes else 3, 16, 2, 2, padding=1),
                nn.ReLU(),
                nn.Conv2d(16, _WIDTH, 4, 2, padding=1),
                nn.ReLU(),
                *map(_Residual, (1, 2, 3, 1)),
                conv_norm(_WIDTH, _WIDTH, 1, relu=True),
            )
            self.channels, self.pooled_width = _WIDTH, 2 * _WIDTH
        else:
            self.body = create_encoder(
                name, pretrained=pretrained, features_only=True, out_indices=(-1,)
            )
            (self.channels,) = self.body.feature_info.channels()  # type: ignore[union-attr,operator]
            self.pooled_width = self.channels

    def forward(self, planes: Tensor) -> Tensor:
        features = self.body(self.paint(planes))
        return features if self._is_small else features[-1]

    def pool(self, features: Tensor) -> Tensor:
        """The small one adds the maximum, or a narrow road would be lost in the mean."""
        mean = features.mean((2, 3))
        return torch.cat([mean, features.amax((2, 3))], 1) if self._is_small else mean

    def first_features(self, planes: Tensor) -> Tensor:
        first = next(layer for layer in self.body.modules() if isinstance(layer, nn.Conv2d))
        return first(self.paint(planes)).relu()
