"""A sender and a receiver joined by the simulated link, on a simulated clock."""

from collections.abc import Iterator

from floodscout_link.receiver.acknowledger import REPLY_EVERY_S, Acknowledger
from floodscout_link.receiver.receiver import Receiver
from floodscout_link.sender.downlink import STEP_S
from floodscout_link.sender.sender import Sender
from floodscout_link.settings import SenderSettings
from link_sim.settings import LinkSettings
from link_sim.simulated_channel import SimulatedChannel


class Loop:
    def __init__(
        self,
        settings: SenderSettings,
        link: LinkSettings,
        *,
        acknowledge: bool,
        overhead_bytes: int = 0,
    ) -> None:
        self.sender = Sender(settings, overhead_bytes=overhead_bytes)
        self.receiver = Receiver()
        self.down = SimulatedChannel[bytes](link)
        self.up = SimulatedChannel[bytes](link, direction="up")
        self.sent: list[tuple[float, int]] = []
        """The time and size of each packet that the drone sent."""
        self.returned_bytes = 0
        self._acknowledger = Acknowledger(self.receiver.auth) if acknowledge else None
        self._overhead_bytes, self._steps = overhead_bytes, 0

    @property
    def now_s(self) -> float:
        return self._steps * STEP_S

    def run(self, duration_s: float) -> Iterator[bytes]:
        """Yields each packet that reaches the ground, once the receiver has taken it."""
        for _ in range(round(duration_s / STEP_S)):
            now_s = self.now_s
            self.sender.work(now_s)
            while packet := self.sender.next_packet(now_s):
                self.sent.append((now_s, len(packet) + self._overhead_bytes))
                self.down.offer(packet, self.sent[-1][1], now_s)
            for packet in self.down.arrivals(now_s):
                receipt = self.receiver.accept(packet, now_s)
                if self._acknowledger and receipt:
                    self._acknowledger.note(receipt.drone, packet)
                yield packet
            if self._acknowledger and not self._steps % round(REPLY_EVERY_S / STEP_S):
                for reply, _ in self._acknowledger.replies():
                    self.returned_bytes += len(reply) + self._overhead_bytes
                    self.up.offer(reply, len(reply) + self._overhead_bytes, now_s)
            for reply in self.up.arrivals(now_s):
                self.sender.hear(reply, now_s)
            self._steps += 1

    def busiest_second_bytes(self) -> int:
        """Over every window of a second, with both its ends."""
        most = total = first = 0
        for time_s, size in self.sent:
            total += size
            while self.sent[first][0] < time_s - 1.0 - 1e-9:
                total -= self.sent[first][1]
                first += 1
            most = max(most, total)
        return most
