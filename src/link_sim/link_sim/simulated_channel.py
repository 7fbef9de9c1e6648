"""One direction of the link: a queue, the time on the air, and losses."""

import random
from collections import deque
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from link_sim.channel import RADIOS, Position
from link_sim.settings import LinkSettings

T = TypeVar("T")

MAX_QUEUE_BYTES, MAX_QUEUE_PACKETS = 256 * 2**20, 100_000
_DAY_S = 86400.0


@dataclass
class Counts:
    offered: int = 0
    delivered: int = 0
    delivered_bytes: int = 0
    lost: int = 0
    lost_in_outage: int = 0
    overflowed: int = 0
    too_large: int = 0


class _Packet(NamedTuple):
    content: object
    size_bytes: int
    offered_s: float


class SimulatedChannel(Generic[T]):
    """Time is passed in. If it runs backwards, as in a looping bag, the simulation starts over."""

    def __init__(self, settings: LinkSettings, *, direction: str = "down") -> None:
        self.counts = Counts()
        self.drone: Position | None = None
        self.latency_s = float("nan")
        """Of the last packet delivered."""
        self.settings = settings
        self._seed = f"{settings.seed} {direction}"
        self._restart(None)

    @property
    def settings(self) -> LinkSettings:
        return self._settings

    @settings.setter
    def settings(self, settings: LinkSettings) -> None:
        self._settings, self._outages = settings, settings.outage_spans()

    def offer(self, content: T, size_bytes: int, now_s: float) -> None:
        """Queues a packet, or counts it as too large or as overflowed."""
        self._advance(now_s)
        self.counts.offered += 1
        settings = self._settings
        wait_s = max(0.0, self._free_s - now_s)
        wait_s += settings.budget(self.drone).latency_s(self.queued_bytes)
        is_full = self.queued_bytes > MAX_QUEUE_BYTES or len(self._queue) >= MAX_QUEUE_PACKETS
        if size_bytes > RADIOS[settings.preset].max_packet_bytes:
            self.counts.too_large += 1
        elif wait_s > settings.queue_s or is_full:
            self.counts.overflowed += 1
        else:
            self._queue.append(_Packet(content, size_bytes, now_s))
            self.queued_bytes += size_bytes
            self._advance(now_s)

    def arrivals(self, now_s: float) -> list[T]:
        """What has reached the far end since the last call, in order."""
        self._advance(now_s)
        arrived: list[T] = []
        while self._in_air and self._in_air[0][0] <= now_s:
            arrival_s, packet = self._in_air.popleft()
            arrived.append(packet.content)  # type: ignore[arg-type]
            self.latency_s = arrival_s - packet.offered_s
            self.counts.delivered += 1
            self.counts.delivered_bytes += packet.size_bytes
        return arrived

    def is_out(self, from_s: float, to_s: float) -> bool:
        """Whether an outage touches this interval."""
        start_s = from_s if self._start_s is None else self._start_s
        return any(a <= to_s - start_s and from_s - start_s < b for a, b in self._outages)

    def _restart(self, now_s: float | None) -> None:
        self.queued_bytes = 0
        self._queue: deque[_Packet] = deque()
        self._in_air: deque[tuple[float, _Packet]] = deque()
        self._start_s, self._now_s, self._free_s = now_s, now_s or 0.0, now_s or 0.0
        self._random, self._is_fading = random.Random(self._seed), False

    def _advance(self, now_s: float) -> None:
        """A packet takes the rate of where the drone is when its turn comes."""
        if self._start_s is None or now_s < self._now_s:
            self._restart(now_s)
        elif self._now_s == 0 and now_s > _DAY_S:  # simulated time is zero until a bag gives it
            self._start_s = now_s
        self._now_s = now_s
        while self._queue and self._free_s <= now_s:
            packet, budget = self._queue.popleft(), self._settings.budget(self.drone)
            self.queued_bytes -= packet.size_bytes
            begin_s = max(self._free_s, packet.offered_s)
            self._free_s = begin_s + budget.latency_s(packet.size_bytes)
            if self.is_out(begin_s, self._free_s):
                self.counts.lost_in_outage += 1
            elif self._fades():
                self.counts.lost += 1
            else:
                self._in_air.append((self._free_s + budget.propagation_s, packet))

    def _fades(self) -> bool:
        """Gilbert's two states. Bursts grow where the set length could not lose the set share."""
        loss = self._settings.loss
        recovery = min(1 / self._settings.burst_packets, (1 - loss) / loss if loss else 1)
        onset = recovery * loss / (1 - loss) if loss < 1 else 1
        self._is_fading = self._random.random() < (1 - recovery if self._is_fading else onset)
        self._is_fading &= loss > 0
        return self._is_fading
