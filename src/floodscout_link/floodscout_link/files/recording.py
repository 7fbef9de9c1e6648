"""Link recordings: packets as they came, each in a record that checks itself."""

import os
import re
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from floodscout_core.errors import InputError
from floodscout_core.storage.files import is_at, unused_name, write_all

FORMAT_VERSION = 1
_SIGNATURE = b"\x89FSLINK"
HEADER = _SIGNATURE + bytes([FORMAT_VERSION])
PACKET, LABEL = b"\xf5P", b"\xf5L"
MAX_BODY_BYTES = 2048
_START = re.compile(b"\xf5[PL]")
_HEAD, _CHECK = struct.Struct("<2sH6s"), struct.Struct("<I")
_LONGEST_RECORD, _READ_BYTES = _HEAD.size + MAX_BODY_BYTES + _CHECK.size, 1 << 18
_KEPT_BYTES, _MOST_UNWRITTEN_BYTES, _COMPARED_BYTES = 4 * 10**6, 16 * 10**6, 256
_GAP = bytes(8)
"""Stands where packets were lost. Readers take it for damage, which it is."""


class Record(NamedTuple):
    kind: bytes
    body: bytes
    time_ms: int = 0
    """When it was received."""

    def to_bytes(self) -> bytes:
        """With its checksum. A body is cut at MAX_BODY_BYTES."""
        body = self.body[:MAX_BODY_BYTES]
        content = _HEAD.pack(self.kind, len(body), self.time_ms.to_bytes(6, "little")) + body
        return content + _CHECK.pack(zlib.crc32(content))


