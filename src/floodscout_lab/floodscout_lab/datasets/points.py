"""Tables of points that someone marked as water or land, in videos or photos."""

import re
from dataclasses import dataclass
from pathlib import Path

from floodscout_core.errors import InputError
from floodscout_core.masks.classes import ClassTable
from floodscout_core.storage.table_file import heading, plain_name, read_table

MAX_BYTES = 4 * 2**20
_SIDES = dict.fromkeys(("water", "positive", "pos", "+", "1", "true", "yes"), True)
_SIDES |= dict.fromkeys(("land", "dry", "negative", "neg", "-", "0", "false", "no"), False)


@dataclass(frozen=True, kw_only=True)
class Point:
    origin: str
    """The table and line, for messages."""
    file: str
    """Empty where the table is for one file."""
    frame: int
    x: float
    y: float
    is_water: bool
    body: str
    """Of water, where a frame shows several."""
    dataset: str = ""
    """Where several have a photo of that name."""
    class_id: int | None = None
    """Where the label names a class, and not only a side of the waterline."""

    def is_in(self, path: Path) -> bool:
        return plain_name(self.file) in ("", plain_name(path.name), plain_name(path.stem))

    def check(self, size: tuple[int, int], path: Path) -> None:
        """Raises InputError if it lies outside a picture of that width and height."""
        if not (0 <= self.x < size[0] and 0 <= self.y < size[1]):
            raise InputError(
                f"{self.origin}: x {self.x:g}, y {self.y:g} is outside {path}, which is "
                f"{size[0]}x{size[1]}; give pixels from its top left corner"
            )


def read_points(path: Path, *, has_frames: bool, classes: ClassTable | None = None) -> list[Point]:
    """A label is water or land, or else the name of one of `classes`."""
    named = {heading(each.name): at for at, each in enumerate(classes.classes if classes else ())}
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 20} MB: give a table of points")
    points = []
    columns = ("frame", "x", "y", "label")[not has_frames :]
    for line, cells in read_table(path, columns, optional=("file", "video", "photo")):
        origin = f"{path}, line {line}"
        frame, x, y = (_number(cells.get(name, "0"), name, origin) for name in ("frame", "x", "y"))
        if frame < 0 or frame % 1:
            raise InputError(f"{origin}: the frame is {frame:g}; count whole frames from 0")
        is_water, class_id = _SIDES.get(cells["label"].lower()), None
        if is_water is None:
            if not classes or (class_id := named.get(heading(cells["label"]))) is None:
                others = f", or one of: {', '.join(classes.names)}" if classes else ""
                raise InputError(
                    f"{origin}: the label is {cells['label']!r}; give water or land{others}"
                )
            is_water = class_id in classes.water_ids
        file = cells.get("file") or cells.get("video") or cells.get("photo", "")
        body = (cells.get("body") or cells.get("object", "")).lower()
        file = re.split(r"[/\\]", file)[-1]
        points.append(
            Point(
                origin=origin,
                file=file,
                frame=int(frame),
                x=x,
                y=y,
                is_water=is_water,
                body=body,
                dataset=cells.get("dataset", ""),
                class_id=class_id,
            )
        )
    if not points:
        raise InputError(f"{path} has no points: add rows such as {'0,' * has_frames}320,200,water")
    if fractions := [p for p in points if 0 < p.x < 1 and 0 < p.y < 1]:
        raise InputError(f"{fractions[0].origin}: x and y look like fractions; give pixels")
    return points


def _number(text: str, name: str, origin: str) -> float:
    # 1,200 could be either a thousand and more, or a little over one.
    is_ambiguous = re.fullmatch(r"[1-9][.,](?!000)[0-9]{3}|[1-9],000", text)
    if is_ambiguous or not re.fullmatch(r"[-+]?[0-9]{1,9}([.,][0-9]*)?([eE][-+]?0?[0-9])?", text):
        raise InputError(f"{origin}: {name} is {text!r}; give a plain number, such as 1200")
    return float(text.replace(",", "."))
