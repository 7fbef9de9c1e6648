"""What decides a training run. The defaults made the shipped model."""

from dataclasses import dataclass

from floodscout_core.errors import InputError
from floodscout_core.schema import Settings, option
from ttr_segmentation.working_image import MAX_WORKING_PIXELS, MIN_WORKING_PIXELS


@dataclass(frozen=True, kw_only=True)
class Recipe(Settings):
    architecture: str = option(
        "pyramid",
        "pyramid runs with reuse; pspnet is the second paper's, and computes every frame whole.",
        choices=("pyramid", "pspnet"),
    )
    dataset: str = option(
        "mixed",
        "mixed is FloodNet, oblique floods and dry ground; the others are one dataset alone.",
        choices=("mixed", "floodnet", "rescuenet"),
    )
    encoder: str = option("mobilenetv3_large_100.ra_in1k", "A timm encoder.")
    pretrained: bool = option(True, "Start from the encoder's published weights.")
    working_pixels: int = option(
        512 * 384,
        "Frames are scaled down to about this many pixels.",
        bounds=(MIN_WORKING_PIXELS, MAX_WORKING_PIXELS),
    )
    steps: int = option(5000, "Optimizer steps.", bounds=(1, 10_000_000))
    settling_steps: int = option(
        1500,
        "Further steps, with batch norm frozen and more weight on water.",
        bounds=(0, 10_000_000),
    )
    batch_size: int = option(8, "Crops in a step.", bounds=(2, 1024))
    crop_px: int = option(256, "Side of a crop, a multiple of 32.", bounds=(64, 2048))
    learning_rate: float = option(2e-3, "The decoder's peak learning rate.", bounds=(1e-6, 1.0))
    mixed_precision: bool = option(False, "Compute in bf16: faster on most GPUs.")
    seed: int = option(0, "Seeds the weights and every batch.", bounds=(0, 2**31))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.crop_px % 32:
            raise InputError(f"crop_px must be a multiple of 32, not {self.crop_px}")
