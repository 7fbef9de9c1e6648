"""Packets inside MAVLink 2 messages, beside the flight's own.

Nothing else is ever sent, and above all no heartbeat: an autopilot that hears one from the
pilot's system id believes that the pilot's station is still there.
"""

import re
from collections.abc import Iterator
from typing import Any

from pymavlink.dialects.v20 import common

from floodscout_link.bounded import trim
from floodscout_link.settings import RadioSettings
from floodscout_link.transports.base import Transport

DRONE_COMPONENT = common.MAV_COMP_ID_ONBOARD_COMPUTER
GROUND_COMPONENT = common.MAV_COMP_ID_USER1
FRAMING_BYTES = 17
"""MAVLink's header and checksum, and the five bytes before the payload of either message."""
_CAPACITY = {"v2_extension": 249, "tunnel": 128}
_EVERYONE = 0
_HEADER = re.compile(rb"\xfd(.)([\x00\x01]).{4}(?:\xf8\x00\x00|\x81\x01\x00)", re.DOTALL)
"""Of V2_EXTENSION or TUNNEL: the payload's length, and whether a signature follows."""
_HEADER_BYTES, _CHECKSUM_BYTES, _SIGNATURE_BYTES = 10, 2, 13
_MOST_SOURCES = 256


class Mavlink:
    overhead_bytes = FRAMING_BYTES

    def __init__(self, channel: Transport, settings: RadioSettings, *, component: int) -> None:
        self.max_packet_bytes = _CAPACITY[settings.mavlink_message]
        self._channel, self._settings = channel, settings
        self._mavlink = common.MAVLink(None, settings.mavlink_system, component)
        self._unfinished: dict[Any, bytes] = {}

    def send(self, packet: bytes, to: Any = None) -> None:
        mavlink, kind = self._mavlink, self._settings.mavlink_type
        payload = packet.ljust(self.max_packet_bytes, b"\0")
        message: common.MAVLink_message
        if self._settings.mavlink_message == "tunnel":
            message = mavlink.tunnel_encode(_EVERYONE, _EVERYONE, kind, len(packet), payload)
        else:
            message = mavlink.v2_extension_encode(0, _EVERYONE, _EVERYONE, kind, payload)
        frame = message.pack(mavlink)
        mavlink.seq = (mavlink.seq + 1) % 256
        self._channel.send(frame, to)

    def receive(self) -> list[tuple[bytes, Any]]:
        return [
            (packet, source)
            for content, source in self._channel.receive()
            for packet in self._packets(content, source)
            if packet
        ]

    def close(self) -> None:
        self._channel.close()

    def _packets(self, content: bytes, source: Any) -> Iterator[bytes]:
        """A cut or damaged frame comes out as it is, for the receiver to count.

        pymavlink's own reader trusts a cut frame's length, and so swallows the frames after it.
        """
        stream, at = self._unfinished.pop(source, b"") + content, 0
        unfinished = None
        while header := _HEADER.search(stream, at):
            start, payload_bytes, is_signed = header.start(), ord(header[1]), ord(header[2])
            end = header.end() + payload_bytes + _CHECKSUM_BYTES + is_signed * _SIGNATURE_BYTES
            at = start + 1
            if end > len(stream):
                unfinished = start if unfinished is None else unfinished
                continue
            try:
                message = self._mavlink.decode(bytearray(stream[start:end]))
            except common.MAVError:
                if unfinished is None:
                    yield stream[start:end]
                continue
            if unfinished is not None:
                yield stream[unfinished:start]
            at, unfinished = end, None
            yield self._packet_in(message)
        rest = max(at, len(stream) - _HEADER_BYTES) if unfinished is None else unfinished
        self._unfinished[source] = stream[rest:]
        trim(self._unfinished, _MOST_SOURCES)

    def _packet_in(self, message: common.MAVLink_message) -> bytes:
        ours = self._settings.mavlink_type
        if isinstance(message, common.MAVLink_tunnel_message) and message.payload_type == ours:
            return bytes(message.payload[: message.payload_length])
        if (
            isinstance(message, common.MAVLink_v2_extension_message)
            and message.message_type == ours
        ):
            return bytes(message.payload).rstrip(b"\0")  # no packet ends in a zero
        return b""
