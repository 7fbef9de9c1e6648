"""Whether a mask holds what a question needs."""

import cv2
import numpy as np

from floodscout_core.answering.features import Feature
from floodscout_core.answering.questions import (
    DAMAGE_LEVELS,
    FLOODED,
    NO,
    NO_ROAD,
    NOT_FLOODED,
    PARTLY_FLOODED,
    SOME_WATER,
    SOME_WATER_REFUSAL,
    YES,
    CannotAnswerError,
    Question,
    QuestionKind,
)
from floodscout_core.answering.rules import RuleAnswerer
from floodscout_core.images.frame import size_of
from floodscout_core.masks.classes import FLOODNET, ClassTable
from floodscout_core.masks.coarsen import downscale
from floodscout_core.masks.gaps import has_unknown
from floodscout_core.masks.task_mask import UNHEARD_TASK, TaskMask

_ROADS = Feature.FLOODED_ROAD, Feature.DRY_ROAD
_NEEDS = {
    QuestionKind.BUILDINGS: (Feature.FLOODED_BUILDING, Feature.DRY_BUILDING),
    QuestionKind.FLOODED_BUILDINGS: (Feature.FLOODED_BUILDING,),
    QuestionKind.DRY_BUILDINGS: (Feature.DRY_BUILDING,),
    QuestionKind.ROAD: _ROADS,
    QuestionKind.ROAD_ALL_FLOODED: _ROADS,
    QuestionKind.ROAD_ALL_DRY: _ROADS,
    QuestionKind.SCENE: (Feature.FLOODED_BUILDING, Feature.FLOODED_ROAD),
    QuestionKind.DAMAGE: (Feature.FLOODED_BUILDING,),
}
_SHORE_SIDE = 80
"""Water stands against whatever is in the next cell, at this many cells on the longer side."""
_LEAST_SIDE = 16
_MOST_OPEN_WATER, _LONGEST_SHORE = 0.7, 0.008
"""Shares of the picture. Of FloodNet's unflooded training photos, about 1% pass either."""
_LEAST_OPEN_WATER = 0.01
_CALLS_DRY = {
    (QuestionKind.SCENE, NOT_FLOODED): Feature.DRY_BUILDING,
    (QuestionKind.FLOODED_BUILDINGS, "0"): Feature.DRY_BUILDING,
    (QuestionKind.DAMAGE, DAMAGE_LEVELS[0]): Feature.DRY_BUILDING,
    (QuestionKind.ROAD, NOT_FLOODED): Feature.DRY_ROAD,
    (QuestionKind.ROAD_ALL_DRY, YES): Feature.DRY_ROAD,
}
"""The answers that reassure, and what each calls dry."""
_RESTS_ON_DRY = _CALLS_DRY | {(QuestionKind.ROAD_ALL_FLOODED, NO): Feature.DRY_ROAD}
_SHOWS_FLOODING = {
    (QuestionKind.SCENE, FLOODED),
    (QuestionKind.ROAD, FLOODED),
    (QuestionKind.ROAD, PARTLY_FLOODED),
    (QuestionKind.ROAD_ALL_DRY, NO),
}


def check_classes(seen: TaskMask, classes: ClassTable, kind: QuestionKind) -> None:
    """Raises CannotAnswerError if the mask may lack a class that the question needs."""
    if seen.task == UNHEARD_TASK:
        raise CannotAnswerError(
            "cannot answer: the mask's description has not arrived, so what it leaves out is not "
            "known; ask again when it has"
        )
    if (name := missing_class(seen, classes, kind)) and seen.task:
        raise CannotAnswerError(
            f"cannot answer: the task {seen.task.name!r} does not preserve the class {name!r}; "
            "ask of a photo, or of a mask from the task vqa"
        )
    if name:
        raise CannotAnswerError(
            f"cannot answer: the mask has no class {name!r}; use a model of FloodNet's classes"
        )


def missing_class(seen: TaskMask, classes: ClassTable, kind: QuestionKind) -> str | None:
    """The name of something that the question needs, and that the mask does not show whole."""
    return next((each.value for each in _NEEDS[kind] if not _holds(seen, classes, each)), None)


def _holds(seen: TaskMask, classes: ClassTable, feature: Feature) -> bool:
    ids = set(feature.ids(classes))
    return bool(ids) and (not seen.task or ids <= set(seen.task.preserves))


