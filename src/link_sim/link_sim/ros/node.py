"""The `link_sim` node: packets in, and the same packets out, late or not at all."""

import math
from dataclasses import asdict
from functools import partial
from typing import Any

from floodscout_msgs.msg import LinkStats, Packet
from geometry_msgs.msg import PoseStamped
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import NavSatFix

from floodscout_core.errors import InputError
from floodscout_core.health import Health, Level
from floodscout_core.ros.navigation import pose_from_fix
from floodscout_core.ros.node import FloodscoutNode, run_node
from link_sim.channel import Position
from link_sim.geodesy import Place
from link_sim.path import Path
from link_sim.ros.relay import Relay
from link_sim.settings import LinkSettings

_STEP_S, _LOOK_EVERY_S, _REPORT_EVERY_S = 0.005, 0.2, 1.0
_DEPTH = 1000
_FARTHEST_M = 1e8


class LinkNode(FloodscoutNode[LinkSettings]):
    def __init__(self) -> None:
        super().__init__("link_sim", LinkSettings)
        self._received = self.create_publisher(Packet, "link/rx", _DEPTH)
        self._returned = self.create_publisher(Packet, "link/ack", _DEPTH)
        self._reports = self.create_publisher(LinkStats, "link/stats", 5)

    def start(self) -> None:
        settings, self._link_clock = self.settings, self.running_clock()
        self._origin, self._rejected, self._refused = settings.origin_place(), 0, 0
        self._down = Path[tuple[Any, Any]](settings)
        self._up = Path[tuple[Any, Any]](settings, direction="up")
        offer = partial(self._offer, self._down)
        self._relays = [Relay(self, topic, offer) for topic in settings.relayed_topics()]
        for topic, path, publisher in (
            ("link/tx", self._down, self._received),
            ("link/return", self._up, self._returned),
        ):
            self.listen(Packet, topic, partial(self._take_packet, path, publisher), _DEPTH)
        self.listen(NavSatFix, "fix", partial(self._move, self._from_fix), qos_profile_sensor_data)
        self.listen(PoseStamped, "pose", partial(self._move, _from_pose), qos_profile_sensor_data)
        self.every(_STEP_S, self._deliver, self._link_clock)
        self.every(_REPORT_EVERY_S, self._report, self._link_clock)
        self.every(_LOOK_EVERY_S, self._look, self.steady_clock)

    def stop(self) -> None:
        for relay in self._relays:
            relay.close()

    def health(self) -> Health:
        counts, now_s = self._down.counts, self._now_s()
        values: dict[str, object] = asdict(counts) | {"positions_rejected": self._rejected}
        earlier, self._refused = self._refused, counts.overflowed + counts.too_large
        if self._refused > earlier:
            return Health(Level.WARN, "more is offered than the link takes", values)
        if self._down.is_out(now_s, now_s):
            return Health(Level.WARN, "in an outage", values)
        return Health(Level.OK, "simulating", values)

    def _now_s(self) -> float:
        return float(self._link_clock.now().nanoseconds * 1e-9)

    def _take_packet(self, path: Path[tuple[Any, Any]], publisher: Any, packet: Any) -> None:
        self._offer(path, publisher, packet, len(packet.data))

    def _offer(self, path: Path[tuple[Any, Any]], publisher: Any, message: Any, size: int) -> None:
        path.offer((publisher, message), size, self._now_s())

    def _deliver(self) -> None:
        for path in (self._down, self._up):
            for publisher, message in path.arrivals(self._now_s()):
                publisher.publish(message)

    def _look(self) -> None:
        self._down.settings = self._up.settings = self.settings
        for relay in self._relays:
            try:
                relay.look()
            except InputError as error:
                self.log_fault(error)

    def _move(self, convert: Any, message: Any) -> None:
        try:
            self._down.drone = self._up.drone = convert(message) or self._down.drone
        except InputError as error:
            self._rejected += 1
            self.log_fault(error)

    def _from_fix(self, fix: Any) -> Position | None:
        if not pose_from_fix(fix):
            return None
        place = Place(fix.latitude, fix.longitude, fix.altitude)
        self._origin = self._origin or place
        return place.seen_from(self._origin)

    def _report(self) -> None:
        path, now_s = self._down, self._now_s()
        report = LinkStats(
            **asdict(path.settings.budget(path.drone)),
            **asdict(path.counts),
            is_out=path.is_out(now_s, now_s),
            latency_ms=1000 * path.latency_s,
            queued_bytes=path.queued_bytes,
        )
        report.header.stamp = self.get_clock().now().to_msg()
        self._reports.publish(report)


def _from_pose(message: Any) -> Position:
    point = message.pose.position
    if not math.hypot(point.x, point.y, point.z) < _FARTHEST_M:
        raise InputError("a pose is not finite, or is off the Earth: check its source")
    return point.x, point.y, point.z


def main() -> int:
    return run_node(LinkNode)
