"""Writes options.md, topics.md and launch.md in docs/reference, and config/floodscout.yaml."""

import sys
from pathlib import Path

import yaml

from floodscout.doctor.findings import DoctorSettings
from floodscout.launching.arguments import ARGUMENTS, LAUNCH_FILES
from floodscout.launching.nodes import NODES
from floodscout.mapping.settings import MapSettings
from floodscout.tables import markdown_table
from floodscout_core.geometry.lens import LensSettings
from floodscout_core.messages import topics
from floodscout_core.runtime.schema import NodeSettings, Settings
from floodscout_ground.settings import GroundSettings, PageSettings, RoadSettings, StationSettings
from floodscout_io.autopilots.settings import AutopilotSettings, PoseSettings, TrackSettings
from floodscout_io.cameras.settings import StreamSettings
from floodscout_io.recordings.recorder.settings import RecorderSettings
from floodscout_io.recordings.replay.settings import (
    ConvertSettings,
    PlaybackSettings,
    PlayerSettings,
)
from floodscout_io.recordings.settings import FlightSettings, PhotoSettings
from floodscout_lab.bench.plan import BenchPlan
from floodscout_lab.labelling.settings import LabelSettings
from floodscout_lab.study.plan import StudyPlan
from floodscout_lab.task_training.recipe import FilterRecipe, TaskRecipe
from floodscout_lab.training.recipe import Recipe
from floodscout_link.settings import (
    DownlinkSettings,
    PackSettings,
    RadioSettings,
    SenderSettings,
    SendSettings,
)
from link_sim.channel import Channel
from link_sim.settings import LinkSettings
from semantic_extractor.grid.settings import GridSettings
from semantic_extractor.settings import AskSettings, ExtractorSettings
from ttr_segmentation.settings import ExportSettings, SegmenterSettings

MADE_BY = "<!-- Made by: python scripts/reference_pages.py -->"
SECTIONS = {
    "Segmenter": SegmenterSettings,
    "The semantic_extractor node, beside the segmenter's": ExtractorSettings,
    "The water_grid node, beside the lens's": GridSettings,
    "floodscout ask": AskSettings,
    "Both ends of the link": RadioSettings,
    "Sender": SenderSettings,
    "The downlink node, beside the sender's": DownlinkSettings,
    "floodscout send, beside the sender's": SendSettings,
    "Ground station": StationSettings,
    "floodscout pack": PackSettings,
    "Channel": Channel,
    "The link_sim node, beside the channel's": LinkSettings,
    "Lens": LensSettings,
    "The camera node": StreamSettings,
    "The recorder node, beside the lens's": RecorderSettings,
    "Autopilot": AutopilotSettings,
    "The pose node": PoseSettings,
    "floodscout track, and the player": TrackSettings,
    "Playback": PlaybackSettings,
    "The player node": PlayerSettings,
    "floodscout convert, beside the lens's": ConvertSettings,
    "The ground": GroundSettings,
    "Roads": RoadSettings,
    "The page": PageSettings,
    "floodscout locate, beside the lens's and the ground's": PhotoSettings,
    "A recorded flight, beside locate's and the track's": FlightSettings,
    "floodscout map, beside the flight's, the ground's and the roads'": MapSettings,
    "floodscout doctor": DoctorSettings,
    "Every node": NodeSettings,
    "floodscout train": Recipe,
    "floodscout label": LabelSettings,
    "Training a filter": FilterRecipe,
    "floodscout train-task, beside those": TaskRecipe,
    "floodscout export": ExportSettings,
    "floodscout study": StudyPlan,
    "floodscout bench": BenchPlan,
}


def table(rows: list[dict[str, str]]) -> str:
    return markdown_table(rows, aligned=False)


