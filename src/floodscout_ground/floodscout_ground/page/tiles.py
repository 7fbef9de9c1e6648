"""The map as the page's tiles."""

import cv2
import PIL.Image

from floodscout_ground import legend
from floodscout_ground.mission.grid import TILE, ZOOM, Box
from floodscout_ground.mission.snapshot import Snapshot

MAX_ZOOM = 22
_OVER_BASEMAP = bytes([70, 120, 130, 170, 220, 200, 170, 100, 130, 170])
"""How opaque each of the palette's colours is."""


def flood_tile(snapshot: Snapshot, zoom: int, x: int, y: int, *, sheer: bool) -> PIL.Image.Image:
    """An XYZ tile in Web Mercator. If it is `sheer`, a basemap shows through."""
    side = (TILE << ZOOM) >> zoom
    box = Box(x * side, y * side, (x + 1) * side, (y + 1) * side)
    kinds = snapshot.overview(box, max(side // TILE, 1))
    kinds = cv2.resize(kinds, (TILE, TILE), interpolation=cv2.INTER_NEAREST)
    picture = PIL.Image.fromarray(legend.hatched(kinds))
    picture.putpalette(legend.PALETTE.tobytes())
    if sheer:
        picture.info["transparency"] = _OVER_BASEMAP
    return picture
