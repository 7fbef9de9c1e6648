"""Weights files: safetensors, with the architecture, classes and training facts as metadata."""

import json
from dataclasses import asdict
from pathlib import Path

import safetensors
import safetensors.torch
import torch

from floodscout_core.errors import MALFORMED, InputError
from floodscout_core.masks.classes import ClassTable
from floodscout_core.storage.files import write_whole
from ttr_segmentation.decode import UNSURE
from ttr_segmentation.networks.network import ARCHITECTURES, Calibration, Model
from ttr_segmentation.working_image import MAX_WORKING_PIXELS, MIN_WORKING_PIXELS

FORMAT = "floodscout-weights"
FORMAT_VERSION = 1
SHIPPED = Path(__file__).parent / "models"


def stored_tensors(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Kernels are stored in half precision; batch norm statistics need the range of float32."""
    return {
        name: (tensor.half() if tensor.ndim == 4 else tensor)
        .cpu()
        .clone(memory_format=torch.contiguous_format)
        for name, tensor in module.state_dict().items()
    }


def read_metadata(path: Path, format_name: str, version: int, *, remedy: str) -> dict[str, str]:
    """Raises InputError unless it is a safetensors file of that format and version."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata: dict[str, str] = file.metadata() or {}
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is not a whole safetensors file: {remedy}") from error
    if metadata.get("format") != format_name:
        raise InputError(
            f"{path} does not hold {format_name.replace('-', ' ').capitalize()}: {remedy}"
        )
    if (found := metadata.get("format_version")) != str(version):
        raise InputError(f"{path} has weights format {found!r}: upgrade Floodscout to read it")
    return metadata


def fill(module: torch.nn.Module, tensors: dict[str, torch.Tensor], name: str) -> None:
    """Raises ValueError."""
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise ValueError("values that are not finite")
    try:
        module.load_state_dict(tensors)
    except RuntimeError as error:
        raise ValueError(f"tensors that do not fit {name}") from error
    module.eval()


def save_model(model: Model, path: Path) -> None:
    """Write a safetensors file, whole or not at all. It replaces one that is there."""
    metadata = {
        "format": FORMAT,
        "format_version": str(FORMAT_VERSION),
        "architecture": model.architecture,
        "encoder": model.encoder,
        "classes": model.classes.to_json(),
        "working_pixels": str(model.working_pixels),
        "calibration": json.dumps(asdict(model.calibration)),
        "training": json.dumps(model.training),
    }
    write_whole(path, safetensors.torch.save(stored_tensors(model.network), metadata))


def load_model(name_or_file: str | Path = "default") -> Model:
    """Load a shipped model by name, or a file that `floodscout train` wrote."""
    shipped = {path.stem: path for path in SHIPPED.glob("*.safetensors")}
    path = shipped.get(str(name_or_file), Path(name_or_file))
    remedy = f"give a file from `floodscout train`, or one of: {', '.join(sorted(shipped))}"
    if not path.is_file():
        raise InputError(f"there is no model {str(name_or_file)!r}: {remedy}")
    metadata = read_metadata(path, FORMAT, FORMAT_VERSION, remedy=remedy)
    try:
        return _build(metadata, safetensors.torch.load_file(path))
    except MALFORMED as error:
        raise InputError(f"{path} holds damaged weights ({error}): {remedy}") from error


def _build(metadata: dict[str, str], tensors: dict[str, torch.Tensor]) -> Model:
    classes = ClassTable.from_list(json.loads(metadata["classes"]), needs_water=False)
    if len(classes) > UNSURE:
        raise ValueError(f"over {UNSURE} classes")
    working_pixels = int(metadata["working_pixels"])
    if not MIN_WORKING_PIXELS <= working_pixels <= MAX_WORKING_PIXELS:
        raise ValueError(f"a working size of {working_pixels} pixels")
    architecture = ARCHITECTURES[metadata.get("architecture", "pyramid")]
    network = architecture(metadata["encoder"], len(classes))
    fill(network, tensors, metadata["encoder"])
    return Model(
        network=network,
        encoder=metadata["encoder"],
        classes=classes,
        working_pixels=working_pixels,
        training=dict(json.loads(metadata["training"])),
        calibration=Calibration(**json.loads(metadata.get("calibration", "{}"))),
    )
