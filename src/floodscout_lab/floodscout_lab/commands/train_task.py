"""Train a task's filter together with its ground model. The same command again resumes."""

import argparse
from pathlib import Path

from floodscout.commands.options import add_data_option, add_options, read_options
from floodscout_lab.task_training.recipe import TaskRecipe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_option(parser)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="For the task and its checkpoint."
    )
    add_options(parser, TaskRecipe)


def execute(arguments: argparse.Namespace) -> None:
    recipe = read_options(arguments, TaskRecipe)
    from floodscout_lab.task_training.jobs import make_trainer

    trainer = make_trainer(arguments.data, arguments.out, recipe)
    trainer.run()
    print(f"Wrote {trainer.weights_path}")
