"""GeoJSON and KML, written a feature at a time."""

import html
import json
from collections.abc import Iterable, Iterator
from typing import Any, TextIO
from xml.sax.saxutils import escape

from floodscout_ground.legend import AREAS, LINES
from floodscout_ground.roads.features import Feature


def copied_to_geojson(features: Iterable[Feature], file: TextIO, **facts: Any) -> Iterator[Feature]:
    """Passes each feature on. The file is whole once the last has been taken."""
    head = json.dumps({"type": "FeatureCollection", **facts, "features": []}, ensure_ascii=False)
    file.write(head[:-2])
    for index, each in enumerate(features):
        file.write(("," if index else "") + "\n" + json.dumps(each, ensure_ascii=False))
        yield each
    file.write("\n]}\n")


class Kml:
    """Google Earth shows a balloon as HTML, so names reach it only through the metadata."""

    def __init__(self, file: TextIO, *, title: str, about: str) -> None:
        self._write = file.write
        self._write('<?xml version="1.0" encoding="UTF-8"?>\n')
        self._write(f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{_texts(title, about)}')
        balloon = "<BalloonStyle><text>$[description]</text></BalloonStyle>"
        for kind, area in AREAS.items():
            fill = f"<color>{_colour(area.colour, 'b0')}</color><outline>0</outline>"
            self._write(f'<Style id="area{kind}"><PolyStyle>{fill}</PolyStyle>{balloon}</Style>\n')
        for state, line in LINES.items():
            pen = f"<color>{_colour(line.colour, 'ff')}</color><width>{line.width}</width>"
            self._write(f'<Style id="{state}"><LineStyle>{pen}</LineStyle>{balloon}</Style>\n')

    def add_areas(self, kind: int, features: Iterable[Feature]) -> None:
        """A folder of the polygons that `outlines` gives for that kind."""
        self._write(f"<Folder><name>{AREAS[kind].label}</name>\n")
        for each in features:
            outer, *holes = (
                f"<LinearRing>{_coordinates(ring)}</LinearRing>"
                for ring in each["geometry"]["coordinates"]
            )
            inner = "".join(f"<innerBoundaryIs>{hole}</innerBoundaryIs>" for hole in holes)
            shape = f"<Polygon><outerBoundaryIs>{outer}</outerBoundaryIs>{inner}</Polygon>"
            name = f"{AREAS[kind].label}, {each['properties']['area_ha']:.4f} ha"
            self._add(name, each, f"area{kind}", shape)
        self._write("</Folder>\n")

    def add_roads(self, features: Iterable[Feature]) -> None:
        """A folder of the lines that a RoadReport gives."""
        self._write("<Folder><name>Roads</name>\n")
        for each in features:
            points, facts = _coordinates(each["geometry"]["coordinates"]), each["properties"]
            shape = f"<LineString><tessellate>1</tessellate>{points}</LineString>"
            self._add(f"{facts['name']}: {facts['state']}", each, facts["state"], shape)
        self._write("</Folder>\n")

    def finish(self) -> None:
        """End the document. The file stays open."""
        self._write("</Document></kml>\n")

    def _add(self, name: str, each: Feature, style: str, shape: str) -> None:
        facts = (f"{k.replace('_', ' ')}: {v}" for k, v in each["properties"].items() if v)
        texts = _texts(name, "\n".join(facts))
        self._write(f"<Placemark>{texts}<styleUrl>#{style}</styleUrl>{shape}</Placemark>\n")


def _texts(name: str, metadata: str) -> str:
    markup = html.escape(metadata).replace("$", "&#36;").replace("\n", "<br>")
    return f"<name>{escape(name)}</name><description>{escape(markup)}</description>"


def _coordinates(points: list[list[float]]) -> str:
    return f"<coordinates>{' '.join(f'{x:.7f},{y:.7f}' for x, y in points)}</coordinates>"


def _colour(rgb: str, alpha: str) -> str:
    return alpha + rgb[5:7] + rgb[3:5] + rgb[1:3]
