"""The training loss, for full and partial labels alike."""

import torch
from torch import Tensor
from torch.nn import functional

from floodscout_core.masks.classes import DRY_ROLES, UNKNOWN, ClassTable, Role
from floodscout_lab.datasets.legends import ANY_LAND, ANY_WATER

_GAP_WEIGHT = 3.0


def segmentation_loss(
    logits: Tensor, labels: Tensor, classes: ClassTable, *, water_weight: float = 1.0
) -> Tensor:
    """Cross-entropy on the sum of the classes that each label allows, plus two Dice terms.

    Logits are (N, classes, H, W) and labels (N, H, W). Dice on the fully labelled pixels keeps
    rare classes alive; Dice on water as a whole is the product's own measure. Water
    taken for open dry ground costs more than water taken for cover, which the map leaves unknown.
    """
    count = len(classes)
    allowed = torch.zeros(UNKNOWN + 1, count, device=logits.device)
    allowed[:count] = torch.eye(count)
    allowed[ANY_WATER, classes.water_ids] = 1
    allowed[ANY_LAND] = 1 - allowed[ANY_WATER]

    known = labels != UNKNOWN
    weights = 1 + _GAP_WEIGHT * _gaps(labels, classes)[known, None]
    labels = labels[known].long()
    probability = functional.softmax(logits.permute(0, 2, 3, 1)[known].float(), dim=1)
    target = allowed[labels]
    water = allowed[ANY_WATER, :, None]
    is_water = (target @ water).clamp(max=1)
    surprise = -((probability * target).sum(1, keepdim=True) + 1e-8).log()
    entropy = (surprise * weights * (1 + (water_weight - 1) * is_water)).sum() / max(1, len(labels))
    dry = probability[:, classes.ids(*DRY_ROLES)].sum(1, keepdim=True)
    danger = -(is_water * (1 + 1e-4 - dry).log()).sum() / max(1, len(labels))

    full = labels < count
    return (
        entropy
        + 0.5 * danger
        + _dice(probability[full], target[full])
        + 0.5 * _dice(probability @ water, is_water)
    )


def _gaps(labels: Tensor, classes: ClassTable) -> Tensor:
    """Where up to two cells part two pieces of one class of cover, such as two roofs.

    They are few, and a network that fills them in makes one building of a street.
    """
    gaps = torch.zeros_like(labels, dtype=torch.bool)
    for index in classes.ids(Role.COVER, Role.FLOODED_BUILDING):
        own = labels == index
        for axis in (1, 2):
            near = [[own.roll(way * cells, axis) for cells in (1, 2)] for way in (1, -1)]
            gaps |= ~own & (near[0][0] & (near[1][0] | near[1][1]) | near[0][1] & near[1][0])
    return gaps


def shift_loss(logits: Tensor, shifted: Tensor, cells: tuple[int, int]) -> Tensor:
    """How far the logits of pictures moved up and left by `cells` are from the moved logits."""
    down, along = cells
    height, width = logits.shape[2] - down, logits.shape[3] - along
    gap = logits[..., down:, along:].float() - shifted[..., :height, :width].float()
    return (gap - gap.mean(1, keepdim=True)).square().mean()


def feature_loss(features: Tensor, teachers: Tensor) -> Tensor:
    """The mean cosine distance of (N, channels, H, W) maps, wherever the teacher's is not 0."""
    is_taught = teachers.any(1)
    distances = 1 - functional.cosine_similarity(features.float(), teachers)
    return (distances * is_taught).sum() / is_taught.sum().clamp(min=1)


def _dice(probability: Tensor, target: Tensor) -> Tensor:
    """The mean Dice loss of the columns that are present in the target."""
    area = target.sum(0)
    loss = 1 - 2 * (probability * target).sum(0) / (probability.sum(0) + area + 1)
    return (loss * (area > 0)).sum() / (area > 0).sum().clamp(min=1)
