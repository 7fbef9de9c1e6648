"""Render a flight over a synthetic flooded village, and segment it with the real model."""

import argparse
import itertools
from pathlib import Path

from floodscout.commands.options import add_options, read_options
from floodscout.commands.run import run_and_report
from floodscout_core.errors import InputError
from ttr_segmentation.settings import SegmenterSettings

_DEFAULT_OUT = "floodscout-demo"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help=f"Default: {_DEFAULT_OUT}, or the next free name."
    )
    parser.add_argument("--overwrite", action="store_true", help="Replace an earlier demo in DIR.")
    add_options(parser, SegmenterSettings)


def execute(arguments: argparse.Namespace) -> None:
    settings = read_options(arguments, SegmenterSettings)
    from floodscout.demo.flight import Flight
    from floodscout.results import check_destination
    from ttr_segmentation.segmenter import Segmenter

    names = (Path(_DEFAULT_OUT + (f"-{n}" if n > 1 else "")) for n in itertools.count(1))
    out = arguments.out or next(name for name in names if not name.exists())
    scene = out / "scene"
    check_destination(out, source=scene, overwrite=arguments.overwrite)
    if scene.exists() and not arguments.overwrite:
        raise InputError(f"{scene} exists: choose another folder, or add --overwrite")
    Segmenter(settings)  # a bad model or device is refused before anything is written
    print("This scene is synthetic: it shows how Floodscout works, not how accurate it is.")
    video = Flight().save(scene)
    run_and_report(video, out, settings, overwrite=arguments.overwrite, note="synthetic scene")
    print(
        f"Watch {out / 'overlay.mp4'}: water is blue or violet, and recomputed tiles are outlined."
    )
