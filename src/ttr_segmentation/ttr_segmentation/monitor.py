"""The segmentation node's counts, and what they say of its health."""

from floodscout_core.health import Health, Level
from ttr_segmentation.segmenter import Result

SILENCE_S = 3.0


class Monitor:
    def __init__(self, topic: str, *, now_s: float) -> None:
        self.segmented = self.rejected = 0
        self._topic, self._heard_s = topic, now_s
        self._unanswered_s: float | None = None
        self._fault, self._fault_s = "", -SILENCE_S + now_s
        self._last: Result | None = None

    def heard(self, now_s: float) -> None:
        self._heard_s = now_s
        self._unanswered_s = self._unanswered_s or now_s

    def accept(self, result: Result) -> None:
        self.segmented += 1
        self._last, self._unanswered_s = result, None

    def reject(self, fault: str, now_s: float) -> None:
        self.rejected += 1
        self._fault, self._fault_s = fault, now_s

    def health(self, now_s: float, *, dropped: int) -> Health:
        values: dict[str, object] = {
            "frames_segmented": self.segmented,
            "frames_dropped": dropped,
            "frames_rejected": self.rejected,
        }
        if last := self._last:
            values["latency_ms"] = round(last.latency_ms, 1)
            values["active_fraction"] = round(last.active_fraction, 3)
            values["oldest_tile_frames"] = last.tiling.oldest_frames
        if now_s - self._heard_s > SILENCE_S:
            return Health(Level.ERROR, f"no images on {self._topic}: check the camera", values)
        is_faulty = now_s - self._fault_s < SILENCE_S
        if self._unanswered_s and now_s - self._unanswered_s > SILENCE_S:
            cause = self._fault if is_faulty else "the model is stuck or too slow"
            return Health(Level.ERROR, f"images arrive, but give no masks: {cause}", values)
        if is_faulty:
            return Health(Level.WARN, self._fault, values)
        if last and last.blank:
            return Health(Level.WARN, "the picture is blank: check the lens and exposure", values)
        return Health(Level.OK, "segmenting" if last else "waiting for images", values)
