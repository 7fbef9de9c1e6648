"""Reading a bag from its start, for when a power cut has left it without its index.

Each reader gives what it can, and then raises one of DAMAGE or ends.
"""

import bz2
import contextlib
import io
import sqlite3
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import lz4.frame
import zstandard

MAX_RECORD_BYTES = 2**30
DAMAGE = (
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    ValueError,
    sqlite3.Error,
    struct.error,
    zstandard.ZstdError,
)
MCAP_MAGIC, ROS1_MAGIC, SQLITE_MAGIC = b"\x89MCAP0\r\n", b"#ROSBAG V2.0\n", b"SQLite format 3\0"


class Channel(NamedTuple):
    topic: str
    type: str
    definition: str
    """In the syntax of .msg files. Empty if the bag has none."""
    is_ros1: bool

    @classmethod
    def of(cls, topic: str, kind: str, definition: str, *, is_ros1: bool) -> "Channel":
        words = kind.split("/")
        return cls(f"/{topic.lstrip('/')}", f"{words[0]}/msg/{words[-1]}", definition, is_ros1)


Record = tuple[Channel, int, bytes]
"""With the time of its recording in nanoseconds."""


def scan(path: Path) -> Iterator[Record]:
    with path.open("rb") as file:
        if file.read(len(MCAP_MAGIC)) == MCAP_MAGIC:
            yield from _mcap(file, {}, {})
        elif file.seek(0) == 0 and file.read(len(ROS1_MAGIC)) == ROS1_MAGIC:
            yield from _ros1(file, {})
        else:
            yield from _sqlite(path)


def _take(stream: IO[bytes], size: int, *, or_less: bool = False) -> bytes:
    if size > MAX_RECORD_BYTES or (len(content := stream.read(size)) < size and not or_less):
        raise EOFError
    return content


def _sized(stream: IO[bytes]) -> bytes:
    return _take(stream, int.from_bytes(_take(stream, 4), "little"))


def _inflated(stream: IO[bytes], compression: bytes) -> Any:
    if compression == b"zstd":
        return io.BufferedReader(zstandard.ZstdDecompressor().stream_reader(stream))
    return {b"": lambda s: s, b"lz4": lz4.frame.open, b"bz2": bz2.open}[compression](stream)


def _mcap(
    stream: IO[bytes], schemas: dict[int, Any], channels: dict[int, Channel], *, inner: bool = False
) -> Iterator[Record]:
    footer, schema, channel, message, chunk = 2, 3, 4, 5, 6
    while head := stream.read(9):
        kind, size = struct.unpack("<BQ", head)
        if kind in (0, footer):
            return
        body = io.BytesIO(_take(stream, size, or_less=kind == chunk))
        if kind == schema:
            (number,) = struct.unpack("<H", body.read(2))
            name, encoding, definition = (_sized(body).decode() for _ in range(3))
            schemas[number] = name, definition if encoding.endswith("msg") else ""
        elif kind == channel:
            number, of_schema = struct.unpack("<HH", body.read(4))
            topic, encoding = _sized(body).decode(), _sized(body).decode()
            name, definition = schemas.get(of_schema, ("", ""))
            channels[number] = Channel.of(topic, name, definition, is_ros1=encoding == "ros1")
        elif kind == message:
            number, _, time_ns, _ = struct.unpack("<HIQQ", body.read(22))
            yield channels[number], time_ns, body.read()
        elif kind == chunk and not inner:
            body.seek(28)
            compression, _ = _sized(body), body.read(8)
            yield from _mcap(_inflated(body, compression), schemas, channels, inner=True)


def _ros1_fields(content: bytes) -> dict[bytes, bytes]:
    stream, fields = io.BytesIO(content), {}
    while stream.tell() < len(content):
        name, _, value = _sized(stream).partition(b"=")
        fields[name] = value
    return fields


def _ros1(
    stream: IO[bytes], channels: dict[bytes, Channel], *, inner: bool = False
) -> Iterator[Record]:
    message, chunk, connection = b"\x02", b"\x05", b"\x07"
    while head := stream.read(4):
        fields = _ros1_fields(_take(stream, int.from_bytes(head, "little")))
        if fields[b"op"] == chunk and not inner:
            # The chunk that was being written has the size zero, and runs to the file's end.
            size = int.from_bytes(_take(stream, 4), "little") or MAX_RECORD_BYTES
            if fields[b"compression"] != b"none":
                body = io.BytesIO(_take(stream, size, or_less=True))
                yield from _ros1(_inflated(body, fields[b"compression"]), channels, inner=True)
            continue
        content = _sized(stream)
        if fields[b"op"] == connection:
            facts = _ros1_fields(content)
            words = fields[b"topic"], facts[b"type"], facts[b"message_definition"]
            topic, kind, definition = (word.decode() for word in words)
            channels[fields[b"conn"]] = Channel.of(topic, kind, definition, is_ros1=True)
        elif fields[b"op"] == message:
            seconds, nanoseconds = struct.unpack("<II", fields[b"time"])
            yield channels[fields[b"conn"]], seconds * 10**9 + nanoseconds, content


def _sqlite(path: Path) -> Iterator[Record]:
    mode = "mode=ro" if has_open_log(path) else "immutable=1"
    with contextlib.closing(sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)) as db:
        db.execute("PRAGMA writable_schema = ON")  # or a file shorter than its header is refused
        definitions = {}
        with contextlib.suppress(sqlite3.Error):  # Humble has no such table
            query = "SELECT topic_type, encoded_message_definition FROM message_definitions"
            definitions = dict(db.execute(f"{query} WHERE encoding = 'ros2msg'"))
        channels = {
            number: Channel.of(str(topic), str(kind), str(definitions.get(kind, "")), is_ros1=False)
            for number, topic, kind in db.execute("SELECT id, name, type FROM topics")
        }
        query = "SELECT topic_id, CAST(timestamp AS INTEGER), CAST(data AS BLOB) FROM messages"
        for number, time_ns, content in db.execute(f"{query} ORDER BY id"):
            yield channels[number], time_ns or 0, content or b""


def has_open_log(path: Path) -> bool:
    """Whether SQLite's write-ahead log holds messages that the file itself lacks."""
    log = path.with_name(f"{path.name}-wal")
    return log.is_file() and log.stat().st_size > 0
