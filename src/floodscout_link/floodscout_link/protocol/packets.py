"""The three kinds of packet, to bytes and back. docs/reference/formats.md gives the layout."""

import enum
from dataclasses import dataclass, replace
from typing import NamedTuple

from floodscout_core.images.frame import MAX_SIDE_PX
from floodscout_core.masks.grid import Size
from floodscout_link.codec.coder import MAX_RUN_CELLS, Cells, encode_run
from floodscout_link.codec.prediction import MAX_CARRYING_SIDE, MAX_SHIFT, Shifts
from floodscout_link.protocol.auth import PacketAuth
from floodscout_link.protocol.mask_frame import MAX_TIME_MS, FrameHeader, Origin, Picture
from floodscout_link.protocol.metadata import MAX_CODE_BYTES
from floodscout_link.protocol.pose_code import pose_bytes, read_pose
from floodscout_link.protocol.wire import DroppedError, Fault, Reader, varints, zigzag
from floodscout_link.settings import MAX_PACKET_BYTES

VERSION = 1
MAX_ACKNOWLEDGED = 28
"""As many as fit in the smallest packet."""
_MAGIC = 0xF0
MAX_NUMBER = (1 << 35) - 1


class _Flag(enum.IntFlag):
    DESCRIPTION = 1
    ACKNOWLEDGEMENT = 2
    KEYED = 4
    EARLIER_RUN = 8
    POSE = 16
    REFERENCE = 32
    EXACT = 64
    TIME_VERIFIED = 128


class Reference(NamedTuple):
    """The earlier picture of the same run, on the same grid, that cells are carried from."""

    number: int
    shifts: Shifts


class Layer(NamedTuple):
    """One rendering of a picture. Several can arrive, and the finer ones win."""

    grid: Size
    is_exact: bool = False
    reference: Reference | None = None


@dataclass(frozen=True, kw_only=True)
class Part:
    """A run of a layer's cells, in reading order."""

    caption: FrameHeader
    layer: Layer
    start: int
    count: int
    code: bytes
    is_of_earlier_run: bool


@dataclass(frozen=True, kw_only=True)
class DescriptionPart:
    origin: Origin
    number: int
    total_bytes: int
    start: int
    code: bytes


@dataclass(frozen=True, kw_only=True)
class Acknowledgement:
    drone: int
    fingerprints: tuple[bytes, ...]


@dataclass(frozen=True, kw_only=True)
class Packer:
    packet_bytes: int
    seal: PacketAuth
    is_of_earlier_run: bool = False
    """Marks pictures from before a restart, which must not pass for the newest."""

    def parts(
        self, caption: FrameHeader, cells: Cells, *, exact: bool, reference: Reference | None = None
    ) -> list[bytes]:
        flags = (
            _Flag.EARLIER_RUN * self.is_of_earlier_run
            | _Flag.POSE * bool(caption.pose)
            | _Flag.REFERENCE * bool(reference)
            | _Flag.EXACT * exact
            | _Flag.TIME_VERIFIED * caption.time_is_verified
        )
        head = self._head(flags, caption.origin)
        head += varints(caption.number, caption.time_ms, caption.description_number)
        head += varints(*caption.size, *cells.shape[::-1])
        if caption.pose:
            head += pose_bytes(caption.pose)
        if reference:
            head += varints(caption.number - reference.number, *map(zigzag, reference.shifts))
        packets, start = [], 0
        while start < cells.size:
            longest = varints(start, min(cells.size - start, MAX_RUN_CELLS))
            room = self.packet_bytes - len(head) - len(longest) - self.seal.size
            count, code = encode_run(cells, start, room)
            assert count, "the longest head leaves room for the dearest cell"
            span = varints(0) if count == cells.size else varints(count, start)
            packets.append(self._sealed(head + span + code))
            start += count
        return packets

    def description(self, picture: Picture) -> list[bytes]:
        if not picture.description:
            return []
        code, caption = picture.description.code, picture.caption
        head = self._head(_Flag.DESCRIPTION, caption.origin)
        head += varints(caption.description_number, len(code))
        room = self.packet_bytes - len(head + varints(len(code))) - self.seal.size
        return [
            self._sealed(head + varints(start) + code[start : start + room])
            for start in range(0, len(code), room)
        ]

    def acknowledgement(self, drone: int, fingerprints: list[bytes]) -> bytes:
        head = self._head(_Flag.ACKNOWLEDGEMENT, Origin(drone, 0))[:3]
        return self._sealed(head + b"".join(fingerprints))

    def for_earlier_run(self) -> "Packer":
        return replace(self, is_of_earlier_run=True)

    def _head(self, flags: int, origin: Origin) -> bytes:
        flags |= _Flag.KEYED * self.seal.is_keyed
        return bytes([_MAGIC | VERSION, flags, origin.drone]) + origin.run.to_bytes(3, "little")

    def _sealed(self, body: bytes) -> bytes:
        return body + self.seal.of(body)


