"""PSPNet, the semantic extraction paper's segmenter (its Equations 1 to 6)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ttr_segmentation.networks.encoders import conv_norm, create_encoder

BINS = (1, 2, 3, 6)


class PSPNet(nn.Module):
    """A dilated encoder at stride 8 under pyramid pooling. Shapes are those of `Network`.

    Every logit depends on the whole picture, so no tile of it can be reused.
    """

    def __init__(self, encoder: str, class_count: int, *, pretrained: bool = False) -> None:
        super().__init__()
        self.encoder = create_encoder(
            encoder, pretrained=pretrained, features_only=True, output_stride=8, out_indices=(-1,)
        )
        (channels,) = self.encoder.feature_info.channels()  # type: ignore[union-attr,operator]
        width = channels // len(BINS)
        self.pyramid = nn.ModuleList(
            nn.Sequential(nn.AdaptiveAvgPool2d(side), conv_norm(channels, width, 1, relu=True))
            for side in BINS
        )
        self.head = nn.Sequential(
            conv_norm(channels + width * len(BINS), width, 3, relu=True),
            nn.Dropout2d(0.1),
            nn.Conv2d(width, class_count, 1),
        )

    def forward(self, image: Tensor) -> Tensor:
        (features,) = self.encoder(image)
        pooled = [
            functional.interpolate(level(features), features.shape[2:], mode="bilinear")
            for level in self.pyramid
        ]
        logits = self.head(torch.cat([features, *pooled], 1))
        return functional.interpolate(logits, scale_factor=2, mode="bilinear")
