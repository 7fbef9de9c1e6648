"""The options of `floodscout study`."""

from dataclasses import dataclass

from floodscout_core.errors import InputError
from floodscout_core.runtime.schema import Settings, option


@dataclass(frozen=True, kw_only=True)
class StudyPlan(Settings):
    part: str = option(
        "all", "ask scores only that command on photos, and takes seconds.", choices=("all", "ask")
    )
    split: str = option(
        "val",
        "Choose on val, and report on test. The last two are for the part ask.",
        choices=("val", "test", "val+test", "unlabelled"),
    )
    model: str = option("default", "The segmenter under the shipped tasks.")
    runs: str = option(
        "",
        "A folder of training runs to score as well: one segmenter, and tasks trained on its "
        "masks, as scripts/train-paper leaves them.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.part == "all" and self.split not in ("val", "test"):
            raise InputError(f"the split {self.split} is for ask alone: add --part ask")
        if self.part == "ask" and self.runs:
            raise InputError("the part ask scores no runs: leave one of the two out")
