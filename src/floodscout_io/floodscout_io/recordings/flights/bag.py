"""A bag as a flight."""

import contextlib
import math
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from floodscout_core.errors import InputError
from floodscout_core.geometry.lens import Lens
from floodscout_core.geometry.pose import GAP_S, PoseSample, pose_timeline
from floodscout_core.images.frame import is_due, size_of
from floodscout_core.messages import topics
from floodscout_core.messages.from_msg import camera_from_info
from floodscout_core.runtime.clock import EARLIEST_DATE_S, Clock
from floodscout_io.recordings.bags.footage import BagFootage
from floodscout_io.recordings.flights.settings import FlightSettings
from floodscout_io.recordings.flights.shot import Shot
from floodscout_io.recordings.replay.sources import OTHER_CLOCK, SAME_CLOCK_NS
from floodscout_io.telemetry.bag import BagPoses, with_gimbal_frame


class _Image(NamedTuple):
    message: Any
    time_s: float
    recorded_s: float
    fault: str


class BagFlight:
    options = frozenset(FlightSettings.options()) - {
        "log",
        "log_offset_s",
        "start_height_m",
        "order",
    }

    def __init__(self, footage: BagFootage, settings: FlightSettings) -> None:
        settings, self.notes = with_gimbal_frame(footage.bag, settings)
        self._footage, self._settings, self._lens = footage, settings, Lens(settings)
        self._poses = BagPoses(footage.bag, settings, with_turns=False)
        if not self._poses.topics:
            raise InputError(
                f"{footage.path} has no positions from MAVROS, ArduPilot, PX4 or a NavSatFix: "
                f"it has {footage.bag.listing()}"
            )
        info = footage.bag.channels.get(name := topics.camera_info_beside(footage.topic))
        self._info = [name] if info and info.type == topics.CAMERA_INFO.type else []
        if self._lens.source == "none" and not self._info:
            raise InputError(f"{footage.path} has no {name}: give --fov-deg or --calibration")
        self.clock, self._offset_s = self._find_clock()

    @property
    def problems(self) -> list[str]:
        return self._footage.problems + self._poses.problems

    def shots(self, every_s: float) -> Iterator[Shot]:
        """An image waits for the poses that were recorded after it."""
        footage, waiting, last_s = self._footage, deque[_Image](), -math.inf
        self._poses = poses = BagPoses(footage.bag, self._settings, with_turns=True)
        self._timeline = pose_timeline()
        wanted = [footage.topic, *poses.topics, *self._info]
        for topic, time_ns, message in footage.bag.messages(wanted):
            if topic in poses.topics:
                self._take(poses.take(topic, message, time_ns))
            elif topic != footage.topic:
                with contextlib.suppress(InputError, AttributeError):
                    self._lens.reported = camera_from_info(message)
            elif is_due(last_s, (stamp_ns := footage.stamp_ns(message, time_ns)) / 1e9, every_s):
                last_s = stamp_ns / 1e9
                is_adrift = poses.go_by_arrival and abs(stamp_ns - time_ns) > SAME_CLOCK_NS
                time_s = last_s - self._settings.camera_delay_s
                waiting.append(_Image(message, time_s, time_ns / 1e9, OTHER_CLOCK * is_adrift))
            while waiting and (
                0 <= self._timeline.latest_s - waiting[0].time_s <= GAP_S
                or abs(time_ns / 1e9 - waiting[0].recorded_s) > 2 * GAP_S
            ):
                if self._info and not self._lens.reported and len(waiting) == 1:
                    break  # the first camera_info may follow its image
                yield self._shot(waiting.popleft())
        self._take(poses.samples(to_the_end=True))
        yield from map(self._shot, waiting)

    def _take(self, samples: Iterator[PoseSample]) -> None:
        for sample in samples:
            self._timeline.add(sample.time_s, sample.pose)
            if sample.utc_s:
                self._offset_s = sample.utc_s - sample.time_s

    def _shot(self, taken: _Image) -> Shot:
        time_s = max(taken.time_s + self._offset_s, 0.0)
        if (image := self._footage.decoded(taken.message)) is None:
            return Shot(image=None, time_s=time_s, fault="its image cannot be decoded")
        camera, pose = self._lens.camera(*size_of(image)), self._timeline.at(taken.time_s)
        return Shot(image=image, time_s=time_s, pose=pose, camera=camera, fault=taken.fault)

    def _find_clock(self) -> tuple[Clock, float]:
        """With what to add to a stamp. GPS goes before the computer's own date."""
        first_s = None
        for topic, time_ns, message in self._footage.bag.messages(self._poses.topics):
            for sample in self._poses.take(topic, message, time_ns):
                first_s = sample.time_s if first_s is None else first_s
                if sample.utc_s:
                    return Clock.UTC, sample.utc_s - sample.time_s
        if first_s and first_s > EARLIEST_DATE_S:
            return Clock.UTC, 0.0
        return Clock.ELAPSED, -(first_s or 0.0)
