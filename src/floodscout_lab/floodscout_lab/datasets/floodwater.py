"""The Floodwater dataset of the Temporal Token Reuse paper, as it is unzipped."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from floodscout_core.errors import InputError
from floodscout_core.masks.classes import WATER_OR_LAND
from floodscout_core.storage.table_file import iter_table, read_table
from floodscout_lab.datasets.labelled import SPLITS, Dataset, Labelled, LabelledClip
from floodscout_lab.datasets.legends import WaterLegend

_CHUNKS, _SAMPLES = "metadata/chunks.csv", "metadata/samples.csv"
_SAMPLE_COLUMNS = "chunk_id", "split", "chunk_frame_index", "video_path", "mask_path"
_RATE_HZ = 25.0
_UNZIP = "unzip the dataset again"


@dataclass(kw_only=True)
class _Chunk:
    split: str
    source: str
    """The video that it was cut from."""
    video: str = ""
    masks: dict[int, str] = field(default_factory=dict)


class _Paths(Mapping[int, Path]):
    """Makes each path when it is asked for, since a quarter of a million would take seconds."""

    def __init__(self, root: Path, relative: dict[int, str]) -> None:
        self._root, self._relative = root, relative

    def __getitem__(self, number: int) -> Path:
        return self._root / self._relative[number]

    def __iter__(self) -> Iterator[int]:
        return iter(self._relative)

    def __len__(self) -> int:
        return len(self._relative)


def find_floodwater(root: Path) -> Path | None:
    """The folder of the video dataset: `root`, or its one folder of that kind.

    Only a folder that holds Floodwater's downloads and no others is looked into.
    """
    if _has_tables(root):
        return root
    folders = [
        p for p in root.iterdir() if p.is_dir() and p.name[0] != "." and p.name != "__MACOSX"
    ]
    if not all(_has_tables(path) or "floodwater" in path.name.lower() for path in folders):
        return None
    found = sorted(filter(_has_tables, folders))
    if len(found) > 1:
        raise InputError(f"either {found[0]} or {found[1].name} could be meant: give one of them")
    return found[0] if found else None


def is_manual_set(root: Path, items: Sequence[Labelled]) -> bool:
    """Whether these are the manually labelled pairs, with no splits of the user's own."""
    return (
        "floodwater" in root.resolve().name.lower()
        and all(re.fullmatch("sample_[0-9]{6}", item.name) for item in items)
        and not (root / "splits.csv").exists()
    )


def open_floodwater(root: Path) -> Dataset:
    """A clip for each chunk, whose place is its source video.

    It reads the two tables now, looks for a split's files when that is listed, and opens none.
    """
    for table in (_CHUNKS, _SAMPLES):
        if not (root / table).is_file():
            raise InputError(f"{root / table} is missing: {_UNZIP}")
    chunks, legend = _read_chunks(root / _CHUNKS), WaterLegend()
    _add_samples(root / _SAMPLES, chunks)

    @cache
    def clips(split: str) -> list[LabelledClip]:
        chosen = {name: chunk for name, chunk in chunks.items() if chunk.split == split}
        for chunk in chosen.values():
            _check_files(root, [chunk.video, *chunk.masks.values()])
        return [
            LabelledClip(
                name=name,
                frames=root / chunk.video,
                labels=_Paths(root, chunk.masks),
                legend=legend,
                rate_hz=_RATE_HZ,
                place=chunk.source,
            )
            for name, chunk in chosen.items()
        ]

    return Dataset(name=root.resolve().name, classes=WATER_OR_LAND, split=clips)


def _has_tables(folder: Path) -> bool:
    return any((folder / table).is_file() for table in (_CHUNKS, _SAMPLES))


def _read_chunks(table: Path) -> dict[str, _Chunk]:
    chunks: dict[str, _Chunk] = {}
    first_of_source: dict[str, str] = {}
    for line, cells in read_table(table, ("chunk_id", "split")):
        name, split = cells["chunkid"], cells["split"].lower()
        if not name or split not in SPLITS:
            raise InputError(
                f"{table}, line {line} has the chunk {name!r} and the split {split!r}: "
                f"give a chunk and one of {', '.join(SPLITS)}"
            )
        if name in chunks:
            raise InputError(f"{table}, line {line}: {name!r} is there twice; keep one row")
        # A chunk's name tells its source too, and both are held to one split.
        stem, stated = re.sub("_chunk_[0-9]+$", "", name), cells.get("sourcevideoid")
        chunks[name] = _Chunk(split=split, source=stem if stem != name else stated or name)
        for source in filter(None, (stem, stated)):
            other = first_of_source.setdefault(source, name)
            if chunks[other].split != split:
                raise InputError(
                    f"{table}, line {line}: the source video {source!r} is in both "
                    f"{chunks[other].split} ({other}) and {split} ({name}), so its scores would "
                    "flatter the model; keep it in one split"
                )
    return chunks


def _add_samples(table: Path, chunks: dict[str, _Chunk]) -> None:
    for line, cells in iter_table(table, _SAMPLE_COLUMNS):
        try:
            _add_sample(cells, chunks)
        except ValueError as error:
            raise InputError(f"{table}, line {line}: {error}; correct it, or {_UNZIP}") from error
    for name, chunk in chunks.items():
        if not chunk.masks:
            raise InputError(
                f"{table} has no frame of {name!r}: {_UNZIP}, or take that out of chunks.csv"
            )


def _add_sample(cells: dict[str, str], chunks: dict[str, _Chunk]) -> None:
    name, index = cells["chunkid"], cells["chunkframeindex"]
    video, mask = cells["videopath"].replace("\\", "/"), cells["maskpath"].replace("\\", "/")
    if (chunk := chunks.get(name)) is None:
        raise ValueError(f"the chunk {name!r} is not in chunks.csv")
    if (split := cells["split"].lower()) != chunk.split:
        raise ValueError(
            f"the source video {chunk.source!r} is in both {chunk.split} and {split!r} ({name})"
        )
    if not (index.isdecimal() and len(index) < 9):
        raise ValueError(f"the frame {index[:20]!r} is not a whole number from 0")
    if not (video and mask):
        raise ValueError("video_path or mask_path is empty")
    chunk.video = chunk.video or video
    if video != chunk.video:
        raise ValueError(f"{name} is in both {chunk.video} and {video}")
    if chunk.masks.setdefault(int(index), mask) != mask:
        raise ValueError(f"frame {index} of {name} has two masks")


def _check_files(root: Path, paths: Sequence[str]) -> None:
    """Each folder is listed once, which is far quicker than asking after each file."""

    @cache
    def names_in(folder: str) -> set[str]:
        found = (root / folder).iterdir() if (root / folder).is_dir() else ()
        return {path.name for path in found}

    for path in paths:
        folder, _, name = path.rpartition("/")
        if name not in names_in(folder):
            raise InputError(f"{root / path} is missing: {_UNZIP}")
