"""A folder of DJI photos as a flight."""

from collections.abc import Iterator
from pathlib import Path

from floodscout_core.errors import InputError
from floodscout_core.geometry.lens import Lens, LensSettings
from floodscout_core.runtime.clock import Clock
from floodscout_io.recordings.dji_photo import DjiPhoto, read_dji_photo
from floodscout_io.recordings.flights.shot import Shot
from floodscout_io.recordings.photos import read_photo


class PhotoFlight:
    options = frozenset(LensSettings.options())

    def __init__(self, paths: list[Path], lens: Lens) -> None:
        self.problems: list[str] = []
        self.notes: list[str] = []
        self._photos: dict[Path, DjiPhoto | None] = dict.fromkeys(paths)
        for path in paths:
            try:
                self._photos[path] = read_dji_photo(path, lens)
            except InputError as error:
                self.problems.append(str(error))
        if len(self.problems) == len(paths):
            raise InputError(self.problems[0])
        times = [photo.local_s for photo in self._photos.values() if photo]
        self.clock = Clock.NONE if None in times else Clock.LOCAL

    def shots(self, every_s: float) -> Iterator[Shot]:
        for path, photo in self._photos.items():
            try:
                image = read_photo(path) if photo else None
            except InputError as error:
                self.problems.append(str(error))
                image = None
            if image is None or not photo:
                yield Shot(image=None, time_s=0.0, fault="its file or its tags cannot be used")
            else:
                time_s = photo.local_s if self.clock is Clock.LOCAL else None
                yield Shot(image=image, time_s=time_s or 0.0, pose=photo.pose, camera=photo.camera)
