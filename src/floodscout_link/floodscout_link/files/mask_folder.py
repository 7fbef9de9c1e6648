"""A folder of masks, with the class table that says what they mean."""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

from floodscout_core.errors import MALFORMED, InputError
from floodscout_core.masks.classes import FLOODNET, ClassTable
from floodscout_core.masks.posed_mask import PosedMask
from floodscout_core.masks.task_mask import TaskMask
from floodscout_io.recordings.photos import list_photos
from floodscout_link.files.mask_files import read_task_mask

_LOSSY = (".jpg", ".jpeg")
_MAX_TABLE_BYTES = 2**20


class MaskFolder:
    """`source` is a folder of masks, one mask, or the results of `floodscout run`.

    `classes` is `floodnet` or a JSON file. Without it, the table is that of a run, or each
    file's own, or none.
    """

    def __init__(self, source: Path, classes: str = "") -> None:
        if not source.exists():
            raise InputError(f"{source} does not exist: give a folder of masks")
        if (source / "summary.json").is_file() and (source / "masks").is_dir():
            source = source / "masks"
        self.paths = list_photos(source) if source.is_dir() else [source]
        if not self.paths:
            raise InputError(f"{source} holds no masks: give a folder of PNG files of class ids")
        for path in self.paths:
            if path.suffix.lower() in _LOSSY:
                raise InputError(f"{path} is a JPEG, which alters ids: give masks alone, as PNG")
        stems = Counter(path.stem for path in self.paths)
        self.names = [path.stem if stems[path.stem] == 1 else path.name for path in self.paths]
        self.classes: ClassTable | None = None
        folder = source.resolve() if source.is_dir() else source.resolve().parent
        summary = folder.parent / "summary.json"
        if classes:
            self.classes = FLOODNET if classes.lower() == "floodnet" else _read_table(Path(classes))
        elif folder.name == "masks" and _is_of_a_run(summary):
            self.classes = _read_table(summary)

    def read(self, path: Path) -> TaskMask:
        """A task's own table always holds, since its groups give ids new meanings."""
        found = read_task_mask(path)
        if found.task and found.classes:
            return found
        return replace(found, classes=self.classes or found.classes)

    def read_to_send(self, path: Path) -> PosedMask:
        """With no pose, and the time 0."""
        return PosedMask(time_s=0.0).with_mask(self.read(path))


def _is_of_a_run(summary: Path) -> bool:
    return summary.is_file() and b'"floodscout-run"' in summary.read_bytes()


def _read_table(path: Path) -> ClassTable:
    remedy = "give floodnet, or a JSON list of classes with name, color_rgb and role"
    if not path.is_file() or path.stat().st_size > _MAX_TABLE_BYTES:
        raise InputError(f"{path} is not a file of at most 1 MB: {remedy}")
    try:
        table = json.loads(path.read_bytes())
        return ClassTable.from_list(table["classes"] if isinstance(table, dict) else table)
    except MALFORMED as error:
        raise InputError(f"{path} is not a class table ({error}): {remedy}") from error
