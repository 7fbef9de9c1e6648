"""Make a ROS 2 bag of a video, with poses if its SRT is beside it."""

import argparse
from pathlib import Path

from floodscout.commands.options import add_options, read_options, tell_problems
from floodscout_core.signals import stop_on_signals
from floodscout_io.replay.settings import ConvertSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("video", type=Path, metavar="VIDEO")
    parser.add_argument("--out", type=Path, required=True, metavar="BAG", help="A new folder.")
    add_options(parser, ConvertSettings)


def execute(arguments: argparse.Namespace) -> None:
    settings = read_options(arguments, ConvertSettings)
    from floodscout_io.replay.convert import convert

    with stop_on_signals() as stop:
        frames, fixes, problems = convert(arguments.video, arguments.out, settings, stop)
    tell_problems(problems)
    print(f"{frames} frame(s) and {fixes} position(s) in {arguments.out}")
    if stop.is_set():
        raise KeyboardInterrupt
