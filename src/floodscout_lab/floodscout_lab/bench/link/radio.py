"""What a slow, shared radio brings of a real flight: its map, its photos and its health."""

import contextlib
import mmap
import random
import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from floodscout.mapping.packets import map_packets
from floodscout_core.geometry.flat_view import FlatView
from floodscout_core.mapping import cells
from floodscout_core.memory import release_freed_memory
from floodscout_core.runtime.clock import Clock
from floodscout_core.runtime.health import Level
from floodscout_ground.georeference.ground_reference import HeightModel
from floodscout_ground.mission.snapshot import open_map
from floodscout_ground.mission.store import MapStore
from floodscout_ground.settings import GroundSettings
from floodscout_lab.bench.link.flight import TAKEOFF_HEIGHT_M, Radio, Shot, fly, linked
from floodscout_lab.bench.link.loop import Loop
from floodscout_link.codec.cost import CALENDAR_S
from floodscout_link.files.recording import Recorder
from floodscout_link.protocol.auth import read_auth
from floodscout_link.receiver.ground_end import GroundEnd
from floodscout_link.sender.pacing import window_s

Row = dict[str, Any]

_AFTER_S, _FRESH_S = 60.0, 5.0
_ASK_EVERY_S, _PHOTO_WITHIN_S, _PHOTO_SIDE_PX = 30.0, 20.0, 256
_BUSY_FROM_S, _BUSY_TO_S = 60.0, 100.0


def slow_map(shots: list[Shot], radio: Radio) -> Row:
    """The ground's map a minute after the flight, against that from the drone's store."""
    with linked(radio) as (loop, folder):
        with contextlib.closing(Recorder(folder / "link.fslink")) as recorder:
            for packets in fly(loop, shots, after_s=_AFTER_S):
                for packet in packets:
                    recorder.add(packet, CALENDAR_S + loop.now_s)
        loop.close()
        with open_map(_mapped(folder, "drone.store")) as whole:
            box = whole.extent()
            assert box
            truth = whole.window(box).kind
        with open_map(_mapped(folder, "link.fslink")) as heard:
            found = heard.window(box).kind
    is_wet, looks_wet, is_seen = truth == cells.WATER, found == cells.WATER, truth != cells.UNSEEN
    window = window_s(radio.cap_bytes_s)
    return {
        "cap_bytes_s": radio.cap_bytes_s,
        "acknowledged": radio.acknowledge,
        "seed": radio.seed,
        "busiest_window_bytes_s": round(loop.busiest_bytes(window) / window, 1),
        "returned_bytes_s": round(loop.returned_bytes / loop.now_s, 1),
        "pictures_arrived": _share(len(list(loop.receiver.ids())), loop.sender.picked),
        "water_iou": _share((is_wet & looks_wet).sum(), (is_wet | looks_wet).sum()),
        "area_covered": _share((is_seen & (found != cells.UNSEEN)).sum(), is_seen.sum()),
        "water_found": _share((is_wet & looks_wet).sum(), is_wet.sum()),
        "water_cells_dry": _share((is_wet & (found == cells.DRY)).sum(), is_wet.sum(), 4),
        "water_shown_dry_px": _water_shown_dry_px(loop, shots),
    }


def photos(shots: list[Shot], radio: Radio) -> Row:
    """Every 30 s a place is asked for, from any of the ground that has been seen."""
    rng, asked_s, waits_s, ages_s = random.Random(radio.seed), dict[int, float](), [], []
    with linked(radio, photos_mb=100) as (loop, _):
        requests, next_s, whole_s = loop.ground.requests, _ASK_EVERY_S / 2, CALENDAR_S
        for packets in fly(loop, shots):
            newest = packets and loop.receiver.newest.get(1)
            if newest and (frame := loop.receiver.frame(newest)) and frame.received_share == 1:
                whole_s = frame.header.time_ms / 1000
            ages_s.append(CALENDAR_S + loop.now_s - whole_s)
            if loop.now_s >= next_s and next_s + _PHOTO_WITHIN_S < shots[-1][0].time_s - CALENDAR_S:
                next_s += _ASK_EVERY_S
                asked_s[requests.photo(*_seen_place(shots, loop.now_s, rng)).id] = loop.now_s
            for state in requests.states() if asked_s else ():
                if state.id in asked_s and state.photo and min(state.photo.size) >= _PHOTO_SIDE_PX:
                    waits_s.append(loop.now_s - asked_s.pop(state.id))
    return {
        "cap_bytes_s": radio.cap_bytes_s,
        "seed": radio.seed,
        "asked": len(waits_s) + len(asked_s),
        "within_20_s": sum(wait_s <= _PHOTO_WITHIN_S for wait_s in waits_s),
        "median_wait_s": round(float(np.median(waits_s)), 1),
        "under_5_s_old": round(float(np.mean(np.less(ages_s, _FRESH_S))), 3),
        "busiest_second_bytes": loop.busiest_bytes(),
    }


def shared_radio(shots: list[Shot], radio: Radio) -> Row:
    """For 40 s, other traffic takes all but a tenth of the radio."""
    with linked(radio) as (loop, _):
        halved_s = recovered_s = None
        for _ in fly(loop, shots):
            now_s, rate = loop.now_s, loop.sender.status().rate_bytes_s
            is_busy = _BUSY_FROM_S <= now_s < _BUSY_TO_S
            loop.other_bytes_s = 0.9 * radio.room_bytes_s if is_busy else 0
            before = loop.mean_bytes_s(_BUSY_FROM_S - 10, _BUSY_FROM_S) if is_busy else 0
            if halved_s is None and is_busy and rate <= before / 2:
                halved_s = round(now_s - _BUSY_FROM_S, 1)
            if now_s >= _BUSY_TO_S and rate >= 0.9 * radio.cap_bytes_s:
                recovered_s = round(now_s - _BUSY_TO_S, 1)
                break
    return {
        "told_by": "RADIO_STATUS" if radio.reports_buffer else "delay",
        "seed": radio.seed,
        "bytes_s_before": round(loop.mean_bytes_s(_BUSY_FROM_S - 10, _BUSY_FROM_S)),
        "halved_after_s": halved_s,
        "bytes_s_from_5_s": round(loop.mean_bytes_s(_BUSY_FROM_S + 5, _BUSY_TO_S)),
        "recovered_after_s": recovered_s,
    }


