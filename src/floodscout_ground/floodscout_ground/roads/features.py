"""Sections of road as GeoJSON features."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from floodscout_ground.mission.grid import Points, longitude_latitude
from floodscout_ground.roads.network import Indices
from floodscout_ground.roads.status import Finding, RoadStatus

Feature = dict[str, Any]

CREDIT = "Roads © OpenStreetMap contributors"


def feature(kind: str, coordinates: Any, properties: dict[str, Any]) -> Feature:
    """GeoJSON, of a geometry such as LineString. Longitude comes first."""
    geometry = {"type": kind, "coordinates": coordinates}
    return {"type": "Feature", "properties": properties, "geometry": geometry}


def collection(features: list[Feature], **facts: Any) -> dict[str, Any]:
    """GeoJSON, with `facts` as further members."""
    return {"type": "FeatureCollection", **facts, "features": features}


def lines(
    status: RoadStatus, chosen: Indices, ends: Points, lengths_m: NDArray[np.float64]
) -> Iterator[tuple[int, Feature]]:
    """Sections that follow on in one way and one state are joined. Each comes with its first."""
    if not len(chosen):
        return
    extract = status.network.extract
    ways, findings = extract.way_of[status.segments[chosen]], status.findings[chosen]
    is_apart = np.abs(ends[1:, 0] - ends[:-1, 1]).max(1) > 1e-3
    breaks = np.flatnonzero(is_apart | (ways[1:] != ways[:-1]) | (findings[1:] != findings[:-1]))
    for run in np.split(np.arange(len(chosen)), breaks + 1):
        way, finding = extract.ways[ways[run[0]]], Finding(findings[run[0]])
        span = seen_span(status, chosen[run])
        properties = {
            "name": way.name,
            "osm_way": way.id,
            "state": finding.state,
            "reason": finding.reason,
            "length_m": round(float(lengths_m[run].sum()), 1),
            "first_seen": span and status.clock.stamp(span[0]),
            "last_seen": span and status.clock.stamp(span[1]),
        }
        points = longitude_latitude(np.vstack([ends[run[0], 0], ends[run, 1]]))
        yield int(chosen[run[0]]), feature("LineString", points.tolist(), properties)


def seen_span(status: RoadStatus, chosen: Indices) -> tuple[float, float] | None:
    """The first and last time at which any of these sections was seen, or None."""
    times = status.seen_s[chosen]
    times = times[~np.isnan(times)]
    return (float(times.min()), float(times.max())) if len(times) else None
