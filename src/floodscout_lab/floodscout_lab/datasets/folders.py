"""A user's own photos and masks, and folders of clips, UAVid and A2D2."""

import dataclasses
import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

import PIL.ImageColor

from floodscout_core.errors import MALFORMED, InputError
from floodscout_core.masks.classes import ClassTable, MaskClass
from floodscout_io.recordings.photos import in_natural_order, list_photos
from floodscout_lab.datasets.floodwater import find_floodwater, is_manual_set, open_floodwater
from floodscout_lab.datasets.labelled import (
    Dataset,
    Labelled,
    LabelledClip,
    LabelledPhoto,
    read_assignments,
)
from floodscout_lab.datasets.legends import ClassLegend, Legend, class_files, find_legend, packed
from floodscout_lab.datasets.records import RECORD

K = TypeVar("K")

TAUGHT = "taught"

_PICTURES = {"images", "image", "imgs", "img", "photos", "frames", "jpegimages"}
_MASKS = {"masks", "mask", "labels", "label", "annotations", "segmentationclass"}
VIDEO_SUFFIXES = {".mp4", ".mov", ".mkv", ".avi", ".webm", ".m4v", ".ts", ".mts", ".mpg"}
_SPLIT_FOLDER = re.compile(r"(?i)(?:uavid_)?(train|val|test)(?:ing|id|idation)?")
_MASK_TAIL = re.compile(r"(?i)[-_ .](mask|label|lab|gt|seg)$")
_HELD_BACK_SHARE = 0.2
_RATE_HZ, _UAVID_RATE_HZ, _A2D2_RATE_HZ = 25.0, 20.0, 30.0

UAVID = ClassTable(
    tuple(
        MaskClass(name=name, color_rgb=rgb)
        for name, rgb in {
            "clutter": (0, 0, 0),
            "building": (128, 0, 0),
            "road": (128, 64, 128),
            "static car": (192, 0, 192),
            "tree": (0, 128, 0),
            "low vegetation": (128, 128, 0),
            "human": (64, 64, 0),
            "moving car": (64, 0, 128),
        }.items()
    )
)


def open_folder(root: Path) -> Dataset:
    """Pairs every file now, and opens no picture."""
    if videos := find_floodwater(root):
        return open_floodwater(videos)
    legend: Legend
    parts, is_for_scoring = _split_folders(root), False
    is_uavid = any(p.name.lower().startswith("uavid_") or any(p.glob("seq*/Labels")) for p in parts)
    if (root / "class_list.json").is_file():
        legend = _a2d2_legend(root / "class_list.json")
        by_split = _assign(root, _a2d2_clips(root, legend))
    else:
        legend = find_legend(root)
        if is_uavid and not isinstance(legend, ClassLegend):
            legend = ClassLegend.of_ids(UAVID, "use UAVid's colours")
        by_split = _by_folders(root, legend, is_uavid=is_uavid)
        if by_split and (root / "splits.csv").exists():
            raise InputError(f"{root} has both splits.csv and folders for splits: keep one")
        if not by_split:
            items = _items(root, legend, is_uavid=False)
            is_for_scoring = is_manual_set(root, items)
            by_split = {"test": items} if is_for_scoring else _assign(root, items)
    return Dataset(
        name=root.resolve().name,
        classes=legend.classes,
        split=lambda part: by_split.get(part, []),
        is_for_scoring=is_for_scoring,
    )


def taught_datasets(root: Path) -> list[Dataset]:
    """Those that `teach` wrote into the data at `root`, if any."""
    return list(map(open_folder, _folders(root / TAUGHT))) if (root / TAUGHT).is_dir() else []