class Recording:
    """Iterating yields every whole record. `skipped_bytes` then counts what lay between them."""

    def __init__(self, path: Path) -> None:
        self.path, self.skipped_bytes = path, 0
        self.read_bytes = 0
        """Where the last record given ends."""
        self.unfinished_bytes = 0
        """Of the skipped ones, those of a last record that may still be being written."""
        with path.open("rb") as file:
            start = file.read(len(HEADER))
        self.has_header = start == HEADER
        if start[:-1] == _SIGNATURE and start[-1] > FORMAT_VERSION:
            raise InputError(f"{path} has recording format {start[-1]}: upgrade Floodscout")

    def __iter__(self) -> Iterator[Record]:
        return self.since(0)

    def since(self, first_byte: int) -> Iterator[Record]:
        """Up to the file's end as it is now. It may be cut or added to meanwhile."""
        self.skipped_bytes = self.unfinished_bytes = 0
        with self.path.open("rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            if size <= first_byte:
                return
            whole = max(first_byte, len(HEADER) * self.has_header)
            offset = whole - _CHECK.size * (whole > len(HEADER))
            while offset < size:
                wanted = min(_READ_BYTES + _LONGEST_RECORD, size - offset)
                content, place = os.pread(file.fileno(), wanted, offset), 0
                while (found := _START.search(content, place)) and found.start() < _READ_BYTES:
                    start = found.start()
                    place = start + 1
                    if record := _record_at(content, start):
                        self.skipped_bytes += max(0, offset + start - whole)
                        # A record that was cut in its checksum can be completed by the next.
                        place = start + _HEAD.size + len(record.body)
                        whole = self.read_bytes = offset + place + _CHECK.size
                        yield record
                offset += max(place, _READ_BYTES)
            self.skipped_bytes += size - whole
            if _is_unfinished(os.pread(file.fileno(), _HEAD.size, whole), size - whole):
                self.unfinished_bytes = size - whole


def _is_unfinished(head: bytes, size: int) -> bool:
    if len(head) < _HEAD.size:
        return head[:1] == PACKET[:1]
    kind, length, _ = _HEAD.unpack(head)
    return kind in (PACKET, LABEL) and size < _HEAD.size + length + _CHECK.size <= _LONGEST_RECORD


def _record_at(content: bytes, start: int) -> Record | None:
    if start + _HEAD.size > len(content):
        return None
    kind, length, time = _HEAD.unpack_from(content, start)
    end = start + _HEAD.size + length
    if length > MAX_BODY_BYTES or end + _CHECK.size > len(content):
        return None
    if _CHECK.unpack_from(content, end)[0] != zlib.crc32(content[start:end]):
        return None
    return Record(kind, content[start + _HEAD.size : end], int.from_bytes(time, "little"))


class Recorder:
    """Appends, also after a record that a power loss cut short.

    What the disk refuses waits in memory. A file that is deleted, replaced or overwritten under it
    is put back with every record in its old place, and what stood there is renamed.
    """

    def __init__(self, path: Path) -> None:
        self.losses = 0
        """Rises whenever packets that it was given are gone for good."""
        self._path, self._file = path, path.open("a+b", buffering=0)
        self._end = os.fstat(self._file.fileno()).st_size
        self._kept = bytearray(self._read(max(self._end - _KEPT_BYTES, 0), _KEPT_BYTES))
        """The file's last bytes, as they were written."""
        self._unwritten = bytearray(HEADER[self._end :])
        try:
            self._flush()
        except OSError:
            self.close()
            raise

    def add(self, packet: bytes, time_s: float, *, waits: bool = False) -> None:
        """From here on it survives a kill, and after `sync` a power loss.

        If it `waits`, or this raises OSError, it stays in memory until a later call succeeds.
        """
        if len(self._unwritten) > _MOST_UNWRITTEN_BYTES:
            self.mark_gap()
            return
        self._unwritten += Record(PACKET, packet, max(0, round(1000 * time_s))).to_bytes()
        if not waits:
            self._flush()

    def mark_gap(self) -> None:
        """Let readers know that packets are missing here. It is written by the next `sync`."""
        self.losses += 1
        if not self._unwritten.endswith(_GAP):
            self._unwritten += _GAP

    def sync(self) -> None:
        """Raises OSError unless all that it holds is on the disk, in the file at its path."""
        self._flush()
        os.fsync(self._file.fileno())

    def close(self) -> None:
        """What still waits in memory is lost, so `sync` first."""
        self._file.close()

    def _flush(self) -> None:
        opened, last = os.fstat(self._file.fileno()), self._kept[-_COMPARED_BYTES:]
        is_whole = opened.st_size == self._end and self._holds(last, self._end - len(last))
        if not (is_whole and is_at(self._path, opened)):
            self._put_back()
        while self._unwritten:
            count = self._file.write(self._unwritten)
            self._end += count
            self._kept += self._unwritten[:count]
            del self._unwritten[:count], self._kept[:-_KEPT_BYTES]

    def _put_back(self) -> None:
        """An open file outlives its name. What is neither there nor in memory becomes zeros."""
        kept_at = self._end - len(self._kept)
        is_intact = self._holds(self._kept[:_COMPARED_BYTES], kept_at)
        partial = self._path.with_name(f".{self._path.name}.partial")
        try:
            with partial.open("wb", buffering=0) as file:
                for start in range(0, kept_at, _READ_BYTES):
                    write_all(file, self._read(start, min(_READ_BYTES, kept_at - start)))
                file.seek(kept_at)
                write_all(file, bytes(self._kept))
                os.pwrite(file.fileno(), HEADER[: self._end], 0)
                os.fsync(file.fileno())
            if self._path.is_file() and self._path.stat().st_size:
                self._path.rename(unused_name(self._path, "replaced"))
            partial.replace(self._path)
        finally:
            partial.unlink(missing_ok=True)
        restored = self._path.open("a+b", buffering=0)
        self._file.close()
        self._file = restored
        if kept_at and not is_intact:
            self.mark_gap()

    def _holds(self, content: bytearray, start: int) -> bool:
        return self._read(start, len(content)) == content

    def _read(self, start: int, count: int) -> bytes:
        return os.pread(self._file.fileno(), count, start)
