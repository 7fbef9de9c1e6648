"""Score a model on labelled photos, with 95% intervals over photos."""

import argparse
import json

from floodscout.commands.options import add_data_option, add_options, read_options
from ttr_segmentation.settings import SegmenterSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_option(parser)
    parser.add_argument(
        "--split",
        choices=("train", "val", "test"),
        default="val",
        help="Choose on val, the default, and report on test.",
    )
    parser.add_argument("--json", action="store_true", help="Print JSON in place of the table.")
    reuse_options = (
        "reuse",
        "tau",
        "budget_ms",
        "max_age_frames",
        "max_age_s",
        "max_wait_frames",
        "tile_px",
    )
    add_options(parser, SegmenterSettings, without=reuse_options)


def execute(arguments: argparse.Namespace) -> None:
    settings = read_options(arguments, SegmenterSettings)
    from floodscout.tables import markdown_table
    from ttr_segmentation.segmenter import Segmenter
    from ttr_segmentation.training.evaluation import evaluate

    rows = evaluate(Segmenter(settings), arguments.data, arguments.split)
    print(json.dumps(rows, indent=2) if arguments.json else markdown_table(rows))