def check_whole(seen: TaskMask) -> None:
    """Raises CannotAnswerError if the mask is too coarse, or lost or unknown in part."""
    if gap := _find_gap(seen):
        raise CannotAnswerError(f"cannot answer: {gap}")


def _find_gap(seen: TaskMask) -> str | None:
    """Why the mask may not show all that it is meant to, and what to do."""
    whole = "ask of a mask that is whole"
    if seen.lost:
        share = sum(each.width * each.height for each in seen.lost) / seen.mask.size
        return f"{max(share, 0.01):.0%} of the mask was lost on the link; {whole}"
    columns, rows = seen.coarse_grid or size_of(seen.mask)
    if min(columns, rows) < _LEAST_SIDE * (2 if seen.coarse_grid else 1):
        return f"the mask has only {columns}x{rows} cells; ask of a finer one"
    if seen.task and seen.task.saw_all and not seen.coarse_grid:
        return None
    if not has_unknown(seen.mask, seen.classes or FLOODNET):
        return None
    if seen.coarse_grid:
        return f"only a coarse copy of the mask has arrived; {whole}"
    return "part of the picture is unknown; ask of its photo, or of another view"


def check_open_water(seen: TaskMask, classes: ClassTable, kind: QuestionKind, answer: str) -> None:
    """To FloodNet, open water is a lake or a canal. Much of it may as well be a flood."""
    if not (dry := _RESTS_ON_DRY.get((kind, answer))):
        return
    cells, name = downscale(seen.mask, classes, _SHORE_SIDE), dry.value
    is_water = Feature.OPEN_WATER.region(cells, classes)
    if is_water.mean() > _MOST_OPEN_WATER:
        raise CannotAnswerError(
            f"cannot answer: {is_water.mean():.0%} of the picture is open water, which may be a "
            "lake or a flood; look at the mask"
        )
    if seen.task and not _holds(seen, classes, dry) and is_water.mean() > _LEAST_OPEN_WATER:
        raise CannotAnswerError(
            f"cannot answer: the task {seen.task.name!r} does not show whether the open water "
            f"stands against a {name}; look at the mask"
        )
    beside = cells[cv2.dilate(is_water.view(np.uint8), None).view(bool)]
    if np.count_nonzero(dry.region(beside, classes)) > _LONGEST_SHORE * cells.size:
        raise CannotAnswerError(
            f"cannot answer: open water stands against a {name}, and may be a flood; "
            "look at the mask"
        )


def ruled_out(seen: TaskMask, classes: ClassTable, kind: QuestionKind) -> set[str]:
    """What a network may not say: that there is no road, or no flooding, where one shows."""
    if kind is QuestionKind.DAMAGE:
        return set()
    rules = RuleAnswerer(seen.mask, classes)
    has_road = rules.answer(QuestionKind.ROAD) != NO_ROAD
    denials = {answer for each, answer in _CALLS_DRY if each is kind}
    is_flooded = rules.answer(kind) not in (*denials, NO_ROAD)
    if seen.task and seen.task.weights:  # a learned filter sends a road as a mere sample
        wet, dry = (bool(road.region(seen.mask, classes).any()) for road in _ROADS)
        has_road |= wet or dry
        is_flooded |= wet and kind is not QuestionKind.FLOODED_BUILDINGS
    return (denials if is_flooded else set()) | ({NO_ROAD} if has_road else set())


def check_road(seen: TaskMask, classes: ClassTable, kind: QuestionKind) -> None:
    """A network may not take for a flood what the rules find too little to judge.

    A learned filter sends mere samples of a road, so its masks cannot be held to that.
    """
    if kind is QuestionKind.DAMAGE or (seen.task and seen.task.weights):
        return
    if RuleAnswerer(seen.mask, classes).answer(kind) == SOME_WATER:
        raise CannotAnswerError(SOME_WATER_REFUSAL)


def reassures(question: Question, reply: str) -> bool:
    """Whether the reply says of something that it is not flooded."""
    return any(question.reply(each) == reply for k, each in _RESTS_ON_DRY if k is question.kind)


def stands_despite_gaps(question: Question, answer: str) -> bool:
    """Flooding that was seen is there, whatever was not. A count or a "dry" needs the whole."""
    if question.kind is QuestionKind.FLOODED_BUILDINGS:
        return question.no_if not in (None, answer)
    return (question.kind, answer) in _SHOWS_FLOODING
