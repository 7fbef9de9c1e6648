"""Segments one camera: ros2 launch floodscout segmentation.launch.py image:=/camera/image_raw"""

from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

ARGUMENTS = {
    "image": ("image", "The camera's topic, raw or compressed."),
    "namespace": ("", "The drone's namespace."),
    "params_file": (str(Path(__file__).parents[1] / "config/floodscout.yaml"), "Node parameters."),
    "use_sim_time": ("false", "Follow /clock, as when a bag is replayed."),
}


def check_params_file(context: LaunchContext) -> None:
    """launch_ros only warns of a missing file, and the nodes would fly on their defaults."""
    path = Path(LaunchConfiguration("params_file").perform(context))
    if not path.is_file():
        raise FileNotFoundError(f"params_file {path} does not exist: check the path")


def generate_launch_description() -> LaunchDescription:
    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in ARGUMENTS.items()
    ]
    node = Node(
        package="ttr_segmentation",
        executable="ttr_segmentation",
        namespace=LaunchConfiguration("namespace"),
        parameters=[
            LaunchConfiguration("params_file"),
            {"use_sim_time": LaunchConfiguration("use_sim_time")},
        ],
        remappings=[("image", LaunchConfiguration("image"))],
        output="screen",
    )
    return LaunchDescription([*arguments, OpaqueFunction(function=check_params_file), node])