def killed_camera(shots: list[Shot], radio: Radio) -> Row:
    """Each photo is repeated ten times a second, as a video's frames come, until the kill."""
    killed_s = 20 + random.Random(radio.seed).uniform(0, 10)
    with linked(radio) as (loop, _):
        while loop.now_s < killed_s + _AFTER_S:
            if loop.now_s < killed_s:
                time_s = CALENDAR_S + loop.now_s
                posed = next(each for each, _ in shots if each.time_s >= time_s)
                loop.sender.note_image()
                loop.sender.offer(replace(posed, time_s=time_s))
            deque(loop.run(0.1), 0)
            if loop.ground.health(loop.now_s).level == Level.ERROR:
                break
    return {
        "cap_bytes_s": radio.cap_bytes_s,
        "seed": radio.seed,
        "alarm_after_s": round(loop.now_s - killed_s, 1),
    }


def long_flight(shots: list[Shot], radio: Radio, *, duration_s: float = 7200.0) -> Row:
    """The flight again and again, with a photo asked for each minute, into a store that fills.

    The process's memory counts from the end of the first pass. The ground shares the process, so
    it holds few masks, and starts anew with each pass to let go of its photos.
    """
    lap_s, rng, sizes = shots[-1][0].time_s - CALENDAR_S, random.Random(radio.seed), []
    with linked(radio, photos_mb=100, ground_bytes=200_000) as (loop, folder):
        next_s = 60.0
        for lap in range(round(duration_s / lap_s)):
            later = [Shot(replace(p, time_s=p.time_s + lap * lap_s), image) for p, image in shots]
            for _ in fly(loop, later):
                if loop.now_s >= next_s:
                    next_s += 60.0
                    loop.ground.requests.photo(*_seen_place(shots, loop.now_s, rng))
            loop.sent.clear()
            loop.ground = GroundEnd(loop.receiver, takeoff_height_m=TAKEOFF_HEIGHT_M)
            sizes.append(_resident_bytes())
        stored_bytes = (folder / "drone.store").stat().st_size
    return {
        "hours": round(loop.now_s / 3600, 2),
        "photos_sent": loop.sender.requests.served,
        "store_mb": round(stored_bytes / 1e6),
        "memory_mb": round(sizes[0] / 1e6, 1),
        "growth_mb": round((max(sizes) - sizes[0]) / 1e6, 1),
    }


def measure_radio(shots: list[Shot], seeds: int) -> Iterator[tuple[str, Row]]:
    """Rows, each with the name of its table."""
    for seed in range(seeds):
        for cap in (100, 50):
            for acknowledge in (True, False):
                radio = Radio(cap_bytes_s=cap, acknowledge=acknowledge, seed=seed)
                yield "slow_map", slow_map(shots, radio)
        yield "photos", photos(shots, Radio(cap_bytes_s=800, seed=seed))
        for reports in (True, False):
            radio = Radio(cap_bytes_s=800, room_bytes_s=1000, reports_buffer=reports, seed=seed)
            yield "shared_radio", shared_radio(shots, radio)
    for seed in range(4 * seeds):
        yield "killed_camera", killed_camera(shots, Radio(cap_bytes_s=100, seed=seed))
    yield "long_flight", long_flight(shots, Radio(cap_bytes_s=800))


def _mapped(folder: Path, name: str) -> Path:
    (out := folder / f"map of {name}").mkdir()
    heights = HeightModel(GroundSettings(takeoff_height_m=TAKEOFF_HEIGHT_M), guesses=False)
    with contextlib.closing(MapStore(out, Clock.UTC)) as store:
        auth = read_auth(str(folder / "key"))
        map_packets([folder / name], store, out, heights, auth, threading.Event())
        store.commit()
    return out


def _water_shown_dry_px(loop: Loop, shots: list[Shot]) -> int:
    truths, count = {round(1000 * posed.time_s): posed for posed, _ in shots}, 0
    for frame in filter(None, map(loop.receiver.frame, list(loop.receiver.ids()))):
        truth = truths[frame.header.time_ms]
        assert truth.classes
        looks_dry = (frame.mask < len(truth.classes)) & ~truth.classes.is_water(frame.mask)
        count += np.count_nonzero(looks_dry & truth.classes.is_water(truth.mask))
    return count


def _seen_place(shots: list[Shot], now_s: float, rng: random.Random) -> tuple[float, float]:
    posed = rng.choice([each for each, _ in shots if each.time_s < CALENDAR_S + now_s - 2])
    view = FlatView.of(posed.pose, posed.camera, TAKEOFF_HEIGHT_M)
    assert view
    latitude, longitude = view.places(np.array([[rng.uniform(0.1, 0.9), rng.uniform(0.1, 0.9)]]))[0]
    return float(latitude), float(longitude)


def _resident_bytes() -> int:
    release_freed_memory()  # or a leak would hide in what earlier parts have freed
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def _share(part: Any, whole: Any, digits: int = 3) -> float:
    return round(float(part / whole), digits)
