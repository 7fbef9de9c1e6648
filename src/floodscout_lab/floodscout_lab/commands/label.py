"""Label videos from a few points, with SAM 2. The same command again resumes."""

import argparse
from pathlib import Path

from floodscout.commands.options import add_options, read_options, tell_problems
from floodscout_lab.labelling.settings import LabelSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("videos", type=Path, nargs="+", metavar="VIDEO")
    parser.add_argument(
        "--prompts",
        type=Path,
        required=True,
        metavar="FILE",
        help="A table of frame, x, y and label (water or land), and of file for several videos.",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="For the dataset.")
    add_options(parser, LabelSettings)


def execute(arguments: argparse.Namespace) -> None:
    settings = read_options(arguments, LabelSettings)
    from floodscout_lab.datasets.points import read_points

    points = read_points(arguments.prompts, has_frames=True)
    from floodscout_lab.labelling.labeller import label

    tell_problems(label(arguments.videos, points, arguments.out, settings))
    print(f"Wrote model-labelled masks in {arguments.out}: look at each clip's review.jpg")
