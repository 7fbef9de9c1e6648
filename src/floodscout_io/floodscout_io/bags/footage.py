"""A bag's camera, as a sequence of frames."""

import contextlib
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from floodscout_core import topics
from floodscout_core.encodings import decode_image
from floodscout_core.errors import InputError
from floodscout_core.frame import Frame
from floodscout_core.readings import nanoseconds
from floodscout_io.bags.reader import Bag

_IMAGE_TYPES = topics.IMAGE.type, topics.COMPRESSED_IMAGE.type
_OWN_OUTPUT = re.compile(r"/(segmentation|extractor|ground(/drone_\d+)?)/(mask|overlay|picture)\b")
_TRIED_MESSAGES, _MOST_FAULTS = 3, 10


class BagFootage:
    """Iterating yields the good frames. `problems` then says what was wrong with the rest."""

    rate_hz = 25.0
    """Nominal: each frame has its own time."""

    def __init__(self, path: Path, topic: str = "") -> None:
        self.bag = Bag(path)
        self.path, self.topic = self.bag.path, _camera_topic(self.bag, topic.strip())
        self.count = self.bag.counts[self.topic]
        self._faults = Counter[str]()

    @property
    def problems(self) -> list[str]:
        skipped = [
            f"{self.path}: {n} images are left out: {why}" for why, n in self._faults.items()
        ]
        return self.bag.problems + skipped

    def __iter__(self) -> Iterator[Frame]:
        self._faults.clear()
        index, first_ns = 0, None
        for _, time_ns, message in self.bag.messages([self.topic]):
            if (image := self.decoded(message)) is None:
                continue
            stamp_ns = nanoseconds(message.header.stamp) or time_ns
            first_ns = stamp_ns if first_ns is None else first_ns
            yield Frame(
                image=image,
                time_s=(stamp_ns - first_ns) / 1e9,
                name=f"{index:06d}",
                stamp_ns=stamp_ns,
                frame_id=message.header.frame_id,
            )
            index += 1
        if not index:
            raise InputError("; ".join([f"{self.topic} has no usable image", *self.problems]))

    def decoded(self, message: Any) -> Any:
        """RGB, or None for a fault, which is counted."""
        try:
            return _decode(message)
        except InputError as error:
            is_listed = str(error) in self._faults or len(self._faults) < _MOST_FAULTS
            self._faults[str(error) if is_listed else "other faults"] += 1
            return None


def _decode(message: Any) -> Any:
    try:
        nanoseconds(message.header.stamp)
        return decode_image(message)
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
        cameras = [name for name in cameras if _shows_pictures(bag, name)] or cameras
    # Of a raw topic and its compressed twin, the one with more frames, and else the raw.
    twins = sorted(cameras, key=lambda name: (-bag.counts[name], name))
    if len({name.removesuffix("/compressed") for name in twins}) > 1:
        raise InputError(
            f"{bag.path} has several cameras: set topic to one of {bag.listing(twins)}"
        )
    return twins[0]


def _shows_pictures(bag: Bag, topic: str) -> bool:
    """Depth maps and thumbnails do not."""
    for _, _, message in itertools.islice(bag.messages([topic]), _TRIED_MESSAGES):
        with contextlib.suppress(InputError):
            _decode(message)
            return True
    return False
