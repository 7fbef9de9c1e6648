"""Conversions between ROS messages and Floodscout's types."""

import array
import io
from typing import Any

import cv2
import numpy as np
from cv_bridge import CvBridge, CvBridgeError
from floodscout_msgs.msg import ClassTable as ClassTableMessage
from floodscout_msgs.msg import MaskClass as MaskClassMessage
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CompressedImage
from sensor_msgs.msg import Image as ImageMessage

from floodscout_core.classes import UNKNOWN, ClassTable, MaskClass
from floodscout_core.errors import InputError
from floodscout_core.frame import Image, Mask, check_size
from floodscout_core.pictures import decode_picture

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_BRIDGE = CvBridge()


def image_from_message(message: Any) -> Image:
    """RGB from a raw or a compressed image."""
    if isinstance(message, CompressedImage):
        # cv_bridge would decode it before its size can be checked, and fails on grey pictures.
        return decode_picture(io.BytesIO(message.data), name="a compressed image")
    check_size(message.width, message.height)
    try:
        return _BRIDGE.imgmsg_to_cv2(_without_padding(message), "rgb8")
    except InputError:
        raise
    except (CvBridgeError, cv2.error, AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"cv_bridge cannot convert the encoding {message.encoding!r}: send rgb8 or bgr8"
        ) from error


def mask_from_message(message: Any) -> Mask:
    if message.encoding not in ("mono8", "8UC1"):
        raise InputError(f"a mask has the encoding {message.encoding!r}: send class ids as mono8")
    pixels = np.frombuffer(_without_padding(message).data, np.uint8)
    return pixels.reshape(message.height, message.width)


def _without_padding(message: Any) -> Any:
    """Older releases of cv_bridge ignore `step`, and would shear the picture."""
    dtype, channels = _BRIDGE.encoding_to_dtype_with_channels(message.encoding)
    row = message.width * channels * np.dtype(dtype).itemsize
    if message.step < row or len(message.data) != message.step * message.height:
        raise InputError(
            f"a {message.width}x{message.height} {message.encoding} image has step {message.step} "
            f"and {len(message.data)} bytes: correct the camera's driver"
        )
    if message.step > row:
        rows = np.frombuffer(message.data, np.uint8).reshape(message.height, message.step)
        message.data, message.step = array.array("B", rows[:, :row].tobytes()), row
    return message


def image_message(pixels: Image, header: Any) -> Any:
    """`rgb8` from a picture, or `mono8` from a mask."""
    height, width = pixels.shape[:2]
    return ImageMessage(
        header=header,
        height=height,
        width=width,
        encoding="rgb8" if pixels.ndim == 3 else "mono8",
        step=pixels.size // height,
        data=array.array("B", pixels.tobytes()),  # any other type is checked byte by byte
    )


def class_table_message(table: ClassTable) -> Any:
    return ClassTableMessage(
        classes=[
            MaskClassMessage(
                id=index, name=c.name, is_water=c.is_water, color_rgb=list(c.color_rgb)
            )
            for index, c in enumerate(table.classes)
        ]
    )


def class_table_from_message(message: Any) -> ClassTable:
    entries = sorted(message.classes, key=lambda entry: entry.id)
    if [entry.id for entry in entries] != list(range(min(len(entries), UNKNOWN))):
        raise InputError("a class table's ids must count up from 0, and stay below 255")
    classes = []
    for entry in entries:
        red, green, blue = map(int, entry.color_rgb)
        color = red, green, blue
        classes.append(MaskClass(name=entry.name, color_rgb=color, is_water=entry.is_water))
    return ClassTable(tuple(classes))


def stamp_s(header: Any) -> float:
    return float(header.stamp.sec + header.stamp.nanosec * 1e-9)
