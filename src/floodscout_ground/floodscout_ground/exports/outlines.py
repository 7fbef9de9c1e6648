"""Patches of one kind of cell, as polygons with their areas and times."""

from collections import defaultdict
from collections.abc import Iterator

import cv2
import numpy as np
import rasterio.features
from numpy.typing import NDArray

from floodscout_ground.mission import cells
from floodscout_ground.mission.grid import TILE, Box, TileKey, cell_m, longitude_latitude
from floodscout_ground.mission.snapshot import Snapshot
from floodscout_ground.roads.features import Feature, feature

_BLOCK_TILES = 8
"""Polygons are cut at the edges of blocks, which bounds the memory and their counts of corners."""


def outlines(snapshot: Snapshot, kind: int) -> Iterator[Feature]:
    """GeoJSON polygons in WGS 84, of the cells of that kind."""
    blocks = defaultdict[TileKey, list[TileKey]](list)
    for x, y in snapshot.tiles:
        blocks[x // _BLOCK_TILES, y // _BLOCK_TILES].append((x, y))
    for keys in blocks.values():
        box = Box.of_tiles(keys)
        is_of_kind = snapshot.overview(box, 1) == kind
        count, labels = cv2.connectedComponents(is_of_kind.view(np.uint8), connectivity=4)
        if count == 1:
            continue
        areas_m2, (first_s, last_s, errors, confidences) = _measure(
            snapshot, keys, box, labels, count
        )
        for shape, value in rasterio.features.shapes(labels, is_of_kind):
            label = int(value)
            properties = {
                "area_ha": round(areas_m2[label] / 1e4, 6),
                "first_seen": snapshot.clock.stamp(-first_s[label]),
                "last_seen": snapshot.clock.stamp(last_s[label]),
                "position_error_m": errors[label] * cells.ERROR_STEP_M,
                "confidence": round(confidences[label], 2),
            }
            rings = [np.add(ring, box[:2]) for ring in shape["coordinates"]]
            # The outer ring runs against the clock, as RFC 7946 asks, and y runs south.
            is_clockwise = cv2.contourArea(np.float32(shape["coordinates"][0]), oriented=True) > 0
            turned = [longitude_latitude(ring[:: -1 if is_clockwise else 1]) for ring in rings]
            yield feature("Polygon", [ring.tolist() for ring in turned], properties)


def _measure(
    snapshot: Snapshot, keys: list[TileKey], box: Box, labels: NDArray[np.int32], count: int
) -> tuple[list[float], list[list[float]]]:
    """For each label: its area; its first time negated, last time, worst error and confidence."""
    greatest, sums = np.full((3, count), -np.inf), np.zeros((2, count))
    for key in keys:
        tile = Box.of_tiles([key])
        own = labels[tile.top - box.top :, tile.left - box.left :][:TILE, :TILE]
        inside = np.flatnonzero(own)
        seen, own = snapshot.window(tile).take(inside), own.take(inside)
        times = seen.seen_s.astype(float)
        for row, values in zip(greatest, (-times, times, seen.error.astype(float)), strict=True):
            np.maximum.at(row, own, values)
        area_m2 = cell_m(tile.middle[1]) ** 2
        sums += area_m2 * np.array([np.bincount(own, w, count) for w in (None, seen.confidence)])
    return sums[0].tolist(), [*greatest.tolist(), (sums[1] / np.maximum(sums[0], 1e-9)).tolist()]
