"""From videos and points to a dataset of clips, as docs/reference/training.md describes."""

import hashlib
import math
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from floodscout_core.errors import InputError
from floodscout_core.images.frame import Image, Mask, size_of
from floodscout_core.images.sheet import Sheet
from floodscout_core.storage.files import write_png
from floodscout_core.storage.table_file import read_table
from floodscout_io.recordings.video import Video
from floodscout_lab.datasets.folders import VIDEO_SUFFIXES
from floodscout_lab.datasets.labelled import read_splits, write_splits
from floodscout_lab.datasets.legends import ANY_WATER, WaterLegend
from floodscout_lab.datasets.points import Point
from floodscout_lab.datasets.records import RECORD, LabelRecord
from floodscout_lab.labelling.sam import Sam
from floodscout_lab.labelling.settings import LabelSettings
from ttr_segmentation.overlay import WATER_RGB, tint

_LEG_FRAMES = 16
"""SAM 2 starts afresh after this many, from the keyframe and the last mask. That bounds its
memory, and lets a run resume to the same masks."""
_REVIEW_FRAMES = 12


@dataclass(frozen=True)
class _Clip:
    video: Path
    folder: Path
    keyframes: dict[int, list[Point]]
    numbers: list[int]
    """Of the frames to label."""

    def mask_path(self, number: int) -> Path:
        return self.folder / "masks" / f"{number:06d}.png"

    def mask(self, number: int) -> Mask:
        return (WaterLegend().read(self.mask_path(number)) == ANY_WATER) * np.uint8(255)


def label(
    videos: Sequence[Path], points: Sequence[Point], out: Path, settings: LabelSettings
) -> list[str]:
    """Returns what was wrong with the videos. Everything is checked before SAM 2 is loaded."""
    if len({video.stem.lower() for video in videos}) < len(videos):
        raise InputError("two of the videos have one name: rename one")
    if len(videos) > 1 and (unnamed := [point for point in points if not point.file]):
        raise InputError(f"{unnamed[0].origin} does not say which video: add a column `file`")
    others = {p.file for p in points if not any(p.is_in(video) for video in videos)}
    problems = [f"the points for {name} are left out: it was not given" for name in sorted(others)]
    clips = [_plan(video, points, out, settings.every, problems) for video in videos]
    records = [_record(clip, settings) for clip in clips]
    splits = _splits(out, clips, settings.split)
    sam = cache(partial(Sam, settings.sam))
    if not all(clip.mask_path(number).exists() for clip in clips for number in clip.numbers):
        sam()
    for clip, record in zip(clips, records, strict=True):
        _begin(clip, record)
    if splits:
        write_splits(out / "splits.csv", splits)
    for clip in clips:
        _spread(clip, sam)
        _review(clip)
    return problems


def _plan(path: Path, points: Sequence[Point], out: Path, every: int, problems: list[str]) -> _Clip:
    keyframes: dict[int, list[Point]] = {}
    for point in points:
        if point.is_in(path):
            keyframes.setdefault(point.frame, []).append(point)
    if not path.is_file() or path.suffix.lower() not in VIDEO_SUFFIXES:
        raise InputError(f"{path} is not a video file: give {', '.join(sorted(VIDEO_SUFFIXES))}")
    if not keyframes:
        raise InputError(f"no point is for {path.name}: add some, or leave the video out")
    video, count = Video(path), 0
    for count, frame in enumerate(video, 1):
        for point in keyframes.get(count - 1, []):
            point.check(size_of(frame.image), path)
    problems += video.problems
    if max(keyframes) >= count:
        origin = keyframes[max(keyframes)][0].origin
        raise InputError(f"{origin}: {path} has no frame {max(keyframes)}; give 0 to {count - 1}")
    return _Clip(path, out / path.stem, keyframes, sorted({*range(0, count, every), *keyframes}))


def _record(clip: _Clip, settings: LabelSettings) -> LabelRecord:
    digest = hashlib.sha256()
    with clip.video.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    points = (point for each in clip.keyframes.values() for point in each)
    return LabelRecord(
        clip.folder,
        labels="model-labelled, by SAM 2",
        video=digest.hexdigest(),
        every=settings.every,
        points=sorted([p.frame, p.x, p.y, p.is_water, p.body] for p in points),
    )


