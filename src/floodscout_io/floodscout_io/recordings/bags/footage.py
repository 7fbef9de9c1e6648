"""A bag's camera, as a sequence of frames."""

import contextlib
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import PIL.Image
from PIL.Image import DecompressionBombError

from floodscout_core.errors import InputError
from floodscout_core.images.encodings import decode_image
from floodscout_core.images.frame import MIN_SIDE_PX, Frame
from floodscout_core.messages import topics
from floodscout_core.messages.from_msg import nanoseconds
from floodscout_io.recordings.bags.reader import Bag

_IMAGE_TYPES = topics.IMAGE.type, topics.COMPRESSED_IMAGE.type
_OWN_OUTPUT = re.compile(r"/(segmentation|extractor|ground(/drone_\d+)?)/(mask|overlay|picture)\b")
_DEPTH = re.compile("16UC1|32FC1|compressedDepth")
_MOST_FAULTS = 10


class BagFootage:
    """Iterating yields the good frames. `problems` then says what was wrong with the rest."""

    rate_hz = 25.0
    """Nominal: each frame has its own time."""

    def __init__(self, path: Path, topic: str = "") -> None:
        self.bag = Bag(path)
        self.path, self.topic = self.bag.path, _camera_topic(self.bag, topic.strip())
        self.count = self.bag.counts[self.topic]
        self.rewind()

    def rewind(self) -> None:
        self._faults = Counter[str]()
        self._last_stamp_ns = self._lead_ns = 0

    @property
    def problems(self) -> list[str]:
        skipped = [
            f"{self.path}: {n} images are left out: {why}" for why, n in self._faults.items()
        ]
        return self.bag.problems + skipped

    def __iter__(self) -> Iterator[Frame]:
        self.rewind()
        index, first_ns = 0, None
        for _, time_ns, message in self.bag.messages([self.topic]):
            stamp_ns = self.stamp_ns(message, time_ns)
            if (image := self.decoded(message)) is None:
                continue
            first_ns = stamp_ns if first_ns is None else first_ns
            yield Frame(
                image=image,
                time_s=(stamp_ns - first_ns) / 1e9,
                name=f"{index:06d}",
                stamp_ns=stamp_ns,
                frame_id=message.header.frame_id,
            )
            index += 1
        if self.bag.problems and index < self.count:
            self._faults["they were in the damaged part"] = (
                self.count - index - self._faults.total()
            )
            self._faults = +self._faults
        if not index:
            raise InputError("; ".join([f"{self.topic} has no usable image", *self.problems]))

    def stamp_ns(self, image: Any, time_ns: int) -> int:
        """Of the next image. One that is zero, or stands still, moves on as the recording does."""
        with _as_defined():
            stamp_ns = nanoseconds(image.header.stamp)
        if stamp_ns not in (0, self._last_stamp_ns):
            self._last_stamp_ns, self._lead_ns = stamp_ns, stamp_ns - time_ns
        return time_ns + self._lead_ns

    def decoded(self, message: Any) -> Any:
        """RGB, or None for a fault, which is counted."""
        try:
            with _as_defined():
                return decode_image(message)
        except InputError as error:
            is_listed = str(error) in self._faults or len(self._faults) < _MOST_FAULTS
            self._faults[str(error) if is_listed else "other faults"] += 1
            return None


@contextlib.contextmanager
def _as_defined() -> Iterator[None]:
    try:
        yield
    except (AttributeError, TypeError) as error:
        raise InputError("the bag's definition of an image is damaged: copy it again") from error


def cameras_among(types: Mapping[str, str]) -> list[str]:
    """Of topics with their types, those with images that are not the suite's own results."""
    return [n for n, kind in types.items() if kind in _IMAGE_TYPES and not _OWN_OUTPUT.search(n)]


def _camera_topic(bag: Bag, wanted: str) -> str:
    found = [name for name, channel in bag.channels.items() if channel.type in _IMAGE_TYPES]
    if not found:
        raise InputError(
            "; ".join([f"{bag.path} has no images, only {bag.listing()}", *bag.problems])
        )
    if wanted:
        for name in (f"/{wanted.strip('/')}", f"/{wanted.strip('/')}/compressed"):
            if name in found:
                return name
        raise InputError(f"{bag.path} has no images on {wanted}: set topic to {bag.listing(found)}")
    cameras = cameras_among({name: bag.channels[name].type for name in found})
    if not cameras:
        raise InputError(f"{bag.path} has results and no camera: {bag.listing(found)}")
    if len(cameras) > 1:
        cameras = [name for name in cameras if _could_be_a_camera(bag, name)] or cameras
    # Of a raw topic and its compressed twin, the one with more frames, and else the raw.
    twins = sorted(cameras, key=lambda name: (-bag.counts[name], name))
    if len({name.removesuffix("/compressed") for name in twins}) > 1:
        raise InputError(
            f"{bag.path} has several cameras: set topic to one of {bag.listing(twins)}"
        )
    return twins[0]


def _could_be_a_camera(bag: Bag, topic: str) -> bool:
    """Depth maps and thumbnails could not."""
    for _, _, message in itertools.islice(bag.messages([topic]), 1):
        if _DEPTH.search(f"{getattr(message, 'encoding', '')} {getattr(message, 'format', '')}"):
            return False
        with contextlib.suppress(AttributeError, OSError, ValueError, DecompressionBombError):
            is_raw = hasattr(message, "width")
            width = message.width if is_raw else PIL.Image.open(io.BytesIO(message.data)).width
            return not 0 < width < MIN_SIDE_PX
    return True
