"""BiSeNetV2 (Yu et al., 2021) without booster heads: a Temporal Token Reuse paper baseline."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ttr_segmentation.networks.encoders import conv_norm

_WIDTH, _EXPANSION, _HEAD_WIDTH = 128, 6, 1024


def _depthwise(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return conv_norm(inputs, outputs, 3, relu=False, stride=stride, groups=inputs)


class _Stem(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = conv_norm(3, 16, 3, relu=True, stride=2)
        self.halve = nn.Sequential(
            conv_norm(16, 8, 1, relu=True), conv_norm(8, 16, 3, relu=True, stride=2)
        )
        self.join = conv_norm(32, 16, 3, relu=True)

    def forward(self, image: Tensor) -> Tensor:
        x = self.first(image)
        return self.join(torch.cat([self.halve(x), functional.max_pool2d(x, 3, 2, 1)], 1))


class _GatherAndExpand(nn.Module):
    """It halves the picture where it widens."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        wide, halves = inputs * _EXPANSION, inputs != outputs
        self.body = nn.Sequential(
            conv_norm(inputs, inputs, 3, relu=True),
            _depthwise(inputs, wide, 1 + halves),
            *([_depthwise(wide, wide)] if halves else []),
            conv_norm(wide, outputs, 1, relu=False),
        )
        self.shortcut = nn.Sequential()
        if halves:
            self.shortcut += nn.Sequential(
                _depthwise(inputs, inputs, 2), conv_norm(inputs, outputs, 1, relu=False)
            )

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(self.body(x) + self.shortcut(x))


class _ContextEmbedding(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.whole = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), nn.BatchNorm2d(_WIDTH), conv_norm(_WIDTH, _WIDTH, 1, relu=True)
        )
        self.mix = conv_norm(_WIDTH, _WIDTH, 3, relu=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.mix(x + self.whole(x))


class _GuidedAggregation(nn.Module):
    """Each branch, at each of the two scales, is gated by the semantic one."""

    def __init__(self) -> None:
        super().__init__()
        self.detail_fine, self.semantic_coarse = (
            nn.Sequential(_depthwise(_WIDTH, _WIDTH), nn.Conv2d(_WIDTH, _WIDTH, 1, bias=False))
            for _ in range(2)
        )
        self.detail_coarse = nn.Sequential(
            conv_norm(_WIDTH, _WIDTH, 3, relu=False, stride=2), nn.AvgPool2d(3, 2, 1)
        )
        self.semantic_fine = conv_norm(_WIDTH, _WIDTH, 3, relu=False)
        self.mix = conv_norm(_WIDTH, _WIDTH, 3, relu=True)

    def forward(self, detail: Tensor, semantic: Tensor) -> Tensor:
        fine = self.detail_fine(detail) * _enlarged(self.semantic_fine(semantic), 4).sigmoid()
        coarse = self.detail_coarse(detail) * self.semantic_coarse(semantic).sigmoid()
        return self.mix(fine + _enlarged(coarse, 4))


def _enlarged(x: Tensor, times: int) -> Tensor:
    return functional.interpolate(x, scale_factor=times, mode="bilinear")


class BiSeNetV2(nn.Module):
    """Shapes are those of `Network`. As in its paper, it trains from scratch."""

    ENCODER = "bisenetv2"

    def __init__(self, encoder: str, class_count: int, *, pretrained: bool = False) -> None:
        super().__init__()
        self.detail, self.semantic = nn.Sequential(), nn.Sequential(_Stem())
        for inputs, outputs, count in ((3, 64, 2), (64, 64, 3), (64, _WIDTH, 3)):
            self.detail.append(conv_norm(inputs, outputs, 3, relu=True, stride=2))
            self.detail.extend(conv_norm(outputs, outputs, 3, relu=True) for _ in range(count - 1))
        for inputs, outputs, count in ((16, 32, 2), (32, 64, 2), (64, _WIDTH, 4)):
            self.semantic.append(_GatherAndExpand(inputs, outputs))
            self.semantic.extend(_GatherAndExpand(outputs, outputs) for _ in range(count - 1))
        self.semantic.append(_ContextEmbedding())
        self.aggregate = _GuidedAggregation()
        self.widen = nn.Sequential(conv_norm(_WIDTH, _HEAD_WIDTH, 3, relu=True), nn.Dropout(0.1))
        self.head = nn.Conv2d(_HEAD_WIDTH, class_count, 1)

    def forward(self, image: Tensor) -> Tensor:
        merged = self.aggregate(self.detail(image), self.semantic(image))
        return _enlarged(self.head(self.widen(merged)), 2)
