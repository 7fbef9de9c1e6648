"""The options of `floodscout study`."""

from dataclasses import dataclass

from floodscout_core.schema import Settings, option


@dataclass(frozen=True, kw_only=True)
class StudyPlan(Settings):
    split: str = option("val", "Choose on val, and report on test.", choices=("val", "test"))
    model: str = option("default", "The segmenter under the shipped tasks.")
    runs: str = option(
        "",
        "A folder of training runs to score as well: one segmenter, and tasks trained on its "
        "masks, as scripts/train-paper leaves them.",
    )
