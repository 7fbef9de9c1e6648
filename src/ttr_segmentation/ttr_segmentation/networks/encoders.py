"""Encoders by name."""

from typing import Any

import safetensors.torch
import timm
from huggingface_hub import hf_hub_download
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
        raise _unreachable(name, error) from error
    except (AssertionError, TypeError) as error:
        raise InputError(f"the encoder {name!r} does not fit here: use a ResNet") from error


def fill_from_hub(encoder: nn.Module, name: str) -> None:
    """Load the weights of a repository on huggingface.co, downloading them if need be."""
    try:
        path = hf_hub_download(name, "model.safetensors")
    except (OSError, RuntimeError) as error:
        raise _unreachable(name, error) from error
    encoder.load_state_dict(safetensors.torch.load_file(path))


def _unreachable(name: str, error: Exception) -> InputError:
    return InputError(
        f"cannot load the encoder {name!r} ({str(error).strip().splitlines()[0]}): check its name. "
        "Without huggingface.co, copy ~/.cache/huggingface from a machine that has loaded it and "
        "point HF_HOME at that folder, or train without it: --no-pretrained, or lineup's "
        "--from-scratch"
    )


def conv_norm(
    inputs: int, outputs: int, kernel: int, *, relu: bool, stride: int = 1, groups: int = 1
) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), *([nn.ReLU()] if relu else []))
