"""Table V: how far a filter moves a ground model's features."""

from collections.abc import Iterator

import numpy as np
import torch
from torch.nn import functional

from floodscout_lab.scoring.scores import Row
from floodscout_lab.study.errors import TYPES
from floodscout_lab.task_training.question_file import Asked
from floodscout_lab.task_training.scenes import Scene
from semantic_extractor.learned.task import LearnedTask


def _scaled(features: torch.Tensor) -> torch.Tensor:
    return functional.normalize(features.relu(), float("inf"))


@torch.inference_mode()
def fidelity_rows(
    task: LearnedTask, scenes: list[Scene], questions: dict[str, list[Asked]]
) -> Iterator[Row]:
    """Equation 17 is for sets. For features, each scaled to a peak of 1, it is the sum of the
    smaller values over that of the larger. The MSE is of the encoder's last layer.
    """
    found: dict[str, list[tuple[float, float]]] = {name: [] for name in ("overall", *TYPES)}
    for scene in scenes:
        mask = scene.picture("predicted")
        planes = [task.planes(each) for each in (mask, task.apply(mask, task.classes).mask)]
        whole, kept = (_scaled(task.ground.features(each)) for each in planes)
        visual = task.ground.visual
        before, after = (_scaled(visual.pool(visual(each))) for each in planes)
        error = float(functional.mse_loss(before, after))
        union = whole.maximum(kept).sum()
        jaccard = float(whole.minimum(kept).sum() / union) if union else 1.0
        types = [question.kind.paper_type for question, _ in questions.get(scene.name, ())]
        for name in [*types, *["overall"] * len(types)] if task.job == "vqa" else ["overall"]:
            found[name].append((jaccard, error))
    for name, pairs in found.items():
        if pairs:
            jaccard, error = np.mean(pairs, 0).round(3).tolist()
            yield {"task": task.name, "questions": name, "Jaccard index": jaccard, "MSE": error}
