"""What every node with a segmenter does with a camera's message."""

import time
from typing import Any

from floodscout_msgs.msg import Motion

from floodscout_core.frame import Image
from floodscout_core.ros.messages import stamp_s
from ttr_segmentation.segmenter import Result, Segmenter
from ttr_segmentation.settings import SegmenterSettings


def segment_frame(
    segmenter: Segmenter, settings: SegmenterSettings, image: Image, header: Any, motions: Any
) -> Result:
    """By the live values of `settings`. It publishes the motion on `motions`."""
    segmenter.adjust(**{name: getattr(settings, name) for name in segmenter.settings.live_values()})
    # Some drivers stamp every frame zero.
    result = segmenter.segment(image, stamp_s(header) or time.monotonic())
    assert result.motion is not None
    motions.publish(
        Motion(header=header, homography=result.motion.ravel(), reset_count=result.reset_count)
    )
    return result
