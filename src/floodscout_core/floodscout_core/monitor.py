"""The counts of a node that turns pictures into masks, and what they say of its health."""

from collections.abc import Mapping

from floodscout_core.health import Health, Level

SILENCE_S = 3.0


class Monitor:
    """`verb` is what the node does, and `inputs` what comes from `source` on `topic`."""

    def __init__(
        self,
        topic: str,
        *,
        now_s: float,
        verb: str = "segment",
        inputs: str = "images",
        source: str = "the camera",
    ) -> None:
        self.done = self.rejected = 0
        self._topic, self._verb, self._inputs, self._source = topic, verb, inputs, source
        self._heard_s = now_s
        self._unanswered_s: float | None = None
        self._fault, self._fault_s = "", -SILENCE_S + now_s
        self._values: Mapping[str, object] = {}
        self._is_blank = False

    def heard(self, now_s: float) -> None:
        self._heard_s = now_s
        self._unanswered_s = self._unanswered_s or now_s

    def accept(self, values: Mapping[str, object], *, is_blank: bool = False) -> None:
        self.done += 1
        self._values, self._is_blank, self._unanswered_s = values, is_blank, None

    def reject(self, fault: str, now_s: float) -> None:
        self.rejected += 1
        self._fault, self._fault_s = fault, now_s

    def health(self, now_s: float, *, dropped: int) -> Health:
        values: dict[str, object] = {
            f"frames_{self._verb}ed": self.done,
            "frames_dropped": dropped,
            "frames_rejected": self.rejected,
            **self._values,
        }
        inputs = self._inputs
        if now_s - self._heard_s > SILENCE_S:
            return Health(
                Level.ERROR, f"no {inputs} on {self._topic}: check {self._source}", values
            )
        is_faulty = now_s - self._fault_s < SILENCE_S
        if self._unanswered_s and now_s - self._unanswered_s > SILENCE_S:
            cause = self._fault if is_faulty else "the model is stuck or too slow"
            return Health(Level.ERROR, f"{inputs} arrive, but no masks leave: {cause}", values)
        if is_faulty:
            return Health(Level.WARN, self._fault, values)
        if self._is_blank:
            return Health(Level.WARN, "the picture is blank: check the lens and exposure", values)
        return Health(
            Level.OK, f"{self._verb}ing" if self.done else f"waiting for {inputs}", values
        )
