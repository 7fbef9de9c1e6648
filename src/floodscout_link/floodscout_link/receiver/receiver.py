"""Packets in, frames out."""

import math
from collections import Counter, OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from floodscout_core.runtime.bounded import trim
from floodscout_link.protocol.auth import PacketAuth
from floodscout_link.protocol.mask_frame import FrameHeader, Origin, ReceivedFrame
from floodscout_link.protocol.packets import Packet, parse
from floodscout_link.protocol.parts import MetadataPart, Part
from floodscout_link.protocol.wire import DroppedError, Fault
from floodscout_link.receiver.assembly import FrameParts, MetadataParts
from floodscout_link.receiver.spill import Spill

_OBJECT_BYTES = 700
"""About what Python spends on holding a part, beside its code."""
_MOST_RUNS = 4096
_LIVE_BYTES, _LIVE_FRAMES, _UNSPILLED_FRAMES = 64 * 10**6, 512, 64
"""Frames are for each drone. With no spill they must reach back to a keyframe, even at 30 Hz."""
_RUN_SILENCE_S = 3.0


class MaskId(NamedTuple):
    origin: Origin
    number: int


class Receipt(NamedTuple):
    parts: list[Part | MetadataPart]
    """Those of a packet that were new."""
    is_held: bool
    """Whether none was refused, so that the packet may be acknowledged."""


class _MetadataId(NamedTuple):
    origin: Origin
    number: int
    kind: str = "metadata"


@dataclass(slots=True)
class _Held:
    parts: Any
    size_bytes: int = 0


