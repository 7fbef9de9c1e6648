"""The roads and named places of an OpenStreetMap extract."""

import enum
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import osmium
from numpy.typing import NDArray

from floodscout_core.errors import InputError
from floodscout_ground.mission.grid import MAX_LATITUDE_DEG, Points, to_cells
from floodscout_ground.roads.osm_xml import deleted_objects

MAX_BYTES, MAX_SEGMENTS = 300 * 10**6, 1_000_000
_MAX_NAME = 120
_MAIN = "motorway", "trunk", "primary", "secondary", "tertiary"
_DRIVABLE = {*_MAIN, *(f"{kind}_link" for kind in _MAIN)}
_DRIVABLE |= {"unclassified", "residential", "living_street", "service", "track", "road", "busway"}
_PATHS, _PATH_DECK_M, _DECK_M = {"footway", "cycleway", "path", "steps"}, 6.0, 12.0
_PLACES = {
    "place": {"city", "town", "village", "hamlet", "suburb", "neighbourhood", "farm"}
    | {"quarter", "isolated_dwelling"},
    "amenity": {"hospital", "clinic", "school", "nursing_home", "fire_station", "social_facility"},
}
_GONE = "collapsed", "destroyed", "demolished", "razed"
_FORMATS = {".pbf": "pbf", ".bz2": "osm.bz2", ".gz": "osm.gz"}
_SMALLER = "cut it to the flood's region, as with `osmium extract`"

Degrees = tuple[float, float]


class RoadLevel(enum.IntEnum):
    GROUND = 0
    BRIDGE = 1
    HIDDEN = 2
    """In a tunnel, or under a roof."""
    UNDERPASS = 3
    """Where a bridge crosses over. Dry ground there may be the bridge's deck."""


class Way(NamedTuple):
    id: int
    name: str
    level: RoadLevel


@dataclass(frozen=True, kw_only=True)
class Extract:
    points: Points
    ends: NDArray[np.intp]
    """(segments, 2): indices of points, in the order of their ways."""
    way_of: NDArray[np.intp]
    ways: list[Way]
    decks: list[tuple[Points, float]]
    """Of all bridges, for trains and walkers too, with how far to each side they may hide."""
    place_names: list[str]
    places: Points


def read_extract(path: Path) -> Extract:
    """With points in the map's cells. Raises InputError for a bad file, or one with no roads."""
    if not path.is_file():
        raise InputError(f"{path} is not a file: give an OpenStreetMap extract, .osm or .osm.pbf")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB: {_SMALLER}")
    try:
        return _read(path)
    except InputError:
        raise
    except (RuntimeError, ValueError, osmium.InvalidLocationError) as error:
        raise InputError(
            f"{path} is not a whole OpenStreetMap extract ({error}): "
            "give .osm, .osm.gz, .osm.bz2 or .osm.pbf"
        ) from error


def _read(path: Path) -> Extract:
    indices: dict[int | Degrees, int] = {}
    degrees: list[Degrees] = []
    segments: dict[tuple[int, int], tuple[int, int, int]] = {}
    ways: list[Way] = []
    places: list[tuple[str, Degrees]] = []
    decks: list[tuple[list[Degrees], float]] = []

    def index(ref: int, spot: Degrees) -> int:
        # Ways are cut at the 180th meridian, and each side has its own node there.
        key = (spot[0], 180.0) if abs(spot[1]) == 180 else ref
        if indices.setdefault(key, len(degrees)) == len(degrees):
            degrees.append(spot)
        return indices[key]

    for number, tags, nodes in _objects(path):
        is_place = "name" in tags and any(tags.get(k) in kinds for k, kinds in _PLACES.items())
        if is_place and (spot := next((spot for _, spot in nodes if spot), None)):
            places.append((_name(tags), spot))
        if _is_bridge(tags) and len(spots := [spot for _, spot in nodes if spot]) > 1:
            is_narrow = tags.get("highway") in _PATHS
            decks.append((spots, _PATH_DECK_M if is_narrow else _DECK_M))
        if tags.get("highway") not in _DRIVABLE or tags.get("area") == "yes" or _is_gone(tags):
            continue
        ways.append(Way(number, _name(tags), _level(tags)))
        # An extract may lack nodes in the middle of a way, and no road is drawn across those.
        found = (index(ref, spot) if spot else None for ref, spot in nodes)
        for one, other in itertools.pairwise(found):
            if one is not None and other is not None and one != other:
                segments.setdefault((min(one, other), max(one, other)), (one, other, len(ways) - 1))
        if len(segments) > MAX_SEGMENTS:
            raise InputError(f"{path} has over {MAX_SEGMENTS:,} road segments: {_SMALLER}")
    if not segments:
        raise InputError(f"{path} has no roads with their nodes: export the area again")
    table = np.array(list(segments.values()))
    points = to_cells(*np.array(degrees + [spot for _, spot in places]).T)
    return Extract(
        points=points[: len(degrees)],
        ends=table[:, :2],
        way_of=table[:, 2],
        ways=ways,
        decks=[(to_cells(*np.transpose([degrees[0], *some]))[1:], m) for some, m in decks],
        place_names=[name for name, _ in places],
        places=points[len(degrees) :],
    )