def _by_folders(root: Path, legend: Legend, *, is_uavid: bool) -> dict[str, list[Labelled]]:
    """From `train/images`, or from `images/train`. A test split may come without labels."""
    by_split: dict[str, list[Labelled]] = {}
    for folder, split in _split_folders(root).items():
        for path in class_files(folder):
            raise InputError(f"{path} would hold for one split alone: move it to {root}")
        if split != "test" or any(_child(p, _MASKS) for p in (folder, *_folders(folder))):
            by_split.setdefault(split, []).extend(_items(folder, legend, is_uavid=is_uavid))
    if (pictures := _child(root, _PICTURES)) and (masks := _child(root, _MASKS)):
        for folder, split in _split_folders(pictures).items():
            if (masks / folder.name).is_dir():
                by_split.setdefault(split, []).extend(_pairs(folder, masks / folder.name, legend))
            elif split != "test":
                raise InputError(f"{masks / folder.name} is missing: add the masks of {folder}")
    return by_split


def _split_folders(folder: Path) -> dict[Path, str]:
    named = ((path, _SPLIT_FOLDER.fullmatch(path.name)) for path in _folders(folder))
    return {
        path: found[1].lower() for path, found in named if found and not (path / RECORD).exists()
    }


def _items(folder: Path, legend: Legend, *, is_uavid: bool) -> list[Labelled]:
    pictures, masks = _child(folder, _PICTURES), _child(folder, _MASKS)
    items: list[Labelled] = []
    clips = [folder] if masks else _folders(folder)
    if pictures and masks:
        items = _pairs(pictures, masks, legend)
        clips = [path for path in _folders(folder) if _child(path, _MASKS)]
    for clip in clips:
        pictures, video, masks = _child(clip, _PICTURES), _video_in(clip), _child(clip, _MASKS)
        # Only UAVid is known to number its pictures by the frames of the video beside them.
        frames = (video or pictures) if is_uavid else (pictures or video)
        if frames and masks:
            rate_hz = _UAVID_RATE_HZ if is_uavid else _RATE_HZ
            items.append(_clip(clip.resolve().name, frames, masks, legend, rate_hz))
        elif frames or masks:
            lacking = "a folder masks" if frames else "a video or a folder images"
            raise InputError(f"{clip} lacks {lacking}: add that, or take it out")
    if not items:
        raise InputError(
            f"{folder} holds no labelled pictures: put them in its folders images and masks, "
            "or see docs/reference/datasets.md for the other layouts"
        )
    return items


def _pairs(pictures: Path, masks: Path, legend: Legend) -> list[Labelled]:
    """Such folders hold photos, or one folder for each clip."""
    names = {path.name for path in _folders(pictures) + _folders(masks)}
    folders = in_natural_order(pictures / name for name in names)
    clips = [_clip(path.name, path, masks / path.name, legend, _RATE_HZ) for path in folders]
    return [*_photos(pictures, masks, legend), *clips]


def _photos(pictures: Path, masks: Path, legend: Legend) -> list[LabelledPhoto]:
    images = _keyed(list_photos(pictures), lambda path: path.stem.lower())

    def photo_of(mask: Path) -> str:
        stem = mask.stem.lower()
        names = (stem, _MASK_TAIL.sub("", stem), Path(stem).stem)
        return next((name for name in names if name in images), stem)

    labels = _keyed(list_photos(masks), photo_of)
    for name in images.keys() ^ labels.keys():
        path, lacking, there = (
            (images[name], "mask", masks) if name in images else (labels[name], "photo", pictures)
        )
        raise InputError(f"{path} has no {lacking} of its name in {there}: add it, or take it out")
    return [
        LabelledPhoto(image_path=path, label_path=labels[name], legend=legend)
        for name, path in images.items()
    ]


def _clip(name: str, frames: Path, masks: Path, legend: Legend, rate_hz: float) -> LabelledClip:
    labels = _keyed(list_photos(masks), _number) if masks.is_dir() else {}
    if not labels:
        raise InputError(f"{masks} has no mask for {frames}: add some, or take the clip out")
    if frames.is_file():
        return LabelledClip(name=name, frames=frames, labels=labels, legend=legend, rate_hz=rate_hz)
    pictures = _keyed(list_photos(frames), _number) if frames.is_dir() else {}
    for number in sorted(labels.keys() - pictures.keys()):
        raise InputError(f"{labels[number]} has no frame in {frames}: add it, or take the mask out")
    return LabelledClip(name=name, frames=pictures, labels=labels, legend=legend, rate_hz=rate_hz)


