"""Make the semantic extraction paper's tables and figures, with simple baselines beside them."""

import argparse
from pathlib import Path

from floodscout.commands.options import add_data_option, add_options, read_options
from floodscout_lab.study.plan import StudyPlan


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_option(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="For the report.")
    parser.add_argument("--overwrite", action="store_true", help="Replace an earlier report.")
    add_options(parser, StudyPlan)


def execute(arguments: argparse.Namespace) -> None:
    plan = read_options(arguments, StudyPlan)
    from floodscout_lab.study.suite import run_study

    print(run_study(arguments.data, arguments.out, plan, overwrite=arguments.overwrite))
