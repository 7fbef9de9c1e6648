"""The `downlink` node: masks in, packets out."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from floodscout_core.errors import InputError
from floodscout_core.geometry.camera import Camera
from floodscout_core.geometry.lens import Lens
from floodscout_core.geometry.pose import Datum, PoseSample
from floodscout_core.geometry.pose_synchronizer import PoseSynchronizer
from floodscout_core.images.frame import size_of
from floodscout_core.masks.checks import check_mask
from floodscout_core.masks.classes import ClassTable
from floodscout_core.masks.posed_mask import PosedMask
from floodscout_core.masks.task_mask import TaskMask
from floodscout_core.messages import from_msg, to_msg, topics
from floodscout_core.ros import messages
from floodscout_core.ros.node import FloodscoutNode
from floodscout_core.ros.polled import PolledSubscription
from floodscout_core.runtime.bounded import trim
from floodscout_core.runtime.health import Health, Level
from floodscout_core.runtime.readiness import Need, Readiness
from floodscout_link.protocol.metadata import StreamMetadata
from floodscout_link.ros.payload import RecentImages, TaskSwitch
from floodscout_link.ros.topics import link_clock, node_transport
from floodscout_link.sender.downlink import STEP_S, Downlink
from floodscout_link.sender.needs import REMEDIES, lacking_for_map
from floodscout_link.settings import DownlinkSettings

_KEPT_MOTIONS, _TELL_HEIGHT_S = 256, 0.2


class DownlinkNode(FloodscoutNode[DownlinkSettings]):
    def __init__(self) -> None:
        super().__init__("downlink", DownlinkSettings)

    def start(self) -> None:
        """Open the radio and the store, and subscribe to masks, poses and the camera."""
        settings = self.settings
        self._datum, self._lens, self._rejected = Datum(settings.fix_datum), Lens(settings), 0
        self._motions: dict[float, Any] = {}
        self._synchronizer = PoseSynchronizer[Any]()
        self._classes: ClassTable | None = None
        self._mask: Any = None
        self._last: PosedMask | None = None
        self._has_waited, self._lens_fault = False, ""
        self._readiness, self._offered_s, self._is_mapping = Readiness(), 0.0, False
        clock = link_clock(self, settings)
        self._link_s: Callable[[], float] = lambda: clock.now().nanoseconds * 1e-9
        self._link = Downlink(settings, node_transport(self, on_ground=False), self._link_s)
        for topic, take in (
            (topics.KEPT_MASK, self._take_mask),
            (topics.TASK_MASK, self._take_task_mask),
            (topics.CLASSES, self._take_classes),
            (topics.CAMERA_INFO, self._take_camera),
        ):
            is_mask = topic in (topics.KEPT_MASK, topics.TASK_MASK)
            self.listen(topic, self._counting_faults(take), newest=is_mask)
        sender = self._link.sender
        needs_images = settings.photos_mb or settings.measure_height
        self._images = RecentImages(self, sender.note_image) if needs_images else None
        self._height_told_s = -math.inf
        self.advertise(topics.MEASURED_HEIGHT)
        self._tasks = TaskSwitch(self)
        sender.requests.change_task = self._tasks.change
        # The executor takes one message a turn, so on a busy computer these would fall behind the
        # masks, which skip to the newest.
        self._polled = {
            PolledSubscription(self, topics.MOTION): self._counting_faults(self._take_motion),
            PolledSubscription(self, topics.POSE): self._counting_faults(self._take_pose),
            PolledSubscription(self, topics.FIX): self._counting_faults(self._take_fix),
        }
        self.every(STEP_S, self._step, clock)
        self.get_logger().info(
            f"sending by {settings.radio} as drone {settings.drone}, "
            f"storing in {self._link.sender.store_path}"
        )

    def stop(self) -> None:
        """The newest mask is stored, even if it still waits for a pose."""
        self._catch_up()
        for subscription in self._polled:
            subscription.close()
        if last := self._synchronizer.take(math.inf):
            self._counting_faults(self._offer)(*last)
        if self._images:
            self._images.close()
        self._tasks.close()
        self._link.close()

    def health(self) -> Health:
        """The graver of the sender's and of what the masks lack for the map."""
        link, last = self._link.sender.health(), self._last
        self._is_mapping |= self.is_published(topics.POSE) or self.is_published(topics.FIX)
        remedies = REMEDIES | ({Need.LENS: self._lens_fault} if self._lens_fault else {})
        lack = self._readiness.health(self._offered_s, remedies)
        values = link.values | {
            "inputs_rejected": self._rejected,
            "radio": self.settings.radio,
            "geometry": self._lens_fault or self._lens.source,
            "has_pose": bool(last and last.pose),
            "time_is_verified": bool(last and last.time_is_verified),
            "link": link.message,
            "link_level": link.level.name,
            "masks_lack": lack.message if lack else "nothing" if last else "",
        }
        if not self._is_mapping:  # nothing has ever published poses, so only masks are wanted
            fault = self._lens_fault
            if last and not last.classes and not last.task:
                fault = "no class table on segmentation/classes"
            lack = Health(Level.WARN, fault) if fault else None
        worst = lack if lack and lack.level.value > link.level.value else link
        return Health(worst.level, worst.message, values)

    def _take_mask(self, message: Any) -> None:
        """An extractor publishes the same mask with its task, and it must not travel without."""
        if not self.is_published(topics.TASK_MASK):
            self._mask = message

    def _take_task_mask(self, message: Any) -> None:
        self._mask = message

    def _take_classes(self, message: Any) -> None:
        self._classes = (
            StreamMetadata(classes=messages.class_table_from_message(message)).checked().classes
        )

    def _take_camera(self, message: Any) -> None:
        camera = from_msg.camera_from_info(message, is_rectified=self._lens.is_rectified)
        if camera != self._lens.reported:
            self._lens.reported = StreamMetadata(camera=camera).checked().camera

    def _take_motion(self, message: Any) -> None:
        self._motions.pop(time_s := from_msg.stamp_s(message.header), None)
        self._motions[time_s] = message
        trim(self._motions, _KEPT_MOTIONS)

    def _take_pose(self, message: Any) -> None:
        sample = from_msg.sample_from_message(message)
        self._synchronizer.add_pose(dataclasses.replace(sample, time_s=self._time_s(message)))

    def _take_fix(self, message: Any) -> None:
        if not self.is_published(topics.POSE):
            pose = from_msg.pose_from_fix(message, self._datum)
            self._synchronizer.add_pose(PoseSample(time_s=self._time_s(message), pose=pose))

    def _catch_up(self) -> None:
        for subscription, take in self._polled.items():
            for message in subscription.take():
                take(message)

    def _step(self) -> None:
        now_s = self._link_s()  # before the poses are read, so that no stall counts as their delay
        self._catch_up()
        if mask := self._mask:
            # Topics keep no order between them, so a mask waits one step for its motion.
            motion = self._motions.get(from_msg.stamp_s(mask.header))
            self._has_waited = not (self._has_waited or motion)
            if not self._has_waited:
                self._mask, delay_s = None, self.get_parameter("camera_delay_s").value
                time_s = max(self._time_s(mask) - delay_s, 0.0)
                picture = self._images and self._images.picture(mask.header)
                self._synchronizer.add_mask((mask, motion, picture), time_s, now_s=now_s)
        if ready := self._synchronizer.take(now_s):
            self._counting_faults(self._offer)(*ready)
        self._link.step()

    def _offer(self, frame: tuple[Any, Any, Any], moment: PoseSample) -> None:
        message, motion, picture = frame
        if hasattr(message, "task"):
            made = messages.task_mask_from_message(message)
            source = message.source_width, message.source_height
        else:
            made = TaskMask(mask=messages.mask_from_message(message), classes=self._classes)
            source = 0, 0
        check_mask(made.mask)
        source = source if all(source) else size_of(made.mask)
        # If its own message was lost, the camera is most likely still of the same kind.
        told = motion or next(reversed(self._motions.values()), None)
        posed = PosedMask(
            time_s=moment.utc_s or moment.time_s,
            time_is_verified=bool(moment.utc_s),
            pose=moment.pose,
            camera=self._camera(*source),
            motion=np.reshape(motion.homography, (3, 3)) if motion else None,
            reset_count=motion.reset_count if motion else 0,
            unvalidated=bool(told and told.unvalidated),
        ).with_mask(made, source)
        self._link.sender.offer(posed, picture)
        self._tell_height(posed, moment.time_s)
        self._last, self._offered_s = posed, self._link_s()
        self._readiness.note(lacking_for_map(posed), self._offered_s)

    def _tell_height(self, posed: PosedMask, time_s: float) -> None:
        """`time_s` is the mask's on the images' clock, where its own may be by GPS."""
        last, is_due = self._link.height.last, abs(time_s - self._height_told_s) >= _TELL_HEIGHT_S
        if last and is_due and self.is_wanted(topics.MEASURED_HEIGHT):
            self._height_told_s, age_s = time_s, abs(posed.time_s - last.time_s)
            fields = to_msg.measurement_fields(last, time_s=time_s, age_s=age_s)
            self.publish(topics.MEASURED_HEIGHT, fields)

    def _camera(self, width: int, height: int) -> Camera | None:
        try:
            camera, self._lens_fault = self._lens.camera(width, height), ""
        except InputError as error:
            camera, self._lens_fault = None, str(error)
        return camera

    def _time_s(self, message: Any) -> float:
        return from_msg.stamp_s(message.header) or self.now_s()

    def _counting_faults(self, take: Callable[..., None]) -> Callable[..., None]:
        def guarded(message: Any, *more: Any) -> None:
            try:
                take(message, *more)
            except ValueError as error:
                self._rejected += 1
                self._link.sender.fail(str(error))
                self.log_fault(error)

        return guarded
