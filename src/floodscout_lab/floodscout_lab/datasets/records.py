"""What a folder of model-labelled masks was made from. It is carried on only from the same."""

import json
from pathlib import Path

from floodscout_core.errors import InputError
from floodscout_core.storage.files import write_whole

RECORD = "label.json"
FORMAT, FORMAT_VERSION = "floodscout-labels", 1


class LabelRecord:
    """Refuses a folder that holds anything else. `sources` is what JSON can hold."""

    def __init__(self, folder: Path, **sources: object) -> None:
        self._path = folder / RECORD
        head = {"format": FORMAT, "format_version": FORMAT_VERSION}
        self._content = json.dumps(head | sources).encode()
        if self._path.exists():
            if self._path.read_bytes() != self._content:
                raise InputError(
                    f"{folder} was labelled from other points, pictures or options: "
                    "delete that folder to label it afresh, or give another --out"
                )
        elif folder.exists() and any(path.name[0] != "." for path in folder.iterdir()):
            raise InputError(f"{folder} exists, and is not from labelling: give another --out")

    def write(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(self._path, self._content)
