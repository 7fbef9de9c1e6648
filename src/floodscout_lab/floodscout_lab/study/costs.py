"""Tables III, IV and VI, and the filters' time."""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cv2
import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from floodscout_core.images.frame import size_of
from floodscout_lab.scoring.scores import Row
from floodscout_lab.task_training.scenes import Scene
from link_sim.channel import Channel
from semantic_extractor.learned.task import LearnedTask
from semantic_extractor.tasks.filters import Filter
from ttr_segmentation.engine.sparse import dense_engine
from ttr_segmentation.networks.network import Model
from ttr_segmentation.segmenter import Segmenter
from ttr_segmentation.working_image import shrink, working_size

ALTITUDES_M = (100, 150, 200, 250)
_CAMERA = (1280, 720)
_TIMED_PHOTOS, _ROUNDS = 20, 5


def latency_rows(rows: list[Row]) -> Iterator[Row]:
    """In physical time, which is 8 times what the paper's tables would give."""
    budgets = {f"ms at {m} m": Channel(altitude_m=float(m)).budget() for m in ALTITUDES_M}
    sizes = dict.fromkeys(
        (row["models"], row["input"], row["bytes"]) for row in rows if row["bytes"]
    )
    for models, name, size in sizes:
        times = {key: round(1000 * budget.latency_s(size), 3) for key, budget in budgets.items()}
        yield {"models": models, "input": name, "bytes": size} | times


def size_rows(model: Model, tasks: list[LearnedTask], scene: Scene) -> Iterator[Row]:
    """Each network at its own working size. A frozen text encoder is not counted."""
    width, height = working_size(*scene.size, model.working_pixels)
    name = f"segmenter: {model.architecture}, {model.encoder}"
    yield _size_row(name, model.network, torch.zeros(1, 3, height, width), model.training)
    for task in tasks:
        planes = task.planes(scene.picture("photo" if task.takes_photos else "truth"))
        if task.predictor:
            yield _size_row(f"{task.name}: mask predictor", task.predictor, planes, {})
        yield _size_row(f"{task.name}: ground model", task.ground, planes, task.training)


def _size_row(name: str, network: nn.Module, inputs: Tensor, training: dict[str, Any]) -> Row:
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        network(inputs)
    seconds = training.get("processor_s")
    return {
        "network": name,
        "input": f"{inputs.shape[3]}x{inputs.shape[2]}",
        "million parameters": round(sum(each.numel() for each in network.parameters()) / 1e6, 3),
        "GFLOPs": round(counter.get_total_flops() / 1e9, 3),
        "steps": training.get("steps_done"),
        "core-minutes of training": seconds and round(seconds / 60, 1),
    }


def time_rows(segmenter: Segmenter, tasks: list[Filter], scenes: list[Scene]) -> Iterator[Row]:
    """Filters on 720p masks, taking turns with the bare network. The first round warms them up."""
    times: dict[str, list[float]] = {}
    dense = dense_engine(Segmenter(model=segmenter.model).program)  # in its fastest precision
    for scene in scenes[:_TIMED_PHOTOS]:
        photo = cv2.resize(scene.picture("photo"), _CAMERA)
        working = shrink(photo, working_size(*size_of(photo), segmenter.model.working_pixels))
        mask = segmenter.segment(photo).mask
        work: dict[str, Callable[[], object]] = {"dense pass": partial(dense.logits, working)}
        work |= {task.name: partial(task.apply, mask, segmenter.classes) for task in tasks}
        for name, action in work.items():
            for round_ in range(1 + _ROUNDS):
                started_s = time.perf_counter()
                action()
                if round_:
                    times.setdefault(name, []).append(time.perf_counter() - started_s)
    # Not medians, which would hide that a filter is slow on the few masks that show a flood.
    means = {name: statistics.mean(each) for name, each in times.items()}
    for name, mean_s in means.items():
        share = round(mean_s / means["dense pass"], 3)
        yield {"work": name, "mean ms": round(1000 * mean_s, 2), "share of dense": share}
