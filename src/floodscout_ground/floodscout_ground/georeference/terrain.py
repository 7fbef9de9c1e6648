"""The height of the ground around a place, in metres east and north of it."""

import math
import warnings
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyproj
import rasterio
from numpy.typing import NDArray
from rasterio.windows import Window

from floodscout_core.errors import InputError

Metres = NDArray[np.float64]
"""(..., 2): east and north."""

GEOD = pyproj.Geod(ellps="WGS84")
_MOST_CELLS = 2048
"""On a side. Finer models are read more coarsely."""
_BASE_M = 100.0
_WINDOW_STEP, _HELD_WINDOWS = 256, 12


def to_degrees(latitude: float, longitude: float, places: Metres) -> NDArray[np.float64]:
    """(N, 2) metres from a place, to latitudes and longitudes."""
    east, north = places.T
    bearings, ranges = np.degrees(np.arctan2(east, north)).tolist(), np.hypot(east, north).tolist()
    there = GEOD.fwd([longitude] * len(places), [latitude] * len(places), bearings, ranges)
    return np.column_stack([there[1], there[0]])


def open_raster(path: Path, driver: str, **options: Any) -> rasterio.DatasetReader:
    """A local file, by one driver: others follow it to further files and URLs. Raises OSError."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        return rasterio.open(path.resolve(strict=True), driver=driver, **options)


@dataclass(frozen=True, kw_only=True)
class DemWindow:
    """A part of a terrain model. NaN is no data."""

    heights_m: NDArray[np.float32]
    range_m: tuple[float, float]
    """The lowest and the highest."""
    to_cells: NDArray[np.float64]
    """2 x 3, from east and north to column and row."""

    @property
    def cell_m(self) -> float:
        return 1 / math.sqrt(abs(np.linalg.det(self.to_cells[:, :2])))

    @property
    def under_m(self) -> float:
        """The height at the place that it was read around, or NaN."""
        return float(self.at(np.zeros((1, 1, 2)))[0, 0])

    def at(self, places: Metres) -> NDArray[np.float32]:
        """For (rows, columns, 2), each under 32,767."""
        cells = (places @ self.to_cells[:, :2].T + self.to_cells[:, 2]).astype(np.float32)
        heights = cv2.remap(
            self.heights_m, cells, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
        )
        is_inside = (cells >= -0.5) & (cells <= np.subtract(self.heights_m.shape[::-1], 0.5))
        return np.where(is_inside.all(-1), heights, np.float32(np.nan))


class Terrain:
    """A GeoTIFF of heights, in any CRS."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as raster:
            if not raster.crs or raster.transform.is_identity or raster.count != 1:
                raise InputError(f"{path} is not one band of heights with a CRS: give a DEM or DSM")
            crs = pyproj.CRS(raster.crs)
            up = [axis.unit_conversion_factor for axis in crs.axis_info if axis.direction == "up"]
            unit = (raster.units[0] or "").lower()
            is_feet = unit in ("ft", "feet", "foot", "us survey foot")
            if not (up or unit or crs.is_geographic or crs.axis_info[0].unit_name == "metre"):
                raise InputError(
                    f"{path} is laid out in {crs.axis_info[0].unit_name}, and its heights have no "
                    "unit: set one with gdal_edit -units ft, or -units m"
                )
            self._to_raster = np.reshape(~raster.transform, (3, 3))[:2]
            self._size = np.array(raster.shape[::-1])
            self._middle_deg = sum(raster.bounds[::2]) / 2 if crs.is_geographic else None
            self._metres = up[0] if up else 0.3048 if is_feet else 1.0
        self._window = lru_cache(_HELD_WINDOWS)(self._read)
        self.is_above_sea = crs.is_compound
        """It says so. Most that are do not."""
        level = crs.sub_crs_list[0] if crs.is_compound else crs
        try:
            self._from_degrees = pyproj.Transformer.from_crs(4326, level, always_xy=True)
        except pyproj.exceptions.ProjError as error:
            raise InputError(f"{path} has a CRS that is not on Earth: give it one") from error

    def around(self, latitude: float, longitude: float, radius_m: float) -> DemWindow:
        """Over a few kilometres any CRS is as good as affine, also at a zone's edge."""
        corners = to_degrees(latitude, longitude, np.array([[0, 0], [1, 0], [0, 1]]) * _BASE_M)
        corners[:, 1] = longitude + (corners[:, 1] - longitude + 180) % 360 - 180
        x, y = np.array(self._from_degrees.transform(corners[:, 1], corners[:, 0]))
        if self._middle_deg is not None:  # it may count longitude past 180
            x += 360 * np.round((self._middle_deg - x) / 360)
        origin, east, north = (self._to_raster @ [x, y, np.ones(3)]).T
        axes = np.column_stack([east - origin, north - origin]) / _BASE_M
        reach = np.abs(axes).sum(1) * radius_m + 2
        # In coarse steps, so that a drone's next pictures find the same window.
        first = np.clip(np.floor((origin - reach) / _WINDOW_STEP) * _WINDOW_STEP, 0, self._size)
        last = np.clip(np.ceil((origin + reach) / _WINDOW_STEP) * _WINDOW_STEP, 0, self._size)
        count = last - first
        if not (window := (count > 0).all() and self._window(*first, *count)):
            raise InputError(
                f"{self.path} does not cover {latitude:.5f}, {longitude:.5f}: "
                "give a terrain model of that place, or none"
            )
        heights, range_m = window
        to_cells = np.column_stack([axes, origin - first]) * (heights.shape[::-1] / count)[:, None]
        to_cells[:, 2] -= 0.5
        return DemWindow(heights_m=heights, range_m=range_m, to_cells=to_cells)

    def _read(
        self, left: float, top: float, width: float, height: float
    ) -> tuple[NDArray[np.float32], tuple[float, float]] | None:
        """None if it has no heights."""
        shape = int(min(height, _MOST_CELLS)), int(min(width, _MOST_CELLS))
        with self._open() as raster:
            try:
                window = Window(left, top, width, height)
                stored = raster.read(1, window=window, out_shape=shape, masked=True)
            except rasterio.errors.RasterioIOError as error:
                raise InputError(f"{self.path} is cut short or damaged: copy it again") from error
            heights = stored.astype(np.float32).filled(np.nan)
            heights = (heights * raster.scales[0] + raster.offsets[0]) * self._metres
        heights[~((heights > -500) & (heights < 9000))] = np.nan  # undeclared no-data
        if np.isnan(heights).all():
            return None
        return heights.astype(np.float32), (float(np.nanmin(heights)), float(np.nanmax(heights)))

    def _open(self) -> rasterio.DatasetReader:
        try:
            return open_raster(self.path, "GTiff")
        except OSError as error:
            raise InputError(
                f"{self.path} is not a GeoTIFF: check the path, or convert it with gdal_translate"
            ) from error
