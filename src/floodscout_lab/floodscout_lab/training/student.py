"""A pyramid network in training, whose encoder also learns to give the teacher's features."""

from torch import Tensor, nn

from floodscout_lab.teacher.outputs import FEATURE_COUNT
from ttr_segmentation.networks.network import Network

_WIDTH = 160


class FeatureHead(nn.Module):
    """From the encoder's maps at strides 32 and 16 to the teacher's features. It is not shipped."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self._levels = deepest, next_deepest = network.levels[:2]
        channels = network.encoder.feature_info.channels()  # type: ignore[union-attr,operator]
        self.coarse = nn.Sequential(
            nn.Conv2d(channels[deepest], _WIDTH, 1), nn.Upsample(scale_factor=2, mode="bilinear")
        )
        self.fine = nn.Conv2d(channels[next_deepest], _WIDTH, 1)
        self.out = nn.Sequential(nn.ReLU(), nn.Conv2d(_WIDTH, FEATURE_COUNT, 1))

    def forward(self, maps: list[Tensor]) -> Tensor:
        coarse, fine = (maps[level] for level in self._levels)
        features: Tensor = self.out(self.coarse(coarse) + self.fine(fine))
        return features


class Student(nn.Module):
    """Pictures to logits, and to features at stride 16 if it has a head for them."""

    def __init__(self, network: nn.Module, head: FeatureHead | None, *, frozen_stem: bool) -> None:
        super().__init__()
        self.network, self.feature_head = network, head
        self._frozen = _stem(network) if frozen_stem and isinstance(network, Network) else []
        for module in self._frozen:
            module.requires_grad_(False)

    def train(self, mode: bool = True) -> "Student":
        super().train(mode)
        for module in self._frozen:
            module.eval()
        return self

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor | None]:
        if self.feature_head is None:
            return self.network(image), None
        assert isinstance(self.network, Network)
        maps = self.network.encoder(image)
        return self.network.decode(maps), self.feature_head(maps)


def _stem(network: Network) -> list[nn.Module]:
    """The encoder's layers up to its map at stride 4. They take a third of a step's time."""
    last = network.encoder.feature_info.module_name()[network.levels[-1]]  # type: ignore[union-attr,operator]
    named = [
        (name, module)
        for name, module in network.encoder.named_modules()
        if list(module.parameters(recurse=False))
    ]
    end = max(index for index, (name, _) in enumerate(named) if f"{name}.".startswith(f"{last}."))
    return [module for _, module in named[: end + 1]]
