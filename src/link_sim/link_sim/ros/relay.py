"""Any topic through the link, as the bytes that DDS would send."""

import importlib
from collections.abc import Callable
from typing import Any

from rclpy.exceptions import InvalidTopicNameException, NameValidationException
from rclpy.qos import ReliabilityPolicy, qos_profile_sensor_data
from rclpy.validate_topic_name import validate_topic_name

from floodscout_core.errors import InputError

_DEPTH = 10


class Relay:
    """Republishes `topic` as `link/relayed/topic`, once a publisher has shown its type."""

    def __init__(self, node: Any, topic: str, offer: Callable[[Any, bytes, int], None]) -> None:
        self._node, self._offer, self._publisher = node, offer, None
        self._output = f"link/relayed/{topic.lstrip('/')}"
        try:
            validate_topic_name(self._output)
        except (InvalidTopicNameException, NameValidationException) as error:
            raise InputError(f"relay has {topic!r}: give topic names such as image") from error
        self._topic = node.resolve_topic_name(topic)

    def look(self) -> None:
        publishers = [] if self._publisher else self._node.get_publishers_info_by_topic(self._topic)
        if not publishers:
            return
        package, _, name = publishers[0].topic_type.split("/")
        try:
            kind = getattr(importlib.import_module(f"{package}.msg"), name)
        except (ImportError, AttributeError) as error:
            raise InputError(f"cannot relay {self._topic}: source {package}'s workspace") from error
        offers = {publisher.qos_profile.reliability for publisher in publishers}
        qos = _DEPTH if offers == {ReliabilityPolicy.RELIABLE} else qos_profile_sensor_data
        self._publisher = self._node.create_publisher(kind, self._output, _DEPTH)
        self._node.listen(kind, self._topic, self._take, qos, raw=True)

    def close(self) -> None:
        if self._publisher:
            self._node.destroy_publisher(self._publisher)

    def _take(self, serialized: bytes) -> None:
        self._offer(self._publisher, serialized, len(serialized))
