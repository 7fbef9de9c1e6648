"""What the teacher made of each training picture, stored so that training never runs it."""

import hashlib
import io
import json
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from floodscout_core.errors import MALFORMED, InputError
from floodscout_core.images.frame import Image, Mask, size_of
from floodscout_core.masks.classes import ClassTable
from floodscout_core.storage.files import write_whole
from ttr_segmentation.working_image import shrink, working_size

WORKING_PIXELS = 512 * 384
FEATURE_COUNT = 64
FORMAT, FORMAT_VERSION = "floodscout-teacher-outputs", 1


class Output(NamedTuple):
    """Both maps span the whole picture."""

    label: Mask
    """At stride 4. A partial label, or unknown, where the teacher is not sure."""
    features: NDArray[np.int8]
    """(rows, columns, `FEATURE_COUNT`) at stride 16. Only their direction counts."""


def teachers_view(image: Image) -> Image:
    """The picture at the size at which the teacher works."""
    return shrink(image, working_size(*size_of(image), WORKING_PIXELS))


def digest(view: Image) -> str:
    """Files go by a picture's pixels, so that a changed picture never gets another's."""
    return hashlib.sha1(view.tobytes(), usedforsecurity=False).hexdigest()[:20]


class TeacherOutputs:
    """A folder inside `taught`. Its index is written last, so one without it is unfinished."""

    def __init__(self, taught: Path) -> None:
        self._folder = taught / ".outputs"
        self._index = self._folder / "index.json"

    @property
    def exist(self) -> bool:
        return self._index.is_file()

    def begin(self) -> None:
        """Delete the outputs of an earlier teacher, whose features would not compare."""
        self._folder.mkdir(parents=True, exist_ok=True)
        self._index.unlink(missing_ok=True)
        for path in self._folder.glob("*.npz"):
            path.unlink()

    def write(self, view: Image, output: Output) -> None:
        content = io.BytesIO()
        np.savez(content, label=output.label, features=output.features)
        write_whole(self._folder / f"{digest(view)}.npz", content.getvalue())

    def finish(self, classes: ClassTable) -> None:
        index = {"format": FORMAT, "format_version": FORMAT_VERSION, "classes": classes.to_list()}
        write_whole(self._index, json.dumps(index).encode())

    def classes(self) -> ClassTable:
        try:
            index = json.loads(self._index.read_bytes())
            if (index["format"], index["format_version"]) != (FORMAT, FORMAT_VERSION):
                raise ValueError("another format")
            return ClassTable.from_list(index["classes"])
        except MALFORMED as error:
            raise self._damaged(self._index, error) from error

    def read(self, image: Image) -> Output | None:
        """None for a picture that the teacher has not seen."""
        path = self._folder / f"{digest(teachers_view(image))}.npz"
        if not path.is_file():
            return None
        try:
            with np.load(path) as stored:
                return Output(stored["label"], stored["features"])
        except (*MALFORMED, EOFError, zipfile.BadZipFile) as error:
            raise self._damaged(path, error) from error

    def _damaged(self, path: Path, error: Exception) -> InputError:
        return InputError(f"cannot read {path} ({error}): delete {self._folder}, and teach again")
