"""Segment a video, a photo or a folder of photos."""

import argparse
import sys
from pathlib import Path

from floodscout.commands.options import add_options, read_options
from floodscout_core.signals import stop_on_signals
from semantic_extractor.settings import TASK_FORMS
from ttr_segmentation.settings import SegmenterSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="INPUT")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="For the results.")
    parser.add_argument("--overwrite", action="store_true", help="Replace earlier results in DIR.")
    parser.add_argument("--task", metavar="NAME", help=f"{TASK_FORMS} It adds DIR/task_masks.")
    add_options(parser, SegmenterSettings)


def execute(arguments: argparse.Namespace) -> None:
    settings = read_options(arguments, SegmenterSettings)
    run_and_report(
        arguments.input, arguments.out, settings, task=arguments.task, overwrite=arguments.overwrite
    )


def run_and_report(
    source: Path,
    out: Path,
    settings: SegmenterSettings,
    *,
    overwrite: bool,
    task: str | None = None,
    note: str = "",
) -> None:
    """Ctrl-C and SIGTERM let the frame in hand finish, so that all outputs end on the same one."""
    from floodscout.pipeline import run

    with stop_on_signals() as stop:
        summary = run(source, out, settings, task=task, overwrite=overwrite, note=note, stop=stop)
    for problem in summary["problems"]:
        print(f"floodscout: {problem}", file=sys.stderr)
    unknown = summary["mean_unknown_fraction"]
    print(
        f"{summary['frames']} frame(s) in {out}: {summary['mean_water_fraction']:.1%} water, "
        + (f"{unknown:.1%} unknown, " if unknown else "")
        + f"{summary['mean_active_fraction']:.0%} of tiles computed, "
        f"{summary['mean_latency_ms']:.1f} ms a frame"
    )
    if task:
        print(
            f"task {summary['task']}: {summary['mean_kept_fraction']:.0%} of the picture kept, "
            f"{summary['mean_bytes_after']:.0f} bytes a mask, from "
            f"{summary['mean_bytes_before']:.0f}"
        )
    if summary["status"] == "interrupted":
        raise KeyboardInterrupt
