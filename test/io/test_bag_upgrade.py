"""Bags that hold our messages as the first release defined them."""

import contextlib
import sqlite3

import numpy as np
import pytest
from rosbags import rosbag2

from autopilots import header
from floodscout import open_footage
from floodscout.cli import main
from floodscout_core.masks.classes import FLOODNET
from floodscout_core.masks.task_mask import Task, TaskMask
from floodscout_core.messages import topics
from floodscout_core.messages.to_msg import class_table_fields, image_fields, task_mask_fields
from floodscout_io.recordings.bags.types import OWN_DEFINITIONS, build, known_types, typestore_of
from floodscout_io.recordings.bags.writer import _qos
from scenes import ground

FIRST = {
    "MaskClass": "uint8 id\nstring name\nbool is_water\nuint8[3] color_rgb",
    "Motion": "std_msgs/Header header\nfloat64[9] homography\nuint32 reset_count",
    "Foreign": "string text",
}
FOREIGN = "floodscout_msgs/msg/Foreign"
MASK = TaskMask(
    mask=np.eye(9, dtype=np.uint8), classes=FLOODNET, task=Task(name="map", preserves=(1,))
)
MESSAGES = {
    topics.IMAGE: image_fields(ground(160, 120, 0), header(5)),
    topics.CLASSES: class_table_fields(FLOODNET),
    topics.MOTION: {"header": header(5), "homography": np.arange(9.0), "reset_count": 3},
    topics.TASK_MASK: task_mask_fields(MASK, header(5)),
}


def first_bag(path, storage):
    store, plugin = typestore_of(OWN_DEFINITIONS | FIRST), rosbag2.StoragePlugin[storage]
    with rosbag2.Writer(path, version=8, storage_plugin=plugin) as writer:
        for time_ns, (topic, fields) in enumerate(MESSAGES.items()):
            connection = writer.add_connection(
                f"/{topic.name}", topic.type, typestore=store, offered_qos_profiles=[_qos(topic)]
            )
            content = store.serialize_cdr(build(topic.type, fields, store), topic.type)
            writer.write(connection, time_ns, content)
        writer.write(writer.add_connection("/other", FOREIGN, typestore=store), 9, b"any bytes")
    for file in path.glob("*.db3"):  # as Humble records them
        with contextlib.closing(sqlite3.connect(file)) as database, database:
            database.execute("DELETE FROM message_definitions")
    return path


def contents(path):
    with rosbag2.Reader(path) as reader:
        return [
            (each.topic, each.ext.offered_qos_profiles, time_ns, bytes(content))
            for each, time_ns, content in reader.messages()
        ]


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_it_opens_as_it_is_and_converts_to_todays_messages(tmp_path, capsys, storage):
    old, store = first_bag(tmp_path / "old", storage), known_types()
    footage = open_footage(old, topic="/image")
    assert len(list(footage)) == 1 and not footage.problems
    expected = [
        (f"/{t.name}", [_qos(t)], time_ns, bytes(store.serialize_cdr(build(t.type, f), t.type)))
        for time_ns, (t, f) in enumerate(MESSAGES.items())
    ]
    for source, out, count in ("old", "new", 3), ("new", "again", 0):
        assert main(["convert", str(tmp_path / source), "--out", str(tmp_path / out)]) == 0
        assert f"of which {count} were" in capsys.readouterr().out
        assert contents(tmp_path / out) == [*expected, ("/other", [], 9, b"any bytes")]


def test_what_cannot_be_converted_is_refused(tmp_path, capsys):
    old = first_bag(tmp_path / "old", "MCAP")
    (file,) = old.glob("*.mcap")
    file.write_bytes(file.read_bytes()[:-100])
    new = str(tmp_path / "new")
    for words, cause in [
        (["--out", str(old)], "exists"),
        (["--out", new, "--fov-deg", "70"], "for a video"),
        (["--out", new], "give a whole ROS 2 bag"),
    ]:
        assert main(["convert", str(old), *words]) == 2
        assert cause in capsys.readouterr().err
    assert not (tmp_path / "new").exists()
