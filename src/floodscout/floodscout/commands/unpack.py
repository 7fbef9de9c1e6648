"""Unpack link recordings, drones' stores and pilots' tlogs into a folder of masks."""

import argparse
from pathlib import Path

from floodscout.commands.options import tell_problems


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", type=Path, nargs="+", metavar="FILE", help="Several are merged, finest first."
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="For the masks.")
    parser.add_argument(
        "--key-file", default="", help="The drone's key, for a link recording or a tlog."
    )
    parser.add_argument("--overwrite", action="store_true", help="Replace masks of the same name.")


def execute(arguments: argparse.Namespace) -> None:
    from floodscout_link.files.unpack import unpack

    result = unpack(
        arguments.files, arguments.out, key_file=arguments.key_file, overwrite=arguments.overwrite
    )
    tell_problems(result.problems)
    print(
        f"{result.masks} mask(s) in {arguments.out}: {result.exact} exact"
        + (f", {result.incomplete} with lost parts, which are 255" if result.incomplete else "")
    )
