"""Segments one camera: ros2 launch floodscout segmentation.launch.py image:=/camera/image_raw"""

from launch import LaunchDescription

from floodscout.ros.launch import describe


def generate_launch_description() -> LaunchDescription:
    return describe("segmentation")
