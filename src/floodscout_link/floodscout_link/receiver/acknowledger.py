"""The ground's replies."""

from typing import Any

from floodscout_link.protocol.auth import PacketAuth, fingerprint
from floodscout_link.protocol.packets import MAX_ACKNOWLEDGED, Packer
from floodscout_link.settings import MIN_PACKET_BYTES

REPLY_EVERY_S = 1.0
_BATCH = MAX_ACKNOWLEDGED // 2


class Acknowledger:
    """Each packet is named in two replies, so that losing one costs nothing."""

    def __init__(self, auth: PacketAuth) -> None:
        self._packer = Packer(packet_bytes=MIN_PACKET_BYTES, auth=auth)
        self._new: dict[int, list[bytes]] = {}
        self._said: dict[int, list[bytes]] = {}
        self._sources: dict[int, Any] = {}

    def note(self, drone: int, packet: bytes, source: Any = None) -> None:
        """A packet that is safely held. Replies go to that drone's last `source`."""
        self._new.setdefault(drone, []).append(fingerprint(packet))
        self._sources[drone] = source

    def replies(self) -> list[tuple[bytes, Any]]:
        """For all that was noted since the last call, each with where to send it."""
        replies = []
        for drone, new in self._new.items():
            for start in range(0, len(new), _BATCH):
                batch = new[start : start + _BATCH]
                reply = self._packer.acknowledgement(drone, self._said.get(drone, []) + batch)
                replies.append((reply, self._sources[drone]))
                self._said[drone] = batch
        self._new = {}
        return replies
