"""Receive masks from drones, and show their flood map on a page, until Ctrl-C. It needs no ROS."""

import argparse
import contextlib
import time

from floodscout.commands.options import add_options, read_options
from floodscout_core.memory import keep_memory_level
from floodscout_core.runtime.signals import stop_on_signals
from floodscout_ground.settings import StationSettings
from floodscout_link.settings import GROUND_RADIO

_REPORT_EVERY_S = 10.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser, StationSettings, defaults={"radio": GROUND_RADIO})


def execute(arguments: argparse.Namespace) -> None:
    settings = read_options(arguments, StationSettings)
    keep_memory_level()
    from floodscout_ground.station.live import LiveStation
    from floodscout_ground.station.station import STEP_S
    from floodscout_link.transports.address import open_transport

    with (
        stop_on_signals() as stop,
        contextlib.closing(
            LiveStation(settings, lambda: open_transport(settings, on_ground=True))
        ) as live,
    ):
        print(f"Receiving by {settings.radio} into {live.station.folder}", flush=True)
        if live.map.url:
            print(f"The map is at {live.map.url}", flush=True)
        message, said_s = "", 0.0
        while not stop.is_set():
            now_s = time.monotonic()
            live.step(now_s, time.time())
            health = live.health(now_s)
            if health.message != message or now_s - said_s > _REPORT_EVERY_S:
                message, said_s = health.message, now_s
                print(health, flush=True)
            time.sleep(STEP_S)
