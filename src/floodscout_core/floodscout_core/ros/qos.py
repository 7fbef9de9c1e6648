"""Quality of service."""

from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from floodscout_core.messages.topics import Qos, Topic


def offered(topic: Topic) -> Any:
    """Publishers are reliable, which any subscriber can hear."""
    durability = DurabilityPolicy.VOLATILE
    if topic.qos == Qos.LATCHED:
        durability = DurabilityPolicy.TRANSIENT_LOCAL
    return QoSProfile(depth=topic.depth, durability=durability)


def requested(topic: Topic) -> Any:
    """A subscriber's profile, which is the publisher's unless the topic is best effort."""
    if topic.qos == Qos.BEST_EFFORT:
        return QoSProfile(depth=topic.depth, reliability=ReliabilityPolicy.BEST_EFFORT)
    return offered(topic)
