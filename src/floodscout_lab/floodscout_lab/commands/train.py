"""Train a model. The same command again resumes."""

import argparse
from pathlib import Path
from typing import Any

from floodscout.commands.options import add_data_option, add_options, read_options
from floodscout_lab.training.recipe import Recipe


def add_arguments(parser: argparse.ArgumentParser, **schema: Any) -> None:
    add_data_option(parser)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="For the model and its checkpoint."
    )
    add_options(parser, Recipe, **schema)


def execute(arguments: argparse.Namespace) -> None:
    recipe = read_options(arguments, Recipe)
    from floodscout_core.images.sheet import Sheet
    from floodscout_lab.scoring.evaluation import WORST_CASES, evaluate
    from floodscout_lab.scoring.tables import score_tables
    from floodscout_lab.training.trainer import Trainer

    trainer = Trainer(arguments.data, arguments.out, recipe)
    trainer.run()
    if not trainer.is_leader:
        return
    if recipe.score_every:
        sheet, scores = Sheet(WORST_CASES), trainer.curves.scores
        segmenter, most = trainer.segmenter(), recipe.max_photos
        print(score_tables(evaluate(segmenter, trainer.datasets, "val", sheet, max_photos=most)))
        sheet.write(arguments.out / "worst.jpg")
        if scores:
            print(f"The score on val went from {scores[0]:.3f} to {scores[-1]:.3f}.")
        print(f"See curves.png and worst.jpg in {arguments.out}")
    print(f"Wrote {trainer.weights_path}")
