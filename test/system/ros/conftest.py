import os

import pytest

from peers import Peer


@pytest.fixture(scope="session")
def ros():
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    os.environ["ROS_DOMAIN_ID"] = str(30 + os.getpid() % 60)
    import rclpy

    rclpy.init()
    yield rclpy
    rclpy.shutdown()


@pytest.fixture
def peer(ros, tmp_path):
    peer = Peer(ros, tmp_path / "node.log")
    yield peer
    peer.close()
