"""Answer a question on a photo or a mask, or say why that cannot be done."""

import argparse
from pathlib import Path

from floodscout.commands.options import add_options, read_options
from semantic_extractor.settings import AskSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="INPUT")
    parser.add_argument(
        "question", nargs="+", metavar="QUESTION", help="Such as: How many buildings are flooded?"
    )
    add_options(parser, AskSettings)


def execute(arguments: argparse.Namespace) -> None:
    settings = read_options(arguments, AskSettings)
    from semantic_extractor.answering.ask import ask

    print(ask(arguments.input, " ".join(arguments.question), settings))
