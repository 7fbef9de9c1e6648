"""Damage levels: RescueNet's own, or a stand-in from the flooded buildings in FloodNet's masks."""

import itertools
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from floodscout_core.answering.features import Feature
from floodscout_core.answering.questions import DAMAGE_LEVELS
from floodscout_core.errors import InputError
from floodscout_core.masks.classes import FLOODNET
from floodscout_core.storage.table_file import heading, read_table
from floodscout_lab.datasets.collection import RESCUE
from floodscout_lab.task_training.question_file import photo_name
from floodscout_lab.task_training.scenes import Scene, flipped, relabelled

_LEVELS_FROM = (0.005, 0.2)
"""The shares of a crop under flooded buildings from which its damage is medium, and major."""
_COLUMNS = ("Image_ID", "Neighborhood_ID")
_TEST_STEPS, _TRAINING_STEPS = 3, 9
_SLIPPED_SHARE = 0.3
(_FLOODED,), (_DRY,) = Feature.FLOODED_BUILDING.ids(FLOODNET), Feature.DRY_BUILDING.ids(FLOODNET)


class Graded(NamedTuple):
    scene: Scene
    level: int


def grade(
    scenes: list[Scene], root: Path, dataset: str, split: str, *, sides: tuple[float, ...] = (0.5,)
) -> list[Graded]:
    """The stand-in takes overlapping crops, so a split stays by photo. `sides` are their shares."""
    if dataset == RESCUE:
        path, levels = _rescuenet_levels(root / RESCUE, split)
        for scene in scenes:
            if scene.name not in levels:
                raise InputError(f"{path} has no level for the photo {scene.name}: add it")
        return [Graded(scene, levels[scene.name]) for scene in scenes]
    steps = math.ceil(_TRAINING_STEPS / math.sqrt(len(sides))) if split == "train" else _TEST_STEPS
    crops = [
        scene.cropped((x, y, side))
        for scene, side in itertools.product(scenes, sides)
        for x, y in itertools.product(np.unique(np.linspace(0, 1 - side, steps)), repeat=2)
    ]
    shares = [np.count_nonzero(c.truth == _FLOODED) / c.picture("truth").size for c in crops]
    return list(map(Graded, crops, np.digitize(shares, _LEVELS_FROM).tolist()))


def _rescuenet_levels(folder: Path, split: str) -> tuple[Path, dict[str, int]]:
    name = f"RescueNet-classification-{split}.csv"
    path = next(itertools.chain(folder.glob(name), sorted(folder.glob(f"*/{name}"))), None)
    if not path:
        raise InputError(f"{folder} has no {name}: add RescueNet's classification labels")
    spellings = {
        spelling: level
        for level, word in enumerate(DAMAGE_LEVELS)
        for spelling in (str(level), f"{level}.0", f"{level},0", word, f"{word} damage")
    }
    levels: dict[str, int] = {}
    for line, cells in read_table(path, _COLUMNS):
        photo, cell = (cells[heading(column)] for column in _COLUMNS)
        level = spellings.get(cell.lower().replace("_", " "))
        if level is None or not photo:
            raise InputError(
                f"{path}, line {line} has {photo!r} and {cell!r}: give a photo and 0, 1 or 2"
            )
        if levels.setdefault(photo_name(photo), level) != level:
            raise InputError(f"{path}, line {line}: {photo} has two levels; keep one")
    return path, levels


class DamageExamples:
    """Endless, with each level as likely as the others. Each depends on its index alone.

    A segmenter errs less on the photos that it was trained on. On others it calls some flooded
    buildings dry, so with `add_slips` some examples do too.
    """

    def __init__(self, graded: list[Graded], source: str, *, add_slips: bool) -> None:
        levels = sorted({each.level for each in graded})
        self._groups = [[each for each in graded if each.level == level] for level in levels]
        self._source, self._add_slips = source, add_slips

    def __len__(self) -> int:
        return 2**31

    def __getitem__(self, index: int) -> tuple[NDArray[np.uint8], int]:
        rng = np.random.default_rng(index)
        group = self._groups[index % len(self._groups)]
        scene, level = group[rng.integers(len(group))]
        picture = flipped(rng, scene.picture(self._source))
        if self._add_slips and rng.random() < _SLIPPED_SHARE:
            picture = flipped(rng, relabelled(picture, {_FLOODED: _DRY}, rng.uniform(0.3, 1)))
        return picture, level
