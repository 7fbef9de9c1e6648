"""Time and score the segmenter or the link, side by side with their rivals."""

import argparse
import json
from pathlib import Path

from floodscout.bench.plan import BenchPlan
from floodscout.commands.options import add_data_option, add_options, read_options
from ttr_segmentation.settings import SegmenterSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "clips", type=Path, nargs="*", metavar="VIDEO", help="Default: those in DIR/video."
    )
    add_data_option(parser, required=False)
    parser.add_argument("--json", action="store_true", help="Print JSON in place of the tables.")
    add_options(parser, BenchPlan)
    add_options(parser, SegmenterSettings, without=("reuse",))


def execute(arguments: argparse.Namespace) -> None:
    plan, settings = (
        read_options(arguments, BenchPlan),
        read_options(arguments, SegmenterSettings),
    )
    from floodscout.bench.link.suite import run_link_benchmark
    from floodscout.bench.suite import run_benchmark
    from floodscout.tables import markdown_table

    data = arguments.data
    clips = arguments.clips or (sorted(data.glob("video/*.mp4")) if data else [])
    run = run_link_benchmark if plan.is_of_link else run_benchmark
    report = run(plan, settings, clips=clips, data=data)
    if arguments.json:
        print(json.dumps(report, indent=2))
    else:
        print(
            *(f"## {part}\n\n{markdown_table(rows)}\n" for part, rows in report.items()), sep="\n"
        )
