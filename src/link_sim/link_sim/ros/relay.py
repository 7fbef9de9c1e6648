"""Any topic through the link, as the bytes that DDS would send."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rclpy.exceptions import InvalidTopicNameException, NameValidationException
from rclpy.qos import ReliabilityPolicy
from rclpy.validate_topic_name import validate_topic_name

from floodscout_core.errors import InputError
from floodscout_core.messages.topics import Qos, Topic
from floodscout_core.ros.node import FloodscoutNode

_DEPTH = 10


class Relay:
    """Republishes `topic` as `link/relayed/topic`, once a publisher has shown its type."""

    def __init__(
        self, node: FloodscoutNode[Any], topic: str, offer: Callable[[Topic, bytes, int], None]
    ) -> None:
        self._node, self._offer, self._is_relaying = node, offer, False
        self._output = f"link/relayed/{topic.lstrip('/')}"
        try:
            validate_topic_name(self._output)
        except (InvalidTopicNameException, NameValidationException) as error:
            raise InputError(f"relay has {topic!r}: give topic names such as image") from error
        self._topic = node.resolve_topic_name(topic)

    def look(self) -> None:
        """Call it now and then. Raises InputError if the topic's type is not installed."""
        node = self._node
        if self._is_relaying or not (publishers := node.get_publishers_info_by_topic(self._topic)):
            return
        output = Topic(self._output, publishers[0].topic_type, "link_sim", "", "", depth=_DEPTH)
        offers = {publisher.qos_profile.reliability for publisher in publishers}
        qos = Qos.RELIABLE if offers == {ReliabilityPolicy.RELIABLE} else Qos.BEST_EFFORT
        node.advertise(output)
        node.listen(
            replace(output, name=self._topic, qos=qos),
            lambda serialized: self._offer(output, serialized, len(serialized)),
            raw=True,
        )
        self._is_relaying = True
