"""A video or a bag: ros2 launch floodscout replay.launch.py input:=flight.mp4"""

from launch import LaunchDescription

from floodscout.ros.launch import describe


def generate_launch_description() -> LaunchDescription:
    return describe("replay")
