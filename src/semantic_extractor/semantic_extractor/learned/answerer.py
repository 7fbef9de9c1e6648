"""The learned question answerer of Figure 4."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from floodscout_core.answering.questions import ANSWERS, COUNTS, Question
from floodscout_core.answering.wording import parse_question
from floodscout_core.masks.classes import ClassTable
from semantic_extractor.learned.visual import SMALL, VisualEncoder

_RULED_OUT = -1e4


class Answerer(nn.Module):
    """Planes to logits (N, answers, wordings): it answers all the wordings that it knows at once.

    The paper's features are "concatenated element-wise" after being given one shape, which we read
    as their product. With the small encoder, counts come from summing a density over the picture,
    since a classifier has to learn each number by itself.
    """

    def __init__(
        self,
        classes: ClassTable | None,
        *,
        visual_encoder: str,
        wordings: Sequence[str],
        text_width: int,
        pretrained: bool = False,
    ) -> None:
        super().__init__()
        self.wordings = list(wordings)
        self._kinds = [parse_question(wording).kind for wording in wordings]
        self.visual = VisualEncoder(visual_encoder, classes, pretrained=pretrained)
        is_small = visual_encoder == SMALL
        width, dropout = (64, 0.0) if is_small else (512, 0.2)
        self.reduce = _two_layers(self.visual.pooled_width, 2 * width, width, dropout)
        self.question = nn.Linear(text_width, width)
        self.classify = _two_layers(width, width, len(ANSWERS), dropout)
        self.counter = _Counter(self.visual.channels, text_width) if is_small else None
        self.text: Tensor
        self.register_buffer("text", torch.zeros(len(wordings), text_width))
        fits = torch.tensor([[each in kind.answers for each in ANSWERS] for kind in self._kinds])
        self.fits: Tensor
        self.register_buffer("fits", fits, persistent=False)

    def forward(self, planes: Tensor) -> Tensor:
        features = self.visual(planes)
        fused = self.reduce(self.visual.pool(features))[:, None] * self.question(self.text)
        logits = self.classify(fused).float()
        if self.counter:
            logits = torch.cat([self.counter(features, self.text), logits[..., len(COUNTS) :]], 2)
        return logits.where(self.fits, _RULED_OUT).transpose(1, 2)

    def features(self, planes: Tensor) -> Tensor:
        """Those that Table V compares."""
        return self.visual.pool(self.visual(planes))

    def column(self, question: Question) -> int:
        """That of its own wording, or else of one of its kind."""
        if question.no_if is None and question.text in self.wordings:
            return self.wordings.index(question.text)
        return self._kinds.index(question.kind)


class _Counter(nn.Module):
    """Logits (N, wordings, counts) that fall off with the distance from a summed density."""

    def __init__(self, channels: int, text_width: int) -> None:
        super().__init__()
        self.density = nn.Conv2d(channels, 2, 1)
        self.choice = nn.Linear(text_width, 2)
        nn.init.zeros_(self.density.weight)
        nn.init.constant_(self.density.bias, -5.0)  # type: ignore[arg-type]

    def forward(self, features: Tensor, text: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):  # bf16 cannot count past 256
            totals = self.density(features.float()).sigmoid().sum((2, 3))
            count = totals @ (5 * self.choice(text)).sigmoid().T
        numbers = torch.arange(len(COUNTS), device=count.device)
        spread = 0.3 + 0.06 * count.detach()[..., None]
        return -(count[..., None] - numbers).abs() / spread


def _two_layers(inputs: int, hidden: int, outputs: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, hidden), nn.ReLU(), nn.Dropout(dropout), nn.Linear(hidden, outputs)
    )
