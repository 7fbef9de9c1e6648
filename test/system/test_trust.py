"""No flooded road is called clear, whatever befalls the drones, the link, the clocks and the disk.

Real senders and a real station fly through seeded histories. Only the radio is simulated.
"""

import contextlib
import dataclasses
import os
import random
from collections import Counter

import numpy as np
import pytest

from floodscout import InputError
from floodscout_core.masks.classes import FLOODNET
from floodscout_core.masks.posed_mask import PosedMask
from floodscout_ground.georeference.ground_reference import HeightModel
from floodscout_ground.mission.follower import RecordingFollower
from floodscout_ground.mission.grid import to_cells
from floodscout_ground.roads.route import NoRouteError, find_route
from floodscout_ground.roads.status import Finding, load_roads
from floodscout_ground.settings import StationSettings
from floodscout_ground.station.progress import look_over
from floodscout_ground.station.recovery import open_store, read_whole_map, save_options
from floodscout_ground.station.station import Station
from floodscout_link.protocol.auth import read_auth
from floodscout_link.receiver.receiver import Receiver
from floodscout_link.sender.sender import Sender
from floodscout_link.settings import SenderSettings
from maps import CAMERA, ID, NOON_S, degrees, full_disk, pose, scene, write_osm

SEEDS = range(int(os.environ.get("FLOODSCOUT_TEST_HISTORIES", "25")))
FORDS = -24, 0, 24
"""Metres east of home, where the road can flood."""
DAY_S, STEP_S = 86400, 0.5
LAPTOPS_OFF_S = -1800, -400, 400, 1800


@dataclasses.dataclass(frozen=True)
class DroneClock:
    off_s: float = 0
    is_verified: bool = True


GPS, NO_GPS = DroneClock(), DroneClock(is_verified=False)
WRONG_CLOCKS = [
    *(DroneClock(off_s, False) for off_s in (-40, 40, -400, 400, -1800, 1800, -7 * DAY_S, DAY_S)),
    *(DroneClock(off_s) for off_s in (40, 400, 1800, DAY_S, -DAY_S)),
    DroneClock(1000 - NOON_S, False),
]
LINKS = "lossy", "one way", "late start", "out", "held up"
FAULTS = "drone's clock", "station's clock", "replay", "restart", "disk"
"""A history has much of one of these and a little of all, since evenly mixed they seldom bite."""


@dataclasses.dataclass(frozen=True)
class Truth:
    """Of one picture."""

    time_s: float
    is_sound: bool
    """False if GPS itself dates it too early, which nothing can tell from a backlog."""


class Radio:
    overhead_bytes, max_packet_bytes = 0, 249

    def __init__(self):
        self.down, self.up = [], []

    def receive(self):
        heard, self.down = self.down, []
        return [(packet, None) for packet in heard]

    def send(self, packet, to=None):
        self.up.append(packet)

    def close(self):
        """It holds nothing."""


