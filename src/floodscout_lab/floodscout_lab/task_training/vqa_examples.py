"""Endless examples for an answerer. Each depends on its index alone."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from floodscout_core.answering.features import Feature
from floodscout_core.answering.questions import (
    ANSWERS,
    FLOODED,
    FLOODNET_KINDS,
    Question,
    QuestionKind,
)
from floodscout_core.answering.rules import RuleAnswerer
from floodscout_core.errors import InputError
from floodscout_core.masks.classes import FLOODNET
from floodscout_lab.task_training.joint import UNLABELLED
from floodscout_lab.task_training.question_file import Asked
from floodscout_lab.task_training.scenes import Scene, flipped, relabelled
from semantic_extractor.learned.answerer import Answerer

_FLOODED_SHARE, _CROPPED_SHARE, _LEAST_SIDE = 0.25, 0.6, 0.5
_SWAPPED_SHARE = 0.25
_WET_AND_DRY = (
    (Feature.FLOODED_BUILDING, Feature.DRY_BUILDING),
    (Feature.FLOODED_ROAD, Feature.DRY_ROAD),
)


class VqaExamples:
    """A few hundred photos cannot teach counting. With `crops`, the rules answer every kind of
    question on random crops of the labels, and flooded scenes are drawn more often.
    """

    def __init__(
        self,
        scenes: list[Scene],
        questions: dict[str, list[Asked]],
        answerer: Answerer,
        *,
        source: str,
        crops: bool,
    ) -> None:
        self._scenes = [scene for scene in scenes if scene.name in questions]
        if not self._scenes:
            raise InputError("no question is on a training photo: check the Image_ID of each")
        self._questions, self._answerer = questions, answerer
        self._source, self._crops = source, crops
        self._flooded = [
            scene
            for scene in self._scenes
            if any((q.kind, a) == (QuestionKind.SCENE, FLOODED) for q, a in questions[scene.name])
        ] or self._scenes

    def __len__(self) -> int:
        return 2**31

    def __getitem__(self, index: int) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        rng = np.random.default_rng(index)
        scenes = self._flooded if self._crops and rng.random() < _FLOODED_SHARE else self._scenes
        scene = scenes[rng.integers(len(scenes))]
        asked = [each for each in self._questions[scene.name] if each.question.no_if is None]
        if self._crops:
            if rng.random() < _CROPPED_SHARE:
                side = rng.uniform(_LEAST_SIDE, 1)
                left, top = rng.uniform(0, 1 - side, 2)
                scene, asked = scene.cropped((left, top, side)), []
                for pair in _WET_AND_DRY:
                    scene = _swapped(rng, scene, pair) if rng.random() < _SWAPPED_SHARE else scene
            asked = _by_rule(scene) + asked
        labels = np.full(len(self._answerer.wordings), UNLABELLED)
        for question, answer in asked:
            labels[self._answerer.column(question)] = ANSWERS.index(answer)
        return flipped(rng, scene.picture(self._source)), labels


def _swapped(rng: np.random.Generator, scene: Scene, pair: tuple[Feature, Feature]) -> Scene:
    """Two classes change places in the masks, above some row.

    In FloodNet, roads and buildings flood together. A filter trained on that alone drops flooded
    roads, and calls a road dry when no flooded building stands beside it.
    """
    if scene.photo is not None:
        return scene
    (first,), (second,) = (feature.ids(FLOODNET) for feature in pair)
    changes, share = {first: second, second: first}, min(1.0, rng.uniform(0.2, 2))
    truth, predicted = (
        None if mask is None else relabelled(mask, changes, share)
        for mask in (scene.truth, scene.predicted)
    )
    return replace(scene, truth=truth, predicted=predicted)


def _by_rule(scene: Scene) -> list[Asked]:
    mask = scene.predicted if scene.truth is None else scene.truth
    if mask is None:
        return []
    rules = RuleAnswerer(mask, FLOODNET)
    asked = [Asked(Question(kind), rules.answer(kind)) for kind in FLOODNET_KINDS]
    return [each for each in asked if each.answer in ANSWERS]
