"""Equation 14: a mask predictor and any ground model, trained together."""

import re
from pathlib import Path
from typing import Any, Protocol

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from floodscout_core.errors import InputError
from floodscout_core.images.frame import Mask, size_of
from floodscout_core.masks.checks import check_ids
from floodscout_core.masks.classes import FLOODNET, ClassTable
from floodscout_lab.task_training.losses import corner_loss, saturation_loss, sparsity_loss
from floodscout_lab.task_training.recipe import FilterRecipe
from floodscout_lab.training.resumable import ResumableTraining, schedule
from semantic_extractor.learned.planes import to_planes
from semantic_extractor.learned.predictors import PREDICTORS
from semantic_extractor.learned.storage import load_learned_task, save_task
from semantic_extractor.learned.task import LearnedTask, network_input
from semantic_extractor.tasks.filters import class_ids
from ttr_segmentation.hardware import choose_device

UNLABELLED = -1
_RISING_SHARE = 0.4
"""The predictor's learning rate rises over this share of the steps. Otherwise it settles before
the ground model has learned what it can do without."""
_COOLING_SHARES = 0.4, 0.8
"""The noise fades between these, or the ground model would rely on what only noise lets through."""


class Examples(Protocol):
    """Pairs of a mask and its label, as a list or a PyTorch dataset has them."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Any: ...


class JointTrainer(ResumableTraining):
    """`ground` takes planes (N, classes, H, W), and gives logits for cross-entropy with labels."""

    def __init__(
        self,
        ground: nn.Module,
        examples: Examples,
        out: Path,
        recipe: FilterRecipe,
        *,
        classes: ClassTable,
        ground_spec: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(out / f"{recipe.name}.safetensors", recipe, total_steps=recipe.steps)
        if recipe.name == "checkpoint":
            raise InputError("checkpoint is the name of the checkpoint's file: give another name")
        if not len(examples):
            raise InputError("the dataset is empty: give pairs of a mask and its label")
        start = None
        if recipe.start_from and not self.is_resuming:
            start = load_learned_task(Path(recipe.start_from))
            start.load_ground(ground)
        self._examples, self._recipe, self._device = examples, recipe, choose_device()
        torch.manual_seed(recipe.seed)
        preserves, witnesses = (
            tuple(sorted(set(class_ids(recipe.name, classes, re.findall(r"[^,;\s][^,;]*", names)))))
            for names in (recipe.preserve, recipe.witness)
        )
        kind = PREDICTORS.get(recipe.predictor)
        self.task = LearnedTask(
            name=recipe.name,
            classes=classes,
            max_side=recipe.max_side,
            predictor=kind(classes) if kind else None,
            preserves=preserves,
            witnesses=witnesses,
            ground_spec=ground_spec,
        )
        if start and start.predictor and self.task.predictor and type(start.predictor) is kind:
            start.check(classes)
            self.task.predictor.load_state_dict(start.predictor.state_dict())
        self._ground = ground
        self.modules = {"ground": ground, "predictor": self.task.predictor or nn.Identity()}
        both = nn.ModuleDict(self.modules).train()
        # The faster layout breaks `view`, which a user's module may call.
        self._layout = torch.channels_last if ground_spec else torch.contiguous_format
        both.to(self._device, memory_format=self._layout)  # type: ignore[call-overload]
        self.optimizer = torch.optim.AdamW(
            [{"params": list(module.parameters())} for module in both.values()],
            weight_decay=0.02,
            fused=True,
        )
        self.resume()
        self._size = size_of(self._example(0)[0])

    def learn(self) -> float:
        recipe, predictor = self._recipe, self.task.predictor
        rate = recipe.learning_rate * schedule(self.step, recipe.steps)
        rise = min(1.0, self.step / (_RISING_SHARE * recipe.steps)) ** 4
        temperature = float(np.interp(self.step / recipe.steps, _COOLING_SHARES, (1, 0)))
        ground_group, predictor_group = self.optimizer.param_groups
        ground_group["lr"], predictor_group["lr"] = rate, rise * rate
        torch.manual_seed(recipe.seed + self.step)
        pictures, labels = self._batch()
        planes = to_planes(pictures, len(self.task.classes)).to(self._device)
        cost: Tensor | float = 0.0
        with torch.autocast(self._device.type, torch.bfloat16, enabled=recipe.mixed_precision):
            if predictor:
                whole = int(recipe.unfiltered_share * len(planes))
                choices, kept = predictor.sample(planes[whole:], temperature)
                is_sure = planes[whole:, list(self.task.preserves)].sum(1, keepdim=True) > 0
                odds = choices.sigmoid() * planes[whole:].sum(1, keepdim=True)
                odds, kept = odds.masked_fill(is_sure, 1), kept.masked_fill(is_sure, 1)
                cost = saturation_loss(choices) + recipe.sparsity_weight * sparsity_loss(odds)
                cost = cost + recipe.corner_weight * corner_loss(odds, planes[whole:])
                planes = torch.cat([planes[:whole], planes[whole:] * kept])
            logits = self._ground(planes.contiguous(memory_format=self._layout)).float()
        fits = logits.ndim > 1 and (len(logits), *logits.shape[2:]) == labels.shape
        if not (fits and labels.min() >= UNLABELLED and labels.max() < logits.shape[1]):
            raise InputError(
                f"the module gives logits of shape {tuple(logits.shape)} for labels of shape "
                f"{tuple(labels.shape)} from {labels.min()} to {labels.max()}: give one logit "
                "for each label, along the second axis"
            )
        surprise = functional.cross_entropy(
            logits, labels, ignore_index=UNLABELLED, reduction="sum"
        )
        surprise = surprise / (labels != UNLABELLED).sum().clamp(min=1)
        return self.descend(recipe.task_weight * surprise + cost)

    def export(self, facts: dict[str, object]) -> None:
        self.task.training = facts | {"start_from": Path(self._recipe.start_from).name}
        save_task(self.task, self._ground, self.weights_path)

    def _batch(self) -> tuple[Mask, Tensor]:
        """Masks of other shapes are stretched to that of the first."""
        rng = np.random.default_rng([self._recipe.seed, self.step])
        drawn = rng.integers(len(self._examples), size=self._recipe.batch_size).tolist()
        pictures, labels = zip(*map(self._example, drawn), strict=True)
        nearest = cv2.INTER_NEAREST_EXACT
        batch = np.stack([cv2.resize(each, self._size, interpolation=nearest) for each in pictures])
        return batch, torch.from_numpy(np.stack(labels)).long().to(self._device)

    def _example(self, index: int) -> tuple[Mask, Any]:
        if len(pair := self._examples[index]) != 2:
            raise InputError(f"example {index} has {len(pair)} parts: give a mask and its label")
        picture, label = map(np.asarray, pair)
        if not self.task.takes_photos:
            check_ids(picture, self.task.classes, name=f"the mask of example {index}")
        if label.dtype.kind not in "iub":
            raise InputError(f"the label of example {index} is {label}: give whole numbers from 0")
        return network_input(picture, self.task.classes, self.task.max_side), label


def train_task(
    ground: nn.Module,
    examples: Examples,
    out: str | Path,
    recipe: FilterRecipe | None = None,
    *,
    classes: ClassTable = FLOODNET,
) -> Path:
    """Train a filter for a ground model of your own, and return its file. It resumes."""
    trainer = JointTrainer(ground, examples, Path(out), recipe or FilterRecipe(), classes=classes)
    if trainer.is_finished:  # the dataset or the module may have changed since
        raise InputError(f"{out} holds a finished run: use its file, or train into another folder")
    trainer.run()
    ground.eval()
    return trainer.weights_path
