"""The networks of the first paper's Tables I and II."""

from typing import NamedTuple


class Entry(NamedTuple):
    title: str
    architecture: str
    encoder: str
    reuses: bool = False


NETWORKS = {
    "segformer": Entry("SegFormer-B0", "segformer", "mit_b0"),
    "efficientnet": Entry("EfficientNet-B4", "pyramid", "efficientnet_b4.ra2_in1k", reuses=True),
    "resnet": Entry("ResNet-50", "pyramid", "resnet50.a1_in1k", reuses=True),
    "bisenet": Entry("BiSeNetV2", "bisenetv2", "bisenetv2"),
    "mobilenet": Entry("MobileNetV3", "pyramid", "mobilenetv3_large_100.ra_in1k"),
}
BUDGET = {"steps": 150, "settling_steps": 30}