def _objects(path: Path) -> Iterator[tuple[int, Any, list[tuple[int, Degrees | None]]]]:
    """Nodes are read first, since Overpass writes them after their ways."""
    # By its whole path, or osmium would take a name like a URL's for one.
    form = _FORMATS.get(path.suffix.lower(), "osm")
    file, deleted = osmium.io.File(str(path.resolve()), form), deleted_objects(path, form)
    if osmium.FileProcessor(file, osmium.osm.NOTHING).header.has_multiple_object_versions:
        raise InputError(
            f"{path} holds roads' history or changes, with roads that are gone: give an extract "
            "of today's, as `osmium time-filter` makes"
        )
    locations = osmium.NodeLocationsForWays(osmium.index.create_map("flex_mem"))
    locations.ignore_errors()
    nodes = osmium.FileProcessor(file, osmium.osm.NODE).with_filter(locations)
    for node in nodes.with_filter(osmium.filter.KeyFilter(*_PLACES)):
        if ("node", node.id) not in deleted:
            yield node.id, node.tags, [(node.id, _degrees(node))]
    drawn: dict[int, Degrees | None] | None = None
    wanted = osmium.filter.KeyFilter("highway", "bridge", *_PLACES)
    ways = osmium.FileProcessor(file, osmium.osm.WAY).with_filter(wanted)
    for way in ways.with_filter(locations):
        if ("way", way.id) in deleted:
            continue
        refs = [(node.ref, _degrees(node)) for node in way.nodes]
        if any(ref < 0 for ref, _ in refs):  # drawn in an editor, and osmium's index has no room
            if drawn is None:
                every = osmium.FileProcessor(file, osmium.osm.NODE)
                drawn = {node.id: _degrees(node) for node in every if node.id < 0}
            refs = [(ref, drawn.get(ref, spot)) for ref, spot in refs]
        if deleted:
            refs = [(ref, None if ("node", ref) in deleted else spot) for ref, spot in refs]
        yield way.id, way.tags, refs


def _degrees(node: Any) -> Degrees | None:
    spot = node.location
    return (spot.lat, spot.lon) if spot.valid() and abs(spot.lat) <= MAX_LATITUDE_DEG else None


def _name(tags: Any) -> str:
    name = tags.get("name") or tags.get("ref") or "unnamed road"
    if (english := tags.get("name:en", name)) != name:
        name = f"{name} ({english})"
    return "".join(letter if letter.isprintable() else " " for letter in name)[:_MAX_NAME]


def _level(tags: Any) -> RoadLevel:
    if tags.get("tunnel", "no") != "no" or tags.get("covered", "no") != "no":
        return RoadLevel.HIDDEN
    if _is_bridge(tags):
        return RoadLevel.BRIDGE
    return RoadLevel.UNDERPASS if tags.get("layer", "").startswith("-") else RoadLevel.GROUND


def _is_bridge(tags: Any) -> bool:
    """A low water crossing is built to go under."""
    return tags.get("bridge", "no") not in ("no", "low_water_crossing")


def _is_gone(tags: Any) -> bool:
    """As mappers tag a road after a disaster, where they do not delete it."""
    is_marked = any(tags.get(key) == "yes" for key in _GONE)
    return is_marked or tags.get("bridge") in _GONE or tags.get("smoothness") == "impassable"
