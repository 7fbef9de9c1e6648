"""A plan, as actions of `ros2 launch`."""

import atexit
import os
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from ament_index_python import get_package_share_directory
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.logging import get_logger
from launch_ros.actions import Node

from floodscout.launching.arguments import ARGUMENTS, LAUNCH_FILES, check_names, near_misses
from floodscout.launching.plan import Process, plan
from floodscout_core.errors import InputError

_BAD_INPUT = 2
_RESPAWN_DELAY_S = 1.0
_LAUNCHS_OWN = {
    *("launch-prefix", "launch-prefix-filter", "emulate_tty", "ros_namespace"),
    *("sigterm_timeout", "sigkill_timeout"),
}
_DRONES: set[object] = set()


def describe(launch: str) -> Any:
    """The LaunchDescription of one of LAUNCH_FILES. Its nodes are planned once it is run."""
    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=ARGUMENTS[name].description)
        for name, default in LAUNCH_FILES[launch].arguments.items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=_nodes, args=[launch])])


def _nodes(context: Any, launch: str) -> list[Any]:
    scratch = Path(tempfile.mkdtemp(prefix="floodscout-"))
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    config = Path(get_package_share_directory("floodscout"), "config")
    configurations = context.launch_configurations
    if is_alone := _is_top_level(context, launch):
        typed = (word.partition(":=")[0] for word in context.argv)
        check_names(launch, (name for name in typed if name not in _LAUNCHS_OWN))
    else:
        for warning in near_misses(launch, configurations):
            get_logger("floodscout").warning(warning)
    given = {name: configurations[name] for name in LAUNCH_FILES[launch].arguments}
    # An autopilot's launch file may include ours, and must not end with one of our nodes.
    is_required = ARGUMENTS["required"].read("required", given["required"] or str(is_alone))
    if not given["namespace"].startswith("/"):
        pushed = configurations.get("ros_namespace", "").split("/")
        given["namespace"] = "/" + "/".join(filter(None, (*pushed, given["namespace"])))
    processes = plan(launch, given, config=config, scratch=scratch)
    _check_numbers(processes)
    return [
        Node(
            package=process.package,
            executable=process.executable,
            name=process.name,
            namespace=process.namespace,
            parameters=[str(process.parameter_file)],
            remappings=list(process.remappings.items()),
            additional_env=process.environment,
            respawn=process.respawn,
            respawn_delay=_RESPAWN_DELAY_S,
            on_exit=partial(_after, process, set()) if is_required else None,
            output="screen",
        )
        for process in processes
    ]


def _is_top_level(context: Any, launch: str) -> bool:
    """Whether the command names this very file, by its package or by its path."""
    own = Path(getattr(context.locals, "current_launch_file_path", "")).resolve()
    name, words = f"{launch}.launch.py", sys.argv[1:]
    is_by_path = own.name == name and str(own) in map(os.path.realpath, words)
    return is_by_path or {"floodscout", name} <= set(words)


def _check_numbers(processes: list[Process]) -> None:
    """Arguments outlast an include, so a second drone can inherit the first one's number."""
    for number in (each.parameters["drone"] for each in processes if "drone" in each.parameters):
        if number in _DRONES:
            raise InputError(
                f"two drones have the number {number}: put each include in a GroupAction, with "
                "its own namespace or drone"
            )
        _DRONES.add(number)


def _after(process: Process, earlier: set[int], event: Any, context: Any) -> Any:
    """A node that has run is started again even if it then cannot open its radio."""
    is_first = not earlier
    earlier.add(event.returncode)
    if context.is_shutdown or (
        process.respawn and not (is_first and event.returncode == _BAD_INPUT)
    ):
        return None
    if event.returncode:
        raise InputError(f"{process.name} has ended with status {event.returncode}: see above")
    return Shutdown(reason=f"{process.name} has ended")
