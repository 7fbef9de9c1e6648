"""Labelled photos in the layouts that docs/training.md describes."""

import csv
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from floodscout_core.classes import FLOODNET, UNKNOWN
from floodscout_core.errors import InputError
from floodscout_core.frame import Image, Mask
from floodscout_io.photos import list_photos, read_photo

# Partial labels, beside the class ids: they say only which side of the waterline a pixel is on.
ANY_WATER = 253
ANY_LAND = 254

NADIR, OBLIQUE, DRY = "floodnet", "flood_oblique", "dry_nadir"
SPLITS = ("train", "val", "test")


@dataclass(frozen=True, kw_only=True)
class LabelledPhoto:
    dataset: str
    image_path: Path
    label_path: Path | None
    """None for a photo that is dry all over."""

    def read(self) -> tuple[Image, Mask]:
        image = read_photo(self.image_path)
        if self.label_path is None:
            return image, np.full(image.shape[:2], ANY_LAND, np.uint8)
        label = cv2.cvtColor(read_photo(self.label_path), cv2.COLOR_RGB2GRAY)
        if label.shape != image.shape[:2]:
            raise InputError(f"{self.label_path} is not the size of {self.image_path}: redo it")
        if self.dataset == OBLIQUE:
            return image, np.where(label > 127, ANY_WATER, ANY_LAND).astype(np.uint8)
        if ((label >= len(FLOODNET)) & (label != UNKNOWN)).any():
            raise InputError(f"{self.label_path} holds values that are not FloodNet's class ids")
        return image, label


def labelled_photos(root: Path, dataset: str, split: str) -> list[LabelledPhoto]:
    """One split of a dataset. The dry negatives serve for training alone."""
    folder = root / dataset
    if not folder.is_dir():
        raise InputError(f"{folder} is missing: lay the data out as docs/training.md describes")
    if dataset == DRY:
        paths = list_photos(folder) if split == "train" else []
        return [LabelledPhoto(dataset=DRY, image_path=path, label_path=None) for path in paths]
    pattern = "Train/Labeled/*/image" if dataset == NADIR else "Image"
    images = {path.stem: path for part in folder.glob(pattern) for path in list_photos(part)}
    photos = []
    for name in read_split(folder / "splits.csv", split):
        if name not in images:
            raise InputError(f"{folder / 'splits.csv'} lists {name!r}, which is not in {pattern}")
        label = f"mask/{name}_lab.png" if dataset == NADIR else f"Mask/{name}.png"
        label_path = images[name].parent.parent / label
        if not label_path.is_file():
            raise InputError(f"{label_path} is missing: add it, or take {name} out of splits.csv")
        photos.append(
            LabelledPhoto(dataset=dataset, image_path=images[name], label_path=label_path)
        )
    return photos


def read_split(path: Path, split: str) -> list[str]:
    """The ids of one split, from a table with the columns `id` and `split`."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    for delimiter in ",;\t|":
        try:
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            rows = [[cell.strip() for cell in row] for row in reader]
        except csv.Error as error:
            raise InputError(f"{path} is not a table ({error}): save it as CSV") from error
        for start, row in enumerate(rows):
            header = [cell.lower() for cell in row]
            if "id" in header and "split" in header:
                return _select(path, split, header, rows, start + 1)
    raise InputError(f"{path} has no header with the columns id and split: save it as UTF-8 CSV")


def _select(
    path: Path, split: str, header: list[str], rows: list[list[str]], start: int
) -> list[str]:
    assigned: dict[str, str] = {}
    for line, row in enumerate(rows[start:], start + 1):
        if not any(row):
            continue
        cells = dict(zip(header, row, strict=False))
        name, part = cells.get("id", ""), cells.get("split", "").lower()
        if not name or part not in SPLITS:
            raise InputError(
                f"{path}, line {line} has the id {name!r} and the split {part!r}: "
                f"give an id and one of {', '.join(SPLITS)}"
            )
        if assigned.setdefault(name, part) != part:
            raise InputError(f"{path}, line {line}: {name!r} is in two splits; keep it in one")
    names = [name for name, part in assigned.items() if part == split]
    if not names:
        raise InputError(f"{path} has no photo in the split {split}: add some")
    return names
