"""On the ground: ros2 launch floodscout ground.launch.py out:=mission"""

from launch import LaunchDescription

from floodscout.ros.launch import describe


def generate_launch_description() -> LaunchDescription:
    return describe("ground")
