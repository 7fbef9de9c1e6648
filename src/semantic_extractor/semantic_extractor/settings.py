"""The options of the extractor's node, and of `floodscout ask`."""

from dataclasses import dataclass

from floodscout_core.runtime.schema import Settings, option
from ttr_segmentation.settings import SegmenterSettings

TASK_FORMS = "A shipped task's name, a YAML class filter, or a file from train-task."


@dataclass(frozen=True, kw_only=True)
class ExtractorSettings(SegmenterSettings):
    task: str = option("map", TASK_FORMS, live=True)
    source: str = option(
        "mask",
        "mask filters the segmentation node's masks. camera takes images, and segments them "
        "itself, by the segmenter's options.",
        choices=("mask", "camera"),
    )

    def of_segmenter(self) -> SegmenterSettings:
        return SegmenterSettings(**{name: vars(self)[name] for name in SegmenterSettings.options()})


@dataclass(frozen=True, kw_only=True)
class AskSettings(Settings):
    answerer: str = option(
        "auto",
        "auto takes the rules, unless the mask is from a learned filter or the question on damage.",
        choices=("auto", "rules", "learned"),
    )
    task: str = option("", "A learned task whose ground model answers, in place of those shipped.")
    model: str = option("default", "The segmenter for a photo.")
    classes: str = option(
        "", "floodnet, or a JSON class table. Empty takes the mask's own, or else floodnet."
    )
