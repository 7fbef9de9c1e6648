"""The launch files, and their arguments."""

from typing import NamedTuple

from floodscout.launching.nodes import NODES
from floodscout_core.errors import InputError
from floodscout_core.schema import Option, Value
from floodscout_link.settings import DRONE_RADIO, GROUND_RADIO, RADIO_FORMS

_FLAGS = {"true": True, "yes": True, "on": True, "1": True}
_FLAGS |= {"false": False, "no": False, "off": False, "0": False}
_MAP = "roads dem takeoff takeoff_height_m basemap page token_file"


class Argument(NamedTuple):
    description: str
    sets: tuple[str, ...] = ()
    """Parameters, as `node.name`. Left empty, the argument leaves them to `params_file`."""
    kind: Value = ""
    """A value of its type."""

    def read(self, name: str, text: str) -> Value:
        try:
            if isinstance(self.kind, bool):
                return _FLAGS[text.strip().lower()]
            return type(self.kind)(text.strip())
        except (KeyError, ValueError) as error:
            wanted = "true or false" if isinstance(self.kind, bool) else "a number"
            wanted = "a whole number" if type(self.kind) is int else wanted
            raise InputError(f"{name} is {text!r}: give {wanted}") from error


def option_of(target: str) -> Option:
    node, name = target.split(".")
    return NODES[node].schema.options()[name]


def _for(*targets: str, description: str = "") -> Argument:
    spec = option_of(targets[0])
    return Argument(description or spec.description, targets, spec.default)


ARGUMENTS = {
    "namespace": Argument("For the nodes and their topics. Each drone needs its own."),
    "params_file": Argument(
        "Parameter files, with commas between, of which the last wins. jetson, pi, px4 and "
        "ardupilot name those in config/. Arguments overrule them."
    ),
    "use_sim_time": Argument("Follow /clock, as when a bag is replayed.", kind=False),
    "respawn": Argument("Start a node again if it dies.", kind=False),
    "required": Argument(
        "End the whole launch when a node ends for good. Unless it is set, it is true, and false "
        "where another launch file includes this one.",
        kind=False,
    ),
    "image": Argument("The camera's topic, raw or compressed."),
    "camera_info": Argument("Its CameraInfo topic. Empty takes the one beside the images."),
    "camera_url": _for("camera.url", description="An RTSP camera, in place of a driver's topic."),
    "camera_delay_s": _for(
        "camera.delay_s",
        "downlink.camera_delay_s",
        description="From the exposure to the image's stamp or arrival.",
    ),
    "calibration": _for("downlink.calibration"),
    "fov_deg": _for("downlink.fov_deg"),
    "model": _for("ttr_segmentation.model"),
    "task": _for("semantic_extractor.task"),
    "pose": _for(
        "pose.source",
        description="auto, px4, ardupilot, mavros, mavlink, fix, or none for no pose.",
    ),
    "autopilot": _for("pose.autopilot", "player.autopilot"),
    "mavlink": _for("pose.mavlink"),
    "mount": _for("pose.mount", "player.mount"),
    "radio": _for(
        "downlink.radio",
        "ground_station.radio",
        description=f"{RADIO_FORMS}; or ros for the link simulator. Unless it is set, "
        f"{DRONE_RADIO} on board and {GROUND_RADIO} on the ground.",
    ),
    "drone": _for(
        "downlink.drone",
        description="Tells this drone from others on the ground. Unless it is set, it is the "
        "number that ends the namespace, or else one made from its name.",
    ),
    "key_file": _for("downlink.key_file", "ground_station.key_file"),
    "allow_unkeyed": _for("downlink.allow_unkeyed", "ground_station.allow_unkeyed"),
    "out": _for("ground_station.out"),
    **{name: _for(f"ground_station.{name}") for name in _MAP.split()},
    "input": _for("player.input"),
    "topic": _for("player.topic"),
    "order": _for("player.order"),
    "rate": _for("player.rate"),
    "loop": _for("player.loop"),
    "lockstep": Argument("Drop nothing: each frame waits for the one before it.", kind=False),
    "preset": _for("link_sim.preset"),
    "loss": _for("link_sim.loss"),
}


class LaunchFile(NamedTuple):
    purpose: str
    nodes: tuple[str, ...]
    arguments: dict[str, str]
    """With their defaults."""


def _taking(names: str, **defaults: str) -> dict[str, str]:
    common = {"namespace": "", "params_file": "", "use_sim_time": "false", "respawn": "false"}
    common["required"] = ""
    return common | dict.fromkeys(names.split(), "") | defaults


_CHAIN = "ttr_segmentation", "semantic_extractor", "downlink", "link_sim", "ground_station"
_CAMERA = "image camera_info camera_url camera_delay_s calibration fov_deg"

LAUNCH_FILES = {
    "onboard": LaunchFile(
        "All that runs on the drone",
        ("camera", "pose", *_CHAIN[:4]),
        _taking(
            f"{_CAMERA} model task pose autopilot mavlink mount radio drone key_file allow_unkeyed",
            image="image",
            respawn="true",
        ),
    ),
    "ground": LaunchFile(
        "The ground station",
        ("ground_station",),
        _taking(f"radio out key_file allow_unkeyed {_MAP}", respawn="true"),
    ),
    "replay": LaunchFile(
        "A video or a bag, through the link simulator to a ground station",
        ("player", *_CHAIN),
        _taking(
            "input topic order rate loop lockstep calibration fov_deg autopilot mount model task "
            f"preset loss out {_MAP}",
            use_sim_time="true",
            lockstep="false",
        ),
    ),
    "demo": LaunchFile(
        "The same with a synthetic flight, over a lossy SiK radio",
        ("player", *_CHAIN),
        _taking(
            "rate loop lockstep task preset loss out page", use_sim_time="true", lockstep="false"
        ),
    ),
    "segmentation": LaunchFile(
        "The segmenter alone", ("ttr_segmentation",), _taking("image model", image="image")
    ),
    "link": LaunchFile(
        "A live camera, through the link simulator to a ground station",
        _CHAIN,
        _taking("image camera_info model task", image="image", camera_info="camera_info"),
    ),
}
