"""What the pixels of a mask file mean, however it was saved."""

import json
import logging
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NoReturn, Protocol

import cv2
import numpy as np
import PIL.Image
import PIL.ImageColor
import PIL.ImageOps
from numpy.typing import NDArray

from floodscout_core.errors import MALFORMED, InputError
from floodscout_core.images.frame import Mask
from floodscout_core.images.pictures import open_picture
from floodscout_core.masks.classes import (
    UNKNOWN,
    WATER_OR_LAND,
    ClassTable,
    MaskClass,
    Role,
    read_role,
)
from floodscout_core.storage.table_file import heading, read_table

# Partial labels, beside the class ids: they say only which side of the waterline a pixel is on.
ANY_WATER = 253
ANY_LAND = 254
MAX_CLASSES = ANY_WATER

Colours = NDArray[np.int32]
"""As 0xRRGGBB."""

_GREY, _WHITE = 0x010101, 0xFFFFFF
_NEARLY_WHITE, _SOFT_EDGE_PX = 250, 9
_WATER_NAMES = {
    "water",
    "flood",
    "floodwater",
    "floodedroad",
    "roadflooded",
    "river",
    "lake",
    "sea",
}
"""Whole names that a class file need not mark as water."""
_WET_WORDS = re.compile("(?i)water|flood|river|lake|pond|puddle|stream|canal|creek|ocean|wet|inund")
"""These give no class a role. They only make a file that marks nothing say what is water."""
_UNKNOWN_NAMES = {"unknown", "ignore", "void", "unlabelled", "unlabeled"}
_TRUTHS = dict.fromkeys(("yes", "y", "true", "1", "x"), True)
_TRUTHS |= dict.fromkeys(("no", "n", "false", "0"), False)


class Legend(Protocol):
    @property
    def classes(self) -> ClassTable: ...

    def read(self, path: Path) -> Mask:
        """Ids of `classes`, or partial labels where that is `WATER_OR_LAND`."""


class WaterLegend:
    """Black is land. White, the grey level 1, or one colour throughout the dataset is water."""

    classes = WATER_OR_LAND

    def __init__(self) -> None:
        self._colour: int | None = None

    def read(self, path: Path) -> Mask:
        colours, _ = _read(path)
        grey = (colours & 0xFF).astype(np.uint8)
        others = colours[colours != grey * np.int32(_GREY)]
        if len(others):
            self._colour = self._colour or int(others[0])
            is_water = colours == self._colour
            is_odd = ~is_water & (colours != 0)
        elif grey.max() <= 1:
            is_water, is_odd = grey == 1, grey > 1
        else:  # resizing and JPEG leave greys, but only along edges
            square = np.ones((_SOFT_EDGE_PX,) * 2, np.uint8)
            is_flat = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, square) == 0
            is_water = grey > 127
            is_odd = (grey > 0) & (grey < _NEARLY_WHITE) & (is_flat | (not is_water.any()))
        if is_odd.any():
            _refuse(path, colours, is_odd, "paint water white on black, or add a classes.csv")
        return np.where(is_water, ANY_WATER, ANY_LAND).astype(np.uint8)


@dataclass(frozen=True, kw_only=True)
class ClassLegend:
    """Colours and grey levels stand for classes. A palette's indices count as grey levels."""

    classes: ClassTable
    remedy: str
    by_level: dict[int, int]
    by_colour: dict[int, int] = field(default_factory=dict)
    has_ids: bool = True
    """The levels were given, and not merely counted, so they come first in a grey picture."""

    @classmethod
    def of_ids(cls, classes: ClassTable, remedy: str) -> "ClassLegend":
        """For masks that hold the table's own ids or colours."""
        colours = {packed(each.color_rgb): index for index, each in enumerate(classes.classes)}
        levels = _with_white({index: index for index in range(len(classes))}, classes)
        return cls(classes=classes, remedy=remedy, by_level=levels, by_colour=colours)

    def read(self, path: Path) -> Mask:
        colours, levels = _read(path)
        as_greys = {level * _GREY: index for level, index in self.by_level.items()}
        ways = [(colours, self.by_colour), (colours, as_greys)]
        if levels is colours and self.has_ids:
            ways.reverse()
        elif levels is not None and levels is not colours:
            # A palette that has some of our colours is meant by colour, and has a wrong one.
            by_colour, by_index = _look_up(colours, self.by_colour), _look_up(levels, self.by_level)
            if ((by_colour < 0) | (by_colour == by_index) | (colours == 0)).all():
                ways.append((levels, self.by_level))
        misses = []
        for values, meanings in ways:
            ids = _look_up(values, meanings)
            if ids.min() >= 0:
                return relabelling(self.classes, self.classes)[ids]
            misses.append(ids < 0)
        _refuse(path, colours, min(misses, key=np.count_nonzero), self.remedy)


