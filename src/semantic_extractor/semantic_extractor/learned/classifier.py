"""The damage classifier of Figure 5."""

from torch import Tensor, nn

from floodscout_core.answering.questions import DAMAGE_LEVELS
from floodscout_core.masks.classes import ClassTable
from semantic_extractor.learned.visual import VisualEncoder


class DamageClassifier(nn.Module):
    """Planes to logits (N, 3). The encoder is not pretrained."""

    def __init__(self, classes: ClassTable | None, *, visual_encoder: str) -> None:
        super().__init__()
        self.visual = VisualEncoder(visual_encoder, classes, pretrained=False)
        if hasattr(self.visual.body, "maxpool"):  # the figure's stem leads straight to the stages
            self.visual.body.maxpool = nn.Identity()
        self.head = nn.Sequential(
            nn.Dropout(0.1), nn.Linear(self.visual.pooled_width, len(DAMAGE_LEVELS))
        )

    def forward(self, planes: Tensor) -> Tensor:
        return self.head(self.visual.pool(self.visual(planes)))

    def features(self, planes: Tensor) -> Tensor:
        """Those that Table V compares."""
        return self.visual.first_features(planes).flatten(1)
