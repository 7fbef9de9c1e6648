"""Photos sorted by the place that they show. A place belongs to one split."""

from dataclasses import dataclass
from pathlib import Path

from floodscout_core.errors import InputError
from floodscout_core.masks.classes import WATER_OR_LAND
from floodscout_core.storage.table_file import plain_name, read_table
from floodscout_io.recordings.photos import list_photos
from floodscout_lab.datasets.labelled import SPLITS, Dataset, LabelledPhoto
from floodscout_lab.datasets.legends import WaterLegend

PLACES = "places"


@dataclass(frozen=True, kw_only=True)
class Place:
    name: str
    split: str
    dry: list[Path]
    """Photos with no open water, which so need no mask."""
    wet: list[Path]
    """Photos with some water and no mask. They are never scored."""

    def dataset(self) -> Dataset:
        """Its dry photos, labelled as land all over."""
        photos = [
            LabelledPhoto(image_path=p, label_path=None, legend=WaterLegend()) for p in self.dry
        ]
        return Dataset(
            name=self.name,
            classes=WATER_OR_LAND,
            split=lambda part: photos if part == self.split else [],
            place=self.name,
        )


def read_places(root: Path) -> list[Place]:
    """Those of `root/places`, if there is such a folder. It opens no picture."""
    folder, table = root / PLACES, root / PLACES / "places.csv"
    if not folder.is_dir():
        return []
    if not table.is_file():
        raise InputError(f"{table} is missing: add a table of each place and its split")
    folders = _subfolders(folder)
    splits: dict[str, str] = {}
    for line, cells in read_table(table, ("place", "split")):
        name, split = cells["place"], cells["split"].lower()
        if split not in SPLITS:
            raise InputError(
                f"{table}, line {line} has the split {split!r}: give one of {', '.join(SPLITS)}"
            )
        if plain_name(name) not in folders:
            raise InputError(f"{table}, line {line}: {folder} has no place {name!r}; take it out")
        if (first := splits.setdefault(plain_name(name), split)) != split:
            raise InputError(
                f"{table}, line {line}: the place {name!r} is in both {first} and {split}, "
                "so its scores would flatter the model; keep it in one split"
            )
    for name in sorted(folders.keys() - splits.keys()):
        raise InputError(f"{table} does not list {folders[name].name!r}: add a row for it")
    return [_place(folders[name], split) for name, split in splits.items()]


def _place(folder: Path, split: str) -> Place:
    parts = _subfolders(folder)
    dry, wet = (list_photos(parts[kind]) if kind in parts else [] for kind in ("dry", "wet"))
    if list_photos(folder) or not (dry or wet):
        raise InputError(f"the photos of {folder} are not all sorted: put each in dry or wet")
    return Place(name=folder.name, split=split, dry=dry, wet=wet)


def _subfolders(folder: Path) -> dict[str, Path]:
    """By their plain names."""
    found: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        is_wanted = path.is_dir() and path.name[0] != "."
        if is_wanted and (other := found.setdefault(plain_name(path.name), path)) != path:
            raise InputError(f"{path} and {other.name} differ only in case: merge them")
    return found