def has_magic(packet: bytes) -> bool:
    """Whether it begins as a packet of any version does."""
    return len(packet) >= 2 and packet[0] & _MAGIC == _MAGIC


def parse(packet: bytes, seal: PacketAuth) -> Part | DescriptionPart | Acknowledgement:
    """Raises DroppedError. Nothing past the second byte is read until the seal has held."""
    if len(packet) > MAX_PACKET_BYTES or not has_magic(packet):
        raise DroppedError(Fault.FOREIGN)
    flags, version = packet[1], packet[0] & 15
    if not seal.holds(packet):
        if seal.is_keyed:
            raise DroppedError(Fault.UNAUTHENTIC)
        is_keyed = flags & _Flag.KEYED and version == VERSION
        raise DroppedError(Fault.KEYED if is_keyed else Fault.DAMAGED)
    if version != VERSION:
        raise DroppedError(Fault.NEWER if version else Fault.FOREIGN)
    reader = Reader(packet[: -seal.size])
    drone = reader.take(3)[2]
    if flags & _Flag.ACKNOWLEDGEMENT:
        rest = reader.rest()
        prints = tuple(rest[start : start + 4] for start in range(0, len(rest), 4))
        return Acknowledgement(drone=drone, fingerprints=prints)
    origin = Origin(drone, int.from_bytes(reader.take(3), "little"))
    if flags & _Flag.DESCRIPTION:
        return _description_part(reader, origin)
    return _part(reader, origin, flags)


def _description_part(reader: Reader, origin: Origin) -> DescriptionPart:
    number, total = reader.varint(1, MAX_NUMBER), reader.varint(1, MAX_CODE_BYTES)
    start, code = reader.varint(0, total - 1), reader.rest()
    if not 0 < len(code) <= total - start:
        raise DroppedError
    return DescriptionPart(origin=origin, number=number, total_bytes=total, start=start, code=code)


def _part(reader: Reader, origin: Origin, flags: int) -> Part:
    number, time_ms = reader.varint(0, MAX_NUMBER), reader.varint(0, MAX_TIME_MS)
    description_number = reader.varint(0, MAX_NUMBER)
    width, height = reader.varint(1, MAX_SIDE_PX), reader.varint(1, MAX_SIDE_PX)
    columns, rows = reader.varint(1, width), reader.varint(1, height)
    caption = FrameHeader(
        origin=origin,
        number=number,
        time_ms=time_ms,
        time_is_verified=bool(flags & _Flag.TIME_VERIFIED),
        size=(width, height),
        description_number=description_number,
        pose=read_pose(reader) if flags & _Flag.POSE else None,
    )
    reference = None
    if flags & _Flag.REFERENCE:
        if max(columns, rows) > MAX_CARRYING_SIDE or flags & _Flag.EXACT:
            raise DroppedError
        earlier = number - reader.varint(1, number)
        reference = Reference(earlier, tuple(reader.signed(MAX_SHIFT) for _ in range(8)))
    count = reader.varint(0, columns * rows)
    start = reader.varint(0, columns * rows - count) if count else 0
    if (count := count or columns * rows) > MAX_RUN_CELLS:
        raise DroppedError
    return Part(
        caption=caption,
        layer=Layer((columns, rows), bool(flags & _Flag.EXACT), reference),
        start=start,
        count=count,
        code=reader.rest(),
        is_of_earlier_run=bool(flags & _Flag.EARLIER_RUN),
    )
