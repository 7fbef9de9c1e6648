"""Answers by the rules, held to the evidence. Nothing here loads torch."""

from floodscout_core.masks.classes import FLOODNET
from floodscout_core.masks.task_mask import TaskMask
from semantic_extractor.answering.evidence import (
    check_classes,
    check_open_water,
    check_whole,
    stands_despite_gaps,
)
from semantic_extractor.answering.questions import CannotAnswerError, Kind, Question
from semantic_extractor.answering.rules import Survey
from semantic_extractor.tasks.filters import check_ids


def answer_by_rules(seen: TaskMask, question: Question) -> str:
    """Raises CannotAnswerError."""
    classes, kind = seen.classes or FLOODNET, question.kind
    check_ids(seen.mask, classes)
    if kind is Kind.DAMAGE:
        raise CannotAnswerError("no rule grades damage: use `floodscout ask` with no answerer set")
    check_classes(seen, classes, kind)
    found = Survey(seen.mask, classes).answer(kind)
    if not stands_despite_gaps(question, found):
        check_whole(seen)
    check_open_water(seen, classes, kind, found)
    return question.reply(found)
