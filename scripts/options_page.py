"""Prints docs/options.md from the schemas."""

from floodscout.bench.plan import BenchPlan
from floodscout.tables import markdown_table
from floodscout_core.schema import NodeSettings
from ttr_segmentation.settings import SegmenterSettings
from ttr_segmentation.training.recipe import Recipe

INTRODUCTION = """# Options

<!-- Made by: python scripts/options_page.py > docs/options.md -->

An option `max_age_s` is `--max-age-s` on the command line, the ROS parameter `max_age_s`, and a
keyword of `SegmenterSettings` in Python. Live ones can be set while the node runs."""

SECTIONS = {
    "Segmenter": SegmenterSettings,
    "Every node": NodeSettings,
    "floodscout train": Recipe,
    "floodscout bench": BenchPlan,
}

print(INTRODUCTION)
for title, schema in SECTIONS.items():
    rows = [
        {
            "Name": f"`{name}`",
            "Default": f"`{spec.default}`",
            "Values": spec.allowed,
            "Meaning": spec.description + (" Live." if spec.live else ""),
        }
        for name, spec in schema.options().items()
    ]
    print(f"\n## {title}\n\n{markdown_table(rows, aligned=False)}")