def _with_white(by_level: dict[int, int], classes: ClassTable) -> dict[int, int]:
    """255 is unknown. Beside a single land at 0, it is water, as in a black and white mask."""
    if not is_binary(classes) or UNKNOWN in by_level.values():
        return {255: UNKNOWN} | by_level
    (water,) = classes.water_ids
    return by_level if by_level.get(0) == water else {255: water} | by_level


def relabelling(source: ClassTable, target: ClassTable) -> Mask:
    """A table from one's labels to the other's: by name, or else as water and land."""
    table = np.arange(256, dtype=np.uint8)
    if shares_classes(source, target):
        names = list(map(heading, target.names))
        table[: len(source)] = [names.index(heading(name)) for name in source.names]
    else:
        table[: len(source)] = [ANY_WATER if c.is_water else ANY_LAND for c in source.classes]
    return table


def shares_classes(source: ClassTable, target: ClassTable) -> bool:
    """Whether `source` says more than water or land, and `target` has all of its classes."""
    own, theirs = ({(heading(c.name), c.is_water) for c in t.classes} for t in (source, target))
    return own <= theirs and not is_binary(source)


def with_roles_of(source: ClassTable, target: ClassTable) -> ClassTable:
    """`target`, whose classes take the roles of their namesakes in `source`."""
    roles = {heading(each.name): each.role for each in source.classes}
    return ClassTable(
        tuple(replace(c, role=roles.get(heading(c.name), c.role)) for c in target.classes)
    )


def is_binary(classes: ClassTable) -> bool:
    """Whether it has one class of water, one of land and no others."""
    return len(classes) == 2 and len(classes.water_ids) == 1


def packed(rgb: tuple[int, ...]) -> int:
    return rgb[0] << 16 | rgb[1] << 8 | rgb[2]


def _read(path: Path) -> tuple[Colours, Colours | None]:
    """The colours, and a palette's indices. For a grey picture, both are the one array."""
    with open_picture(path, name=str(path)) as stored:
        picture = PIL.ImageOps.exif_transpose(stored)
        if picture.mode.startswith("I"):  # 16 or 32 bits
            levels = np.asarray(picture)
            levels = np.where(levels == 0xFFFF, 255, levels)
            if levels.min() < 0 or levels.max() > 255:
                raise InputError(f"{path} holds values beyond 0 to 255: save it with 8 bits")
            picture = PIL.Image.fromarray(levels.astype(np.uint8))
        if picture.mode == "P":
            indices, shown = (np.asarray(picture.convert(mode)) for mode in ("P", "RGBA"))
            if indices.min() < indices.max() and (shown == shown[0, 0]).all():  # it has no palette
                picture = PIL.Image.fromarray(indices)
        if picture.mode in ("1", "L"):
            greys = np.asarray(picture.convert("L")) * np.int32(_GREY)
            return greys, greys
        rgba = np.asarray(picture.convert("RGBA")).astype(np.int32)
        colours = (rgba[..., 0] << 16 | rgba[..., 1] << 8 | rgba[..., 2]) * (rgba[..., 3] > 0)
        if not colours.any() and 0 == rgba[..., 3].min() < rgba[..., 3].max():
            raise InputError(f"{path} has only black and transparency: paint water white on black")
        return colours, np.asarray(picture).astype(np.int32) if picture.mode == "P" else None


def _look_up(values: Colours, meanings: dict[int, int]) -> NDArray[np.int16]:
    """-1 where a value has no meaning."""
    keys = np.array([-1, *sorted(meanings)], np.int32)
    at = np.searchsorted(keys, values, "right") - 1
    ids = np.array([meanings.get(key, -1) for key in keys.tolist()], np.int16)
    return np.where(keys[at] == values, ids[at], np.int16(-1))


def _refuse(path: Path, colours: Colours, is_odd: NDArray[np.bool_], remedy: str) -> NoReturn:
    y, x = np.unravel_index(is_odd.argmax(), is_odd.shape)
    colour = int(colours[y, x])
    what = f"colour #{colour:06x}" if colour % _GREY else f"grey level {colour // _GREY}"
    raise InputError(f"{path} has the unknown {what} at x {x}, y {y}: {remedy}")


def class_files(folder: Path) -> list[Path]:
    return [p for p in sorted(folder.iterdir()) if p.stem.lower() == "classes" and p.is_file()]


def find_legend(folder: Path) -> Legend:
    """That of the folder's class file. Without one, masks show water alone."""
    files = class_files(folder)
    if len(files) > 1:
        raise InputError(f"{folder} has both {files[0].name} and {files[1].name}: keep one")
    return read_class_file(files[0]) if files else WaterLegend()


