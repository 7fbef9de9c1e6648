"""Train a model. The defaults made the shipped one; the same command again resumes."""

import argparse
from pathlib import Path

from floodscout.commands.options import add_data_option, add_options, read_options
from ttr_segmentation.training.recipe import Recipe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_option(parser)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="For the model and its checkpoint."
    )
    add_options(parser, Recipe)


def execute(arguments: argparse.Namespace) -> None:
    recipe = read_options(arguments, Recipe)
    from ttr_segmentation.training.trainer import Trainer

    trainer = Trainer(arguments.data, arguments.out, recipe)
    trainer.run()
    print(f"Wrote {trainer.weights_path}")