def _splits(out: Path, clips: Sequence[_Clip], split: str) -> dict[str, str]:
    """What splits.csv must become, if it must change. New clips go to `train` by default."""
    table, names = out / "splits.csv", [clip.folder.name for clip in clips]
    if split == "auto" and not table.exists():
        return {}
    listed = read_splits(table) if table.exists() else {}
    ours = dict.fromkeys([*(path.parent.name for path in out.glob(f"*/{RECORD}")), *names], "train")
    splits = ours | listed | ({} if split == "auto" else dict.fromkeys(names, split))
    if splits == listed:
        return {}
    if listed and len(read_table(table, ("id", "split"))[0][1]) > 2:
        raise InputError(f"{table} has columns of your own: add rows for {', '.join(names)} to it")
    return splits


def _begin(clip: _Clip, record: LabelRecord) -> None:
    record.write()
    (clip.folder / "masks").mkdir(exist_ok=True)
    if not (copy := clip.folder / f"video{clip.video.suffix.lower()}").exists():
        shutil.copyfile(clip.video, clip.folder / ".video").replace(copy)


def _spread(clip: _Clip, sam: Callable[[], Sam]) -> None:
    """Each keyframe's mask goes on to the next keyframe, and the first one's back to the start."""
    earlier: list[tuple[int, NDArray[np.uint8]]] = []
    leg: list[tuple[int, Image]] = []
    known: list[tuple[int, Image]] = []

    def finish() -> None:
        if not all(clip.mask_path(number).exists() for number, _ in leg):
            anchors = [(image, clip.mask(number)) for number, image in known]
            masks = sam().follow(anchors, (image for _, image in leg))
            for (number, _), mask in zip(leg, masks, strict=True):
                if not clip.mask_path(number).exists():  # it may have been corrected since
                    write_png(clip.mask_path(number), mask)
        progress.update(len(leg))
        known[1:] = leg[-1:]
        leg.clear()

    def add(number: int, image: Image) -> None:
        leg.append((number, image))
        if len(leg) == _LEG_FRAMES:
            finish()

    with tqdm(desc=clip.video.name, total=len(clip.numbers), unit="frame") as progress:
        for number, image in _frames(clip, clip.numbers):
            if number in clip.keyframes:
                finish()
                if not clip.mask_path(number).exists():
                    write_png(clip.mask_path(number), sam().outline(image, clip.keyframes[number]))
                progress.update()
                known[:] = [(number, image)]
                while earlier:
                    before, jpeg = earlier.pop()
                    add(before, cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
                finish()
                del known[1:]
            elif known:
                add(number, image)
            else:
                earlier.append((number, cv2.imencode(".jpg", image)[1]))
        finish()


def _frames(clip: _Clip, numbers: Sequence[int]) -> Iterator[tuple[int, Image]]:
    wanted = set(numbers)
    return ((n, frame.image) for n, frame in enumerate(Video(clip.video)) if n in wanted)


def _review(clip: _Clip) -> None:
    """Keyframes with their points, and frames from all through the clip."""
    spread = clip.numbers[:: -math.ceil(len(clip.numbers) / _REVIEW_FRAMES)]
    keyframes = sorted(clip.keyframes)[:: math.ceil(len(clip.keyframes) / _REVIEW_FRAMES)]
    title = f"{clip.video.name}, model-labelled. Blue: water. Dots: water (white) and land (red)."
    sheet = Sheet(title, size=2 * _REVIEW_FRAMES)
    for number, image in _frames(clip, spread + keyframes):
        picture = tint(image, (clip.mask(number) > 127).view(np.uint8), [WATER_RGB])
        for point in clip.keyframes.get(number, []):
            at = [round(each * len(picture) / len(image)) for each in (point.x, point.y)]
            cv2.circle(picture, at, 7, (0, 0, 0), -1)
            cv2.circle(picture, at, 5, (255, 255, 255) if point.is_water else (255, 40, 40), -1)
        sheet.offer(-number, f"frame {number}", picture.copy)
    sheet.write(clip.folder / "review.jpg")
