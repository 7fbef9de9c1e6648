"""What decides a training run."""

from dataclasses import dataclass

from floodscout_core.errors import InputError
from floodscout_core.runtime.schema import Settings, option
from ttr_segmentation.working_image import MAX_WORKING_PIXELS, MIN_WORKING_PIXELS


@dataclass(frozen=True, kw_only=True)
class Recipe(Settings):
    architecture: str = option(
        "pyramid",
        "pyramid runs with reuse. The others compute every frame whole; segformer and bisenetv2 "
        "have encoders of their own.",
        choices=("pyramid", "pspnet", "segformer", "bisenetv2"),
    )
    dataset: str = option(
        "mixed",
        "Of a collection: mixed is all that it has; the others are one dataset alone.",
        choices=("mixed", "floodnet", "rescuenet"),
    )
    encoder: str = option("mobilenetv3_large_100.ra_in1k", "A timm encoder.")
    pretrained: bool = option(True, "Start from the encoder's published weights.")
    start_from: str = option(
        "",
        "A model to carry on from, by name or file. It sets the architecture, the encoder and the "
        "working size.",
    )
    working_pixels: int = option(
        512 * 384,
        "Frames are scaled down to about this many pixels.",
        bounds=(MIN_WORKING_PIXELS, MAX_WORKING_PIXELS),
    )
    steps: int = option(5000, "Optimizer steps.", bounds=(0, 10_000_000))
    settling_steps: int = option(
        1500,
        "Further steps, at a low rate and with batch norm frozen.",
        bounds=(0, 10_000_000),
    )
    batch_size: int = option(8, "Crops in a step, in each process.", bounds=(2, 1024))
    crop_px: int = option(256, "Side of a crop, a multiple of 32.", bounds=(64, 2048))
    favour_water: bool = option(
        True, "While settling, place more crops on water and weigh it 1.5. False water rises."
    )
    settling_crop_px: int = option(
        0,
        "Side of a crop while settling, with fewer crops to match. 0 is crop_px.",
        bounds=(0, 2048),
    )
    shifted_crops: int = option(
        0,
        "Crops of each step that are shown again, shifted, and must give the same.",
        bounds=(0, 2),
    )
    feature_weight: float = option(
        0.0,
        "Of the loss by which a pyramid's encoder learns the features that teach stored.",
        bounds=(0.0, 100.0),
    )
    frozen_stem: bool = option(
        False,
        "Leave a pyramid's layers up to stride 4 as they are, which saves a third of the time.",
    )
    learning_rate: float = option(2e-3, "The decoder's peak learning rate.", bounds=(1e-6, 1.0))
    mixed_precision: bool = option(False, "Compute in bf16: faster on most GPUs.")
    score_every: int = option(
        0, "Steps between scores on val, for the curves. 0 opens no val.", bounds=(0, 10_000_000)
    )
    max_photos: int = option(
        2000,
        "Of each dataset, cached on disk at up to 3 MB each. More are thinned evenly.",
        bounds=(1, 1_000_000),
    )
    seed: int = option(0, "Seeds the weights and every batch.", bounds=(0, 2**31))

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("crop_px", "settling_crop_px"):
            if (side := getattr(self, name)) % 32 or side == 32:
                raise InputError(f"{name} must be a multiple of 32, from 64, not {side}")
        if not self.steps + self.settling_steps:
            raise InputError("steps and settling_steps are both 0: raise one")


TUNING = {"start_from": "default", "steps": 0, "settling_steps": 400, "score_every": 50}
"""The defaults of `floodscout tune`. A few photos would skew batch norm, so it stays frozen."""
