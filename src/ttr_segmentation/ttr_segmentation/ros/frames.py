"""What every node with a segmenter does with a camera's message."""

import time
from typing import Any

from floodscout_core.images.frame import Image
from floodscout_core.messages import topics
from floodscout_core.messages.from_msg import stamp_s
from floodscout_core.messages.to_msg import motion_fields
from floodscout_core.ros.node import FloodscoutNode
from ttr_segmentation.segmenter import Result, Segmenter


def segment_frame(
    node: FloodscoutNode[Any], segmenter: Segmenter, image: Image, header: Any
) -> Result:
    """By the node's live settings. It publishes the motion."""
    settings = node.settings
    segmenter.adjust(**{name: getattr(settings, name) for name in segmenter.settings.live_values()})
    # Some drivers stamp every frame zero.
    result = segmenter.segment(image, stamp_s(header) or time.monotonic())
    assert result.motion is not None
    node.publish(
        topics.MOTION,
        motion_fields(header, result.motion, result.reset_count, unvalidated=result.unvalidated),
    )
    return result
