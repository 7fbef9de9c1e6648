"""Encoders by name."""

from typing import Any

import timm
from torch import nn

from floodscout_core.errors import InputError


def create_encoder(name: str, *, pretrained: bool, **options: Any) -> nn.Module:
    """`options` go to timm."""
    # Weights files name their encoder, so it must never be a hub address or a path.
    if ":" in name or not timm.is_model(name):
        raise InputError(f"timm has no encoder {name!r}: give a name such as resnet18")
    try:
        return timm.create_model(name, pretrained=pretrained, **options)
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"cannot load the encoder {name!r} ({str(error).splitlines()[0]}): check its "
            "name, and that huggingface.co can be reached for pretrained weights"
        ) from error
    except (AssertionError, TypeError) as error:
        raise InputError(f"the encoder {name!r} does not fit here: use a ResNet") from error


def conv_norm(inputs: int, outputs: int, kernel: int, *, relu: bool) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), *([nn.ReLU()] if relu else []))
