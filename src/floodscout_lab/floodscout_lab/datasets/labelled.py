"""Photos and clips with their masks."""

import csv
import io
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from floodscout_core.errors import InputError
from floodscout_core.images.frame import Image, Mask, size_of
from floodscout_core.masks.classes import ClassTable
from floodscout_core.storage.files import write_whole
from floodscout_core.storage.table_file import plain_name, read_table
from floodscout_io.recordings.photos import read_photo
from floodscout_io.recordings.video import Video
from floodscout_lab.datasets.legends import ANY_LAND, Legend

SPLITS = ("train", "val", "test")
_CHECKED_FRAMES = 50


class Assignment(NamedTuple):
    split: str
    place: str | None


class LabelledFrame(NamedTuple):
    name: str
    image: Image
    time_s: float | None
    label: Mask | None


@dataclass(frozen=True, kw_only=True)
class LabelledPhoto:
    image_path: Path
    label_path: Path | None
    """None for a photo that is dry all over."""
    legend: Legend
    corner: tuple[tuple[int, int], tuple[int, int]] | None = None
    """A size of photo, and the size of its top left part that alone may have been labelled."""
    place: str | None = None

    @property
    def name(self) -> str:
        return self.image_path.stem

    def __len__(self) -> int:
        return 1

    def read(self) -> tuple[Image, Mask]:
        """The RGB photo and its label, of one size. Raises InputError for a bad file."""
        image = read_photo(self.image_path)
        if self.label_path is None:
            return image, np.full(image.shape[:2], ANY_LAND, np.uint8)
        label = self.legend.read(self.label_path)
        if (size_of(image), size_of(label)) == self.corner:
            image = image[: len(label), : label.shape[1]]
        return image, _fitting(label, self.label_path, image, str(self.image_path))

    def play(self, *, between: bool = False) -> Iterator[LabelledFrame]:
        image, label = self.read()
        yield LabelledFrame(self.name, image, None, label)


@dataclass(frozen=True, kw_only=True)
class LabelledClip:
    name: str
    frames: Path | dict[int, Path]
    """A video, or pictures by their frame's number."""
    labels: Mapping[int, Path]
    legend: Legend
    rate_hz: float
    """Of the pictures' numbers. A video has its own."""
    place: str | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def keeping(self, numbers: Iterable[int]) -> "LabelledClip":
        """The same clip, with the labels of those frames alone."""
        return replace(self, labels={number: self.labels[number] for number in numbers})

    def play(self, *, between: bool = False) -> Iterator[LabelledFrame]:
        """The labelled frames in order, and with `between` also those that lead up to them."""
        unseen = set(self.labels)
        for number, image, time_s in self._frames(range(max(unseen) + 1) if between else {*unseen}):
            name, label = f"{self.name} {number}", None
            if path := self.labels.get(number):
                label = _fitting(self.legend.read(path), path, image, f"frame {name}")
                unseen.remove(number)
            yield LabelledFrame(name, image, time_s, label)
        if unseen:
            raise InputError(
                f"{self.labels[min(unseen)]} lies beyond the end of {self.frames}, or in a damaged "
                "part: take it out, or copy the video again"
            )

    def _frames(self, numbers: Collection[int]) -> Iterator[tuple[int, Image, float | None]]:
        if isinstance(self.frames, Path):
            for number, frame in Video(self.frames).pick(numbers):
                yield number, frame.image, frame.time_s
        else:
            for number in sorted(number for number in self.frames if number in numbers):
                yield number, read_photo(self.frames[number]), number / self.rate_hz


Labelled = LabelledPhoto | LabelledClip


def thinned(items: Sequence[Labelled], most: int) -> list[Labelled]:
    """At most that many labelled pictures, evenly spread. It opens no file.

    A clip keeps some of its labels, and then reads those frames and masks alone.
    """
    step, passed = max(1, math.ceil(sum(map(len, items)) / most)), 0
    kept: list[Labelled] = []
    for item in items:
        first, passed = -passed % step, passed + len(item)
        if first >= len(item):
            continue
        if isinstance(item, LabelledClip) and step > 1:
            kept.append(item.keeping(sorted(item.labels)[first::step]))
        else:
            kept.append(item)
    return kept


@dataclass(frozen=True, kw_only=True)
class Dataset:
    name: str
    classes: ClassTable
    split: Callable[[str], Sequence[Labelled]]
    """Lists one of `SPLITS`. It opens no picture."""
    is_nadir: bool = False
    place: str | None = None
    """Set where all of its pictures show one place, which is then in one split."""
    is_for_scoring: bool = False
    """It is all `test`, and is scored whole whichever split is asked for."""

    def items(self, split: str) -> Sequence[Labelled]:
        """`split` may also be `all`."""
        if self.is_for_scoring and split == "train":
            raise InputError(
                f"{self.name} is published for scoring alone: train on other data, or divide it "
                "with a splits.csv"
            )
        parts = ("test",) if self.is_for_scoring else SPLITS if split == "all" else (split,)
        items = [item for part in parts for item in self.split(part)]
        if not items:
            raise InputError(
                f"{self.name} has nothing in the split {split}: "
                "list some there in splits.csv, or score with --split all"
            )
        return items

    def check(self, split: str) -> None:
        """Read it, so that a bad file does not show only after the training.

        Of a clip with many masks, it reads a sample and the last.
        """
        for item in self.items(split):
            if isinstance(item, LabelledClip):
                numbers = sorted(item.labels, reverse=True)
                item = item.keeping(numbers[:: math.ceil(len(numbers) / _CHECKED_FRAMES)])
            for _ in item.play():
                pass


def _fitting(label: Mask, path: Path, image: Image, name: str) -> Mask:
    if label.shape != image.shape[:2]:
        sizes = "{}x{}, not {}x{}".format(*size_of(label), *size_of(image))
        raise InputError(f"{path} is not the size of {name} ({sizes}): redo it")
    return label


def read_splits(path: Path) -> dict[str, str]:
    """Each id's split, from a table with the columns `id` and `split`."""
    return {name: entry.split for name, entry in read_assignments(path).items()}


def read_assignments(path: Path) -> dict[str, Assignment]:
    """Each id's split, and its place if the table has such a column. No place is in two splits."""
    assigned: dict[str, Assignment] = {}
    places: dict[str, Assignment] = {}
    for line, cells in read_table(path, ("id", "split"), optional=("place",)):
        name, part = cells["id"], cells["split"].lower()
        if not name or part not in SPLITS:
            raise InputError(
                f"{path}, line {line} has the id {name!r} and the split {part!r}: "
                f"give an id and one of {', '.join(SPLITS)}"
            )
        entry = Assignment(part, " ".join(cells.get("place", "").split()) or None)
        if entry.place:
            entry = places.setdefault(plain_name(entry.place), entry)
        if entry.split != part:
            raise InputError(
                f"{path}, line {line}: the place {entry.place!r} is in both {entry.split} and "
                f"{part}, so its scores would flatter the model; keep it in one split"
            )
        if (first := assigned.setdefault(name, entry)) != entry:
            what = "places" if first.split == part else "splits"
            raise InputError(f"{path}, line {line}: {name!r} is in two {what}; keep it in one")
    return assigned


def write_splits(path: Path, splits: dict[str, str]) -> None:
    table = io.StringIO()
    csv.writer(table, lineterminator="\n").writerows([("id", "split"), *splits.items()])
    write_whole(path, table.getvalue().encode(errors="replace"))
