"""Segments one camera, and sends its masks to a ground station through the simulated link."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

PACKAGES = {
    "downlink": "floodscout_link",
    "link_sim": "link_sim",
    "ground_station": "floodscout_ground",
}


def generate_launch_description() -> LaunchDescription:
    """Its arguments are those of the file that it includes."""
    segmentation = IncludeLaunchDescription(str(Path(__file__).with_name("segmentation.launch.py")))
    nodes = [
        Node(
            package=package,
            executable=executable,
            namespace=LaunchConfiguration("namespace"),
            parameters=[
                LaunchConfiguration("params_file"),
                {"use_sim_time": LaunchConfiguration("use_sim_time")},
            ],
            remappings=[("extractor/mask", "segmentation/mask")],
            output="screen",
        )
        for executable, package in PACKAGES.items()
    ]
    return LaunchDescription([segmentation, *nodes])
