"""The live page, in a real browser and over real sockets."""

import contextlib
import http.client
import io
import json
import os
import re
import shutil
import socket
import time
import zipfile
from urllib.parse import urlsplit

import numpy as np
import PIL.Image
import pytest
import rasterio
import rasterio.shutil
from playwright.sync_api import expect, sync_playwright

from floodscout import InputError
from floodscout.cli import main
from floodscout_ground.mission.grid import TILE, to_cells
from floodscout_ground.settings import StationSettings
from floodscout_ground.station.live import LiveMap
from floodscout_ground.station.locks import RECORDING_STATUS, StatusFile
from floodscout_ground.station.station import Station
from floodscout_link.transports.address import open_transport
from maps import FARM, HOME, MARKUP, POND, TOWN, packets, pose, scene, write_osm

TOKEN = "a-token+of-some-length"
WATER_RGB, DRY_RGB = (0, 114, 178), (250, 243, 192)


class Site:
    """A station on a UDP port, with its page, and a drone that the test flies."""

    def __init__(self, folder, **options):
        with contextlib.closing(_udp()) as probe:
            self._address = probe.getsockname()
        settings = StationSettings(
            out=str(folder / "mission"),
            radio=f"udpin:127.0.0.1:{self._address[1]}",
            takeoff_height_m="0",
            **{"page": "0"} | options,
        )
        self.live, self._number = LiveMap(settings), 0
        self._station = Station(settings, open_transport(settings, on_ground=True))
        self.live.start()

    def see(self, mask):
        with contextlib.closing(_udp()) as drone:
            for east in (-1, 1, 0):
                self._number += 1
                for packet in packets(mask, pose(east), number=self._number, time_s=time.time()):
                    drone.sendto(packet, self._address)
                time.sleep(0.21)
                self._station.step(time.monotonic(), time.time())
        self.live.health(self._station.health(time.monotonic()))

    def get(self, path, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", urlsplit(self.live.url).port)
        with contextlib.closing(connection):
            connection.request("GET", path, headers=headers)
            response = connection.getresponse()
            return response.status, response.read(), response.headers

    def close(self):
        self._station.close()
        self.live.close()


def _udp():
    bound = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    bound.bind(("127.0.0.1", 0))
    return bound


@pytest.fixture
def site(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(contextlib.closing(Site(tmp_path, **options)))


@pytest.fixture
def page():
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not (browser or os.environ.get("FLOODSCOUT_REQUIRE_TOOLS")):
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=browser).new_page(
            viewport={"width": 1366, "height": 768}
        )


def test_a_responder_sees_the_flood_rise_and_plans_a_way_round(site, page, tmp_path):
    station = site(roads=str(write_osm(tmp_path / "roads.osm", TOWN, FARM)))
    asked, faults = [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.goto(station.live.url)
    expect(page.locator("#seen")).to_have_text("Nothing is mapped yet.")
    station.see(scene(POND, ("dry road", -100, 55, 100, 65)))
    expect(page.locator("#seen")).to_contain_text(re.compile("0.1[67] ha of water"))
    expect(page.locator("#link")).to_have_text("Link: receiving")
    expect(page.locator("#cut")).to_contain_text(MARKUP)
    expect(page.locator("#cut-off")).to_contain_text("Low Farm")
    expect(page.locator("#age")).to_contain_text("s old")
    expect(page.get_by_text("Drone 1").first).to_be_visible()

    def spot(east, north):
        """The view has settled on all that was seen, at zoom 18."""
        box, pixel_m = page.locator("#map").bounding_box(), 0.4
        return box["x"] + box["width"] / 2 + east / pixel_m, box["y"] + box[
            "height"
        ] / 2 - north / pixel_m

    def shows(east, north, rgb):
        deadline = time.monotonic() + 60
        while (shot := PIL.Image.open(io.BytesIO(page.screenshot()))).getpixel(spot(east, north))[
            :3
        ] != rgb:
            assert time.monotonic() < deadline
        return shot

    shows(-12, -12, WATER_RGB)
    x, y = map(int, spot(-140, 80))
    assert np.ptp(np.array(shows(50, 35, DRY_RGB).convert("L"))[y : y + 16, x : x + 16]) > 80

    page.get_by_role("button", name="Plan a route").click()
    page.mouse.click(*spot(-50, 0))
    page.mouse.click(*spot(50, 0))
    expect(page.locator("#legs")).to_contain_text("North Loop")
    expect(page.locator("#route")).to_contain_text("Depth and damage are unknown")

    page.get_by_label("A question on this mask").fill("How many buildings are flooded?")
    page.get_by_role("button", name="Ask").click()
    expect(page.locator("#answer")).to_contain_text("0 (of the mask seen")

    station.see(scene(("water", -20, -20, 20, 90)))
    shows(-12, 35, WATER_RGB)
    expect(page.locator("#legs li", has_text="Short Cut").locator("strong")).to_contain_text(
        "unseen"
    )
    page.mouse.click(*spot(-12, 35))
    expect(page.locator(".leaflet-popup")).to_contain_text("Water")

    with page.expect_download(timeout=120_000) as download:
        page.get_by_role("link", name="All, with GeoTIFF").click()
    assert {"flood.tif", "roads.geojson", "map.pdf"} < set(
        zipfile.ZipFile(download.value.path()).namelist()
    )

    page.set_viewport_size({"width": 768, "height": 1024})
    assert page.evaluate("document.documentElement.scrollWidth") == 768
    station.live.close()
    expect(page.get_by_role("alert")).to_contain_text("Not live")
    expect(page.locator("#legs li")).to_have_count(0)
    assert not faults and page.title() == "Floodscout"
    assert all(url.startswith((station.live.url, "data:")) for url in asked)


def test_the_page_warns_of_water_before_a_house_and_of_a_failing_disk(site, page, tmp_path):
    station = site(roads=str(write_osm(tmp_path / "roads.osm", TOWN[1:2])))
    page.goto(station.live.url)
    expect(page.locator("#cut")).to_contain_text("No road has been seen")
    station.see(scene(("water", -30, 0, 30, 45), ("dry building", -6, 14, 6, 26)))
    expect(page.locator("#cut")).to_contain_text("Other roads may be flooded")
    page.get_by_role("button", name="Plan a route").click()
    box = page.locator("#map").bounding_box()
    for east, north in (-80, 30), (0, 22):
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        page.mouse.click(x + east / 0.4, y - north / 0.4)
    expect(page.locator("#danger")).to_contain_text("between the end and the road")
    expect(page.locator("#route")).not_to_contain_text("Water covers")
    with contextlib.closing(StatusFile(tmp_path / "mission" / RECORDING_STATUS)) as status:
        status.report("the station cannot store what it hears (No space left on device)")
        expect(page.get_by_role("alert")).to_contain_text("cannot store what it hears")
        expect(page.locator("#route")).to_contain_text("There is no route while")
    expect(page.locator("#danger")).to_be_hidden()


def test_an_extract_of_another_region_is_not_taken_for_dry_roads(site, page, tmp_path):
    station = site(roads=str(write_osm(tmp_path / "roads.osm", TOWN, home=(52, 5))))
    station.see(scene(POND))
    page.goto(station.live.url)
    expect(page.locator("#coverage")).to_contain_text("another region")
    expect(page.locator("#cut")).to_contain_text("not known whether any is flooded")


def test_without_a_token_it_answers_only_to_this_computers_own_names(site):
    station = site(page="")
    assert station.live.url.startswith("http://127.0.0.1:")
    hosts = "localhost:1", "127.0.0.1", "[::1]:80", "rebound.test"
    assert [station.get("/api/state", Host=host)[0] for host in hosts] == [200, 200, 200, 403]
    with contextlib.closing(LiveMap(StationSettings())) as second:
        assert second.url != station.live.url
    with pytest.raises(InputError, match="cannot serve the page"):
        LiveMap(StationSettings(page=str(urlsplit(station.live.url).port)))


def test_a_token_guards_every_path(site, tmp_path):
    (tmp_path / "token").write_text(f"\ufeff{TOKEN}\r\n")
    station = site(token_file=str(tmp_path / "token"))
    status, _, headers = station.get(f"/?token={TOKEN}")
    assert (status, headers["Location"]) == (302, "/") and TOKEN not in station.live.url
    for path in ("/", "/api/state", "/static/page.js", "/leaflet/leaflet.js", "/flood/0/0/0.png"):
        assert station.get(path)[0] == station.get(f"{path}?token=%C3%A9")[0] == 401
        assert station.get(path, Cookie=headers["Set-Cookie"].split(";")[0])[0] == 200
        assert station.get(path, Authorization=f"Bearer {TOKEN}")[0] == 200


@pytest.mark.parametrize(
    ("option", "value", "remedy"),
    [
        ("page", "0.0.0.0:8570", "needs token_file"),
        ("page", "there", "HOST:PORT"),
        ("token-file", "short", "openssl rand"),
        ("roads", "short", ".osm.pbf"),
        ("basemap", "short", "GeoTIFF, MBTiles"),
        ("dem", "short", "GeoTIFF"),
    ],
)
def test_a_bad_option_is_refused_before_anything_is_written(
    option, value, remedy, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "short").write_text("abc")
    assert main(["ground", f"--{option}", value]) == 2
    assert remedy in capsys.readouterr().err and [p.name for p in tmp_path.iterdir()] == ["short"]


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("/api/route?from=48,11&to=48,11", "no roads"),
        ("/api/cell?at=nan,1", "give degrees"),
        ("/api/drones/3/ask?question=Is+the+road+flooded", "no mask has come"),
        ("/download/map.pdf", "nothing is on the map"),
    ],
)
def test_a_request_that_cannot_be_met_says_why(site, path, words):
    status, body, _ = site().get(path)
    assert status == 400 and words in json.loads(body)["error"]


