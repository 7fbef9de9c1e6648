"""Pack a folder of masks into a link recording, losslessly by default."""

import argparse
from pathlib import Path

from floodscout.commands.options import add_options, read_options
from floodscout_link.settings import PackSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("masks", type=Path, metavar="MASKS")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="The recording.")
    parser.add_argument("--overwrite", action="store_true", help="Replace FILE.")
    add_options(parser, PackSettings)


def execute(arguments: argparse.Namespace) -> None:
    settings = read_options(arguments, PackSettings)
    from floodscout_link.files.pack import pack

    packed = pack(arguments.masks, arguments.out, settings, overwrite=arguments.overwrite)
    print(
        f"{packed.masks} mask(s) in {packed.packets} packet(s): "
        f"{packed.packet_bytes / packed.masks:.0f} bytes a mask on the link, "
        f"{packed.file_bytes} in all in {arguments.out}"
    )
