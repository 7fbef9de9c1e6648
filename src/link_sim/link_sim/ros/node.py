"""The `link_sim` node: packets in, and the same packets out, late or not at all."""

import math
from dataclasses import asdict
from functools import partial
from typing import Any

from floodscout_msgs.msg import LinkStats

from floodscout_core.errors import InputError
from floodscout_core.messages import topics
from floodscout_core.messages.from_msg import pose_from_fix, sample_from_message
from floodscout_core.messages.topics import Topic
from floodscout_core.ros.node import FloodscoutNode
from floodscout_core.runtime.health import Health, Level
from link_sim.channel import Position
from link_sim.geodesy import LocalFrame
from link_sim.ros.relay import Relay
from link_sim.settings import LinkSettings
from link_sim.simulated_channel import SimulatedChannel

_STEP_S, _LOOK_EVERY_S, _REPORT_EVERY_S = 0.005, 0.2, 1.0
_FARTHEST_M = 1e8
_Direction = SimulatedChannel[tuple[Topic, Any]]


class LinkNode(FloodscoutNode[LinkSettings]):
    def __init__(self) -> None:
        super().__init__("link_sim", LinkSettings)

    def load(self) -> None:
        self.advertise(topics.LINK_RX, topics.LINK_ACK, topics.LINK_STATS)

    def start(self) -> None:
        settings, self._link_clock = self.settings, self.running_clock()
        self._local_frame = LocalFrame(settings.origin_point(), altitude_m=settings.altitude_m)
        self._rejected = self._refused = 0
        self._down = _Direction(settings)
        self._up = _Direction(settings, direction="up")
        offer = partial(self._offer, self._down)
        self._relays = [Relay(self, topic, offer) for topic in settings.relayed_topics()]
        self.listen(topics.LINK_TX, partial(self._take_packet, self._down, topics.LINK_RX))
        self.listen(topics.LINK_RETURN, partial(self._take_packet, self._up, topics.LINK_ACK))
        self.listen(topics.POSE, partial(self._move, self._from_camera), newest=True)
        self.listen(topics.FIX, partial(self._move, self._from_fix))
        self.listen(topics.LOCAL_POSE, partial(self._move, _from_pose))
        self.every(_STEP_S, self._deliver, self._link_clock)
        self.every(_REPORT_EVERY_S, self._report, self._link_clock)
        self.every(_LOOK_EVERY_S, self._look, self.steady_clock)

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

    def _take_packet(self, channel: _Direction, output: Topic, packet: Any) -> None:
        self._offer(channel, output, packet, len(packet.data))

    def _offer(self, channel: _Direction, output: Topic, message: Any, size: int) -> None:
        channel.offer((output, message), size, self._now_s())

    def _deliver(self) -> None:
        for channel in (self._down, self._up):
            for output, message in channel.arrivals(self._now_s()):
                self.publish(output, message)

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
        pose = None if self.is_published(topics.POSE) else pose_from_fix(fix)
        return self._local_frame.position(pose) if pose else None

    def _from_camera(self, message: Any) -> Position | None:
        pose = sample_from_message(message).pose
        return self._local_frame.position(pose) if pose else None

    def _report(self) -> None:
        channel, now_s = self._down, self._now_s()
        report = LinkStats(
            **asdict(channel.settings.budget(channel.drone)),
            **asdict(channel.counts),
            is_out=channel.is_out(now_s, now_s),
            latency_ms=1000 * channel.latency_s,
            queued_bytes=channel.queued_bytes,
        )
        report.header.stamp = self.get_clock().now().to_msg()
        self.publish(topics.LINK_STATS, report)


def _from_pose(message: Any) -> Position:
    point = message.pose.position
    if not math.hypot(point.x, point.y, point.z) < _FARTHEST_M:
        raise InputError("a pose is not finite, or is off the Earth: check its source")
    return point.x, point.y, point.z
