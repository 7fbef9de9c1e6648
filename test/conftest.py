import importlib.util
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from floodscout.demo.flight import DemoFlight
from scenes import write_datasets
from ttr_segmentation.weights import load_model

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# scripts/test sets the variable, so that a broken ROS environment fails and is not passed over.
HAS_ROS = os.environ.get("FLOODSCOUT_REQUIRE_ROS") or importlib.util.find_spec("floodscout_msgs")
collect_ignore = [] if HAS_ROS else ["system/ros"]


def pytest_report_header():
    return (
        []
        if HAS_ROS
        else "test/system/ros is left out, since no workspace is sourced: use scripts/test"
    )


@pytest.fixture(scope="session")
def flight():
    return DemoFlight()


@pytest.fixture
def data(flight, tmp_path):
    return write_datasets(tmp_path / "data", flight)


@pytest.fixture(scope="session")
def default_model():
    return load_model()


@pytest.fixture(scope="session")
def shared_data():
    data = Path(__file__).parents[2] / "shared" / "data"
    if not data.is_dir():
        pytest.skip(f"the real photos and clips are not in {data}")
    return data
