"""The link over a pair of ROS topics."""

import array
from collections import deque
from typing import Any

from floodscout_msgs.msg import Packet

from floodscout_link.settings import MAX_PACKET_BYTES, ROS, RadioSettings
from floodscout_link.transports.address import open_transport
from floodscout_link.transports.base import Transport

_DEPTH = 1000


class Topics:
    overhead_bytes, max_packet_bytes = 0, MAX_PACKET_BYTES

    def __init__(self, node: Any, *, sends: str, hears: str) -> None:
        self._node, self._heard = node, deque[Any](maxlen=_DEPTH)
        self._publisher = node.create_publisher(Packet, sends, _DEPTH)
        self._subscription = node.create_subscription(Packet, hears, self._hear, _DEPTH)

    def send(self, packet: bytes, to: Any = None) -> None:
        self._publisher.publish(Packet(data=array.array("B", packet)))

    def receive(self) -> list[tuple[bytes, Any]]:
        return [(bytes(self._heard.popleft().data), None) for _ in range(len(self._heard))]

    def close(self) -> None:
        self._node.destroy_subscription(self._subscription)
        self._node.destroy_publisher(self._publisher)

    def _hear(self, packet: Any) -> None:
        self._heard.append(packet)


def node_transport(node: Any, settings: RadioSettings, *, on_ground: bool) -> Transport:
    if settings.radio != ROS:
        return open_transport(settings, on_ground=on_ground)
    if on_ground:
        return Topics(node, sends="link/return", hears="link/rx")
    return Topics(node, sends="link/tx", hears="link/ack")


def link_clock(node: Any, settings: RadioSettings) -> Any:
    """A real radio's cap is in real seconds, however fast a bag is played."""
    return node.running_clock() if settings.radio == ROS else node.steady_clock
