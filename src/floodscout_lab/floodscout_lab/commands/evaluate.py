"""Score a model on labelled photos or clips, with 95% intervals."""

import argparse
import json
from pathlib import Path

from floodscout.commands.options import add_data_option, add_options, add_split_option, read_options
from floodscout_core.errors import InputError
from floodscout_lab.training.recipe import Recipe
from ttr_segmentation.settings import SegmenterSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_option(parser)
    add_split_option(parser)
    add_options(parser, Recipe, without=Recipe.options().keys() - {"dataset"})
    parser.add_argument("--json", action="store_true", help="Print JSON in place of the tables.")
    either = parser.add_mutually_exclusive_group()
    either.add_argument(
        "--sheet", type=Path, metavar="FILE", help="Draw the worst cases, as JPEG or PNG."
    )
    either.add_argument(
        "--doubt",
        action="store_true",
        help="Give the error that remains against the share left unknown, as dry_chance varies.",
    )
    add_options(parser, SegmenterSettings)


def execute(arguments: argparse.Namespace) -> None:
    settings, path = read_options(arguments, SegmenterSettings), arguments.sheet
    if path and (path.exists() or not path.parent.is_dir()):
        raise InputError(f"{path} exists already, or its folder does not: give another --sheet")
    from floodscout_core.images.sheet import Sheet
    from floodscout_lab.datasets.collection import open_datasets
    from floodscout_lab.scoring.evaluation import WORST_CASES, evaluate, sweep_doubt
    from floodscout_lab.scoring.tables import doubt_table, score_tables
    from ttr_segmentation.segmenter import Segmenter

    datasets = open_datasets(arguments.data, read_options(arguments, Recipe).dataset)
    sheet = Sheet(WORST_CASES) if path else None
    segmenter = Segmenter(settings, needs_water=False)
    if arguments.doubt:
        rows, as_text = sweep_doubt(segmenter, datasets, arguments.split), doubt_table
    else:
        rows, as_text = evaluate(segmenter, datasets, arguments.split, sheet), score_tables
    print(json.dumps(rows, indent=2) if arguments.json else as_text(rows))
    if sheet:
        sheet.write(path)
