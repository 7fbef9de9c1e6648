"""Choosing an answerer, and holding it to the evidence."""

from functools import cache
from typing import TYPE_CHECKING

from floodscout_core.classes import FLOODNET
from floodscout_core.errors import InputError
from floodscout_core.task_mask import TaskMask
from semantic_extractor.answering.evidence import (
    check_classes,
    check_open_water,
    find_gap,
    missing_class,
    stands_despite_gaps,
)
from semantic_extractor.answering.questions import CannotAnswerError, Question
from semantic_extractor.answering.rules import Survey
from semantic_extractor.filters import ClassFilter, check_ids
from semantic_extractor.tasks import load_task

if TYPE_CHECKING:
    from semantic_extractor.learned.task import LearnedTask

SHIPPED_MODELS = {"vqa": "vqa-learned", "damage": "damage"}


def load_ground_task(name_or_file: str) -> "LearnedTask":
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
    classes, job = seen.classes or FLOODNET, question.job
    check_ids(seen.mask, classes)
    own_name = task.name if task else SHIPPED_MODELS[job]
    is_own = bool(seen.task and seen.task.name == own_name)
    needs_own = is_own and bool(missing_class(seen, classes, question.kind))
    gap, found = find_gap(seen), None
    if answerer == "rules" and job == "damage":
        raise InputError("no rule grades damage: leave the answerer out")
    if answerer == "rules" or (answerer == "auto" and job == "vqa" and not (needs_own or task)):
        check_classes(seen, classes, question.kind)
        found = Survey(seen.mask, classes).answer(question.kind)
        gap = None if stands_despite_gaps(question, found) else gap
    else:
        task = task or _shipped(own_name)
        if seen.task and not is_own:
            check_classes(seen, classes, question.kind)
        task.check(classes)
        found = None if gap else task.answer(seen.mask, question, is_filtered=is_own)
    if gap or not found:
        raise CannotAnswerError(f"cannot answer: {gap}; ask of a mask that is whole")
    check_open_water(seen, classes, question.kind, found)
    return question.reply(found)