class Receiver:
    """Past `max_bytes`, or `max_frames` for each drone, the frames left alone longest leave memory.

    They go to `spill`, or without one are forgotten. With `recalls` the last parts stay decoded,
    for a station that shows each many times.
    """

    def __init__(
        self,
        auth: PacketAuth | None = None,
        *,
        max_bytes: float = math.inf,
        max_frames: float = math.inf,
        spill: Spill | None = None,
        recalls: bool = False,
    ) -> None:
        self._recalls, self._max_frames, self._spill = recalls, max_frames, spill
        self.accepted = 0
        self.dropped: Counter[Fault] = Counter()
        self.newest: dict[int, MaskId] = {}
        """For each drone. It goes by runs and numbers, since a drone's clock can be wrong."""
        self.changed: set[int] = set()
        """The drones whose newest frame may look different. The caller clears it."""
        self.contested = Counter[int]()
        """For each drone, new frames from a second sender while the first went on."""
        self.auth, self._max_bytes, self._held_bytes = auth or PacketAuth(), max_bytes, 0
        self._held: OrderedDict[MaskId | _MetadataId, _Held] = OrderedDict()
        self._highest: dict[Origin, int] = {}
        self._advanced_s: dict[int, float] = {}

    @classmethod
    def bounded(cls, auth: PacketAuth, spill: Spill | None = None) -> "Receiver":
        """For a mission of any length."""
        frames = _UNSPILLED_FRAMES if spill else _LIVE_FRAMES
        return cls(auth, max_bytes=_LIVE_BYTES, max_frames=frames, spill=spill, recalls=True)

    def accept(self, packet: bytes, now_s: float = 0.0) -> Receipt:
        """What is refused is counted in `dropped`. Only a spill's faults are raised."""
        heard = self.open(packet)
        return self.take(heard, now_s) if heard else Receipt([], is_held=False)

    def open(self, packet: bytes) -> Packet | None:
        """The first half of `accept`. None unless it is a drone's, and authentic."""
        try:
            heard = parse(packet, self.auth)
        except DroppedError as error:
            self.dropped[error.fault] += 1
            return None
        if heard.is_from_ground:
            self.dropped[Fault.FOREIGN] += 1
            return None
        return heard

    def take(self, heard: Packet, now_s: float) -> Receipt:
        """The second half. A packet counts as dropped if any of it is refused or all is old."""
        new, faults = [], []
        for part in heard.messages:
            if isinstance(part, Part | MetadataPart):
                try:
                    self._add(part, now_s)
                    new.append(part)
                except DroppedError as error:
                    faults.append(error.fault)
        refusals = [fault for fault in faults if fault != Fault.REPEATED]
        if refusals or (faults and not new):
            self.dropped[(refusals or faults)[0]] += 1
        else:
            self.accepted += 1
        return Receipt(new, is_held=not refusals)

    def clear_counts(self) -> None:
        """Of packets, and of drones with news."""
        self.accepted = 0
        self.dropped.clear()
        self.changed.clear()
        self.contested.clear()

    def ids(self) -> Iterator[MaskId]:
        """Of the frames that have any part in memory, from the one left alone longest."""
        return (key for key in self._held if isinstance(key, MaskId))

    def header(self, mask_id: MaskId) -> FrameHeader | None:
        """None if no part of that frame is held. It decodes nothing."""
        return parts.header if (parts := self._find(mask_id)) else None

    def frame(self, mask_id: MaskId) -> ReceivedFrame | None:
        """All that has arrived of it so far."""
        parts: FrameParts | None = self._find(mask_id)
        if not parts:
            return None
        origin = mask_id.origin
        metadata_parts = self._find(_MetadataId(origin, parts.header.metadata_number))
        return parts.show(
            metadata_parts and metadata_parts.metadata, lambda n: self._find(MaskId(origin, n))
        )

    def _find(self, key: MaskId | _MetadataId) -> Any:
        return held.parts if (held := self._entry(key)) else None

    def _entry(self, key: MaskId | _MetadataId) -> _Held | None:
        return self._held.get(key) or (self._spill.get(key) if self._spill else None)

    def _add(self, part: Part | MetadataPart, now_s: float) -> None:
        key: MaskId | _MetadataId
        if isinstance(part, Part):
            key = MaskId(part.header.origin, part.header.number)
            held = self._entry(key) or _Held(FrameParts(part.header, recalls=self._recalls))
        else:
            key, total = _MetadataId(part.origin, part.number), part.total_bytes
            held = self._entry(key) or _Held(MetadataParts(total))
        held.parts.add(part)
        size = _OBJECT_BYTES + (len(part.code) if isinstance(part, Part) else 16 * total)
        held.size_bytes += size
        self._held_bytes += size if key in self._held else held.size_bytes
        self._held[key] = held
        self._held.move_to_end(key)
        if isinstance(part, Part):
            self._keep_fresh(_MetadataId(key.origin, part.header.metadata_number))
            if reference := part.layer.reference:
                self._keep_fresh(MaskId(key.origin, reference.number))
            if not part.is_of_earlier_run:
                self._follow(MaskId(key.origin, key.number), now_s)
        newest = self.newest.get(key.origin.drone)
        if newest and newest.origin == key.origin:
            self.changed.add(key.origin.drone)
        self._make_room()

    def _keep_fresh(self, key: MaskId | _MetadataId) -> None:
        if key in self._held:
            self._held.move_to_end(key)

    def _make_room(self) -> None:
        most = self._max_frames * max(len(self.newest), 1)
        while self._held_bytes > self._max_bytes or len(self._held) > most:
            key, held = self._held.popitem(last=False)
            self._held_bytes -= held.size_bytes
            if self._spill:
                self._spill.put(key, held)

    def _follow(self, frame: MaskId, now_s: float) -> None:
        """A new run takes over at once, and an older one only when the newer has fallen silent."""
        origin, drone = frame.origin, frame.origin.drone
        highest = self._highest.pop(origin, None)
        self._highest[origin] = max(frame.number, highest or 0)
        trim(self._highest, _MOST_RUNS)
        if highest is not None:
            is_current = self.newest[drone].origin == origin
            is_silent = abs(now_s - self._advanced_s[drone]) > _RUN_SILENCE_S
            if frame.number <= highest:
                return
            if not (is_current or is_silent):
                self.contested[drone] += 1
                return
        self.newest[drone], self._advanced_s[drone] = frame, now_s
