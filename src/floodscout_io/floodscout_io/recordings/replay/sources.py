"""A recording as the messages that a drone's camera and autopilot would have given."""

import heapq
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from floodscout_core.errors import InputError
from floodscout_core.geometry.lens import Lens
from floodscout_core.geometry.pose import GAP_S, PoseSample
from floodscout_core.images.frame import Frame, size_of
from floodscout_core.messages import topics
from floodscout_core.messages.from_msg import camera_from_info, nanoseconds
from floodscout_core.messages.to_msg import (
    Fields,
    camera_info_fields,
    fix_fields,
    header_fields,
    image_fields,
    pose_fields,
)
from floodscout_core.messages.topics import Topic, camera_info_beside
from floodscout_io.autopilots.settings import TrackSettings
from floodscout_io.recordings.bags.footage import BagFootage
from floodscout_io.recordings.footage import open_footage
from floodscout_io.recordings.replay.settings import PlayerSettings
from floodscout_io.recordings.video import Video
from floodscout_io.telemetry.bag import BagPoses, with_gimbal_frame
from floodscout_io.telemetry.files import subtitles_of
from floodscout_io.telemetry.srt import NoPositionsError, read_srt

VIDEO_START_NS = 10**9
"""A video's date is not known, and a stamp of zero would mean no stamp."""
FRAME_ID = "camera_optical_frame"
POSE_TOPICS = topics.POSE, topics.POSE_FIX
SAME_CLOCK_NS = 1.5e9
OTHER_CLOCK = (
    "the images are not on the recorder's clock, so poses will be misplaced: record on board"
)


class Event(NamedTuple):
    time_ns: int
    topic: Topic
    fields: Fields


class MessageSource(Protocol):
    topics: list[Topic]
    """The first is that of the images."""

    @property
    def problems(self) -> list[str]: ...

    def __iter__(self) -> Iterator[Event]: ...


def open_source(settings: PlayerSettings) -> MessageSource:
    if not settings.input:
        raise InputError("input is empty: give a video or a bag")
    footage = open_footage(Path(settings.input).expanduser(), topic=settings.topic)
    if isinstance(footage, BagFootage):
        return BagSource(footage, settings, skips_bad_images=settings.lockstep != "off")
    if not isinstance(footage, Video):
        raise InputError(f"{footage.path} holds photos: give a video or a bag")
    return VideoSource(footage, order=settings.order)


def pose_events(sample: PoseSample, time_ns: int) -> Iterator[Event]:
    fields = pose_fields(sample, FRAME_ID)
    yield Event(time_ns, topics.POSE, fields)
    yield Event(time_ns, topics.POSE_FIX, fix_fields(sample.pose, fields["header"]))


def video_events(
    frames: Iterable[Frame], poses: Iterable[PoseSample], lens: Lens | None
) -> Iterator[Event]:
    """From frames and poses that are timed from the video's start."""
    end_ns = math.inf  # a video may have been trimmed, and not its SRT

    def of_frames() -> Iterator[Event]:
        nonlocal end_ns
        for frame in frames:
            time_ns = VIDEO_START_NS + round((frame.time_s or 0) * 1e9)
            header = header_fields(time_ns, FRAME_ID)
            if lens and (camera := lens.camera(*size_of(frame.image))):
                yield Event(time_ns, topics.CAMERA_INFO, camera_info_fields(camera, header))
            yield Event(time_ns, topics.IMAGE, image_fields(frame.image, header))
        end_ns = time_ns + GAP_S * 1e9

    def of_poses() -> Iterator[Event]:
        for sample in poses:
            time_ns = VIDEO_START_NS + round(sample.time_s * 1e9)
            yield from pose_events(replace(sample, time_s=time_ns / 1e9), time_ns)

    merged = heapq.merge(of_poses(), of_frames(), key=lambda event: event.time_ns)
    return itertools.takewhile(lambda event: event.time_ns <= end_ns, merged)


class VideoSource:
    def __init__(self, video: Video, *, order: str, lens: Lens | None = None) -> None:
        self._video, self._lens = video, lens
        self._poses: list[PoseSample] = []
        self._problems: list[str] = []
        if subtitles := subtitles_of(video.path):
            try:
                track = read_srt(subtitles, order=order)
                self._poses = sorted(track.points, key=lambda point: point.time_s)
                self._problems = track.problems
            except NoPositionsError as error:
                self._problems = [f"{error}. The video goes without poses"]
        self.topics = [topics.IMAGE, *(POSE_TOPICS if self._poses else ())]

    @property
    def problems(self) -> list[str]:
        return self._problems + self._video.problems

    def __iter__(self) -> Iterator[Event]:
        return video_events(self._video, self._poses, self._lens)


class BagSource:
    """Its camera, that camera's `camera_info`, and poses made from its autopilot's topics."""

    def __init__(
        self, footage: BagFootage, settings: TrackSettings, *, skips_bad_images: bool
    ) -> None:
        settings, _ = with_gimbal_frame(footage.bag, settings)
        self._footage, self._settings, self._skips = footage, settings, skips_bad_images
        self._poses = BagPoses(footage.bag, settings, with_turns=True)
        channels = footage.bag.channels
        is_raw = channels[footage.topic].type == topics.IMAGE.type
        self.topics = [topics.IMAGE if is_raw else topics.COMPRESSED_IMAGE]
        self._wanted = [footage.topic, *self._poses.topics]
        info = camera_info_beside(footage.topic)
        if info in channels and channels[info].type == topics.CAMERA_INFO.type:
            self._wanted.append(info)
            self.topics.append(topics.CAMERA_INFO)
        if self._poses.topics:
            self.topics += POSE_TOPICS
        self._faults: set[str] = set()

    @property
    def problems(self) -> list[str]:
        found = self._footage.problems + self._poses.problems + sorted(self._faults)
        return found + self._settings.warnings

    def __iter__(self) -> Iterator[Event]:
        footage, time_ns = self._footage, 0
        footage.rewind()
        self._poses = poses = BagPoses(footage.bag, self._settings, with_turns=True)
        for topic, time_ns, message in footage.bag.messages(self._wanted):
            if topic in poses.topics:
                for sample in poses.take(topic, message, time_ns):
                    yield from pose_events(sample, time_ns)
                continue
            if topic != footage.topic:
                yield from self._camera_events(message, time_ns)
                continue
            stamp_ns = footage.stamp_ns(message, time_ns)
            if poses.go_by_arrival and abs(stamp_ns - time_ns) > SAME_CLOCK_NS:
                self._faults.add(f"{footage.path}: {OTHER_CLOCK}")
            if not self._skips or footage.decoded(message) is not None:
                header = header_fields(stamp_ns, message.header.frame_id)
                yield Event(time_ns, self.topics[0], _copy(message) | {"header": header})
        for sample in poses.samples(to_the_end=True):
            yield from pose_events(sample, time_ns)

    def _camera_events(self, info: Any, time_ns: int) -> Iterator[Event]:
        try:
            if camera := camera_from_info(info):
                stamp_ns = nanoseconds(info.header.stamp) or time_ns
                header = header_fields(stamp_ns, info.header.frame_id)
                yield Event(time_ns, topics.CAMERA_INFO, camera_info_fields(camera, header))
        except (InputError, AttributeError) as error:
            self._faults.add(f"{self._footage.path}: camera_info is left out: {error}")


def _copy(image: Any) -> Fields:
    names = "format", "height", "width", "encoding", "is_bigendian", "step"
    fields = {name: getattr(image, name) for name in names if hasattr(image, name)}
    return fields | {"data": image.data.tobytes()}
