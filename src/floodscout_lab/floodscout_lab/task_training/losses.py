"""What keeping pixels costs. `odds` (N, 1, H, W) are those of keeping each."""

from torch import Tensor

_SURE_LOGIT, _LEASH = 5.0, 0.01


def sparsity_loss(odds: Tensor) -> Tensor:
    """Equation 12, as its expected value: the share of the pixels that are kept."""
    return odds.mean()


def saturation_loss(logits: Tensor) -> Tensor:
    """Keeps each decision open. A class that is always kept gets no gradient to be dropped."""
    return _LEASH * (logits.abs() - _SURE_LOGIT).relu().square().mean()


def corner_loss(odds: Tensor, planes: Tensor) -> Tensor:
    """The corners per pixel in the outlines of what is kept.

    Our codec pays nothing for area and little for a straight edge. It pays for each turn.
    """
    return (planes * odds).diff(dim=2).diff(dim=3).abs().sum() / odds.numel()
