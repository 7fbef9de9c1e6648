"""A segmenter with the tasks that go with it, and the inputs that they are tried on."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import safetensors

from floodscout_core.errors import InputError
from floodscout_core.masks.classes import RESCUENET
from floodscout_lab.datasets.collection import NADIR, RESCUE
from floodscout_lab.study.feeds import Feed, Reader, filter_feed, own_feed, plain_feeds
from semantic_extractor.answering.answer import SHIPPED_MODELS, answer, load_ground_task
from semantic_extractor.learned import storage
from semantic_extractor.learned.task import LearnedTask
from semantic_extractor.tasks.filters import ClassFilter, Filter
from semantic_extractor.tasks.loading import load_task
from ttr_segmentation import weights
from ttr_segmentation.segmenter import Segmenter
from ttr_segmentation.settings import SegmenterSettings

_SOURCES = ("photo", "truth", "predicted")


@dataclass(frozen=True, kw_only=True)
class StudySetup:
    name: str
    segmenter: Segmenter
    learned: list[LearnedTask]
    filters: list[Filter]
    """Those to time."""
    feeds: dict[str, list[Feed]]
    """For each job."""

    @property
    def dataset(self) -> str:
        return RESCUE if self.segmenter.classes.names == RESCUENET.names else NADIR


def shipped_setup(model: str) -> StudySetup:
    segmenter = study_segmenter(model)
    vqa, damage = map(load_ground_task, SHIPPED_MODELS.values())
    classes = segmenter.classes
    vqa.check(classes)
    filters = {n: load_task(n) for n in ("vqa", "map", "buildings", "roads", "flood-extent")}
    both: dict[str, Reader] = {
        name: partial(answer, answerer=name) for name in ("rules", "learned")
    }
    rules, graders = ({name: both[name]} for name in both)
    flooded = ClassFilter(
        name="flooded buildings", keep=("flooded building",), max_side=damage.max_side
    )
    feeds = {
        "vqa": [
            *plain_feeds(classes, both, (256, 128, 80, 64, 32)),
            *(filter_feed(f, classes, both if n == "vqa" else rules) for n, f in filters.items()),
            filter_feed(vqa, classes, {"auto": answer, **graders}),
        ],
        "damage": [
            *plain_feeds(classes, graders, (damage.max_side, 32)),
            filter_feed(filters["buildings"], classes, graders),
            filter_feed(flooded, classes, graders),
            filter_feed(damage, classes, graders),
        ],
    }
    timed: list[Filter] = [*filters.values(), vqa, damage]
    return StudySetup(
        name="shipped", segmenter=segmenter, learned=[vqa, damage], filters=timed, feeds=feeds
    )


def trained_setup(runs: Path) -> StudySetup:
    """From the segmenter and the tasks in the folders of `runs`."""
    files: dict[str, list[Path]] = {weights.FORMAT: [], storage.FORMAT: []}
    for path in sorted(runs.glob("*/*.safetensors")):
        try:
            with safetensors.safe_open(path, "pt") as file:
                files.get((file.metadata() or {}).get("format", ""), []).append(path)
        except safetensors.SafetensorError as error:
            raise InputError(f"{path} is not a whole safetensors file: take it out") from error
    tasks = [task for task in map(storage.load_learned_task, files[storage.FORMAT]) if task.job]
    if len(files[weights.FORMAT]) > 1 or not tasks:
        raise InputError(
            f"{runs} holds {len(files[weights.FORMAT])} segmenters and {len(tasks)} tasks: give a "
            "folder of runs from train-task, with at most one from train"
        )
    models = set(map(str, files[weights.FORMAT])) or {
        task.training["model"] for task in tasks if task.training["source"] == "predicted"
    }
    if len(models) > 1:
        raise InputError(f"the tasks in {runs} are of several segmenters: give each its own folder")
    segmenter = study_segmenter(next(iter(models), "default"))
    tasks.sort(key=lambda task: (bool(task.predictor), _SOURCES.index(task.training["source"])))
    for task in tasks:
        task.check(segmenter.classes)
    return StudySetup(
        name=runs.resolve().name,
        segmenter=segmenter,
        learned=tasks,
        filters=[],
        feeds={
            job: [own_feed(t, _label(t)) for t in tasks if t.job == job] for job in SHIPPED_MODELS
        },
    )


def _label(task: LearnedTask) -> str:
    assert task.path
    is_finished = task.training["steps_done"] == task.training["steps"]
    return task.path.parent.name + ("" if is_finished else ", unfinished")


def study_segmenter(model: str) -> Segmenter:
    """In fp32, since with so few questions one processor's rounding shows in the figures."""
    return Segmenter(SegmenterSettings(model=model, reuse="off", precision="fp32"))
