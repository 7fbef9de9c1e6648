"""The base of every Floodscout node."""

import contextlib
import os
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
from floodscout_core.health import Health, Level
from floodscout_core.memory import keep_freed_memory
from floodscout_core.ros.parameters import declare, from_ros
from floodscout_core.schema import NodeSettings, Settings
from floodscout_core.signals import on_signals

S = TypeVar("S", bound=Settings)

_LEVELS = {
    Level.OK: DiagnosticStatus.OK,
    Level.WARN: DiagnosticStatus.WARN,
    Level.ERROR: DiagnosticStatus.ERROR,
}
_OUTCOMES = {True: TransitionCallbackReturn.SUCCESS, False: TransitionCallbackReturn.FAILURE}
_MOST_REMEMBERED_FAULTS = 100


class FloodscoutNode(LifecycleNode, Generic[S]):  # type: ignore[misc]
    """A lifecycle node with parameters from a schema, and REP 107 diagnostics.

    Subclasses fill in `load`, `start`, `stop`, `unload` and `health`.
    """

    def __init__(self, name: str, schema: type[S]) -> None:
        super().__init__(name)
        self.steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        self._schema = schema
        self._loaded = self._started = False
        self.failure = ""
        """Why the last transition failed."""
        self._faults: set[str] = set()
        self._while_active = contextlib.ExitStack()
        declare(self, schema)
        declare(self, NodeSettings)
        self._read(schema, {})
        self.autostart = self._read(NodeSettings, {}).autostart
        self.add_on_set_parameters_callback(self._check_parameters)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.create_timer(1.0, self._publish_diagnostics, clock=self.steady_clock)

    @property
    def settings(self) -> S:
        """The parameters' values now."""
        return self._read(self._schema, {})

    def load(self) -> None:
        """On configure: load what is heavy, and create publishers. May raise InputError."""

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

    def listen(self, *arguments: Any, **options: Any) -> None:
        """`create_subscription`, until the node is deactivated."""
        subscription = self.create_subscription(*arguments, **options)
        self._while_active.callback(self.destroy_subscription, subscription)

    def every(self, period_s: float, action: Callable[[], None], clock: Any) -> None:
        """`create_timer`, until the node is deactivated."""
        timer = self.create_timer(period_s, action, clock=clock)
        self._while_active.callback(self.destroy_timer, timer)

    def running_clock(self) -> Any:
        """Simulated time if that is in use. Otherwise one that setting the date does not move."""
        return self.get_clock() if self.get_parameter("use_sim_time").value else self.steady_clock

    def log_fault(self, error: Exception) -> None:
        """Log each distinct fault once, so that a bad camera cannot flood the log."""
        message = str(error)
        if message not in self._faults and len(self._faults) < _MOST_REMEMBERED_FAULTS:
            self._faults.add(message)
            self.get_logger().error(f"skipped an input: {_describe(error)}")

    def on_configure(self, state: Any) -> Any:
        self._loaded = self._attempt(self.load)
        return _OUTCOMES[self._loaded]

    def on_activate(self, state: Any) -> Any:
        self._started = self._attempt(self.start)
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
        self._while_active.close()
        if self._started:
            self._started = False
            self.stop()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: Any) -> Any:
        self.on_deactivate(state)
        if self._loaded:
            self._loaded = False
            self.unload()
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_error = on_cleanup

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
            health = Health(Level.WARN, "inactive" if self._loaded else "unconfigured")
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
    """Spin until SIGINT or SIGTERM. Returns the exit status."""
    keep_freed_memory()
    # rclpy's own handlers would close the context under a thread that is still publishing.
    # Starting can take longer than a launch waits, and leaves nothing to save.
    stop = threading.Event()
    on_signals(lambda: os._exit(0))
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = None
    try:
        node = make_node()
        if node.autostart:
            for trigger in (node.trigger_configure, node.trigger_activate):
                if trigger() != TransitionCallbackReturn.SUCCESS:
                    return 2
        on_signals(stop.set)
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        while not stop.is_set():
            try:
                executor.spin_once(timeout_sec=0.2)
            except Exception as error:  # rclpy raises for a transition that the state forbids
                node.log_fault(error)
    except InputError as error:
        print(f"floodscout: {error}", file=sys.stderr)
        return 2
    finally:
        if node:
            node.on_cleanup(None)
            node.destroy_node()
        rclpy.shutdown()
    return 0
