"""The `ground_station` node: packets in, masks out."""

import time

from floodscout_msgs.msg import ClassTable, Reception, TaskMask
from rclpy.time import Time
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from floodscout_core import classes
from floodscout_core.health import Health
from floodscout_core.ros.messages import LATCHED, class_table_message
from floodscout_core.ros.node import FloodscoutNode, run_node
from floodscout_core.ros.task_masks import task_mask_message
from floodscout_ground.settings import StationSettings
from floodscout_ground.station import STEP_S, Station
from floodscout_link.picture import ReceivedPicture
from floodscout_link.ros.topics import link_clock, node_transport

_LAST_STAMP_MS = 1000 * 2**31 - 1


class GroundStationNode(FloodscoutNode[StationSettings]):
    def __init__(self) -> None:
        super().__init__("ground_station", StationSettings)
        self._masks = self.create_publisher(Image, "ground/mask", 5)
        self._task_masks = self.create_publisher(TaskMask, "ground/task_mask", 5)
        self._receptions = self.create_publisher(Reception, "ground/reception", 5)
        self._tables = self.create_publisher(ClassTable, "ground/classes", LATCHED)
        self._table: classes.ClassTable | None = None

    def start(self) -> None:
        settings = self.settings
        self._link_clock = link_clock(self, settings)
        self._station = Station(settings, node_transport(self, settings, on_ground=True))
        self.every(STEP_S, self._step, self._link_clock)
        self.get_logger().info(f"receiving by {settings.radio} into {self._station.folder}")

    def stop(self) -> None:
        self._station.close()

    def health(self) -> Health:
        return self._station.health(self._link_clock.now().nanoseconds * 1e-9)

    def _step(self) -> None:
        for picture in self._station.step(self._link_clock.now().nanoseconds * 1e-9, time.time()):
            self._publish(picture)

    def _publish(self, picture: ReceivedPicture) -> None:
        caption, table = picture.caption, picture.description and picture.description.classes
        if table and table != self._table:
            self._table = table
            self._tables.publish(class_table_message(table))
        stamp = Time(nanoseconds=10**6 * min(caption.time_ms, _LAST_STAMP_MS)).to_msg()
        header = Header(stamp=stamp, frame_id=f"drone_{caption.origin.drone}")
        described = task_mask_message(picture.as_task_mask(), header)
        self._masks.publish(described.mask)
        self._task_masks.publish(described)
        reception = Reception(
            header=header,
            drone=caption.origin.drone,
            time_is_verified=caption.time_is_verified,
            received_share=picture.received_share,
            grid_width=picture.grid[0],
            grid_height=picture.grid[1],
            is_exact=picture.is_exact,
        )
        self._receptions.publish(reception)


def main() -> int:
    return run_node(GroundStationNode)
