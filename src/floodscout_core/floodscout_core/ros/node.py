"""The base of every Floodscout node."""

import contextlib
import dataclasses
import difflib
import faulthandler
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from rclpy.signals import SignalHandlerOptions

from floodscout_core.errors import InputError
from floodscout_core.memory import keep_freed_memory
from floodscout_core.messages import topics
from floodscout_core.messages.to_msg import Fields
from floodscout_core.messages.topics import Topic
from floodscout_core.ros import qos
from floodscout_core.ros.messages import make, message_type
from floodscout_core.ros.parameters import declare, from_ros
from floodscout_core.runtime import compiling
from floodscout_core.runtime.health import Health, Level
from floodscout_core.runtime.schema import NodeSettings, Settings
from floodscout_core.runtime.signals import ignore_signals, on_signals

S = TypeVar("S", bound=Settings)

_LEVELS = {
    Level.OK: DiagnosticStatus.OK,
    Level.WARN: DiagnosticStatus.WARN,
    Level.ERROR: DiagnosticStatus.ERROR,
}
_OUTCOMES = {True: TransitionCallbackReturn.SUCCESS, False: TransitionCallbackReturn.FAILURE}
_MOST_REMEMBERED_FAULTS = 100
_LEAVING_S = 30.0


class FloodscoutNode(LifecycleNode, Generic[S]):  # type: ignore[misc]
    """A lifecycle node with parameters from a schema, and REP 107 diagnostics.

    Subclasses fill in `load`, `start`, `stop`, `unload` and `health`.
    """

    def __init__(self, name: str, schema: type[S]) -> None:
        super().__init__(name)
        self.steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        self._schema = schema
        self._loaded = self._started = self._is_finalized = self.has_failed = False
        self.failure = ""
        """Why the last transition failed."""
        self.finished = threading.Event()
        """Set it to end the process."""
        self._faults: set[str] = set()
        self._outputs: dict[Topic, Any] = {}
        self._while_active = contextlib.ExitStack()
        declare(self, schema)
        declare(self, NodeSettings)
        self._read(schema, {})
        self.autostart = self._read(NodeSettings, {}).autostart
        self._warn_of_misspellings()
        self.add_on_set_parameters_callback(self._check_parameters)
        self._diagnostics = self._publisher(topics.DIAGNOSTICS)
        self.create_timer(1.0, self._publish_diagnostics, clock=self.steady_clock)

    @property
    def settings(self) -> S:
        """The parameters' values now."""
        return self._read(self._schema, {})

    def load(self) -> None:
        """On configure: load what is heavy, and `advertise`. May raise InputError."""

    def start(self) -> None:
        """On activate: subscribe, and begin to work."""

    def stop(self) -> None:
        """On deactivate: undo `start`."""

    def unload(self) -> None:
        """On cleanup: undo `load`."""

    def check_change(self, name: str, value: Any) -> None:
        """Raise InputError to refuse a value that the schema allows."""

    def health(self) -> Health:
        """Called once a second while the node is active."""
        return Health(Level.OK, "running")

    def advertise(self, *outputs: Topic) -> None:
        """Until the node is cleaned up."""
        for topic in outputs:
            if topic not in self._outputs:
                self._outputs[topic] = self._publisher(topic)

    def publish(self, topic: Topic, message: Any | Fields) -> None:
        """A message or its fields, on a topic that `advertise` was given."""
        is_fields = isinstance(message, dict)
        self._outputs[topic].publish(make(topic.type, message) if is_fields else message)

    def is_wanted(self, topic: Topic) -> bool:
        """Whether a topic that it advertises has a subscriber."""
        return bool(self._outputs[topic].get_subscription_count())

    def is_published(self, topic: Topic) -> bool:
        """Whether any node, this one included, has a publisher of it."""
        return bool(self.count_publishers(self.resolve_topic_name(topic.name)))

    def listen(
        self,
        topic: Topic,
        take: Callable[[Any], None],
        *,
        newest: bool = False,
        raw: bool = False,
        profile: Any = None,
    ) -> None:
        """Until the node is deactivated. With `newest`, older messages do not wait their turn.

        A QoS `profile` overrules the topic's.
        """
        profile = profile or qos.requested(dataclasses.replace(topic, depth=1) if newest else topic)
        kind = message_type(topic.type)
        subscription = self.create_subscription(kind, topic.name, take, profile, raw=raw)
        self._while_active.callback(self.destroy_subscription, subscription)

    def every(self, period_s: float, action: Callable[[], None], clock: Any) -> None:
        """`create_timer`, until the node is deactivated."""
        timer = self.create_timer(period_s, action, clock=clock)
        self._while_active.callback(self.destroy_timer, timer)

    def now_s(self) -> float:
        """On the clock that stamps messages."""
        return float(self.get_clock().now().nanoseconds / 1e9)

    def running_clock(self) -> Any:
        """Simulated time if that is in use. Otherwise one that setting the date does not move."""
        return self.get_clock() if self.get_parameter("use_sim_time").value else self.steady_clock

    def fail(self, error: Exception) -> None:
        """End the process with status 2."""
        self.has_failed = True
        self.get_logger().error(_describe(error))
        self.finished.set()

    def log_fault(self, error: Exception) -> None:
        """Log each distinct fault once, so that a bad camera cannot flood the log."""
        message = str(error)
        if message not in self._faults and len(self._faults) < _MOST_REMEMBERED_FAULTS:
            self._faults.add(message)
            self.get_logger().error(f"skipped an input: {_describe(error)}")

    def on_configure(self, state: Any) -> Any:
        """Calls `load`. If that raises, the transition fails and `failure` says why."""
        self._loaded = self._attempt(self.load)
        return _OUTCOMES[self._loaded]

    def on_activate(self, state: Any) -> Any:
        """Calls `start`. If that raises, its subscriptions and timers are taken back."""
        self._started = self._attempt(self.start)
        if not self._started:
            self._while_active.close()
        return _OUTCOMES[self._started]

    def _attempt(self, action: Callable[[], None]) -> bool:
        """rclpy would swallow an exception without a word."""
        try:
            action()
        except Exception as error:
            self.failure = str(error) or repr(error)
            self.get_logger().error(_describe(error))
            return False
        self.failure = ""
        return True

    def on_deactivate(self, state: Any) -> Any:
        """Ends what `listen` and `every` began, and then calls `stop` if `start` had succeeded."""
        self._while_active.close()
        if self._started:
            self._started = False
            self.stop()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: Any) -> Any:
        """Undoes `start`, `load` and `advertise`. It is safe in any state."""
        self.on_deactivate(state)
        if self._loaded:
            self._loaded = False
            self.unload()
        while self._outputs:
            self.destroy_publisher(self._outputs.popitem()[1])
        return TransitionCallbackReturn.SUCCESS

    on_error = on_cleanup

    def on_shutdown(self, state: Any) -> Any:
        self._is_finalized = True
        return self.on_cleanup(state)

    def _publisher(self, topic: Topic) -> Any:
        return self.create_publisher(message_type(topic.type), topic.name, qos.offered(topic))

    def _warn_of_misspellings(self) -> None:
        """ROS passes over a parameter that is not declared, and the default would fly."""
        known = list(self._schema.options())
        for name in self._parameter_overrides:
            alike = difflib.get_close_matches(name, known, n=1, cutoff=0.75)
            if alike and not self.has_parameter(name):
                self.get_logger().warning(f"there is no parameter {name}: is {alike[0]} meant?")

    def _read(self, schema: type[Any], changes: dict[str, Any]) -> Any:
        values = {
            name: from_ros(spec, changes.get(name, self.get_parameter(name).value))
            for name, spec in schema.options().items()
        }
        return schema(**values)

    def _check_parameters(self, parameters: list[Any]) -> Any:
        changes = {parameter.name: parameter.value for parameter in parameters}
        try:
            self._read(NodeSettings, changes)
            wanted, current = self._read(self._schema, changes), self.settings
            for name, spec in self._schema.options().items():
                changed = getattr(wanted, name) != getattr(current, name)
                if changed and self._loaded and not spec.live:
                    raise InputError(f"{name} is read on configure: deactivate and clean up first")
            for name in changes.keys() & wanted.live_values().keys():
                self.check_change(name, getattr(wanted, name))
        except (InputError, OSError) as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _publish_diagnostics(self) -> None:
        if self._started:
            health = self.health()
        elif self.failure:
            health = Health(Level.ERROR, self.failure)
        else:
            state = "inactive" if self._loaded else "unconfigured"
            health = Health(Level.WARN, "finalized" if self._is_finalized else state)
        status = DiagnosticStatus(
            level=_LEVELS[health.level],
            name=self.get_fully_qualified_name().lstrip("/"),
            message=health.message,
            hardware_id=self.get_namespace(),
            values=[KeyValue(key=key, value=str(value)) for key, value in health.values.items()],
        )
        report = DiagnosticArray(status=[status])
        report.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(report)


