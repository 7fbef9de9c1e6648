"""A ROS 2 bag of an earlier release, with our messages as they are defined now.

A viewer reads a bag by the definitions in it, but `ros2 bag play` hands its bytes to today's nodes.
"""

import contextlib
import functools
import threading
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rosbags import rosbag2

from floodscout_core.errors import InputError
from floodscout_core.masks.classes import role_of_known_name
from floodscout_io.recordings.bags.types import OWN_DEFINITIONS, build, known_types, typestore_of
from floodscout_io.recordings.bags.writer import open_writer

_ADDED_FIELDS = {"MaskClass": "string role", "Motion": "bool unvalidated"}
_CHANGED = {f"floodscout_msgs/msg/{name}" for name in (*_ADDED_FIELDS, "ClassTable", "TaskMask")}


def upgrade_bag(source: Path, out: Path, stop: threading.Event) -> tuple[int, int]:
    """Copies every message, with its time and its topic's QoS, to the new folder `out`.

    Returns the counts of messages and of those that were upgraded.
    """
    if out.exists():
        raise InputError(f"{out} exists: give a new folder for the bag")
    count = upgraded = 0
    try:
        with rosbag2.Reader(source) as reader, contextlib.closing(open_writer(out)) as writer:
            copies = {each.id: _copy_of(each, writer) for each in reader.connections}
            for connection, time_ns, content in reader.messages():
                newer = _upgraded(connection.msgtype, content)
                writer.write(copies[connection.id], time_ns, newer or content)
                count, upgraded = count + 1, upgraded + bool(newer)
                if stop.is_set():
                    break
    except Exception as error:  # on damage, rosbags lets through whatever its parts raise
        kept = f"; {out} holds the part before that" if out.exists() else ""
        raise InputError(
            f"cannot copy {source} ({error}): give a whole ROS 2 bag, and room for it{kept}"
        ) from error
    return count, upgraded


def _copy_of(connection: Any, writer: Any) -> Any:
    topic, kind, qos = connection.topic, connection.msgtype, connection.ext.offered_qos_profiles
    for known in writer.connections:  # a bag in several files may list a topic for each
        if (known.topic, known.msgtype) == (topic, kind):
            return known
    definition = connection.msgdef.data
    if kind in _CHANGED or (not definition and kind in known_types().fielddefs):
        return writer.add_connection(topic, kind, typestore=known_types(), offered_qos_profiles=qos)
    digest = connection.digest or "RIHS01_" + 64 * "0"  # Humble's bags have none
    return writer.add_connection(
        topic, kind, msgdef=definition, rihs01=digest, offered_qos_profiles=qos
    )


def _upgraded(kind: str, content: bytes) -> bytes | None:
    """None if it needs no change. Humble's sqlite3 bags hold no definitions, so its bytes tell."""
    if kind not in _CHANGED:
        return None
    with contextlib.suppress(Exception):  # generated code, which raises whatever the bytes lead to
        known_types().deserialize_cdr(content, kind)
        return None
    fields = asdict(_first_types().deserialize_cdr(content, kind))
    table = fields["classes"] if kind.endswith("/TaskMask") else fields
    for entry in [fields] if kind.endswith("/MaskClass") else table.get("classes", ()):
        entry["role"] = role_of_known_name(entry["name"], is_water=entry["is_water"]).value
    return bytes(known_types().serialize_cdr(build(kind, fields), kind))


@functools.cache
def _first_types() -> Any:
    older = {name: OWN_DEFINITIONS[name].replace(new, "") for name, new in _ADDED_FIELDS.items()}
    return typestore_of(OWN_DEFINITIONS | older)
