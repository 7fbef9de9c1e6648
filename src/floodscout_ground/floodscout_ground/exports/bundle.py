"""Every export of one moment of a map."""

import json
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from floodscout_core.errors import InputError
from floodscout_ground.exports.outlines import outlines
from floodscout_ground.exports.printout import CAUTION, write_printout
from floodscout_ground.exports.rasters import write_rasters
from floodscout_ground.exports.vectors import Kml, copied_to_geojson
from floodscout_ground.mission.cells import DRY, FLOODED_BUILDING, WATER
from floodscout_ground.mission.grid import TILE, Box
from floodscout_ground.mission.snapshot import Snapshot
from floodscout_ground.roads.coverage import coverage_note
from floodscout_ground.roads.features import CREDIT
from floodscout_ground.roads.report import RoadReport, report_on
from floodscout_ground.roads.status import Roads

FORMAT, FORMAT_VERSION = "floodscout-map", 1
PARTS = "rasters", "vectors", "printout"
NAMES = r"(flood|buildings|details)(-[0-9]{1,3})?\.tif|(flood|dry|buildings|roads)\.geojson"
NAMES += r"|flood\.kml|map\.pdf|summary\.json"
"""A pattern for all that it writes."""
_POLYGONS = {
    WATER: ("flood", "flooded_area_ha"),
    FLOODED_BUILDING: ("buildings", "flooded_buildings_ha"),
    DRY: ("dry", "dry_area_ha"),
}


def summary_of(snapshot: Snapshot, report: RoadReport | None) -> dict[str, Any]:
    """As in summary.json, with `roads` only if there is a report."""
    summary = {"format": FORMAT, "format_version": FORMAT_VERSION, **snapshot.summary()}
    if report and (note := coverage_note(snapshot, report.status.network)):
        summary["notes"].append(note)
    return summary | ({"roads": report.summary} if report else {})


def export(
    snapshot: Snapshot,
    folder: Path,
    roads: Roads | None,
    *,
    wall_s: float | None = None,
    parts: Collection[str] = PARTS,
    facts: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Returns the summary, with `facts`. Each file appears whole, or not at all."""
    if not snapshot.tiles:
        raise InputError("nothing is on the map yet: try again once a picture is")
    snapshot.check_current()
    report = report_on(roads.status(snapshot, snapshot.now_s(wall_s))) if roads else None
    summary = summary_of(snapshot, report) | (facts or {})
    with tempfile.TemporaryDirectory(prefix=".partial", dir=folder) as name:
        scratch = Path(name)
        if "rasters" in parts:
            write_rasters(snapshot, scratch)
        if "vectors" in parts:
            _write_vectors(snapshot, report, summary, scratch)
        if "printout" in parts:
            write_printout(snapshot, report, summary, scratch / "map.pdf")
        summary["files"] = sorted(path.name for path in scratch.iterdir())
        (scratch / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
        for path in sorted(scratch.iterdir(), key=lambda path: path.name != "summary.json"):
            path.replace(folder / path.name)
    return summary


def _write_vectors(
    snapshot: Snapshot, report: RoadReport | None, summary: dict[str, Any], folder: Path
) -> None:
    times = {name: summary[name] for name in ("first_seen", "last_seen")}
    about = [f"Seen {summary['seen']}. Ground that is not drawn is unknown.", CAUTION]
    about += [*summary["notes"], *([CREDIT] if report else [])]
    with (folder / "flood.kml").open("w", encoding="utf-8") as file:
        title = f"Flood map: {summary['flooded_area_ha']:.2f} ha of water"
        kml = Kml(file, title=title, about="\n".join(about))
        for kind, (name, total) in _POLYGONS.items():
            with (folder / f"{name}.geojson").open("w", encoding="utf-8") as twin:
                facts = {total: summary[total]} | times
                kml.add_areas(kind, copied_to_geojson(outlines(snapshot, kind), twin, **facts))
        if report:
            around = (Box.of_tiles([key]).grown(2 * TILE) for key in snapshot.tiles)
            segments = np.concatenate(list(map(report.status.network.segments_in, around)))
            with (folder / "roads.geojson").open("w", encoding="utf-8") as twin:
                features = report.features(segments)
                kml.add_roads(copied_to_geojson(features, twin, attribution=CREDIT, **times))
        kml.finish()
