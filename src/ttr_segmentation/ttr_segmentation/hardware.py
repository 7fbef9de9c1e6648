"""Which device and precision are fast on this machine."""

import torch

from floodscout_core.errors import InputError


def choose_device(name: str = "auto") -> torch.device:
    """`auto` is CUDA if torch finds it. Raises InputError for a `cuda` that it does not."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("torch finds no CUDA device: install a CUDA build of torch, or use cpu")
    return torch.device(name)


def choose_dtype(device: torch.device, name: str = "auto") -> torch.dtype:
    """Half precision only where hardware does it: emulated, it is several times slower."""
    if name != "auto":
        return {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[name]
    if device.type == "cuda":
        return torch.float16
    # Older releases of torch lack this probe, and take the precision that is safe everywhere.
    has_bf16 = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
    return torch.bfloat16 if has_bf16 else torch.float32
