"""Real nodes in other processes, over DDS on this machine alone."""

import os
import signal
import subprocess
import time
import uuid
from pathlib import Path

import pytest
from ament_index_python import get_package_prefix
from diagnostic_msgs.msg import DiagnosticArray

TIMEOUT_S = 90


class Peer:
    """The test's own node, in a namespace that it shares with the processes that it starts."""

    def __init__(self, rclpy, log):
        self.namespace = f"/drone_{uuid.uuid4().hex[:8]}"
        self.node = rclpy.create_node("peer", namespace=self.namespace)
        self._rclpy, self._log, self.processes = rclpy, log, []

    def start(self, *command):
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                command,
                stdout=log,
                stderr=log,
                start_new_session=True,
                cwd=self._log.parent,
                env=os.environ | {"XDG_STATE_HOME": str(self._log.parent)},
            )
        self.processes.append(self.process)

    def start_node(self, package, executable, *parameters, arguments=()):
        path = Path(get_package_prefix(package), "lib", package, executable)
        overrides = [word for parameter in parameters for word in ("-p", parameter)]
        self.start(path, "--ros-args", "-r", f"__ns:={self.namespace}", *arguments, *overrides)

    def log(self):
        return self._log.read_text()

    def until(self, condition):
        deadline = time.monotonic() + TIMEOUT_S
        while not (value := condition()):
            assert time.monotonic() < deadline, self.log()
            assert all(process.poll() is None for process in self.processes), self.log()
            self._rclpy.spin_once(self.node, timeout_sec=0.05)
        return value

    def listen(self, kind, topic, qos=50):
        heard = []
        self.node.create_subscription(kind, topic, heard.append, qos)
        return heard

    def publisher(self, kind, topic, qos=10):
        made = self.node.create_publisher(kind, topic, qos)
        self.until(made.get_subscription_count)
        return made

    def status(self, node, condition):
        reports, name = self.listen(DiagnosticArray, "/diagnostics"), f"{self.namespace[1:]}/{node}"
        return self.until(
            lambda: [s for r in reports for s in r.status if s.name == name and condition(s)]
        )[0]

    def call(self, kind, service, node="ttr_segmentation", **fields):
        client = self.node.create_client(kind, f"{node}/{service}")
        self.until(client.service_is_ready)
        future = client.call_async(kind.Request(**fields))
        self.until(future.done)
        return future.result()

    def interrupt(self):
        """Returns the worst exit status."""
        for process in self.processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGINT)
        return max((process.wait(TIMEOUT_S) for process in self.processes), key=abs, default=0)

    def close(self):
        try:
            self.interrupt()
        finally:
            for process in self.processes:
                process.kill()
        self.node.destroy_node()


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