@pytest.mark.parametrize("name", ["rgb.tif", "palette.tif", "tiles.mbtiles"])
def test_a_basemap_shows_in_its_place_under_a_sheer_map(site, tmp_path, name):
    """West of home it is red, and east of it green."""
    is_east = np.tile(np.arange(1200) >= 600, (1200, 1))
    bands = (
        is_east[None] if name == "palette.tif" else 255 * np.array([~is_east, is_east, 0 * is_east])
    )
    crs = f"+proj=aeqd +lat_0={HOME[0]} +lon_0={HOME[1]} +datum=WGS84"
    source = (tmp_path / name).with_suffix(".tif")
    shape = {"width": 1200, "height": 1200, "count": len(bands), "dtype": "uint8"}
    with rasterio.open(
        source, "w", crs=crs, transform=rasterio.Affine(1, 0, -600, 0, -1, 600), **shape
    ) as file:
        if len(bands) == 1:
            file.write_colormap(1, {0: (255, 0, 0), 1: (0, 255, 0)})
        file.write(bands.astype(np.uint8))
        file.build_overviews([2, 4])
    if source.name != name:
        rasterio.shutil.copy(source, tmp_path / name, driver="MBTiles")
    station = site(basemap=str(tmp_path / name))
    for zoom in (14, 17):
        for cells, expected in (
            (-100, (255, 0, 0, 255)),
            (100, (0, 255, 0, 255)),
            (3000, (0, 0, 0, 0)),
        ):
            x, y = ((to_cells(*HOME)[0] + (cells, 0)) / 2 ** (17 - zoom)).astype(int).tolist()
            path = f"{zoom}/{x // TILE}/{y // TILE}.png"
            tile = PIL.Image.open(io.BytesIO(station.get(f"/basemap/{path}")[1])).convert("RGBA")
            found = tile.getpixel((x % TILE, y % TILE))
            assert found == expected if expected[3] else not found[3]
    over = PIL.Image.open(io.BytesIO(station.get(f"/flood/{path}")[1])).convert("RGBA")
    assert 0 < over.getextrema()[3][0] < over.getextrema()[3][1] < 255
