"""Packets in, pictures out."""

from collections import Counter, OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from floodscout_core.runtime.bounded import trim
from floodscout_link.protocol.auth import PacketAuth
from floodscout_link.protocol.mask_frame import FrameHeader, Origin, ReceivedPicture
from floodscout_link.protocol.packets import DescriptionPart, Part, parse
from floodscout_link.protocol.wire import DroppedError, Fault
from floodscout_link.receiver.assembly import DescriptionParts, PictureParts

_OBJECT_BYTES = 500
"""About what Python spends on holding a part, beside its code."""
_MOST_RUNS = 4096
_RUN_SILENCE_S = 3.0


class PictureId(NamedTuple):
    origin: Origin
    number: int


class _DescriptionId(NamedTuple):
    origin: Origin
    number: int
    kind: str = "description"


@dataclass
class _Held:
    parts: Any
    size_bytes: int = 0


class Receiver:
    """Past `max_bytes` it forgets the pictures that have been left alone longest.

    With `recalls` the last parts stay decoded, for a station that shows each many times.
    """

    def __init__(
        self,
        seal: PacketAuth | None = None,
        *,
        max_bytes: float = float("inf"),
        recalls: bool = False,
    ) -> None:
        self._recalls = recalls
        self.accepted = 0
        self.dropped: Counter[Fault] = Counter()
        self.newest: dict[int, PictureId] = {}
        """For each drone. It goes by runs and numbers, since a drone's clock can be wrong."""
        self.changed: set[int] = set()
        """The drones whose newest picture may look different. The caller clears it."""
        self.contested = Counter[int]()
        """For each drone, new pictures from a second sender while the first went on."""
        self.last_part: Part | DescriptionPart | None = None
        """Of the last packet that was accepted."""
        self.is_last_part_first = False
        """Whether nothing else of its picture is held."""
        self.seal, self._max_bytes, self._held_bytes = seal or PacketAuth(), max_bytes, 0
        self._held: OrderedDict[PictureId | _DescriptionId, _Held] = OrderedDict()
        self._highest: dict[Origin, int] = {}
        self._advanced_s: dict[int, float] = {}

    def accept(self, packet: bytes, now_s: float = 0.0) -> int | None:
        """Returns the drone to acknowledge it to, if it is now held. Faults are only counted."""
        try:
            part = parse(packet, self.seal)
            if not isinstance(part, Part | DescriptionPart):
                raise DroppedError(Fault.FOREIGN)
            origin = part.caption.origin if isinstance(part, Part) else part.origin
            self._add(part, now_s)
        except DroppedError as error:
            self.dropped[error.fault] += 1
            return origin.drone if error.fault == Fault.REPEATED else None
        self.accepted += 1
        return origin.drone

    def ids(self) -> Iterator[PictureId]:
        return (key for key in self._held if isinstance(key, PictureId))

    def caption(self, picture_id: PictureId) -> FrameHeader | None:
        return parts.caption if (parts := self._find(picture_id)) else None

    def picture(self, picture_id: PictureId) -> ReceivedPicture | None:
        """All that has arrived of it so far."""
        parts: PictureParts | None = self._find(picture_id)
        if not parts:
            return None
        origin = picture_id.origin
        described = self._find(_DescriptionId(origin, parts.caption.description_number))
        return parts.show(
            described and described.description, lambda n: self._find(PictureId(origin, n))
        )

    def _find(self, key: PictureId | _DescriptionId) -> Any:
        return held.parts if (held := self._held.get(key)) else None

    def _add(self, part: Part | DescriptionPart, now_s: float) -> None:
        key: PictureId | _DescriptionId
        if isinstance(part, Part):
            key = PictureId(part.caption.origin, part.caption.number)
            held = self._held.get(key) or _Held(PictureParts(part.caption, recalls=self._recalls))
        else:
            key, total = _DescriptionId(part.origin, part.number), part.total_bytes
            held = self._held.get(key) or _Held(DescriptionParts(total))
        held.parts.add(part)
        self.last_part, self.is_last_part_first = part, not held.size_bytes
        size = _OBJECT_BYTES + (len(part.code) if isinstance(part, Part) else 16 * total)
        held.size_bytes += size
        self._held_bytes += size
        self._held[key] = held
        self._held.move_to_end(key)
        if isinstance(part, Part):
            in_use = _DescriptionId(key.origin, part.caption.description_number)
            if in_use in self._held:
                self._held.move_to_end(in_use)
            if not part.is_of_earlier_run:
                self._follow(PictureId(key.origin, key.number), now_s)
        newest = self.newest.get(key.origin.drone)
        if newest and newest.origin == key.origin:
            self.changed.add(key.origin.drone)
        while self._held_bytes > self._max_bytes:
            self._held_bytes -= self._held.popitem(last=False)[1].size_bytes

    def _follow(self, picture: PictureId, now_s: float) -> None:
        """A new run takes over at once, and an older one only when the newer has fallen silent."""
        origin, drone = picture.origin, picture.origin.drone
        highest = self._highest.pop(origin, None)
        self._highest[origin] = max(picture.number, highest or 0)
        trim(self._highest, _MOST_RUNS)
        if highest is not None:
            is_current = self.newest[drone].origin == origin
            is_silent = abs(now_s - self._advanced_s[drone]) > _RUN_SILENCE_S
            if picture.number <= highest:
                return
            if not (is_current or is_silent):
                self.contested[drone] += 1
                return
        self.newest[drone], self._advanced_s[drone] = picture, now_s
