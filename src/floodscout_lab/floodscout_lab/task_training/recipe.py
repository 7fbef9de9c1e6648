"""What decides the training of a learned task."""

from dataclasses import dataclass

from floodscout_core.errors import InputError
from floodscout_core.runtime.schema import Settings, option
from semantic_extractor.tasks.limits import MAX_LEARNED_SIDE, check_task_name


@dataclass(frozen=True, kw_only=True)
class FilterRecipe(Settings):
    """For any ground model."""

    name: str = option("my-task", "The name that its masks carry, and that of its file.")
    predictor: str = option(
        "region",
        "region is cheap and leaves no speckle; paper is Figure 3; none trains a baseline.",
        choices=("region", "paper", "none"),
    )
    max_side: int = option(
        128, "Masks are downscaled to this longer side.", bounds=(16, MAX_LEARNED_SIDE)
    )
    preserve: str = option("", "Classes that the filter must keep whole, between commas.")
    witness: str = option("", "Classes of which it must keep a sample, if any is in view.")
    task_weight: float = option(1.0, "Of the cross-entropy: the paper's w_c.", bounds=(0.0, 1e3))
    sparsity_weight: float = option(
        0.05, "Of the share of pixels kept: the paper's w_s.", bounds=(0.0, 1e3)
    )
    corner_weight: float = option(
        1.0, "Of the corners per pixel, which are what a codec pays for.", bounds=(0.0, 1e3)
    )
    unfiltered_share: float = option(
        0.25,
        "Of each batch, to teach the ground model to read unfiltered masks too.",
        bounds=(0.0, 0.9),
    )
    steps: int = option(4000, "Optimizer steps.", bounds=(1, 10_000_000))
    batch_size: int = option(24, "Examples in a step.", bounds=(2, 1024))
    learning_rate: float = option(4e-3, "The peak learning rate.", bounds=(1e-6, 1.0))
    mixed_precision: bool = option(False, "Compute in bf16: faster for large encoders.")
    start_from: str = option(
        "", "A task file to carry on from: its ground model, and its predictor if of the same kind."
    )
    seed: int = option(0, "Seeds the weights and every batch.", bounds=(0, 2**31))

    def __post_init__(self) -> None:
        super().__post_init__()
        check_task_name(self.name)


@dataclass(frozen=True, kw_only=True)
class TaskRecipe(FilterRecipe):
    """For Floodscout's own ground models."""

    job: str = option("vqa", "What the ground model does.", choices=("vqa", "damage"))
    dataset: str = option(
        "floodnet", "rescuenet has damage levels alone.", choices=("floodnet", "rescuenet")
    )
    source: str = option(
        "predicted",
        "What it learns from: the model's masks, the labelled masks, or photos with no filter.",
        choices=("predicted", "truth", "photo"),
    )
    model: str = option("default", "The segmenter that predicts the masks.")
    visual_encoder: str = option("small", "small, or a timm encoder such as resnet50.a1_in1k.")
    pretrained: bool = option(True, "An answerer starts from a timm encoder's published weights.")
    text_encoder: str = option(
        "kinds", "kinds needs none. Or a Hugging Face model, such as FacebookAI/roberta-large."
    )
    augment: bool = option(
        True, "Beside flips, learn from crops and changed classes (docs/background/papers.md)."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.source == "photo" and self.predictor != "none":
            raise InputError("a filter works on masks: with source photo, give predictor none")
        if (self.job, self.dataset) == ("vqa", "rescuenet"):
            raise InputError("rescuenet has no questions: give job damage, or dataset floodnet")
