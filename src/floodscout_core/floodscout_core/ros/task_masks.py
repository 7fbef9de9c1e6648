"""Masks that describe themselves, to messages and back."""

from typing import Any

from floodscout_msgs.msg import TaskMask as TaskMaskMessage
from sensor_msgs.msg import RegionOfInterest

from floodscout_core.ros.messages import (
    class_table_from_message,
    class_table_message,
    image_message,
    mask_from_message,
)
from floodscout_core.task_mask import UNHEARD_TASK, Rectangle, Task, TaskMask


def task_mask_message(made: TaskMask, header: Any, source_size: tuple[int, int] = (0, 0)) -> Any:
    message = TaskMaskMessage(header=header, mask=image_message(made.mask, header))
    message.source_width, message.source_height = source_size
    message.coarse_width, message.coarse_height = made.coarse_grid or (0, 0)
    message.lost = [
        RegionOfInterest(x_offset=x, y_offset=y, width=width, height=height)
        for x, y, width, height in made.lost
    ]
    if made.classes:
        message.classes = class_table_message(made.classes)
        message.preserves = list(range(len(made.classes)))
    if task := made.task:
        message.task, message.preserves = task.name, list(task.preserves)
        message.saw_all, message.weights = task.saw_all, task.weights
        message.description_lost = task == UNHEARD_TASK
    return message


def task_mask_from_message(message: Any) -> TaskMask:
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
