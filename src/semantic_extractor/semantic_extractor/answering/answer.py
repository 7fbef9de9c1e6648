"""Choosing an answerer, and holding it to the evidence."""

from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from floodscout_core.answering.by_rules import answer_by_rules
from floodscout_core.answering.evidence import (
    check_classes,
    check_open_water,
    check_road,
    check_whole,
    missing_class,
    ruled_out,
)
from floodscout_core.answering.features import Feature
from floodscout_core.answering.questions import Question, QuestionKind
from floodscout_core.errors import InputError
from floodscout_core.masks.checks import check_ids
from floodscout_core.masks.classes import FLOODNET, UNKNOWN, ClassTable, find_class
from floodscout_core.masks.task_mask import TaskMask
from semantic_extractor.tasks.filters import ClassFilter
from semantic_extractor.tasks.loading import load_task

if TYPE_CHECKING:
    from semantic_extractor.learned.task import LearnedTask

SHIPPED_MODELS = {"vqa": "vqa-learned", "damage": "damage"}


def load_ground_task(name_or_file: str) -> "LearnedTask":
    """A learned task, by name or file. Raises InputError for a class filter."""
    task = load_task(name_or_file)
    if isinstance(task, ClassFilter):
        raise InputError(f"the task {task.name} has no ground model: give a learned task")
    return task


_shipped = cache(load_ground_task)


def answer(
    seen: TaskMask, question: Question, *, answerer: str = "auto", task: "LearnedTask | None" = None
) -> str:
    """Raises CannotAnswerError. `task` has a ground model to use in place of the shipped one.

    `auto` takes the rules, unless only a learned filter's own model can read its mask.
    """
    classes, kind = seen.classes or FLOODNET, question.kind
    needs_its_own = seen.task and seen.task.weights and missing_class(seen, classes, kind)
    if answerer == "rules" or (
        answerer == "auto" and not (task or needs_its_own or kind is QuestionKind.DAMAGE)
    ):
        return answer_by_rules(seen, question)
    check_ids(seen.mask, classes)
    found = _by_network(seen, classes, question, task or _shipped(SHIPPED_MODELS[question.job]))
    check_open_water(seen, classes, kind, found)
    return question.reply(found)


def _by_network(
    seen: TaskMask, classes: ClassTable, question: Question, task: "LearnedTask"
) -> str:
    is_own = bool(seen.task and seen.task.weights and seen.task.weights == task.weights)
    mask = seen.mask
    if is_own or not seen.task:
        task.check(classes)
    else:
        check_classes(seen, classes, question.kind)
        ids = np.full(256, UNKNOWN, np.uint8)  # a merged group means nothing to the network
        for index, name in enumerate(classes.names):
            if (own := find_class(task.classes, name)) is not None:
                ids[index] = own
        for feature in Feature:
            ids[feature.ids(classes)] = [*feature.ids(task.classes), UNKNOWN][0]
        mask = ids[mask]
    check_whole(seen)
    check_road(seen, classes, question.kind)
    wrong = ruled_out(seen, classes, question.kind)
    return task.answer(mask, question, is_filtered=is_own, ruled_out=wrong)
