"""The `downlink` node: masks in, packets out."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from floodscout_msgs.msg import ClassTable, Motion, TaskMask
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, Image, NavSatFix

from floodscout_core.frame import size_of
from floodscout_core.geometry import rescaled
from floodscout_core.health import Health, Level
from floodscout_core.pose import Datum, Pose
from floodscout_core.ros.messages import (
    LATCHED,
    class_table_from_message,
    mask_from_message,
    stamp_s,
)
from floodscout_core.ros.navigation import camera_from_info, pose_from_fix
from floodscout_core.ros.node import FloodscoutNode, run_node
from floodscout_core.ros.task_masks import task_mask_from_message
from floodscout_link.companions import Companions
from floodscout_link.description import Description
from floodscout_link.downlink import STEP_S, Downlink
from floodscout_link.observation import Observation
from floodscout_link.ros.topics import link_clock, node_transport
from floodscout_link.settings import DownlinkSettings

_FIX_WITHIN_S = 0.3


class DownlinkNode(FloodscoutNode[DownlinkSettings]):
    def __init__(self) -> None:
        super().__init__("downlink", DownlinkSettings)

    def start(self) -> None:
        settings = self.settings
        self._datum, self._description, self._rejected = Datum(settings.fix_datum), Description(), 0
        self._motions = Companions[Any](within_s=0.0)
        self._poses = Companions[Pose](within_s=_FIX_WITHIN_S)
        self._mask: Any = None
        self._has_waited = False
        clock = link_clock(self, settings)
        transport = node_transport(self, settings, on_ground=False)
        self._link = Downlink(settings, transport, lambda: clock.now().nanoseconds * 1e-9)
        for kind, topic, take, qos in (
            (Image, "extractor/mask", self._take_mask, 1),
            (TaskMask, "extractor/task_mask", self._take_task_mask, 1),
            (ClassTable, "segmentation/classes", self._take_classes, LATCHED),
            (Motion, "segmentation/motion", self._take_motion, 10),
            (NavSatFix, "fix", self._take_fix, qos_profile_sensor_data),
            (CameraInfo, "camera_info", self._take_camera, qos_profile_sensor_data),
        ):
            self.listen(kind, topic, self._counting_faults(take), qos)
        self.every(STEP_S, self._step, clock)
        self.get_logger().info(
            f"sending by {settings.radio}, storing in {self._link.sender.store_path}"
        )

    def stop(self) -> None:
        self._link.close()

    def health(self) -> Health:
        health = self._link.sender.health()
        values = health.values | {"inputs_rejected": self._rejected}
        if health.level == Level.OK and not (self._description.classes or self._has_extractor()):
            return Health(Level.WARN, "no class table on segmentation/classes", values)
        return Health(health.level, health.message, values)

    def _has_extractor(self) -> bool:
        return bool(self.count_publishers(self.resolve_topic_name("extractor/task_mask")))

    def _take_mask(self, message: Any) -> None:
        """An extractor publishes the same mask with its task, and it must not travel without."""
        if not self._has_extractor():
            self._mask = message

    def _take_task_mask(self, message: Any) -> None:
        self._mask = message

    def _take_classes(self, message: Any) -> None:
        self._describe(classes=class_table_from_message(message))

    def _take_camera(self, message: Any) -> None:
        self._describe(camera=camera_from_info(message))

    def _take_motion(self, message: Any) -> None:
        self._motions.add(stamp_s(message.header), message)

    def _take_fix(self, message: Any) -> None:
        if pose := pose_from_fix(message, self._datum):
            self._poses.add(self._time_s(message), pose)

    def _describe(self, **parts: Any) -> None:
        if (description := dataclasses.replace(self._description, **parts)) != self._description:
            self._description = description.checked()

    def _step(self) -> None:
        if mask := self._mask:
            # Topics keep no order between them, so a mask waits one step for its motion.
            self._has_waited = not (self._has_waited or self._motions.nearest(stamp_s(mask.header)))
            if not self._has_waited:
                self._mask = None
                self._counting_faults(self._offer)(mask)
        self._link.step()

    def _offer(self, message: Any) -> None:
        motion, time_s = self._motions.nearest(stamp_s(message.header)), self._time_s(message)
        homography = np.reshape(motion.homography, (3, 3)) if motion else None
        description = self._description
        if isinstance(message, TaskMask):
            made = task_mask_from_message(message)
            mask, (width, height) = made.mask, size_of(made.mask)
            task = made.task_if_resent()
            description = dataclasses.replace(description, classes=made.classes, task=task)
            if (
                homography is not None
                and mask.size
                and message.source_width * message.source_height
            ):
                scale = width / message.source_width, height / message.source_height
                homography = rescaled(homography, *scale)
        else:
            mask = mask_from_message(message)
        observation = Observation(
            mask=mask,
            time_s=time_s,
            description=description if description != Description() else None,
            pose=self._poses.nearest(time_s),
            motion=homography,
            reset_count=motion.reset_count if motion else 0,
        )
        self._link.sender.offer(observation)

    def _time_s(self, message: Any) -> float:
        return stamp_s(message.header) or self.get_clock().now().nanoseconds * 1e-9

    def _counting_faults(self, take: Callable[[Any], None]) -> Callable[[Any], None]:
        def guarded(message: Any) -> None:
            try:
                take(message)
            except ValueError as error:
                self._rejected += 1
                self._link.sender.fail(str(error))
                self.log_fault(error)

        return guarded


def main() -> int:
    return run_node(DownlinkNode)
