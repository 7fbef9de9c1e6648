"""A photo, or a folder of them, as footage."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from floodscout_core.errors import InputError
from floodscout_core.geometry.lens import Lens, LensSettings
from floodscout_core.geometry.pose import PoseSample
from floodscout_core.images.frame import Frame
from floodscout_core.runtime.clock import Clock
from floodscout_io.recordings.dji_photo import DjiPhoto, read_dji_photo
from floodscout_io.recordings.flight import Flight
from floodscout_io.recordings.photos import read_photo
from floodscout_io.recordings.stream import Footage, Timed, TimedImage, TimedPose


class PhotoSet(Footage):
    rate_hz = None

    def __init__(self, path: Path, photos: list[Path]) -> None:
        self.path, self.count, self._paths = path, len(photos), photos
        self._tags: dict[Path, DjiPhoto] = {}
        self._is_timed = False
        self._faults: dict[Path, str] = {}

    @property
    def problems(self) -> list[str]:
        return list(self._faults.values())

    def as_flight(self, settings: LensSettings) -> Flight:
        """By DJI's tags. Raises InputError if no photo has them."""
        lens = Lens(settings)
        for path in self._paths:
            try:
                self._tags[path] = read_dji_photo(path, lens)
            except InputError as error:
                self._faults[path] = str(error)
        self._check_any_is_usable()
        self.has_poses = True
        self._is_timed = all(tags.local_s is not None for tags in self._tags.values())
        return Flight(
            footage=self,
            lens=lens,
            clock=Clock.LOCAL if self._is_timed else Clock.NONE,
            options=frozenset(LensSettings.options()),
            unreadable="its file or its tags cannot be used",
        )

    def stream(self, every_s: float = 0.0) -> Iterator[Timed]:
        """Every photo in the order of their names, stamped with its local time or else zero."""
        uses = Counter(name.lower() for path in self._paths for name in (path.stem, path.name))
        for path in self._paths:
            tags = self._tags.get(path)
            stamp_ns = round(tags.local_s or 0) * 10**9 if tags and self._is_timed else 0
            if tags:
                yield TimedPose(stamp_ns, PoseSample(time_s=stamp_ns / 1e9, pose=tags.pose))
            # a.jpg and a.png must not write the same mask.
            name = path.stem if uses[path.stem.lower()] == 1 else path.name
            yield TimedImage(
                recorded_ns=stamp_ns,
                stamp_ns=stamp_ns,
                decode=partial(self._decode, path, name),
                camera=tags.camera if tags else None,
            )

    def __iter__(self) -> Iterator[Frame]:
        yield from super().__iter__()
        self._check_any_is_usable()

    def _decode(self, path: Path, name: str) -> Frame | None:
        if path not in self._faults:
            try:
                return Frame(image=read_photo(path), time_s=None, name=name)
            except InputError as error:
                self._faults[path] = str(error)
        return None

    def _check_any_is_usable(self) -> None:
        if len(self._faults) == self.count:
            raise InputError(self.problems[0])
