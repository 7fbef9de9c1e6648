"""The whole chain on a synthetic flight: ros2 launch floodscout demo.launch.py"""

from launch import LaunchDescription

from floodscout.ros.launch import describe


def generate_launch_description() -> LaunchDescription:
    return describe("demo")