def read_class_file(path: Path) -> ClassLegend:
    """A table of `name`, and any of `id`, `color`, `role` and `water`; or our own JSON."""
    remedy = f"repaint it, or add it to {path.name}"
    if path.suffix.lower() == ".json":
        try:
            entries = json.loads(path.read_text(encoding="utf-8-sig"))
            table = ClassTable.from_list(entries["classes"] if type(entries) is dict else entries)
        except MALFORMED as error:
            raise InputError(f"{path} is not a class table ({error}): use classes.csv") from error
        return ClassLegend.of_ids(table, remedy)

    rows = read_table(path, ("name",))
    classes: list[MaskClass] = []
    by_level: dict[int, int] = {}
    by_colour: dict[int, int] = {}
    has_ids = any(cells.get("id") for _, cells in rows)
    for position, (line, cells) in enumerate(rows):
        try:
            name, level, rgb, role = _read_row(cells, None if has_ids else position)
            index = UNKNOWN if heading(name) in _UNKNOWN_NAMES else len(classes)
            if heading(name) in (heading(each.name) for each in classes):
                raise ValueError(f"{name!r} is there twice")
            if level in by_level or (rgb and packed(rgb) in by_colour):
                raise ValueError("an earlier class has the same id or colour")
            if len(classes) == MAX_CLASSES:
                raise ValueError(f"there can be {MAX_CLASSES} classes at most")
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}; correct that row") from error
        by_level[level] = index
        by_colour |= {packed(rgb): index} if rgb else {}
        if index != UNKNOWN:
            shown = rgb or _some_colour(index, is_water=role is Role.WATER)
            classes.append(MaskClass(name=name, color_rgb=shown, role=role))
    waters = [index for index, each in enumerate(classes) if each.is_water]
    if len(classes) < 2 or len(waters) == len(classes):
        raise InputError(f"{path} needs two classes or more, with land among them: add a row")
    table = ClassTable(tuple(classes))
    may_be_wet = [c for c in classes if not c.is_water and _WET_WORDS.search(c.name)]
    is_unclear = not waters or (may_be_wet and not is_binary(table))
    if is_unclear and not {"role", "water", "iswater"} & rows[0][1].keys():
        raise InputError(f"{path} does not say which classes are water: add a column `role`")
    stated = {cells["name"] for _, cells in rows if cells.get("role")}
    if lacking := [c.name for c in classes if c.role is Role.NONE and c.name not in stated]:
        logging.getLogger(__name__).warning(
            "%s gives no role to %s, which a map will show as unknown: fill in a column `role`",
            path,
            ", ".join(lacking),
        )
    if _WHITE in by_colour:
        by_level.setdefault(255, by_colour[_WHITE])
    return ClassLegend(
        classes=table,
        remedy=remedy,
        by_level=_with_white(by_level, table),
        by_colour=by_colour,
        has_ids=has_ids,
    )


def _read_row(
    cells: dict[str, str], position: int | None
) -> tuple[str, int, tuple[int, int, int] | None, Role]:
    name = cells["name"]
    if not heading(name):
        raise ValueError("the class has no name")
    level = cells["id"] if position is None else str(position)
    if not re.fullmatch(r"[0-9]{1,3}([.,]0*)?", level) or int(re.split("[.,]", level)[0]) > 255:
        raise ValueError(f"the id {level!r} is not a whole number from 0 to 255")
    channels = (cells.get(each) or cells.get(each[0], "") for each in ("red", "green", "blue"))
    text = cells.get("color") or cells.get("colour") or cells.get("rgb") or " ".join(channels)
    rgb = _read_colour(text.strip()) if text.strip() else None
    return name, int(re.split("[.,]", level)[0]), rgb, _read_role(cells)


def _read_role(cells: dict[str, str]) -> Role:
    """An empty cell says nothing, as an absent column does."""
    name, stated = cells["name"], cells.get("role")
    water = cells.get("water") or cells.get("iswater")
    if water and water.lower() not in _TRUTHS:
        raise ValueError(f"water is {water!r}, and not yes or no")
    if not (stated or water) and heading(name) in _WATER_NAMES:
        return Role.WATER
    return read_role(name, stated, is_water=_TRUTHS[water.lower()] if water else None)


def _read_colour(text: str) -> tuple[int, int, int]:
    if numbers := re.fullmatch(r"[(\[]?([0-9]+)[ ,;]+([0-9]+)[ ,;]+([0-9]+)[)\]]?", text):
        text = "rgb({},{},{})".format(*numbers.groups())
    try:
        rgb = PIL.ImageColor.getrgb(f"#{text}" if re.fullmatch("(?i)[0-9a-f]{6}", text) else text)
    except ValueError:
        rgb = (256, 0, 0)
    if max(rgb) > 255:
        raise ValueError(f"the colour {text!r} is not like #0072ff or 0 114 255")
    return rgb[0], rgb[1], rgb[2]


def _some_colour(index: int, *, is_water: bool) -> tuple[int, int, int]:
    hue = 200 + index * 13 % 50 if is_water else (300 + index * 137) % 240 + 280
    return _read_colour(f"hsl({hue % 360},70%,50%)")
