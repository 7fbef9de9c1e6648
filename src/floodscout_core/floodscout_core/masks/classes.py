"""Class tables: what the ids in a mask mean."""

import enum
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from floodscout_core.errors import InputError
from floodscout_core.storage.table_file import heading

UNKNOWN = 255
"""Filtered out, lost or never seen. Never background, never dry."""
_UNKNOWN_RGB = (128, 128, 128)


class Role(enum.Enum):
    """What a class says of the ground. The values are stored in files and sent in messages."""

    WATER = "water"
    """Open water, or water over a road."""
    FLOODED_BUILDING = "flooded building"
    OPEN_DRY_GROUND = "open dry ground"
    DRY_ROAD = "dry road"
    COVER = "cover"
    """Something that hides the ground, which may be wet under it: a tree, a roof, a vehicle."""
    NONE = "none"
    """It says nothing, so the ground is unknown."""

    @classmethod
    def parse(cls, text: object) -> "Role":
        """From a value, in any case and with any of space, `-` and `_`. Raises ValueError."""
        try:
            return cls(_plain(str(text)))
        except ValueError:
            roles = ", ".join(role.value for role in cls)
            raise ValueError(f"the role {text!r} is not one of {roles}") from None


DRY_ROLES = (Role.OPEN_DRY_GROUND, Role.DRY_ROAD)
"""The only roles that can show ground to be dry."""


@dataclass(frozen=True, kw_only=True)
class MaskClass:
    """The name is for people. Programs go by the role."""

    name: str
    color_rgb: tuple[int, int, int]
    role: Role = Role.NONE

    @property
    def is_water(self) -> bool:
        return self.role is Role.WATER