def _describe(error: Exception) -> str:
    expected = isinstance(error, InputError | OSError)
    return str(error) if expected else "".join(traceback.format_exception(error))


def run_node(make_node: Callable[[], FloodscoutNode[Any]]) -> int:
    """Spin until SIGINT, SIGTERM, or the node has finished. Returns the exit status."""
    keep_freed_memory()
    # rclpy's own handlers would close the context under a thread that is still publishing.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = None
    try:
        node = make_node()
        compiling.on_first_compile(node.get_logger().warning)
        if node.autostart:
            for trigger in (node.trigger_configure, node.trigger_activate):
                if trigger() != TransitionCallbackReturn.SUCCESS:
                    return 2
        on_signals(node.finished.set)
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        while not node.finished.is_set():
            try:
                executor.spin_once(timeout_sec=0.2)
            except Exception as error:  # rclpy raises for a transition that the state forbids
                node.log_fault(error)
        return 2 if node.has_failed else 0
    except InputError as error:
        print(f"floodscout: {error}", file=sys.stderr)
        return 2
    finally:
        ignore_signals()
        if node:
            node.on_cleanup(None)
            # All is saved. If the middleware hangs from here on, say where, and end.
            faulthandler.dump_traceback_later(_LEAVING_S, exit=True)
            node.destroy_node()
        rclpy.shutdown()
