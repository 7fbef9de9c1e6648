"""Write the dense network as ONNX, for TensorRT and other runtimes."""

import argparse
from pathlib import Path

from floodscout.commands.options import add_options, read_options
from floodscout_core.errors import InputError
from floodscout_core.storage.files import write_whole
from ttr_segmentation.settings import ExportSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="The ONNX file.")
    parser.add_argument("--overwrite", action="store_true", help="Replace FILE.")
    add_options(parser, ExportSettings)


def execute(arguments: argparse.Namespace) -> None:
    settings, out = read_options(arguments, ExportSettings), arguments.out
    if out.exists() and not arguments.overwrite:
        raise InputError(f"{out} exists: give another name, or add --overwrite")
    from ttr_segmentation.export import to_onnx
    from ttr_segmentation.weights import load_model
    from ttr_segmentation.working_image import working_size

    model = load_model(settings.model)
    width, height = working_size(settings.width, settings.height, model.working_pixels)
    content = to_onnx(model, (width, height))
    out.parent.mkdir(parents=True, exist_ok=True)
    write_whole(out, content)
    print(f"{out} takes frames scaled to {width}x{height}")
