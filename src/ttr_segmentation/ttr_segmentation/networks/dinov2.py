"""A frozen DINOv2 (Oquab et al., 2023) under a convolutional decoder: the teacher, and `large`."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from floodscout_core.errors import InputError
from ttr_segmentation.networks.encoders import conv_norm
from ttr_segmentation.networks.hub import load_pretrained

TOKEN_STRIDE = 16
"""Working pixels to a token's side."""
PUBLISHED = tuple(f"facebook/dinov2-{size}" for size in ("small", "base", "large"))
_WIDTHS = 160, 64, 32
"""Of the decoder, at strides 16, 8 and 4."""


class DinoEncoder(nn.Module):
    """Normalised RGB (N, 3, H, W) to features (N, `width`, H/16, W/16).

    They are from halfway, three quarters and all the way through the transformer.
    """

    def __init__(self, name: str, *, option: str) -> None:
        super().__init__()
        self.transformer = load_pretrained("Dinov2Model", name, option=option).requires_grad_(False)
        self.width: int = 3 * self.transformer.config.hidden_size

    def forward(self, image: Tensor) -> Tensor:
        config = self.transformer.config
        rows, columns = (side // TOKEN_STRIDE for side in image.shape[2:])
        size = rows * config.patch_size, columns * config.patch_size
        pixels = functional.interpolate(image.float(), size, mode="bilinear", antialias=True)
        output = self.transformer(pixels.to(self.transformer.dtype), output_hidden_states=True)
        states = (output.hidden_states[config.num_hidden_layers * q // 4] for q in (2, 3, 4))
        tokens = torch.cat([self.transformer.layernorm(state) for state in states], -1)
        return tokens[:, 1:].unflatten(1, (rows, columns)).permute(0, 3, 1, 2)


class DinoDecoder(nn.Module):
    """The tokens say what is there, and a few layers over the picture say where its edges run."""

    def __init__(self, width: int, class_count: int) -> None:
        super().__init__()
        coarse, middle, fine = _WIDTHS
        self.reduce = nn.Sequential(conv_norm(width, coarse, 1, relu=True), nn.Dropout2d(0.1))
        self.context = conv_norm(coarse, coarse, 3, relu=True)
        self.unfold = nn.Sequential(nn.Conv2d(coarse, 4 * middle, 1), nn.PixelShuffle(2))
        self.fine_edges = nn.Sequential(
            conv_norm(3, fine, 5, relu=True, stride=4), conv_norm(fine, fine, 3, relu=True)
        )
        self.middle_edges = conv_norm(fine, middle, 3, relu=False, stride=2)
        self.middle = nn.Sequential(
            conv_norm(middle, middle, 3, relu=True),
            conv_norm(middle, fine, 1, relu=False),
            nn.Upsample(scale_factor=2, mode="bilinear"),
        )
        self.fine = conv_norm(fine, fine, 3, relu=True)
        self.head = nn.Conv2d(fine, class_count, 1)

    def forward(self, features: Tensor, image: Tensor) -> Tensor:
        tokens, edges = self.reduce(features), self.fine_edges(image)
        middle = self.unfold(tokens + self.context(tokens)) + self.middle_edges(edges)
        logits: Tensor = self.head(self.fine(self.middle(middle) + edges))
        return logits


class DinoNetwork(nn.Module):
    """Shapes are those of `Network`. Its state is the decoder's, and the encoder is downloaded."""

    def __init__(self, encoder: str, class_count: int, *, pretrained: bool = True) -> None:
        super().__init__()
        # Weights files name their encoder, so it must never be just any address or path.
        if encoder not in PUBLISHED:
            raise InputError(f"the encoder {encoder!r} is not one of {', '.join(PUBLISHED)}")
        self.encoder = DinoEncoder(encoder, option="")
        self.decoder = DinoDecoder(self.encoder.width, class_count)

    def forward(self, image: Tensor) -> Tensor:
        logits: Tensor = self.decoder(self.encoder(image), image)
        return logits

    def state_dict(self, *_: Any, **__: Any) -> Any:
        return self.decoder.state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any], *_: Any, **__: Any) -> Any:
        return self.decoder.load_state_dict(state_dict)