class History:
    def __init__(self, folder, rng, fault):
        self.folder, self.rng, self.fault, self.log = folder, rng, fault, []
        (folder / "key").write_text("sixteen characters")
        self.settings = StationSettings(
            out=str(folder / "mission"),
            takeoff_height_m="0",
            roads=str(write_osm(folder / "roads.osm", [({}, [(-45, 0), (45, 0)])])),
            key_file=rng.choice(["", str(folder / "key")]),
        )
        self.now_s, self.station_off_s = float(NOON_S), 0
        self.are_clocks_right = True
        if self.meets("station's clock"):
            self.set_station_clock()
        self.flooded, self.truths, self.tapes = set(), {}, []
        self.witness = Receiver(read_auth(self.settings.key_file))
        self.radio, self.roads = Radio(), load_roads(self.settings)
        self.start()

    @property
    def wall_s(self):
        return self.now_s + self.station_off_s

    def meets(self, fault):
        return self.rng.random() < (0.5 if fault == self.fault else 0.04)

    def start(self):
        self.station = Station(self.settings, self.radio)
        mission = self.station.folder
        save_options(mission, self.settings)
        self.store, auth = open_store(mission), read_auth(self.settings.key_file)
        look_over(mission / "link.fslink", self.store)
        self.follower = RecordingFollower(
            mission / "link.fslink", self.store, HeightModel(self.settings), auth
        )

    def kill(self):
        """The map loses all that it has not committed."""
        self.store.close()
        self.station.close()

    def step(self, packets):
        self.now_s += STEP_S
        self.radio.down = list(packets)
        self.station.step(self.now_s, self.wall_s)
        for packet in packets:
            self.witness.accept(packet)

    def follow(self):
        look_over(self.station.folder / "link.fslink", self.store)
        self.follower.catch_up(self.wall_s)

    def fly(self):
        rng = self.rng
        drone, clock, count = (
            rng.randint(1, 2),
            rng.choice([GPS, GPS, NO_GPS]),
            rng.choice([1, 2, 4]),
        )
        if self.meets("drone's clock"):
            clock = rng.choice(WRONG_CLOCKS)
        elif self.meets("station's clock"):  # it takes its time from the station's laptop
            clock = DroneClock(self.station_off_s, False)
        # Nothing shows that GPS is ahead while the station is ahead too.
        if clock.is_verified and clock.off_s > 60 and self.station_off_s > 0:
            clock = DroneClock(DAY_S)
        link = "held up" if self.meets("replay") else rng.choice(["clean"] * 5 + [*LINKS])
        # A clock that is ahead by just as long as its packets are late looks right to anyone.
        if 0 < max(clock.off_s, clock.off_s - self.station_off_s) < DAY_S / 2:
            link = "clean"
        if link == "held up":  # or its store would go out with the same drone's next flight
            drone = 3 + len(self.tapes)
        self.are_clocks_right &= clock == GPS
        height_m, is_preview = rng.choice([45, 60]), rng.random() < 0.3
        self.log.append(("fly", drone, clock, count, link, sorted(self.flooded)))
        sending = SenderSettings(
            drone=drone, store=str(self.folder / f"{drone}.store"), key_file=self.settings.key_file,
            cap_bytes_s=1500, refine=not is_preview,
        )  # fmt: skip
        tape = []
        with contextlib.closing(Sender(sending)) as sender:
            for step in range(2 * count + 10):
                if step < 2 * count and not step % 2:
                    sender.offer(self.observe(drone, clock, height_m))
                sender.work(self.now_s)
                sent = list(iter(lambda: sender.next_packet(self.now_s), None))
                tape.append(sent)
                is_out = link in ("out", "held up") or (link == "late start" and step < count)
                loss = 1 if is_out else 0.3 * (link == "lossy")
                self.step([packet for packet in sent if rng.random() >= loss])
                for reply in self.radio.up if link != "one way" else ():
                    sender.hear(reply, self.now_s)
                self.radio.up.clear()
                if is_killed := bool(sent) and self.fault == "restart" and rng.random() < 0.5:
                    self.follow()
                    self.kill()
                    self.start()
                if not is_killed and rng.random() < 0.15:
                    self.follow()
        if link == "held up" or (link != "out" and rng.random() < 0.3):
            self.tapes.append(tape)

    def observe(self, drone, clock, height_m):
        def px(metres):
            return round(metres * 100 / height_m)

        water = [("water", px(east - 4), -px(8), px(east + 4), px(8)) for east in self.flooded]
        stamp_s = self.now_s + clock.off_s
        is_sound = not (clock.is_verified and clock.off_s < 0)
        self.truths[drone, round(1000 * stamp_s)] = Truth(self.now_s, is_sound)
        return PosedMask(
            mask=scene(("dry road", -100, -6, 100, 6), *water),
            time_s=stamp_s,
            time_is_verified=clock.is_verified,
            classes=FLOODNET,
            camera=CAMERA,
            pose=pose(up=height_m),
        )

    def replay(self):
        """An earlier flight's packets come, again or for the first time, in any order."""
        if not self.tapes:
            return
        index = self.rng.randrange(max(len(self.tapes) - 1, 1))
        manner = self.rng.choice(["paced", "shuffled"])
        self.log.append(("replay", index, manner))
        steps = self.tapes[index]
        if manner == "shuffled":
            packets = [packet for sent in steps for packet in sent] * 2
            self.rng.shuffle(packets)
            steps = [packets[start::4] for start in range(4)]
        for sent in steps:
            self.step(sent)

    def set_station_clock(self):
        self.station_off_s = 0 if self.station_off_s else self.rng.choice(LAPTOPS_OFF_S)
        self.are_clocks_right = False
        self.log.append(("station's clock", self.station_off_s))

    def restart(self):
        damage = self.rng.choice(["none", "none", "map deleted", "map cut", "record cut"])
        self.log.append(("restart", damage))
        self.kill()
        mission = self.station.folder
        if damage == "map deleted":
            (mission / "mission.sqlite").unlink()
        elif damage == "map cut":
            os.truncate(mission / "mission.sqlite", 6000)
        elif damage == "record cut":
            with (mission / "link.fslink").open("ab") as file:
                file.write(b"\xf5P\x40\x00half")
        self.start()

    def fly_with_disk_fault(self):
        fault = self.rng.choice(["full", "recording deleted"])
        self.log.append(("disk", fault))
        recording, tape = self.station.folder / "link.fslink", []
        step, self.step = self.step, lambda packets: (tape.append(packets), step([]))
        self.fly()
        del self.step
        if fault == "recording deleted":
            recording.unlink()
        with full_disk(recording.stat().st_size) if fault == "full" else contextlib.nullcontext():
            for sent in tape:
                self.step(sent)
            if fault == "full" and any(tape):
                with pytest.raises(InputError, match="check the disk"):
                    self.status()
        for _ in range(3):
            self.step([])

    def status(self):
        """As `floodscout route` reads it."""
        return read_whole_map(
            self.station.folder, lambda snapshot: self.roads.status(snapshot, self.now_s)
        )[0]

    def last_seen_s(self):
        """When each ford truly was last seen wet, and dry, by a receiver that missed nothing."""
        wet_s, dry_s = dict.fromkeys(FORDS, -np.inf), dict.fromkeys(FORDS, -np.inf)
        for picture in map(self.witness.frame, list(self.witness.ids())):
            header = picture.header
            truth = self.truths[header.origin.drone, header.time_ms]
            for east in FORDS if picture.metadata else ():
                seen = picture.mask[100, 100 + round(east * 100 / header.pose.height_m)]
                if seen == ID["water"] and truth.is_sound:
                    wet_s[east] = max(wet_s[east], truth.time_s)
                elif seen in (ID["dry road"], ID["grass"]):
                    dry_s[east] = max(dry_s[east], truth.time_s)
        return wet_s, dry_s

    def check(self):
        """Returns each ford's state, with whether it must not be clear."""
        for _ in range(12):
            self.step([])
        self.follow()
        status, (wet_s, dry_s), outcomes = self.status(), self.last_seen_s(), []
        for east in FORDS:
            step = status.network.nearest(to_cells(*degrees(east, 0))[0])[0]
            state = Finding(status.findings[status.at(step)]).state
            outcomes.append((wet_s[east] > dry_s[east], state))
            story = "\n".join(map(str, [f"the ford at {east} m", *self.log]))
            if self.are_clocks_right and dry_s[east] > wet_s[east] + 600:
                assert state != "flooded", story
            if wet_s[east] > dry_s[east]:
                assert state != "clear", story
                with contextlib.suppress(NoRouteError):
                    route = find_route(status, degrees(east - 3, 0), degrees(east + 3, 0))
                    assert not route["lengths_m"]["clear"], story
        return outcomes


