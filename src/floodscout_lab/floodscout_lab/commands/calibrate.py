"""Set how much a model leaves unknown, by its mistakes on val."""

import argparse
import dataclasses
from pathlib import Path

from floodscout.commands.options import add_data_option
from floodscout_core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="A weights file, or a shipped model's name.")
    add_data_option(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="The new weights.")


def execute(arguments: argparse.Namespace) -> None:
    if (out := arguments.out).exists() or not out.parent.is_dir():
        raise InputError(f"{out} exists already, or its folder does not: give another --out")
    from floodscout_lab.datasets.collection import open_datasets
    from floodscout_lab.scoring.calibration import calibrate
    from ttr_segmentation.segmenter import Segmenter
    from ttr_segmentation.settings import SegmenterSettings
    from ttr_segmentation.weights import save_model

    datasets = open_datasets(arguments.data)
    segmenter = Segmenter(SegmenterSettings(model=arguments.model, reuse="off"), needs_water=False)
    found = calibrate(segmenter, datasets)
    save_model(dataclasses.replace(segmenter.model, calibration=found), out)
    print(f"Wrote {out}, with a lead of {found.dry:g} for dry ground and {found.water:g} for water")
