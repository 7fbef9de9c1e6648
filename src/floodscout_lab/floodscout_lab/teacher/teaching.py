"""`teach`: fit the teacher on all the training data, and store what it makes of each picture."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from floodscout_core.errors import InputError
from floodscout_core.images.frame import Image, Mask, size_of
from floodscout_core.masks.classes import UNKNOWN, WATER_OR_LAND
from floodscout_core.storage.files import write_png, write_whole
from floodscout_core.storage.table_file import plain_name
from floodscout_io.recordings.photos import list_photos, read_photo
from floodscout_lab.datasets.labelled import LabelledPhoto, write_splits
from floodscout_lab.datasets.legends import ANY_LAND, ANY_WATER, relabelling
from floodscout_lab.datasets.points import Point, read_points
from floodscout_lab.datasets.records import LabelRecord
from floodscout_lab.teacher.outputs import WORKING_PIXELS, TeacherOutputs, digest, teachers_view
from floodscout_lab.teacher.teacher import LAND_CHANCE, WATER_CHANCE, Example, Teacher, at_cells
from floodscout_lab.training.mix import MixPart, labelled_parts, taught_share
from floodscout_lab.training.recipe import Recipe
from floodscout_lab.training.spool import Spool
from ttr_segmentation.networks.dinov2 import PUBLISHED, DinoNetwork
from ttr_segmentation.networks.network import Model
from ttr_segmentation.weights import save_model

TEACHER_FILE = "teacher.safetensors"
_CLASSES = "name,id,water\nland,0,no\nwater,255,yes\nunknown,128,no\n"
_HINT_CELLS = 1
"""A point labels the cells that are at most this far from its own."""


def teach(
    folders: dict[str, list[Path]], points_file: Path | None, *, data: Path, out: Path, name: str
) -> None:
    """Write a dataset into `out` for each list of unlabelled photos, and the teacher's outputs.

    Masks that are already there are kept. `name` is a DINOv2 on huggingface.co, or its folder.
    """
    parts = labelled_parts(data)
    classes = max((part.dataset.classes for part in parts), key=len)
    points = read_points(points_file, has_frames=False, classes=classes) if points_file else []
    masks: dict[Path, Path] = {}
    for folder, photos in folders.items():
        if len({photo.stem.lower() for photo in photos}) < len(photos):
            raise InputError(f"two photos of {folder} have one name: rename one")
        masks |= {photo: out / folder / "masks" / f"{photo.stem}.png" for photo in photos}
    hints = _hints(points, folders, parts)
    records = [_record(out / folder, photos, points, name) for folder, photos in folders.items()]
    outputs, most = TeacherOutputs(out), Recipe().max_photos
    is_done = outputs.exist and all(mask.exists() for mask in masks.values())
    if is_done and all(outputs.read(image) for part in parts for image, _ in part.pictures(most)):
        return

    teacher = Teacher(name, classes, out / ".features" / re.sub(r"\W", "_", name))
    spool = Spool(out)

    def example(image: Image, label: Mask | None = None) -> Example:
        view = teachers_view(image)
        blank = at_cells(np.full((1, 1), UNKNOWN, np.uint8), view)
        return Example(
            view=spool.keep(view),
            label=blank if label is None else at_cells(label, view),
            hints=hints.get(digest(view), blank),
            features=teacher.encode(view),
        )

    def examples(part: MixPart) -> list[Example]:
        table = part.label_table(classes)
        return [example(image, table[label]) for image, label in part.pictures(most)]

    groups, sides = list(map(examples, parts)), relabelling(classes, WATER_OR_LAND)
    if not any(ANY_WATER in sides[each.label] for group in groups for each in group):
        raise InputError(
            f"no training mask in {data} shows water, so the teacher would call every photo dry: "
            "add some that do"
        )
    # A new teacher's outputs replace all the old ones, those of folders taught before too.
    earlier = (folder for folder in out.glob("*/images") if folder.parent.name not in folders)
    others = [example(read_photo(photo)) for folder in earlier for photo in list_photos(folder)]
    unlabelled = {photo: example(read_photo(photo)) for photo in tqdm(masks, "unlabelled")}
    hinted = [each for each in unlabelled.values() if (each.hints != UNKNOWN).any()]
    shares = [part.share for part in parts] + [taught_share(data) / 2 if hinted else 0.0]
    steps = teacher.learn([*groups, hinted], shares)

    outputs.begin()
    for each in tqdm([each for group in (*groups, others) for each in group], "outputs"):
        outputs.write(each.view(), teacher.output(each, teacher.chances(each)))
    for record, (folder, photos) in zip(records, folders.items(), strict=True):
        _begin_dataset(out / folder, record, photos)
    for photo, each in tqdm(unlabelled.items(), "masks"):
        chances = teacher.chances(each)
        outputs.write(each.view(), teacher.output(each, chances))
        if not masks[photo].exists():
            _write_pair(photo, masks[photo], chances[..., classes.water_ids].sum(-1))
    if name in PUBLISHED:
        network = DinoNetwork(name, len(classes))
        network.decoder = teacher.decoder
        facts: dict[str, object] = {"steps_done": steps, "points": len(points)}
        model = Model(
            network=network,
            encoder=name,
            classes=classes,
            working_pixels=WORKING_PIXELS,
            training=facts,
        )
        save_model(model, out / TEACHER_FILE)
    outputs.finish(classes)


def _hints(
    points: Sequence[Point], folders: dict[str, list[Path]], parts: Sequence[MixPart]
) -> dict[str, Mask]:
    """Each hinted picture's points as a label, by its digest. Unlabelled photos come first."""
    unlabelled = _by_name((name, photo) for name, photos in folders.items() for photo in photos)
    items = {
        item.image_path: (part.dataset.name, item)
        for part in parts
        for item in part.dataset.items("train")
        if isinstance(item, LabelledPhoto)
    }
    labelled = _by_name((name, path) for path, (name, _) in items.items())
    by_photo: dict[Path, list[Point]] = {}
    for point in points:
        key = plain_name(point.dataset), plain_name(point.file)
        if len(found := unlabelled.get(key) or labelled.get(key, [])) != 1:
            raise InputError(
                f"{point.origin}: {len(found)} training photos are {point.file!r}; "
                "name one, with a column `dataset` if need be"
            )
        by_photo.setdefault(found[0], []).append(point)
    hints = {}
    for photo, own in by_photo.items():
        image = items[photo][1].read()[0] if photo in items else read_photo(photo)
        view = teachers_view(image)
        label = hints[digest(view)] = at_cells(np.full((1, 1), UNKNOWN, np.uint8), view)
        for point in own:
            point.check(size_of(image), photo)
            x, y = (np.array([point.x, point.y]) * size_of(label) // size_of(image)).astype(int)
            side = ANY_WATER if point.is_water else ANY_LAND
            around = (slice(max(0, at - _HINT_CELLS), at + _HINT_CELLS + 1) for at in (y, x))
            label[tuple(around)] = side if point.class_id is None else point.class_id
    return hints


def _by_name(photos: Iterable[tuple[str, Path]]) -> dict[tuple[str, str], list[Path]]:
    """Under each dataset and file by which a point may name them. Either may be empty."""
    found: dict[tuple[str, str], list[Path]] = {}
    for dataset, path in photos:
        for file in {"", plain_name(path.name), plain_name(path.stem)}:
            for name in ("", plain_name(dataset)):
                found.setdefault((name, file), []).append(path)
    return found


def _record(folder: Path, photos: list[Path], points: Sequence[Point], name: str) -> LabelRecord:
    marks = ([p.file, p.x, p.y, p.is_water if p.class_id is None else p.class_id] for p in points)
    return LabelRecord(
        folder,
        labels=f"model-labelled, by {Path(name).name}",
        points=sorted(marks),
        photos={photo.name: photo.stat().st_size for photo in photos},
    )


def _begin_dataset(folder: Path, record: LabelRecord, photos: list[Path]) -> None:
    record.write()
    for part in ("images", "masks"):
        (folder / part).mkdir(exist_ok=True)
    write_whole(folder / "classes.csv", _CLASSES.encode())
    write_splits(folder / "splits.csv", {photo.stem: "train" for photo in photos})


def _write_pair(photo: Path, mask: Path, water_chances: NDArray[np.float32]) -> None:
    """The mask is white for water, black for land, and grey where the teacher is not sure."""
    chance = cv2.resize(water_chances, size_of(read_photo(photo)))
    levels = np.select([chance > WATER_CHANCE, chance < LAND_CHANCE], [255, 0], 128)
    write_whole(mask.parent.with_name("images") / photo.name, photo.read_bytes())
    write_png(mask, levels.astype(np.uint8))
