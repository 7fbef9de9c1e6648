"""Class tables: what the ids in a mask mean."""

import json
from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import NDArray

from floodscout_core.errors import InputError

UNKNOWN = 255
"""Filtered out, lost or never seen. Never background, never dry."""


@dataclass(frozen=True, kw_only=True)
class MaskClass:
    name: str
    color_rgb: tuple[int, int, int]
    is_water: bool = False


@dataclass(frozen=True)
class ClassTable:
    """A class's id is its position."""

    classes: tuple[MaskClass, ...]

    def __post_init__(self) -> None:
        if not 0 < len(self.water_ids) < len(self) <= UNKNOWN:
            raise InputError(f"a class table needs water, land and at most {UNKNOWN} classes")

    def __len__(self) -> int:
        return len(self.classes)

    @property
    def names(self) -> list[str]:
        return [entry.name for entry in self.classes]

    @property
    def water_ids(self) -> list[int]:
        return [index for index, entry in enumerate(self.classes) if entry.is_water]

    def is_water(self, mask: NDArray[np.uint8]) -> NDArray[np.bool_]:
        water = np.zeros(mask.shape, bool)
        for index in self.water_ids:
            water |= mask == index
        return water

    def water_fraction(self, mask: NDArray[np.uint8]) -> float:
        return np.count_nonzero(self.is_water(mask)) / mask.size

    def to_json(self) -> str:
        return json.dumps([asdict(entry) for entry in self.classes])

    @classmethod
    def from_json(cls, text: str) -> "ClassTable":
        classes = []
        for entry in json.loads(text):
            red, green, blue = bytes(list(entry["color_rgb"]))
            name, is_water = str(entry["name"]), entry["is_water"]
            if not isinstance(is_water, bool):
                raise ValueError(f"is_water is {is_water!r}, and not true or false")
            classes.append(MaskClass(name=name, color_rgb=(red, green, blue), is_water=is_water))
        return cls(tuple(classes))


FLOODNET = ClassTable(
    (
        MaskClass(name="background", color_rgb=(0, 0, 0)),
        MaskClass(name="flooded building", color_rgb=(213, 94, 0)),
        MaskClass(name="dry building", color_rgb=(204, 121, 167)),
        MaskClass(name="flooded road", color_rgb=(120, 60, 230), is_water=True),
        MaskClass(name="dry road", color_rgb=(150, 150, 150)),
        MaskClass(name="water", color_rgb=(0, 114, 255), is_water=True),
        MaskClass(name="tree", color_rgb=(0, 110, 70)),
        MaskClass(name="vehicle", color_rgb=(240, 228, 66)),
        MaskClass(name="pool", color_rgb=(86, 220, 233)),
        MaskClass(name="grass", color_rgb=(140, 200, 100)),
    )
)

WATER_OR_LAND = ClassTable(
    (
        MaskClass(name="land", color_rgb=(140, 200, 100)),
        MaskClass(name="water", color_rgb=(0, 114, 255), is_water=True),
    )
)
