"""The options of `floodscout label`."""

from dataclasses import dataclass

from floodscout_core.runtime.schema import Settings, option


@dataclass(frozen=True, kw_only=True)
class LabelSettings(Settings):
    every: int = option(
        10, "Label one frame in this many, and the keyframes.", bounds=(1, 1_000_000)
    )
    split: str = option(
        "auto",
        "Lists the videos under this split in splits.csv. auto leaves the splits as they are.",
        choices=("auto", "train", "val", "test"),
    )
    sam: str = option("facebook/sam2.1-hiera-tiny", "A SAM 2 on huggingface.co, or its folder.")
