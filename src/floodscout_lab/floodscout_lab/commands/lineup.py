"""Train the Temporal Token Reuse paper's networks alike, for its Tables I and II. It resumes."""

import argparse
from pathlib import Path

from floodscout.commands.options import add_data_option, add_options, add_split_option, read_options
from floodscout.tables import markdown_table
from floodscout_core.errors import InputError
from floodscout_lab.lineup.networks import BUDGET, NETWORKS
from floodscout_lab.training.recipe import Recipe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_option(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="For the models.")
    add_split_option(parser)
    parser.add_argument(
        "--score",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="More data to score on, and not to train on. Give it once for each.",
    )
    parser.add_argument(
        "--only", nargs="+", choices=NETWORKS, default=list(NETWORKS), help="Some of the networks."
    )
    parser.add_argument(
        "--from-scratch",
        nargs="+",
        choices=NETWORKS,
        default=[],
        help="Networks to train without their published weights.",
    )
    without = ("architecture", "encoder", "pretrained", "start_from", "score_every")
    add_options(parser, Recipe, without=without, defaults=BUDGET)


def execute(arguments: argparse.Namespace) -> None:
    recipe = read_options(arguments, Recipe)
    from floodscout_lab.datasets.collection import ROADS, open_datasets
    from floodscout_lab.lineup.table import score_all, train_all
    from floodscout_lab.scoring.evaluator import Evaluator

    datasets = open_datasets(arguments.data, recipe.dataset)
    classes = max((dataset.classes for dataset in datasets), key=len)
    datasets += [dataset for root in arguments.score for dataset in open_datasets(root)]
    # Where the labels show one class alone, mIoU says nothing.
    datasets = [dataset for dataset in datasets if not dataset.place and dataset.name != ROADS]
    if not datasets:
        raise InputError(f"{arguments.data} has only dry places: add photos with masks")
    for dataset in datasets:
        Evaluator(dataset, classes)
        dataset.check(arguments.split)
    splits = [(dataset, dataset.items(arguments.split)) for dataset in datasets]
    models = train_all(
        arguments.only, arguments.data, arguments.out, recipe, from_scratch=arguments.from_scratch
    )
    if models:
        print(markdown_table(score_all(models, splits)))
