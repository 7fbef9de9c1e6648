"""Segments one camera, and sends what a task needs over the simulated link to the ground."""

from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, OpaqueFunction
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

PACKAGES = {
    "semantic_extractor": "semantic_extractor",
    "downlink": "floodscout_link",
    "link_sim": "link_sim",
    "ground_station": "floodscout_ground",
}


def nodes(context: LaunchContext) -> list[Node]:
    task = LaunchConfiguration("task").perform(context)
    overrides = {"semantic_extractor": {"task": task}} if task else {}
    return [
        Node(
            package=package,
            executable=executable,
            namespace=LaunchConfiguration("namespace"),
            parameters=[
                LaunchConfiguration("params_file"),
                {"use_sim_time": LaunchConfiguration("use_sim_time")}
                | overrides.get(executable, {}),
            ],
            output="screen",
        )
        for executable, package in PACKAGES.items()
    ]


def generate_launch_description() -> LaunchDescription:
    """It also takes the arguments of the file that it includes."""
    segmentation = IncludeLaunchDescription(str(Path(__file__).with_name("segmentation.launch.py")))
    task = DeclareLaunchArgument(
        "task", default_value="", description="A task's name or file, in place of params_file's."
    )
    return LaunchDescription([task, segmentation, OpaqueFunction(function=nodes)])
