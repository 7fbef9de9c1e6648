"""The `camera` node: an RTSP stream in, images out."""

import time

import av

from floodscout_core.messages import topics
from floodscout_core.messages.to_msg import header_fields, image_fields
from floodscout_core.ros.node import FloodscoutNode
from floodscout_core.runtime.health import Health, Level
from floodscout_core.runtime.latest import LatestWorker
from floodscout_io.cameras.settings import StreamSettings
from floodscout_io.cameras.stream import Stream, to_image


class CameraNode(FloodscoutNode[StreamSettings]):
    def __init__(self) -> None:
        super().__init__("camera", StreamSettings)

    def load(self) -> None:
        self.advertise(topics.IMAGE)

    def start(self) -> None:
        self._rejected, self._fault = 0, ""
        # Every packet must be decoded, but only the newest picture need be converted and sent.
        self._worker = LatestWorker(self._send, prepare=lambda: None)
        try:
            self._stream = Stream(self.settings, lambda *timed: self._worker.offer(timed))
        except BaseException:
            self._worker.stop()
            raise
        self.get_logger().info(f"streaming {self._stream.name}")

    def stop(self) -> None:
        self._stream.close()
        self._worker.stop()

    def health(self) -> Health:
        health = self._stream.health(time.monotonic())
        counts = {"frames_dropped": self._worker.dropped, "frames_rejected": self._rejected}
        if self._fault and health.level == Level.OK:
            return Health(Level.ERROR, self._fault, health.values | counts)
        return Health(health.level, health.message, health.values | counts)

    def _send(self, timed: tuple[av.VideoFrame, float]) -> None:
        (picture, arrival_s), settings = timed, self.settings
        try:
            time_s = self.now_s() - (time.monotonic() - arrival_s) - settings.delay_s
            header = header_fields(round(time_s * 1e9), settings.frame_id)
            self.publish(topics.IMAGE, image_fields(to_image(picture, settings.max_width), header))
            self._fault = ""
        except Exception as error:  # one picture must not end the worker
            self._rejected, self._fault = self._rejected + 1, str(error)
            self.log_fault(error)
