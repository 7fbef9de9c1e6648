"""A recording as the messages that a drone's camera and autopilot would have given."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from floodscout_core.errors import InputError
from floodscout_core.geometry.lens import Lens
from floodscout_core.geometry.pose import PoseSample
from floodscout_core.images.frame import Frame, size_of
from floodscout_core.messages import topics
from floodscout_core.messages.to_msg import (
    Fields,
    camera_info_fields,
    fix_fields,
    header_fields,
    image_fields,
    pose_fields,
)
from floodscout_core.messages.topics import Topic
from floodscout_io.autopilots.settings import TrackSettings
from floodscout_io.recordings.bags.footage import BagFootage
from floodscout_io.recordings.footage import open_footage
from floodscout_io.recordings.photo_set import PhotoSet
from floodscout_io.recordings.replay.settings import PlayerSettings
from floodscout_io.recordings.stream import (
    FRAME_ID,
    Timed,
    TimedCamera,
    TimedImage,
    TimedPose,
    video_image,
    video_pose,
    video_stream,
)
from floodscout_io.recordings.video import Video

POSE_TOPICS = topics.POSE, topics.POSE_FIX


class Event(NamedTuple):
    """A message, with the time on the recording's clock at which to publish it."""

    time_ns: int
    topic: Topic
    fields: Fields


class MessageSource(Protocol):
    """What the player plays. Each iteration starts over."""

    topics: list[Topic]
    """The first is that of the images."""

    @property
    def problems(self) -> list[str]: ...

    def __iter__(self) -> Iterator[Event]: ...


class FootageSource:
    """A video or a bag, with whatever poses and camera_info it has.

    A `lens` gives a video camera_info. `skips_bad_images` decodes a bag's images to check them.
    """

    def __init__(
        self,
        footage: Video | BagFootage,
        settings: TrackSettings,
        *,
        lens: Lens | None = None,
        skips_bad_images: bool = False,
    ) -> None:
        footage.read_poses(settings)
        self._footage, self._lens, self._skips = footage, lens, skips_bad_images
        self._faults: set[str] = set()
        self._warnings: list[str] = []
        self.topics = [topics.IMAGE]
        if isinstance(footage, BagFootage):
            self._warnings = settings.warnings
            self.topics = [topics.COMPRESSED_IMAGE if footage.is_compressed else topics.IMAGE]
        if footage.has_camera_info:
            self.topics.append(topics.CAMERA_INFO)
        if footage.has_poses:
            self.topics += POSE_TOPICS

    @property
    def problems(self) -> list[str]:
        """What was left out or cannot be trusted, as far as it has been played."""
        return self._footage.problems + sorted(self._faults) + self._warnings

    def __iter__(self) -> Iterator[Event]:
        for item in self._footage.stream():
            if not isinstance(item, TimedPose) and item.fault:
                self._faults.add(f"{self._footage.path}: {item.fault}")
            if not (isinstance(item, TimedImage) and item.message):
                yield from _events(item, self._lens)
            elif not self._skips or item.decode():
                header = header_fields(item.stamp_ns, item.frame_id)
                fields = _copy(item.message) | {"header": header}
                yield Event(item.recorded_ns, self.topics[0], fields)


def open_source(settings: PlayerSettings) -> MessageSource:
    """The player's `input`. Raises InputError unless that is a video or a bag."""
    if not settings.input:
        raise InputError("input is empty: give a video or a bag")
    footage = open_footage(Path(settings.input).expanduser(), topic=settings.topic)
    if isinstance(footage, PhotoSet):
        raise InputError(f"{footage.path} holds photos: give a video or a bag")
    return FootageSource(footage, settings, skips_bad_images=settings.lockstep != "off")


def video_events(
    frames: Iterable[Frame], poses: Iterable[PoseSample], lens: Lens | None
) -> Iterator[Event]:
    """From frames and poses that are timed from a video's start, and are each in order."""
    for item in video_stream(map(video_image, frames), map(video_pose, poses)):
        yield from _events(item, lens)


def _events(item: Timed, lens: Lens | None) -> Iterator[Event]:
    time_ns = item.recorded_ns
    if isinstance(item, TimedPose):
        fields = pose_fields(item.sample, FRAME_ID)
        yield Event(time_ns, topics.POSE, fields)
        yield Event(time_ns, topics.POSE_FIX, fix_fields(item.sample.pose, fields["header"]))
        return
    header = header_fields(item.stamp_ns, item.frame_id)
    if isinstance(item, TimedCamera):
        if item.camera:
            yield Event(time_ns, topics.CAMERA_INFO, camera_info_fields(item.camera, header))
    elif frame := item.decode():
        if lens and (camera := lens.camera(*size_of(frame.image))):
            yield Event(time_ns, topics.CAMERA_INFO, camera_info_fields(camera, header))
        yield Event(time_ns, topics.IMAGE, image_fields(frame.image, header))


def _copy(image: Any) -> Fields:
    names = "format", "height", "width", "encoding", "is_bigendian", "step"
    fields = {name: getattr(image, name) for name in names if hasattr(image, name)}
    return fields | {"data": image.data.tobytes()}
