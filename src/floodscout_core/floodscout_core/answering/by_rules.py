"""Answers by the rules, held to the evidence. Nothing here loads torch."""

from floodscout_core.answering.evidence import (
    check_classes,
    check_open_water,
    check_whole,
    stands_despite_gaps,
)
from floodscout_core.answering.questions import CannotAnswerError, Question, QuestionKind
from floodscout_core.answering.rules import RuleAnswerer
from floodscout_core.masks.checks import check_ids
from floodscout_core.masks.classes import FLOODNET
from floodscout_core.masks.task_mask import TaskMask


def answer_by_rules(seen: TaskMask, question: Question) -> str:
    """Raises CannotAnswerError."""
    classes, kind = seen.classes or FLOODNET, question.kind
    check_ids(seen.mask, classes)
    if kind is QuestionKind.DAMAGE:
        raise CannotAnswerError("no rule grades damage: use `floodscout ask` with no answerer set")
    check_classes(seen, classes, kind)
    found = RuleAnswerer(seen.mask, classes).answer(kind)
    if not stands_despite_gaps(question, found):
        check_whole(seen)
    check_open_water(seen, classes, kind, found)
    return question.reply(found)
