"""The networks of the Temporal Token Reuse paper's Tables I and II."""

from typing import NamedTuple


class NetworkSpec(NamedTuple):
    title: str
    architecture: str
    encoder: str
    reuses: bool = False


NETWORKS = {
    "segformer": NetworkSpec("SegFormer-B0", "segformer", "mit_b0"),
    "efficientnet": NetworkSpec(
        "EfficientNet-B4", "pyramid", "efficientnet_b4.ra2_in1k", reuses=True
    ),
    "resnet": NetworkSpec("ResNet-50", "pyramid", "resnet50.a1_in1k", reuses=True),
    "bisenet": NetworkSpec("BiSeNetV2", "bisenetv2", "bisenetv2"),
    "mobilenet": NetworkSpec("MobileNetV3", "pyramid", "mobilenetv3_large_100.ra_in1k"),
}
BUDGET = {"steps": 150, "settling_steps": 30}
