"""Labelled photos in the layouts that docs/training.md describes."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from floodscout_core.classes import FLOODNET, RESCUENET, UNKNOWN, ClassTable
from floodscout_core.errors import InputError
from floodscout_core.frame import Image, Mask, size_of
from floodscout_core.table_file import read_table
from floodscout_io.photos import list_photos, read_photo

# Partial labels, beside the class ids: they say only which side of the waterline a pixel is on.
ANY_WATER = 253
ANY_LAND = 254

NADIR, OBLIQUE, DRY, RESCUE = "floodnet", "flood_oblique", "dry_nadir", "rescuenet"
SPLITS = ("train", "val", "test")

_LARGE_PHOTO, _ITS_LABEL = (4592, 3072), (4000, 3000)


def classes_of(dataset: str) -> ClassTable:
    return RESCUENET if dataset == RESCUE else FLOODNET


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
        if (self.dataset, size_of(image), size_of(label)) == (NADIR, _LARGE_PHOTO, _ITS_LABEL):
            image = image[: len(label), : label.shape[1]]  # FloodNet labelled only that corner
        if label.shape != image.shape[:2]:
            raise InputError(f"{self.label_path} is not the size of {self.image_path}: redo it")
        if self.dataset == OBLIQUE:
            return image, np.where(label > 127, ANY_WATER, ANY_LAND).astype(np.uint8)
        if ((label >= len(classes_of(self.dataset))) & (label != UNKNOWN)).any():
            owner = "RescueNet" if self.dataset == RESCUE else "FloodNet"
            raise InputError(
                f"{self.label_path} holds values that are not {owner}'s class ids: "
                "save the ids that docs/training.md lists, as grey levels"
            )
        return image, label


def labelled_photos(root: Path, dataset: str, split: str) -> list[LabelledPhoto]:
    """One split of a dataset. The dry negatives serve for training alone."""
    folder = root / dataset
    if not folder.is_dir():
        raise InputError(f"{folder} is missing: lay the data out as docs/training.md describes")
    if dataset == DRY:
        paths = list_photos(folder) if split == "train" else []
        return [LabelledPhoto(dataset=DRY, image_path=path, label_path=None) for path in paths]
    if dataset == RESCUE or (
        any(folder.glob("*/*-org-img")) and not (folder / "splits.csv").exists()
    ):
        pattern, label = f"{split}/{split}-org-img", f"{split}-label-img/{{}}_lab.png"
        paths = list(_photos_in(folder, pattern).values())
    elif dataset == NADIR:
        pattern, label = "Train/Labeled/*/image", "mask/{}_lab.png"
        paths = _listed_photos(folder, pattern, split)
    else:
        pattern, label = "Image", "Mask/{}.png"
        paths = _listed_photos(folder, pattern, split)
    if not paths:
        raise InputError(f"{folder / pattern} has no photo for the split {split}: add some")
    photos = []
    for path in paths:
        label_path = path.parent.parent / label.format(path.stem)
        if not label_path.is_file():
            raise InputError(f"{label_path} is missing: add it, or take {path.stem} out")
        photos.append(LabelledPhoto(dataset=dataset, image_path=path, label_path=label_path))
    return photos


def unlabelled_photos(root: Path) -> list[Path]:
    """FloodNet's photos that have no mask, and so are in no split."""
    folder = root / NADIR
    labelled = _photos_in(folder, "Train/Labeled/*/image") | _photos_in(folder, "*/*-org-img")
    photos = _photos_in(folder, "Train/Unlabeled/image") | _photos_in(folder, "Images/Train_Image")
    return [path for name, path in photos.items() if name not in labelled]


def _photos_in(folder: Path, pattern: str) -> dict[str, Path]:
    return {path.stem: path for part in sorted(folder.glob(pattern)) for path in list_photos(part)}


def _listed_photos(folder: Path, pattern: str, split: str) -> list[Path]:
    images, table = _photos_in(folder, pattern), folder / "splits.csv"
    if not table.is_file():
        raise InputError(f"{table} is missing: add a table of each photo's id and split")
    names = read_split(table, split)
    for name in names:
        if name not in images:
            raise InputError(f"{table} lists {name!r}, which is not in {pattern}")
    return [images[name] for name in names]


def read_split(path: Path, split: str) -> list[str]:
    """The ids of one split, from a table with the columns `id` and `split`."""
    assigned: dict[str, str] = {}
    for line, cells in read_table(path, ("id", "split")):
        name, part = cells["id"], cells["split"].lower()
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
