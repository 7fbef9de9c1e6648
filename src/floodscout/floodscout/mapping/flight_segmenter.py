"""From a flight's pictures to masks with poses."""

import math
import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from floodscout.mapping.settings import MapSettings
from floodscout_core.errors import InputError
from floodscout_core.geometry.pose import CameraAngles
from floodscout_core.images.frame import is_due
from floodscout_core.masks.coarsen import downscale
from floodscout_ground.georeference import heading
from floodscout_ground.georeference.ground_reference import HeightModel
from floodscout_ground.georeference.heading import HeadingFinder, Mark
from floodscout_ground.mission.mapper import NO_ANGLES, Sighting, fault_of
from floodscout_ground.mission.store import MaskKey
from floodscout_io.recordings.flight import Flight, PosedFrame
from ttr_segmentation.segmenter import Segmenter

_MASK_SIDE = 1024
_ANY_ANGLES = CameraAngles(yaw_deg=0, pitch_deg=-90, roll_deg=0)


class FlightSegmenter:
    """Each frame that is mapped is segmented whole, since they are too far apart for reuse."""

    def __init__(
        self, segmenter: Segmenter, height_model: HeightModel, settings: MapSettings
    ) -> None:
        self._segmenter, self._height_model, self._settings = segmenter, height_model, settings

    def sightings(self, flight: Flight, drone: int, stop: threading.Event) -> Iterator[Sighting]:
        pitch_deg, every_s = self._settings.pitch_deg, self._settings.every_s
        finder, waiting = HeadingFinder(pitch_deg), deque[tuple[Sighting, Mark | None]]()
        number, last_s = 0, -math.inf
        for frame in flight.frames(heading.TRACK_EVERY_S if pitch_deg else every_s):
            self._height_model.learn_takeoff(frame.pose)
            mark, fault = self._track(finder, frame) if pitch_deg else (None, "")
            if not flight.footage.rate_hz or is_due(last_s, frame.time_s, every_s):
                key, frame = MaskKey(drone, 0, number), replace(frame, fault=frame.fault or fault)
                waiting.append((self._look(key, frame, has_heading=bool(mark)), mark))
                number, last_s = number + 1, frame.time_s
            while waiting and (
                not waiting[0][1] or abs(frame.time_s - waiting[0][0].time_s) >= heading.WAIT_S
            ):
                yield _aimed(*waiting.popleft(), finder)
            if stop.is_set():
                break
        yield from (_aimed(sighting, mark, finder) for sighting, mark in waiting)

    def _track(self, finder: HeadingFinder, frame: PosedFrame) -> tuple[Mark | None, str]:
        if frame.image is None or not (frame.pose and frame.camera) or frame.pose.angles:
            return None, ""
        try:
            height_m = self._height_model.under(frame.pose).height_m
        except InputError as error:
            return None, str(error)
        return finder.track(frame.image, frame.time_s, frame.pose, frame.camera, height_m), ""

    def _look(self, key: MaskKey, frame: PosedFrame, *, has_heading: bool) -> Sighting:
        classes = self._segmenter.classes
        sighting = Sighting(
            key=key, time_s=frame.time_s, pose=frame.pose, camera=frame.camera, classes=classes,
            fault=frame.fault,
        )  # fmt: skip
        pose = replace(frame.pose, angles=_ANY_ANGLES) if frame.pose and has_heading else frame.pose
        if (fault := fault_of(replace(sighting, pose=pose))) or frame.image is None:
            return replace(sighting, fault=fault + ", or give --pitch-deg" * (fault == NO_ANGLES))
        result = self._segmenter.segment(frame.image)
        return replace(
            sighting, mask=downscale(result.mask, classes, _MASK_SIDE), fault=result.warning
        )


def _aimed(sighting: Sighting, mark: Mark | None, finder: HeadingFinder) -> Sighting:
    if sighting.fault or not (mark and sighting.pose):
        return sighting
    try:
        return replace(sighting, pose=replace(sighting.pose, angles=finder.angles(mark)))
    except InputError as error:
        return replace(sighting, fault=str(error))