def _assign(root: Path, items: list[Labelled]) -> dict[str, list[Labelled]]:
    """By splits.csv. Without it, the last fifth is val: neighbours in name are often alike."""
    table = root / "splits.csv"
    if table.is_file():
        splits, by_split = read_assignments(table), dict[str, list[Labelled]]()
        for item in items:
            names = [item.name, *([item.image_path.name] if hasattr(item, "image_path") else [])]
            if not (found := [splits.pop(name) for name in names if name in splits]):
                raise InputError(f"{table} does not list {item.name!r}: add a row for it")
            split, place = found[0]
            by_split.setdefault(split, []).append(dataclasses.replace(item, place=place))
        for name in splits:
            raise InputError(f"{table} lists {name!r}, which {root} lacks: take that row out")
        return by_split
    if len(items) == 1 and isinstance(clip := items[0], LabelledClip):
        parts = _last_fifth_apart(sorted(clip.labels)).items()
        return {split: [clip.keeping(numbers)] for split, numbers in parts if numbers}
    return _last_fifth_apart(items)


def _last_fifth_apart(items: list[K]) -> dict[str, list[K]]:
    kept = max(1, int(len(items) * (1 - _HELD_BACK_SHARE)))
    return {"train": items[:kept], "val": items[kept:]}


def _a2d2_legend(path: Path) -> ClassLegend:
    """Its "Car 1" to "Car 4" tell neighbours apart, and are one class."""
    classes: dict[str, MaskClass] = {}
    by_colour = {}
    try:
        for colour, name in json.loads(path.read_text(encoding="utf-8-sig")).items():
            name, (red, green, blue, *_) = re.sub(r" \d$", "", name), PIL.ImageColor.getrgb(colour)
            classes.setdefault(name, MaskClass(name=name, color_rgb=(red, green, blue)))
            by_colour[packed((red, green, blue))] = list(classes).index(name)
        table = ClassTable(tuple(classes.values()))
    except (*MALFORMED, AttributeError) as error:
        raise InputError(
            f"{path} is not A2D2's list of colours ({error}): copy it again"
        ) from error
    return ClassLegend(classes=table, remedy="copy it again", by_level={}, by_colour=by_colour)


def _a2d2_clips(root: Path, legend: Legend) -> list[Labelled]:
    """The front camera of each drive."""
    camera = "cam_front_center"
    drives = [drive for drive in _folders(root) if (drive / "camera" / camera).is_dir()]
    if not drives:
        raise InputError(f"{root} has no DRIVE/camera/{camera}: give A2D2's camera_lidar_semantic")
    return [
        _clip(d.name, d / "camera" / camera, d / "label" / camera, legend, _A2D2_RATE_HZ)
        for d in drives
    ]


def _number(path: Path) -> int:
    if not (numbers := re.findall("[0-9]+", path.stem)):
        raise InputError(f"{path} has no frame number in its name: name it like 000120.png")
    return int(numbers[-1])


def _keyed(paths: Iterable[Path], key: Callable[[Path], K]) -> dict[K, Path]:
    found: dict[K, Path] = {}
    for path in paths:
        if (other := found.setdefault(key(path), path)) != path:
            raise InputError(f"{path} and {other.name} stand for the same picture: keep one")
    return found


def _folders(folder: Path) -> list[Path]:
    paths = (path for path in folder.iterdir() if path.is_dir() and path.name[0] != ".")
    return in_natural_order(path for path in paths if path.name not in (TAUGHT, "__MACOSX"))


def _child(folder: Path, names: set[str]) -> Path | None:
    return _the_one([path for path in _folders(folder) if path.name.lower() in names])


def _video_in(folder: Path) -> Path | None:
    paths = sorted(folder.iterdir())
    return _the_one([p for p in paths if p.suffix.lower() in VIDEO_SUFFIXES and p.name[0] != "."])


def _the_one(paths: list[Path]) -> Path | None:
    if len(paths) > 1:
        raise InputError(f"either {paths[0]} or {paths[1].name} could be meant: keep one there")
    return paths[0] if paths else None
