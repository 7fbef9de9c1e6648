"""Prints docs/options.md from the schemas."""

from floodscout.bench.plan import BenchPlan
from floodscout.study.plan import StudyPlan
from floodscout.tables import markdown_table
from floodscout_core.schema import NodeSettings
from floodscout_ground.settings import StationSettings
from floodscout_link.settings import (
    DownlinkSettings,
    PackSettings,
    RadioSettings,
    SenderSettings,
    SendSettings,
)
from link_sim.channel import Channel
from link_sim.settings import LinkSettings
from semantic_extractor.settings import AskSettings, ExtractorSettings
from semantic_extractor.training.recipe import FilterRecipe, TaskRecipe
from ttr_segmentation.settings import SegmenterSettings
from ttr_segmentation.training.recipe import Recipe

INTRODUCTION = """# Options

<!-- Made by: python scripts/options_page.py > docs/options.md -->

An option `max_age_s` is `--max-age-s` on the command line, the ROS parameter `max_age_s`, and a
keyword of `SegmenterSettings` in Python. Live ones can be set while the node runs.
By default `send` has the `radio` `udpout:127.0.0.1:14570`, and `ground`
`udpin:127.0.0.1:14570`."""

SECTIONS = {
    "Segmenter": SegmenterSettings,
    "The semantic_extractor node, beside the segmenter's": ExtractorSettings,
    "floodscout ask": AskSettings,
    "Both ends of the link": RadioSettings,
    "Sender": SenderSettings,
    "The downlink node, beside the sender's": DownlinkSettings,
    "floodscout send, beside the sender's": SendSettings,
    "Ground station": StationSettings,
    "floodscout pack": PackSettings,
    "Channel": Channel,
    "The link_sim node, beside the channel's": LinkSettings,
    "Every node": NodeSettings,
    "floodscout train": Recipe,
    "Training a filter": FilterRecipe,
    "floodscout train-task, beside those": TaskRecipe,
    "floodscout study": StudyPlan,
    "floodscout bench": BenchPlan,
}

print(INTRODUCTION)
for title, schema in SECTIONS.items():
    rows = [
        {
            "Name": f"`{name}`",
            "Default": f"`{spec.default}`" if spec.default != "" else "",
            "Values": spec.allowed,
            "Meaning": spec.description + (" Live." if spec.live else ""),
        }
        for name, spec in schema.options().items()
        if name in vars(schema)["__annotations__"]
    ]
    print(f"\n## {title}\n\n{markdown_table(rows, aligned=False)}")
