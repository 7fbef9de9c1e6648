"""The exports, as GDAL's and Poppler's own tools read them."""

import json
import os
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
import rasterio
import shapely

from floodscout import MapSettings, make_map
from floodscout_ground.exports.rasters import sheets
from maps import (
    FARM,
    GEOD,
    HOME,
    MARKUP,
    NOON_S,
    POND,
    TOWN,
    degrees,
    keyed_mask,
    make_mission,
    pose,
    scene,
    write_osm,
)

PATCHES = POND, ("tree", -5, 5, 5, 15), ("flooded building", 40, -60, 60, -40)


def tool(*command):
    if not (shutil.which(command[0]) or os.environ.get("FLOODSCOUT_REQUIRE_TOOLS")):
        pytest.skip(f"{command[0]} is not installed")
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True)
    assert not done.stderr
    return done.stdout


@pytest.fixture(scope="module", params=[HOME, (-33.9, 18.0), (-16.8, 179.9999)], ids=str)
def made(request, tmp_path_factory):
    """At the middle of a UTM zone, on the edge of two, and on the 180th meridian."""
    folder, home = tmp_path_factory.mktemp("exports"), request.param
    make_mission(folder / "mission", keyed_mask(scene(*PATCHES), pose(home=home)))
    roads = write_osm(folder / "roads.osm", TOWN, FARM, home)
    make_map(folder / "mission", folder / "map", MapSettings(roads=str(roads)))
    return folder / "map", home


def test_gdal_finds_each_value_at_its_place(made):
    folder, home = made

    def values(name, *places):
        asked = (degrees(*place, home)[::-1] for place in places)
        return [
            tool("gdallocationinfo", "-valonly", "-wgs84", folder / name, *at).split()
            for at in asked
        ]

    places = (18, -18), (-18, -18), (22.5, 0), (0, 10), (50, -50)
    assert values("flood.tif", *places) == [["1"], ["1"], ["0"], ["255"], ["255"]]
    assert values("buildings.tif", (50, -50), (0, -10)) == [["1"], ["255"]]
    assert values("details.tif", (0, -10)) == [[str(NOON_S), "67", "7"]]
    facts = json.loads(tool("gdalinfo", "-json", folder / "flood.tif"))
    (band,) = facts["bands"]
    assert facts["metadata"]["IMAGE_STRUCTURE"]["LAYOUT"] == "COG" and max(facts["size"]) < 300
    assert band["noDataValue"] == 255 and band["colorTable"]["entries"][1] == [0, 114, 178, 255]
    with rasterio.open(folder / "flood.tif") as raster:
        assert (raster.read(1) == 1).sum() * raster.res[0] ** 2 == pytest.approx(1500, rel=0.07)


@pytest.mark.parametrize("source", [["flood.geojson"], ["flood.kml", "Water"]], ids=str)
def test_ogr_finds_the_water_with_its_hole_and_its_hectares(made, source):
    folder, home = made
    text = tool("ogr2ogr", "-f", "GeoJSON", "/vsistdout/", folder / source[0], *source[1:])
    shapes = [shapely.geometry.shape(each["geometry"]) for each in json.loads(text)["features"]]
    water = shapely.union_all(shapes)
    places = (18, -18), (-18, 18), (22.5, 0), (0, 10)
    is_in = [water.contains(shapely.Point(degrees(*place, home)[::-1])) for place in places]
    assert is_in == [True, True, False, False]
    assert all(shape.is_valid and shape.exterior.is_ccw for shape in shapes)
    hectares = sum(GEOD.geometry_area_perimeter(shape)[0] for shape in shapes) / 1e4
    stated = json.loads((folder / "flood.geojson").read_text())
    assert hectares == pytest.approx(0.15, rel=0.07)
    assert stated["flooded_area_ha"] == pytest.approx(hectares, rel=0.002)
    properties = [each["properties"] for each in stated["features"]]
    assert sum(each["area_ha"] for each in properties) == pytest.approx(hectares, rel=0.002)
    assert {each["last_seen"] for each in properties} == {"2026-07-01T12:00:00Z"}


def test_road_names_stay_text(made):
    folder, _ = made
    assert f"name (String) = {MARKUP}" in tool("ogrinfo", "-al", folder / "roads.geojson")
    root = ElementTree.parse(folder / "flood.kml")
    assert f"{MARKUP}: flooded" in [each.text for each in root.findall(".//{*}name")]
    assert not [each for each in root.findall(".//{*}description") if "<img" in each.text]


def test_the_printout_is_one_page_that_says_what_is_cut_and_what_is_unknown(made):
    text = " ".join(tool("pdftotext", made[0] / "map.pdf", "-").replace("\f", "@").split())
    assert text.count("@") == 1
    for words in (
        "2026-07-01 12:00:00 UTC",
        "Unknown on this sheet",
        "Seen dry",
        "50 m",
        "<img src=x",
    ):
        assert words in text
    assert "$x^$ Straße" in text and "2. Farm Track" in text and "Low Farm" in text


def test_far_apart_areas_get_small_rasters_of_their_own(tmp_path):
    views = [
        keyed_mask(scene(POND), pose(east), drone=n) for n, east in enumerate((0, 150, 400_000))
    ]
    make_map(make_mission(tmp_path / "mission", *views), tmp_path / "map")
    widths = {}
    for path in (tmp_path / "map").glob("flood*.tif"):
        with rasterio.open(path) as raster:
            widths[path.name] = round(raster.width * raster.res[0], -2)
    assert widths == {"flood.tif": 400, "flood-2.tif": 200}
    assert "not on this sheet" in " ".join(tool("pdftotext", tmp_path / "map/map.pdf", "-").split())


def test_sheets_hold_every_tile_once_and_grow_no_faster_than_a_flight():
    for length in (30, 300):
        keys = [(n + side, n) for n in range(length) for side in (0, 1)]
        parts = sheets(keys)
        assert sorted(key for part in parts for key in part) == sorted(keys)
        boxes = [shapely.MultiPoint(part).envelope.area for part in parts]
        assert sum(boxes) < 16 * length