def options_page() -> list[str]:
    parts = [
        "# Options",
        MADE_BY,
        "An option `max_age_s` is `--max-age-s` on the command line, the ROS parameter "
        "`max_age_s`, and a\nkeyword of `SegmenterSettings` in Python. An option that is true by "
        "default is turned off as in\n`--no-refine`. Those marked Live can be set while the node "
        "runs. The default `radio` is\n`udpout:127.0.0.1:14570` for `send`, and "
        "`udpin:127.0.0.1:14570` for `ground`.",
        table([{"Node": f"`{name}`", "Takes": sections_of(k.schema)} for name, k in NODES.items()]),
    ]
    for title, schema in SECTIONS.items():
        rows = [
            {
                "Name": f"`{name}`",
                "Default": f"`{spec.default}`" if spec.written_default != "" else "",
                "Values": spec.allowed,
                "Meaning": spec.description + (" Live." if spec.live else ""),
            }
            for name, spec in schema.options().items()
            if name in vars(schema)["__annotations__"]
        ]
        parts += [f"## {title}", table(rows)]
    return parts


def sections_of(schema: type[Settings]) -> str:
    titles = [title for title, part in SECTIONS.items() if issubclass(schema, part)]
    anchors = ["".join(c for c in t.lower() if c.isalnum() or c in " _-") for t in titles]
    links = zip(titles, anchors, strict=True)
    return "; ".join(f"[{title}](#{anchor.replace(' ', '-')})" for title, anchor in links)


def topics_page() -> list[str]:
    def type_cell(kind: str) -> str:
        package, _, name = kind.split("/")
        is_ours = package == "floodscout_msgs"
        return f"[`{name}`](../../src/msgs/msg/{name}.msg)" if is_ours else f"`{package}/{name}`"

    rows = [
        {
            "Topic": f"`{topic.name}`",
            "Type": type_cell(topic.type),
            "From": ", ".join(topic.publishers.split()),
            "To": ", ".join(topic.subscribers.split()),
            "QoS": topic.qos.value,
            "Content": topic.content,
        }
        for topic in topics.ALL
    ]
    introduction = (
        "Names are relative to the node's namespace. Every publisher here is reliable, and QoS "
        "says how\nFloodscout's nodes subscribe. The `pose` node also reads "
        "[the autopilot's topics](nodes.md#the-pose-node)."
    )
    return ["# Topics", MADE_BY, introduction, table(rows)]


def launch_page() -> list[str]:
    parts = [
        "# Launch files",
        MADE_BY,
        "    ros2 launch floodscout onboard.launch.py image:=/camera/image_raw task:=roads",
        "An argument that is left empty leaves its [parameter](options.md) to `params_file`, or "
        "to its default.",
    ]
    for name, file in LAUNCH_FILES.items():
        rows = [
            {
                "Argument": f"`{argument}`",
                "Default": default and f"`{default}`",
                "Meaning": ARGUMENTS[argument].description,
            }
            for argument, default in file.arguments.items()
        ]
        nodes = ", ".join(f"`{node}`" for node in file.nodes)
        parts += [
            f"## {name}.launch.py",
            f"{file.purpose}. Nodes, as needed: {nodes}.",
            table(rows),
        ]
    return parts


def defaults_file() -> list[str]:
    """Without the radio and the drone's number, which a launch chooses unless a file does."""
    parts = ["# The defaults, in any namespace. Made by: python scripts/reference_pages.py"]
    for name, kind in NODES.items():
        values = vars(kind.schema()) | vars(NodeSettings())
        values = {key: "" if value is None else value for key, value in values.items()}
        text = yaml.safe_dump({f"/**/{name}": {"ros__parameters": values}}, sort_keys=False)
        parts.append(text.replace(" radio:", " # radio:").replace(" drone:", " # drone:").strip())
    return parts


root = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1]
for path, parts in {
    "docs/reference/options.md": options_page(),
    "docs/reference/topics.md": topics_page(),
    "docs/reference/launch.md": launch_page(),
    "config/floodscout.yaml": defaults_file(),
}.items():
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    (root / path).write_text("\n\n".join(parts) + "\n")