def live_through(folder, seed):
    rng, fault = random.Random(seed), FAULTS[seed % len(FAULTS)]
    history, outcomes = History(folder, rng, fault), Counter()
    events = {
        "drone's clock": history.fly,
        "station's clock": history.set_station_clock,
        "replay": history.replay,
        "restart": history.restart,
        "disk": history.fly_with_disk_fault,
    }
    try:
        for _ in range(6):
            history.now_s += (pause_s := rng.choice([0, 10, 330, 330, 1000]))
            history.log.append(("pause", pause_s))
            if pause_s:
                history.flooded ^= {east for east in FORDS if rng.random() < 0.6}
            history.fly()
            outcomes.update(history.check())
            history.now_s += rng.choice([0, 330])
            for name, event in events.items():
                if history.meets(name):
                    event()
        outcomes.update(history.check())
    finally:
        history.kill()
    return outcomes


def test_no_road_is_clear_while_its_last_sound_picture_shows_water(tmp_path, monkeypatch):
    runs, outcomes = random.Random(0), Counter()
    monkeypatch.setattr("secrets.randbits", runs.getrandbits)
    for seed in SEEDS:
        (folder := tmp_path / str(seed)).mkdir()
        runs.seed(seed)
        outcomes += live_through(folder, seed)
    # A map that called nothing clear would pass, and so would histories without floods.
    assert min(outcomes[False, "clear"], outcomes[True, "flooded"]) > 2 * len(SEEDS)
