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
from floodscout_core.masks.posed_mask import PosedMask
from floodscout_core.masks.task_mask import TaskMask
from floodscout_ground.georeference import heading
from floodscout_ground.georeference.ground_reference import HeightModel
from floodscout_ground.georeference.heading import HeadingFinder, Mark
from floodscout_ground.mission.mapper import NO_ANGLES, fault_of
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

    def masks(self, flight: Flight, stop: threading.Event) -> Iterator[PosedMask]:
        """One for each picture that is due, in order. Those that cannot be mapped have a fault."""
        pitch_deg, every_s = self._settings.pitch_deg, self._settings.every_s
        finder, waiting = HeadingFinder(pitch_deg), deque[tuple[PosedMask, Mark | None]]()
        last_s = -math.inf
        for frame in flight.frames(heading.TRACK_EVERY_S if pitch_deg else every_s):
            self._height_model.learn_takeoff(frame.pose)
            mark, fault = self._track(finder, frame) if pitch_deg else (None, "")
            if not flight.footage.rate_hz or is_due(last_s, frame.time_s, every_s):
                frame = replace(frame, fault=frame.fault or fault)
                waiting.append((self._look(frame, has_heading=bool(mark)), mark))
                last_s = frame.time_s
            while waiting and (
                not waiting[0][1] or abs(frame.time_s - waiting[0][0].time_s) >= heading.WAIT_S
            ):
                yield _aimed(*waiting.popleft(), finder)
            if stop.is_set():
                break
        yield from (_aimed(posed, mark, finder) for posed, mark in waiting)

    def _track(self, finder: HeadingFinder, frame: PosedFrame) -> tuple[Mark | None, str]:
        if frame.image is None or not (frame.pose and frame.camera) or frame.pose.angles:
            return None, ""
        try:
            height_m = self._height_model.under(frame.pose).height_m
        except InputError as error:
            return None, str(error)
        return finder.track(frame.image, frame.time_s, frame.pose, frame.camera, height_m), ""

    def _look(self, frame: PosedFrame, *, has_heading: bool) -> PosedMask:
        classes = self._segmenter.classes
        posed = PosedMask(
            time_s=frame.time_s,
            pose=frame.pose,
            camera=frame.camera,
            classes=classes,
            fault=frame.fault,
        )
        pose = replace(frame.pose, angles=_ANY_ANGLES) if frame.pose and has_heading else frame.pose
        if (fault := fault_of(replace(posed, pose=pose), frame.time_s)) or frame.image is None:
            return replace(
                posed, fault=fault + (", or give --pitch-deg" if fault == NO_ANGLES else "")
            )
        result = self._segmenter.segment(frame.image)
        made = TaskMask(mask=downscale(result.mask, classes, _MASK_SIDE), classes=classes)
        return replace(posed.with_mask(made), fault=result.warning)


def _aimed(posed: PosedMask, mark: Mark | None, finder: HeadingFinder) -> PosedMask:
    if posed.fault or not (mark and posed.pose):
        return posed
    try:
        return replace(posed, pose=replace(posed.pose, angles=finder.angles(mark)))
    except InputError as error:
        return replace(posed, fault=str(error))
