"""Play a folder of masks through a radio as a drone would, to try a link without ROS."""

import argparse
from pathlib import Path

from floodscout.commands.options import add_options, read_options
from floodscout_core.runtime.signals import stop_on_signals
from floodscout_link.settings import DRONE_RADIO, SendSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "masks", type=Path, nargs="?", metavar="MASKS", help="None sends the store."
    )
    add_options(parser, SendSettings, defaults={"radio": DRONE_RADIO})


def execute(arguments: argparse.Namespace) -> None:
    settings = read_options(arguments, SendSettings)
    from floodscout_link.sender.playback import play

    with stop_on_signals() as stop:
        print(play(arguments.masks, settings, stop))
    if stop.is_set():
        raise KeyboardInterrupt
