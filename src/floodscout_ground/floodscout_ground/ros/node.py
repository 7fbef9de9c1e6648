"""The `ground_station` node: packets in; masks, the map and its page out."""

import time

from floodscout_core.geometry.pose import PoseSample
from floodscout_core.masks.classes import ClassTable
from floodscout_core.messages import to_msg, topics
from floodscout_core.ros.messages import task_mask_message
from floodscout_core.ros.node import FloodscoutNode
from floodscout_core.runtime.health import Health
from floodscout_ground.settings import StationSettings
from floodscout_ground.station.live import LiveStation
from floodscout_ground.station.station import STEP_S
from floodscout_ground.station.view import paint
from floodscout_link.protocol.mask_frame import ReceivedFrame
from floodscout_link.ros.topics import link_clock, node_transport

_OF_ALL = topics.GROUND_MASK, topics.GROUND_TASK_MASK, topics.RECEPTION, topics.GROUND_CLASSES
_OF_EACH = topics.DRONE_MASK, topics.DRONE_PICTURE, topics.DRONE_POSE, topics.DRONE_FIX


class GroundStationNode(FloodscoutNode[StationSettings]):
    def __init__(self) -> None:
        super().__init__("ground_station", StationSettings)

    def load(self) -> None:
        self.advertise(*_OF_ALL)
        self._table: ClassTable | None = None

    def start(self) -> None:
        """Open the radio, the mission's folder and the page."""
        settings = self.settings
        self._link_clock = link_clock(self, settings)
        self._live = LiveStation(settings, lambda: node_transport(self, on_ground=True))
        self.every(STEP_S, self._step, self._link_clock)
        self.get_logger().info(f"receiving by {settings.radio} into {self._live.station.folder}")
        if self._live.map.url:
            self.get_logger().info(f"the map is at {self._live.map.url}")

    def stop(self) -> None:
        self._live.close()

    def health(self) -> Health:
        return self._live.health(self._link_clock.now().nanoseconds * 1e-9)

    def _step(self) -> None:
        for frame in self._live.step(self._link_clock.now().nanoseconds * 1e-9, time.time()):
            self._publish(frame)

    def _publish(self, frame: ReceivedFrame) -> None:
        sent, received = frame.header, frame.posed_mask()
        if received.classes and received.classes != self._table:
            self._table = received.classes
            self.publish(topics.GROUND_CLASSES, to_msg.class_table_fields(received.classes))
        drone = sent.origin.drone
        header = to_msg.header_fields(10**6 * sent.time_ms, f"drone_{drone}")
        message = task_mask_message(received, header)
        self.publish(topics.GROUND_MASK, message.mask)
        self.publish(topics.GROUND_TASK_MASK, message)
        reception = {
            "header": header,
            "drone": drone,
            "time_is_verified": received.time_is_verified,
            "received_share": float(frame.received_share),
            "grid_width": frame.grid[0],
            "grid_height": frame.grid[1],
            "is_exact": frame.is_exact,
        }
        self.publish(topics.RECEPTION, reception)

        own_mask, own_picture, own_pose, own_fix = own = [t.of_drone(drone) for t in _OF_EACH]
        self.advertise(*own)
        self.publish(own_mask, message)
        if self.is_wanted(own_picture):
            self.publish(own_picture, to_msg.image_fields(paint(received), header))
        pose = to_msg.pose_fields(PoseSample(time_s=0.0, pose=received.pose)) | {"header": header}
        if received.time_is_verified:
            pose["gps_time"] = header["stamp"]
        self.publish(own_pose, pose)
        self.publish(own_fix, to_msg.fix_fields(received.pose, header))
