"""Check the installation, and then the live camera, its geometry, the pose and the link."""

import argparse
import itertools

from floodscout.commands.options import add_options, read_options
from floodscout.doctor.findings import Diagnosis, DoctorSettings
from floodscout.doctor.installation import check_installation, has_ros
from floodscout.doctor.live import check_live
from floodscout_core.errors import InputError
from floodscout_core.runtime.health import Level

_NO_ROS = "the camera, the pose and the link are not checked: source ROS and the workspace first"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser, DoctorSettings)


def execute(arguments: argparse.Namespace) -> None:
    settings = read_options(arguments, DoctorSettings)
    live = check_live(settings) if has_ros() else [Diagnosis("ROS", Level.WARN, _NO_ROS)]
    failed = []
    for diagnosis in itertools.chain(check_installation(settings), live if settings.live else ()):
        print(diagnosis, flush=True)
        if diagnosis.level == Level.ERROR:
            failed.append(diagnosis.subject)
    if failed:
        raise InputError(f"not ready to fly: mend the {', '.join(failed)}, as above")