@dataclass(frozen=True)
class ClassTable:
    """A class's id is its position."""

    classes: tuple[MaskClass, ...]

    def __post_init__(self) -> None:
        if not len(self.water_ids) < len(self) <= UNKNOWN:
            raise InputError(f"a class table needs land, and at most {UNKNOWN} classes")

    def __len__(self) -> int:
        return len(self.classes)

    @property
    def names(self) -> list[str]:
        return [entry.name for entry in self.classes]

    @property
    def water_ids(self) -> list[int]:
        return self.ids(Role.WATER)

    def ids(self, *roles: Role) -> list[int]:
        """The ids of the classes that have any of these roles, in order."""
        return [index for index, entry in enumerate(self.classes) if entry.role in roles]

    def lookup(self, by_role: Mapping[Role, int], *, default: int) -> NDArray[np.uint8]:
        """A value for each of a mask's 256 ids, to be indexed by the mask.

        Roles that are not listed, ids beyond the table and UNKNOWN get `default`.
        """
        values = np.full(256, default, np.uint8)
        values[: len(self)] = [by_role.get(entry.role, default) for entry in self.classes]
        return values

    def has_role(self, mask: NDArray[np.uint8], *roles: Role) -> NDArray[np.bool_]:
        """Where the mask shows a class with any of these roles."""
        found = np.zeros(mask.shape, bool)
        for index in self.ids(*roles):
            found |= mask == index
        return found

    def is_water(self, mask: NDArray[np.uint8]) -> NDArray[np.bool_]:
        """For each pixel. False is not dry: it includes unknown and cover."""
        return self.has_role(mask, Role.WATER)

    def water_fraction(self, mask: NDArray[np.uint8]) -> float:
        """Of all pixels, the unknown ones too."""
        return np.count_nonzero(self.is_water(mask)) / mask.size

    def paint(self, mask: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """RGB, and grey where it is unknown."""
        palette = np.full((256, 1, 3), _UNKNOWN_RGB, np.uint8)
        palette[: len(self), 0] = [entry.color_rgb for entry in self.classes]
        return cv2.LUT(cv2.merge([mask] * 3), palette)

    def to_list(self) -> list[dict[str, Any]]:
        """As JSON holds it. `is_water` repeats the role, for readers that ask nothing more."""
        return [
            {
                "name": entry.name,
                "color_rgb": list(entry.color_rgb),
                "is_water": entry.is_water,
                "role": entry.role.value,
            }
            for entry in self.classes
        ]

    def to_json(self) -> str:
        return json.dumps(self.to_list())

    @classmethod
    def from_list(cls, entries: Any, *, needs_water: bool = True) -> "ClassTable":
        """A class's `id`, where it is given, stands for its position. Raises ValueError."""
        if not (isinstance(entries, list) and all(isinstance(each, dict) for each in entries)):
            raise ValueError("it is not a list of classes")
        by_id = {str(entry.get("id", position)): entry for position, entry in enumerate(entries)}
        table = cls(
            tuple(_read_class(index, by_id.get(str(index))) for index in range(len(entries)))
        )
        if needs_water and not table.water_ids:
            raise InputError("a class table needs water, or all would show as dry")
        return table


def find_class(classes: ClassTable, name: str) -> int | None:
    """The id of the class of that name, whatever its case, spaces, hyphens and underscores."""
    names = [heading(each) for each in classes.names]
    return names.index(heading(name)) if heading(name) in names else None


def _read_class(index: int, entry: dict[str, Any] | None) -> MaskClass:
    if entry is None:
        raise ValueError(f"ids must count from 0 with no gap, and no class has id {index}")
    name, color = entry.get("name"), entry.get("color_rgb")
    if not isinstance(name, str):
        raise ValueError(f"class {index} needs a name in quotes")
    if not (isinstance(color, list) and len(color) == 3 and all(c in range(256) for c in color)):
        raise ValueError(f"color_rgb of {name!r} must be three whole numbers from 0 to 255")
    stated, is_water = entry.get("role"), entry.get("is_water")
    if not (isinstance(is_water, bool) or (stated and is_water is None)):
        raise ValueError(f"is_water of {name!r} must be true or false, or else give its role")
    red, green, blue = map(int, color)
    role = read_role(name, stated, is_water=is_water)
    return MaskClass(name=name, color_rgb=(red, green, blue), role=role)


def read_role(name: str, stated: object, *, is_water: bool | None) -> Role:
    """The role that a file or a message states for a class, or else that of a known name.

    Raises ValueError if it is no role, or if `is_water` is given and contradicts it.
    """
    if not stated:
        return role_of_known_name(name, is_water=is_water)
    role = Role.parse(stated)
    if is_water not in (None, role is Role.WATER):
        marked = "water" if is_water else "not water"
        raise ValueError(f"{name!r} has the role {role.value}, but is marked as {marked}")
    return role


FLOODNET = ClassTable(
    (
        MaskClass(name="background", color_rgb=(0, 0, 0)),
        MaskClass(name="flooded building", color_rgb=(213, 94, 0), role=Role.FLOODED_BUILDING),
        MaskClass(name="dry building", color_rgb=(204, 121, 167), role=Role.COVER),
        MaskClass(name="flooded road", color_rgb=(120, 60, 230), role=Role.WATER),
        MaskClass(name="dry road", color_rgb=(150, 150, 150), role=Role.DRY_ROAD),
        MaskClass(name="water", color_rgb=(0, 114, 255), role=Role.WATER),
        MaskClass(name="tree", color_rgb=(0, 110, 70), role=Role.COVER),
        MaskClass(name="vehicle", color_rgb=(240, 228, 66), role=Role.COVER),
        MaskClass(name="pool", color_rgb=(86, 220, 233), role=Role.COVER),
        MaskClass(name="grass", color_rgb=(140, 200, 100), role=Role.OPEN_DRY_GROUND),
    )
)

RESCUENET = ClassTable(
    (
        MaskClass(name="background", color_rgb=(0, 0, 0)),
        MaskClass(name="water", color_rgb=(0, 114, 255), role=Role.WATER),
        MaskClass(name="building with no damage", color_rgb=(204, 121, 167), role=Role.COVER),
        MaskClass(name="building with minor damage", color_rgb=(230, 159, 0), role=Role.COVER),
        MaskClass(name="building with major damage", color_rgb=(213, 94, 0), role=Role.COVER),
        MaskClass(name="destroyed building", color_rgb=(130, 20, 20), role=Role.COVER),
        MaskClass(name="vehicle", color_rgb=(240, 228, 66), role=Role.COVER),
        MaskClass(name="clear road", color_rgb=(150, 150, 150), role=Role.DRY_ROAD),
        MaskClass(name="blocked road", color_rgb=(120, 60, 230)),
        MaskClass(name="tree", color_rgb=(0, 110, 70), role=Role.COVER),
        MaskClass(name="pool", color_rgb=(86, 220, 233), role=Role.COVER),
    )
)

WATER_OR_LAND = ClassTable(
    (
        MaskClass(name="land", color_rgb=(140, 200, 100)),
        MaskClass(name="water", color_rgb=(0, 114, 255), role=Role.WATER),
    )
)
"""Its land is all that is not water, trees and roofs too, and so is no proof of dry ground."""

# Tables from before there were roles are read by this list, and so it is part of their formats.
_ROLES_OF_KNOWN_NAMES = {
    name: role
    for role, names in {
        Role.WATER: ("water", "flooded road", "road flooded"),
        Role.FLOODED_BUILDING: ("flooded building", "building flooded"),
        Role.OPEN_DRY_GROUND: ("grass", "land", "open dry ground"),
        Role.DRY_ROAD: ("dry road", "clear road", "road non flooded", "road clear"),
        Role.COVER: (
            *("cover", "tree", "vehicle", "pool", "dry building", "building non flooded"),
            *("building with no damage", "building no damage"),
            *("building with minor damage", "building minor damage"),
            *("building with major damage", "building major damage"),
            *("destroyed building", "building total destruction"),
        ),
    }.items()
    for name in names
}


def role_of_known_name(name: str, *, is_water: bool | None = None) -> Role:
    """The role of a class in a table that gives none.

    Only the whole names of FloodNet's, RescueNet's and the shipped tasks' classes are known, and
    any other has no role. `is_water`, where the table gives it, alone decides what is water.
    """
    if is_water:
        return Role.WATER
    role = _ROLES_OF_KNOWN_NAMES.get(_plain(name), Role.NONE)
    return Role.NONE if role is Role.WATER and is_water is not None else role


def _plain(text: str) -> str:
    return " ".join(re.sub("[-_]", " ", text).lower().split())
