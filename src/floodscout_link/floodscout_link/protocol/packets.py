"""The three kinds of packet, to bytes and back. docs/reference/formats.md gives the layout."""

import enum
from dataclasses import dataclass
from typing import NamedTuple

from floodscout_core.images.frame import MAX_SIDE_PX
from floodscout_core.masks.grid import Size
from floodscout_link.codec.coder import MAX_RUN_CELLS, Cells, encode_run
from floodscout_link.codec.prediction import MAX_PREDICTED_SIDE, MAX_SHIFT, Shifts
from floodscout_link.protocol.auth import PacketAuth
from floodscout_link.protocol.mask_frame import MAX_TIME_MS, FrameHeader, MaskFrame, Origin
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
    METADATA = 1
    ACKNOWLEDGEMENT = 2
    KEYED = 4
    EARLIER_RUN = 8
    POSE = 16
    REFERENCE = 32
    EXACT = 64
    TIME_VERIFIED = 128


class Reference(NamedTuple):
    """The earlier frame of the same run, on the same grid, that cells are predicted from."""

    number: int
    shifts: Shifts


class Layer(NamedTuple):
    """A frame on one grid. Several can arrive, and the finer ones win."""

    grid: Size
    is_exact: bool = False
    reference: Reference | None = None


@dataclass(frozen=True, kw_only=True)
class Part:
    """A run of a layer's cells, in reading order."""

    header: FrameHeader
    layer: Layer
    start: int
    count: int
    code: bytes
    is_of_earlier_run: bool


@dataclass(frozen=True, kw_only=True)
class MetadataPart:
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
    auth: PacketAuth
    is_of_earlier_run: bool = False
    """Marks frames from before a restart, which must not pass for the newest."""

    def parts(
        self, header: FrameHeader, cells: Cells, *, exact: bool, reference: Reference | None = None
    ) -> list[bytes]:
        """The packets of one layer. Each holds the header, and decodes without the others."""
        flags = (
            _Flag.EARLIER_RUN * self.is_of_earlier_run
            | _Flag.POSE * bool(header.pose)
            | _Flag.REFERENCE * bool(reference)
            | _Flag.EXACT * exact
            | _Flag.TIME_VERIFIED * header.time_is_verified
        )
        head = self._head(flags, header.origin)
        head += varints(header.number, header.time_ms, header.metadata_number)
        head += varints(*header.size, *cells.shape[::-1])
        if header.pose:
            head += pose_bytes(header.pose)
        if reference:
            head += varints(header.number - reference.number, *map(zigzag, reference.shifts))
        packets, start = [], 0
        while start < cells.size:
            longest = varints(start, min(cells.size - start, MAX_RUN_CELLS))
            room = self.packet_bytes - len(head) - len(longest) - self.auth.size
            count, code = encode_run(cells, start, room)
            assert count, "the longest head leaves room for the dearest cell"
            span = varints(0) if count == cells.size else varints(count, start)
            packets.append(self._signed(head + span + code))
            start += count
        return packets

    def metadata(self, frame: MaskFrame) -> list[bytes]:
        """The packets of the frame's metadata, or none if it has none."""
        if not frame.metadata:
            return []
        code, header = frame.metadata.code, frame.header
        head = self._head(_Flag.METADATA, header.origin)
        head += varints(header.metadata_number, len(code))
        room = self.packet_bytes - len(head + varints(len(code))) - self.auth.size
        return [
            self._signed(head + varints(start) + code[start : start + room])
            for start in range(0, len(code), room)
        ]

    def acknowledgement(self, drone: int, fingerprints: list[bytes]) -> bytes:
        """One packet, for at most MAX_ACKNOWLEDGED fingerprints."""
        head = self._head(_Flag.ACKNOWLEDGEMENT, Origin(drone, 0))[:3]
        return self._signed(head + b"".join(fingerprints))

    def _head(self, flags: int, origin: Origin) -> bytes:
        flags |= _Flag.KEYED * self.auth.is_keyed
        return bytes([_MAGIC | VERSION, flags, origin.drone]) + origin.run.to_bytes(3, "little")

    def _signed(self, body: bytes) -> bytes:
        return body + self.auth.of(body)


def has_magic(packet: bytes) -> bool:
    """Whether it begins as a packet of any version does."""
    return len(packet) >= 2 and packet[0] & _MAGIC == _MAGIC


def parse(packet: bytes, auth: PacketAuth) -> Part | MetadataPart | Acknowledgement:
    """Raises DroppedError. Nothing past the second byte is read until the tag has held."""
    if len(packet) > MAX_PACKET_BYTES or not has_magic(packet):
        raise DroppedError(Fault.FOREIGN)
    flags, version = packet[1], packet[0] & 15
    if not auth.holds(packet):
        if auth.is_keyed:
            raise DroppedError(Fault.UNAUTHENTIC)
        is_keyed = flags & _Flag.KEYED and version == VERSION
        raise DroppedError(Fault.KEYED if is_keyed else Fault.DAMAGED)
    if version != VERSION:
        raise DroppedError(Fault.NEWER if version else Fault.FOREIGN)
    reader = Reader(packet[: -auth.size])
    drone = reader.take(3)[2]
    if flags & _Flag.ACKNOWLEDGEMENT:
        rest = reader.rest()
        prints = tuple(rest[start : start + 4] for start in range(0, len(rest), 4))
        return Acknowledgement(drone=drone, fingerprints=prints)
    origin = Origin(drone, int.from_bytes(reader.take(3), "little"))
    if flags & _Flag.METADATA:
        return _metadata_part(reader, origin)
    return _part(reader, origin, flags)


def _metadata_part(reader: Reader, origin: Origin) -> MetadataPart:
    number, total = reader.varint(1, MAX_NUMBER), reader.varint(1, MAX_CODE_BYTES)
    start, code = reader.varint(0, total - 1), reader.rest()
    if not 0 < len(code) <= total - start:
        raise DroppedError
    return MetadataPart(origin=origin, number=number, total_bytes=total, start=start, code=code)


def _part(reader: Reader, origin: Origin, flags: int) -> Part:
    number, time_ms = reader.varint(0, MAX_NUMBER), reader.varint(0, MAX_TIME_MS)
    metadata_number = reader.varint(0, MAX_NUMBER)
    width, height = reader.varint(1, MAX_SIDE_PX), reader.varint(1, MAX_SIDE_PX)
    columns, rows = reader.varint(1, width), reader.varint(1, height)
    header = FrameHeader(
        origin=origin,
        number=number,
        time_ms=time_ms,
        time_is_verified=bool(flags & _Flag.TIME_VERIFIED),
        size=(width, height),
        metadata_number=metadata_number,
        pose=read_pose(reader) if flags & _Flag.POSE else None,
    )
    reference = None
    if flags & _Flag.REFERENCE:
        if max(columns, rows) > MAX_PREDICTED_SIDE or flags & _Flag.EXACT:
            raise DroppedError
        earlier = number - reader.varint(1, number)
        reference = Reference(earlier, tuple(reader.signed(MAX_SHIFT) for _ in range(8)))
    count = reader.varint(0, columns * rows)
    start = reader.varint(0, columns * rows - count) if count else 0
    if (count := count or columns * rows) > MAX_RUN_CELLS:
        raise DroppedError
    return Part(
        header=header,
        layer=Layer((columns, rows), bool(flags & _Flag.EXACT), reference),
        start=start,
        count=count,
        code=reader.rest(),
        is_of_earlier_run=bool(flags & _Flag.EARLIER_RUN),
    )
