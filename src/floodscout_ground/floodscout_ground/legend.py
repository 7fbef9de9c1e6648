"""The map's colours, on the page, on paper and in files.

They are from Okabe and Ito's set, and each state also differs in lightness or pattern.
"""

from typing import NamedTuple

import numpy as np
from PIL.ImageColor import getrgb

from floodscout_ground.mission.cells import (
    COVERED,
    COVERED_WATER,
    DISPUTED,
    DRY,
    FLOODED_BUILDING,
    OBLIQUE,
    UNKNOWN_KINDS,
    UNSEEN,
    UNTIMED,
    WATER,
    Bytes,
)


class Area(NamedTuple):
    label: str
    colour: str


class Line(NamedTuple):
    label: str
    colour: str
    width: float
    dashes: tuple[float, ...] = ()


AREAS = {
    WATER: Area("Water", "#0072b2"),
    FLOODED_BUILDING: Area("Flooded building", "#cc79a7"),
    DRY: Area("Seen dry", "#faf3c0"),
    COVERED_WATER: Area("Unknown: hidden, and once seen wet", "#56b4e9"),
    DISPUTED: Area("Unknown: pictures disagree about water", "#b5dcf3"),
    COVERED: Area("Unknown: under trees, roofs or vehicles", "#8c8c8c"),
    UNTIMED: Area("Unknown: seen at a doubtful time", "#b9a27a"),
    OBLIQUE: Area("Unknown: seen only at a slant or from afar", "#aaaaaa"),
    UNSEEN: Area("Unknown: not seen", "#c8c8c8"),
}
"""The unknown ones are hatched."""
HATCH = "#555555"
LINES = {
    "flooded": Line("Flooded road", "#d55e00", 6),
    "uncertain": Line("Uncertain road", "#e69f00", 4, (8, 5)),
    "clear": Line("Road seen clear", "#009e73", 3),
    "unseen": Line("Unseen road", "#222222", 2, (2, 4)),
}
PALETTE = np.array([getrgb(AREAS[k].colour) for k in sorted(AREAS)] + [getrgb(HATCH)], np.uint8)
_HATCH_EVERY = 8


def hatched(kinds: Bytes) -> Bytes:
    """Indices of PALETTE. No plain colour can then pass for dry ground."""
    is_stripe = np.add.outer(*map(np.arange, kinds.shape)) % _HATCH_EVERY == 0
    is_unknown = np.isin(kinds, UNKNOWN_KINDS)
    return np.where(is_stripe & is_unknown, np.uint8(len(AREAS)), kinds)
