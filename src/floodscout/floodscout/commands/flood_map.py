"""Make a flood map of a memory card, or of geotagged photos, videos, bags and orthophotos."""

import argparse
from collections import defaultdict
from pathlib import Path
from typing import Any

from floodscout.commands.options import add_options, read_options, tell_problems
from floodscout.mapping.settings import MapSettings
from floodscout_core.runtime.signals import stop_on_signals

_MOST_PROBLEMS, _MOST_REASONS = 20, 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        type=Path,
        nargs="+",
        metavar="INPUT",
        help="Or what the link carried: a mission, drones' stores or a pilot's tlog.",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="For the map.")
    parser.add_argument("--overwrite", action="store_true", help="Replace an earlier map in DIR.")
    parser.add_argument("--add", action="store_true", help="Add these flights to the map in DIR.")
    add_options(parser, MapSettings)


def execute(arguments: argparse.Namespace) -> None:
    settings, out = read_options(arguments, MapSettings), arguments.out
    from floodscout.mapping.job import make_map

    had_roads = (out / "roads.geojson").exists()
    with stop_on_signals() as stop:
        summary = make_map(
            arguments.inputs,
            out,
            settings,
            overwrite=arguments.overwrite,
            add=arguments.add,
            stop=stop,
        )
    tell_problems(summary["problems"][:_MOST_PROBLEMS])
    _tell_of_files(summary, out)
    if repeats := summary.get("pictures_already_mapped"):
        tell_problems([f"{repeats} picture(s) were on the map already, and were passed over"])
    if had_roads and not settings.roads:
        tell_problems(
            [
                f"{out} no longer has the roads and the list of buildings, since --roads was not "
                f"given: for those, run `floodscout map {out} --out OTHER --roads EXTRACT`"
            ]
        )
    report(summary, out)
    if stop.is_set():
        raise KeyboardInterrupt


def _tell_of_files(summary: dict[str, Any], out: Path) -> None:
    """A line for each of the commonest reasons, but for those that a problem has told of."""
    files, problems = defaultdict(list), "\n".join(summary["problems"][:_MOST_PROBLEMS])
    for each in summary["files_left_out"]:
        if each["file"] not in problems:
            files[each["reason"]].append(each["file"])
    for reason, names in sorted(files.items(), key=lambda item: -len(item[1]))[:_MOST_REASONS]:
        others = f" and {len(names) - 1} like it are" if len(names) > 1 else " is"
        tell_problems([f"{names[0]}{others} left out: {reason}"])
    if len(files) > _MOST_REASONS or len(summary["problems"]) > _MOST_PROBLEMS:
        tell_problems([f"{out / 'summary.json'} lists the other problems and files left out"])


def report(summary: dict[str, Any], out: Path) -> None:
    """Print a map's areas and roads, and on stderr its notes and what was left off."""
    from floodscout_ground.roads.report import cut_off_text, cut_text

    left_off = summary["pictures_left_off"]
    tell_problems([*(f"{n} picture(s) left off: {why}" for why, n in left_off.items())])
    tell_problems(summary["alerts"] + summary["notes"])
    print(
        f"{summary['pictures_mapped']} picture(s) mapped in {out}: "
        f"{summary['water_area_ha']:.2f} ha of water and {summary['dry_area_ha']:.2f} ha dry, "
        f"seen {summary['seen']}. All else is unknown."
    )
    if summary["flooded_area_ha"] < summary["water_area_ha"]:
        print(f"Flood: {summary['flooded_area_ha']:.2f} ha, without the extract's permanent water.")
    if "since" in summary:
        print(
            f"Change: {summary['newly_flooded_ha']:.2f} ha newly flooded, "
            f"{summary['receded_ha']:.2f} ha receded, "
            f"{summary['not_compared_ha']:.2f} ha not seen both times."
        )
    if any((counts := summary.get("buildings", {})).values()):
        print("Buildings:", ", ".join(f"{n:,} {state}" for state, n in counts.items() if n))
    if roads := summary.get("roads"):
        shown = (each for each in roads["lengths_m"].items() if each != ("closed", 0))
        lengths = ", ".join(f"{m:,} m {state}" for state, m in shown)
        print(f"Roads: {lengths}")
        for road in roads["cut"]:
            print(f"Cut: {cut_text(road)}")
        for area in roads["cut_off"]:
            print(f"Cut off: {cut_off_text(area)}, {area['length_m']} m")
