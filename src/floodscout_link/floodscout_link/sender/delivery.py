"""What the ground has acknowledged."""

from floodscout_core.runtime.bounded import trim
from floodscout_link.codec.detail import Stage
from floodscout_link.protocol.auth import fingerprint

SILENCE_S = 5.0
_MOST_FINGERPRINTS, _MOST_AWAITED = 1 << 16, 256


class DeliveryTracker:
    def __init__(self) -> None:
        self.heard_s: float | None = None
        self._arrived: dict[bytes, None] = {}
        self._awaited: dict[tuple[int, Stage], list[bytes]] = {}

    def is_two_way(self, now_s: float) -> bool:
        """Whether an acknowledgement has come within SILENCE_S."""
        return self.heard_s is not None and now_s - self.heard_s < SILENCE_S

    def lacking(self, packets: list[bytes]) -> list[bytes]:
        """Those of the packets that have not been acknowledged."""
        return [packet for packet in packets if fingerprint(packet) not in self._arrived]

    def expect(self, frame: int, stage: Stage, packets: list[bytes]) -> None:
        """`acknowledge` reports this frame's stage once all these packets have arrived."""
        self._awaited[frame, stage] = packets
        trim(self._awaited, _MOST_AWAITED)

    def acknowledge(self, fingerprints: tuple[bytes, ...], now_s: float) -> list[tuple[int, Stage]]:
        """Returns the frames that are now whole on the ground, each with its stage."""
        self.heard_s = now_s
        self._arrived |= dict.fromkeys(fingerprints)
        trim(self._arrived, _MOST_FINGERPRINTS)
        whole = [
            key
            for key, packets in self._awaited.items()
            if all(fingerprint(packet) in self._arrived for packet in reversed(packets))
        ]
        for key in whole:
            del self._awaited[key]
        return whole
