"""Conversions between rclpy's messages and Floodscout's types."""

import array
import importlib
import re
from typing import Any

import numpy as np
from cv_bridge import CvBridge

from floodscout_core.errors import InputError
from floodscout_core.images.encodings import decode_image, rows_of
from floodscout_core.images.frame import Image, Mask, check_size
from floodscout_core.masks.classes import UNKNOWN, ClassTable, MaskClass, read_role
from floodscout_core.masks.task_mask import Rectangle, Task, TaskMask
from floodscout_core.messages import topics
from floodscout_core.messages.to_msg import (
    Fields,
    class_table_fields,
    image_fields,
    task_mask_fields,
)

_BRIDGE = CvBridge()


def message_type(name: str) -> Any:
    """From `package/msg/Name`. Raises InputError if the package is not installed."""
    package, *_, kind = name.split("/")
    try:
        return getattr(importlib.import_module(f"{package}.msg"), kind)
    except (ImportError, AttributeError) as error:
        raise InputError(f"{name} is not installed: source a workspace with {package}") from error


def make(name: str, fields: Fields) -> Any:
    """An rclpy message of the type `package/msg/Name`, from fields as `to_msg` gives them."""
    message = message_type(name)()
    for field, value in fields.items():
        if isinstance(value, bytes):
            value = array.array("B", value)  # any other type is checked byte by byte
        elif isinstance(value, dict):
            value = make(_nested_type(message, field), value)
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            value = [make(_nested_type(message, field), each) for each in value]
        setattr(message, field, value)
    return message


def _nested_type(message: Any, field: str) -> str:
    return re.findall(r"\w+/\w+", message.get_fields_and_field_types()[field])[0]


def image_from_message(message: Any) -> Image:
    """RGB from a raw or a compressed image."""
    # cv_bridge lacks most YUV layouts, and its older releases shear rows that are padded.
    if getattr(message, "encoding", "") in ("rgb8", "bgr8") and message.step == 3 * message.width:
        check_size(message.width, message.height)
        rows_of(message, 3)
        return _BRIDGE.imgmsg_to_cv2(message, "rgb8")
    return decode_image(message)


def image_message(pixels: Image, header: Any) -> Any:
    return make(topics.IMAGE.type, image_fields(pixels, header))


def mask_from_message(message: Any) -> Mask:
    """Class ids from an Image. Raises InputError unless it has one byte a pixel."""
    if message.encoding not in ("mono8", "8UC1"):
        raise InputError(f"a mask has the encoding {message.encoding!r}: send class ids as mono8")
    return np.ascontiguousarray(rows_of(message, 1))


def class_table_message(table: ClassTable) -> Any:
    return make(topics.CLASSES.type, class_table_fields(table))


def class_table_from_message(message: Any) -> ClassTable:
    """Raises InputError if its ids do not count up from 0, or a role cannot be read."""
    entries = sorted(message.classes, key=lambda entry: entry.id)
    if [entry.id for entry in entries] != list(range(min(len(entries), UNKNOWN))):
        raise InputError("a class table's ids must count up from 0, and stay below 255")
    classes = []
    for entry in entries:
        red, green, blue = map(int, entry.color_rgb)
        # A message cannot leave is_water out, so false says nothing beside a role.
        is_water = (entry.is_water or None) if entry.role else entry.is_water
        try:
            role = read_role(entry.name, entry.role, is_water=is_water)
        except ValueError as error:
            raise InputError(f"in a class table, {error}: correct its publisher") from error
        classes.append(MaskClass(name=entry.name, color_rgb=(red, green, blue), role=role))
    return ClassTable(tuple(classes))


def task_mask_message(made: TaskMask, header: Any, source_size: tuple[int, int] = (0, 0)) -> Any:
    return make(topics.TASK_MASK.type, task_mask_fields(made, header, source_size))


def task_mask_from_message(message: Any) -> TaskMask:
    """Raises InputError if its mask or its class table cannot be read."""
    task = Task(
        name=message.task,
        preserves=tuple(message.preserves),
        saw_all=message.saw_all,
        weights=message.weights,
    )
    return TaskMask(
        mask=mask_from_message(message.mask),
        classes=class_table_from_message(message.classes) if message.classes.classes else None,
        task=task if task.name or message.description_lost else None,
        coarse_grid=(message.coarse_width, message.coarse_height) if message.coarse_width else None,
        lost=tuple(Rectangle(r.x_offset, r.y_offset, r.width, r.height) for r in message.lost),
    )
