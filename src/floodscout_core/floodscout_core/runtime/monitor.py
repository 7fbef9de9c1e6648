"""The counts of a node that turns pictures into masks, and what they say of its health."""

from collections import deque
from collections.abc import Mapping

from floodscout_core.runtime.health import Health, Level

SILENCE_S = 3.0
_RECENT_S, _MOST_DROPPED = 5.0, 0.1


class Monitor:
    """`verb` is what the node does, and `inputs` what comes on `topic`."""

    def __init__(
        self, topic: str, *, now_s: float, verb: str = "segment", inputs: str = "images"
    ) -> None:
        self.done = self.rejected = 0
        self._topic, self._verb, self._inputs = topic, verb, inputs
        self._heard = 0
        self._counts = deque([(now_s, 0, 0)])  # at recent times: heard and dropped
        self._heard_s = now_s
        self._unanswered_s: float | None = None
        self._fault, self._fault_s = "", -SILENCE_S + now_s
        self._values: Mapping[str, object] = {}
        self._warning = ""

    def heard(self, now_s: float) -> None:
        """Call it as each input arrives, before that may be dropped."""
        self._heard += 1
        self._heard_s = now_s
        self._unanswered_s = self._unanswered_s or now_s

    def accept(self, values: Mapping[str, object], *, warning: str = "") -> None:
        """Counts a mask that was made. `values` and `warning` show in the health until the next."""
        self.done += 1
        self._values, self._warning, self._unanswered_s = values, warning, None

    def reject(self, fault: str, now_s: float) -> None:
        """Counts an input that could not be used. The fault shows for `SILENCE_S`."""
        self.rejected += 1
        self._fault, self._fault_s = fault, now_s

    def health(self, now_s: float, *, dropped: int, remedy: str = "check the camera") -> Health:
        """`remedy` is for silence."""
        while len(self._counts) > 1 and now_s - self._counts[1][0] >= _RECENT_S:
            self._counts.popleft()
        since_s, heard_then, dropped_then = self._counts[0]
        self._counts.append((now_s, self._heard, dropped))
        heard = self._heard - heard_then
        dropped_share = (dropped - dropped_then) / max(heard, 1)
        values: dict[str, object] = {
            "input": self._inputs,
            "topic": self._topic,
            "rate_hz": round(heard / max(now_s - since_s, 1e-3), 1),
            f"frames_{self._verb}ed": self.done,
            "frames_dropped": dropped,
            "frames_rejected": self.rejected,
            **self._values,
        }
        inputs = self._inputs
        if now_s - self._heard_s > SILENCE_S:
            return Health(Level.ERROR, f"no {inputs} on {self._topic}: {remedy}", values)
        is_faulty = now_s - self._fault_s < SILENCE_S
        if self._unanswered_s and now_s - self._unanswered_s > SILENCE_S:
            cause = self._fault if is_faulty else "the model is stuck or too slow"
            return Health(Level.ERROR, f"{inputs} arrive, but no masks leave: {cause}", values)
        if is_faulty:
            return Health(Level.WARN, self._fault, values)
        if self._warning:
            return Health(Level.WARN, self._warning, values)
        if dropped_share > _MOST_DROPPED:
            cause = f"dropping {dropped_share:.0%} of the {inputs}"
            return Health(Level.WARN, f"{cause}: lower the camera's rate or size", values)
        return Health(
            Level.OK, f"{self._verb}ing" if self.done else f"waiting for {inputs}", values
        )
