"""The inputs that a ground model is tried on, each as it arrives through the codec."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import cv2
import numpy as np

from floodscout_core.answering.questions import CannotAnswerError, Question
from floodscout_core.images.frame import Image, Mask
from floodscout_core.masks.classes import ClassTable
from floodscout_core.masks.task_mask import TaskMask
from floodscout_lab.task_training.scenes import Scene
from floodscout_link.codec.cost import decoded, exact_packets
from semantic_extractor.learned.task import LearnedTask, network_input
from semantic_extractor.tasks.filters import ClassFilter, Filter

_JPEG_QUALITY = 75


@dataclass(frozen=True)
class FeedOutput:
    seen: TaskMask | Image
    size_bytes: int


Reader = Callable[[Any, Question], str]
"""Answers from what was seen, or raises CannotAnswerError."""


@dataclass(frozen=True)
class Feed:
    """An input, and who reads it."""

    name: str
    send: Callable[[Scene], FeedOutput]
    readers: dict[str, Reader]


def reply(delivery: FeedOutput, reader: Reader, question: Question) -> str | None:
    """None for a refusal."""
    try:
        return reader(delivery.seen, question)
    except CannotAnswerError:
        return None


def _bare_network(task: LearnedTask, seen: TaskMask | Image, question: Question) -> str:
    """As in the paper, with none of the checks of `floodscout ask`."""
    picture = seen.mask if isinstance(seen, TaskMask) else seen
    return question.reply(task.answer(picture, question, is_filtered=True))


def send_photo(classes: ClassTable, max_side: int, scene: Scene) -> FeedOutput:
    """As a JPEG of at most `max_side` pixels, at the size that a ground model takes."""
    photo = network_input(scene.picture("photo"), classes, max_side)
    quality = [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY]
    code = cv2.imencode(".jpg", np.ascontiguousarray(photo[..., ::-1]), quality)[1]
    return FeedOutput(cv2.imdecode(code, cv2.IMREAD_COLOR)[..., ::-1], len(code))


def send_mask(source: str, classes: ClassTable, task: Filter | None, scene: Scene) -> FeedOutput:
    """Through the filter, if any, and the link's lossless codec."""
    mask: Mask = scene.picture(source)
    made = task.apply(mask, classes) if task else TaskMask(mask=mask, classes=classes)
    packets = exact_packets(made.mask)
    return FeedOutput(replace(made, mask=decoded(packets)), sum(map(len, packets)))


def plain_feeds(
    classes: ClassTable, readers: dict[str, Reader], sides: tuple[int, ...]
) -> list[Feed]:
    """With no filter: the photo, the true mask, and the predicted mask at several sizes."""
    feeds = [
        Feed("photo, as JPEG", partial(send_photo, classes, 512), {}),
        Feed("true mask", partial(send_mask, "truth", classes, None), readers),
        Feed("predicted mask", partial(send_mask, "predicted", classes, None), readers),
    ]
    for side in sides:
        plain = ClassFilter(name="plain", max_side=side)
        send = partial(send_mask, "predicted", classes, plain)
        feeds.append(Feed(f"downscaled to {side}", send, readers))
    return feeds


def filter_feed(task: Filter, classes: ClassTable, readers: dict[str, Reader]) -> Feed:
    kind = "class" if isinstance(task, ClassFilter) else "learned"
    name = f"{kind} filter {task.name}, at {task.max_side}"
    return Feed(name, partial(send_mask, "predicted", classes, task), readers)


def own_feed(task: LearnedTask, name: str) -> Feed:
    """What a task was trained on."""
    source = task.training["source"]
    readers: dict[str, Reader] = {name: partial(_bare_network, task)}
    if source == "photo":
        return Feed("photo, as JPEG", partial(send_photo, task.classes, task.max_side), readers)
    kind = "filtered mask" if task.predictor else {"truth": "true"}.get(source, source) + " mask"
    return Feed(kind, partial(send_mask, source, task.classes, task), readers)
