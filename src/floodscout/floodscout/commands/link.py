"""Print the link budget of the paper's channel model, and plot it against distance and altitude."""

import argparse
import json
from pathlib import Path

from floodscout.commands.options import add_options, read_options
from floodscout.tables import markdown_table
from floodscout_core.runtime.schema import Option
from link_sim import report
from link_sim.channel import Channel

_BYTES = Option(default=14441, description="The size of what is sent.", bounds=(0, 10**12))
_DISTANCE = Option(default=0.0, description="", bounds=(0.0, 1e7))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--bytes",
        type=int,
        default=_BYTES.default,
        metavar="N",
        help="The size of what is sent. Default: 14441, the paper's mean FloodNet photo.",
    )
    parser.add_argument(
        "--distance-m", type=float, help="Over the ground, in place of the east and north options."
    )
    parser.add_argument("--json", action="store_true", help="Print JSON in place of the tables.")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="Draw it as PNG, SVG or PDF.")
    parser.add_argument("--overwrite", action="store_true", help="Replace the plot's FILE.")
    add_options(parser, Channel)


def execute(arguments: argparse.Namespace) -> None:
    channel, size = read_options(arguments, Channel), arguments.bytes
    _BYTES.read("bytes", size)
    drone = None
    if arguments.distance_m is not None:
        _DISTANCE.read("distance_m", arguments.distance_m)
        drone = report.away(channel, arguments.distance_m, channel.altitude_m)
    if arguments.plot:
        report.plot(channel, size, arguments.plot, overwrite=arguments.overwrite)
    figures = report.figures(channel, size, drone)
    if arguments.json:
        print(json.dumps(figures))
        return
    print(
        "{bytes:,} bytes take {latency_ms:,.1f} ms at {rate_bit_s:,.0f} bit/s: "
        "{distance_m:,.0f} m, SNR {snr_db:.1f} dB, "
        "and {propagation_ms:.3f} ms more to arrive.\n".format(**figures)
    )
    print("Milliseconds on the air, by distance over the ground and altitude:\n")
    print(markdown_table(report.table(channel, size)))
