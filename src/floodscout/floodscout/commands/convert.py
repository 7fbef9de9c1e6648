"""Make a ROS 2 bag of a video, with poses if its SRT is beside it, or upgrade an older bag."""

import argparse
from pathlib import Path

from floodscout.commands.options import add_options, read_options, tell_problems
from floodscout_core.errors import InputError
from floodscout_core.runtime.signals import stop_on_signals
from floodscout_io.recordings.replay.settings import ConvertSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="VIDEO_OR_BAG")
    parser.add_argument("--out", type=Path, required=True, metavar="BAG", help="A new folder.")
    add_options(parser, ConvertSettings)


def execute(arguments: argparse.Namespace) -> None:
    settings = read_options(arguments, ConvertSettings)
    from floodscout_io.recordings.bags.reader import is_bag
    from floodscout_io.recordings.bags.upgrade import upgrade_bag
    from floodscout_io.recordings.replay.convert import convert

    source, out = arguments.source, arguments.out
    with stop_on_signals() as stop:
        if not is_bag(source):
            frames, fixes, problems = convert(source, out, settings, stop)
            tell_problems(problems)
            print(f"{frames} frame(s) and {fixes} position(s) in {out}")
        elif settings != ConvertSettings():
            raise InputError(f"{source} is a bag, and the options are for a video: leave them out")
        else:
            count, upgraded = upgrade_bag(source, out, stop)
            print(f"{count} message(s) in {out}, of which {upgraded} were upgraded")
    if stop.is_set():
        raise KeyboardInterrupt
