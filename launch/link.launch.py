"""Segments one camera, and sends what a task needs over the simulated link to the ground."""

from launch import LaunchDescription

from floodscout.ros.launch import describe


def generate_launch_description() -> LaunchDescription:
    return describe("link")
