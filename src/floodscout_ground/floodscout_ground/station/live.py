"""The station's map and page. They run on other threads, so that the radio never waits."""

import contextlib
import sqlite3
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from floodscout_core.errors import InputError
from floodscout_core.runtime.health import Health, Level
from floodscout_core.storage.files import is_at
from floodscout_ground.georeference.ground_reference import HeightModel
from floodscout_ground.mission import database
from floodscout_ground.mission.follower import RecordingFollower
from floodscout_ground.mission.snapshot import open_map
from floodscout_ground.mission.store import MapStore
from floodscout_ground.page.basemap import Basemap, mosaic_of
from floodscout_ground.page.context import Context
from floodscout_ground.page.server import PageServer
from floodscout_ground.roads.status import load_roads
from floodscout_ground.settings import StationSettings
from floodscout_ground.situation import Situation
from floodscout_ground.station.cut_roads import CutRoadPhotos
from floodscout_ground.station.journal import RECORDING_NAME
from floodscout_ground.station.locks import MAP_STATUS, StatusFile
from floodscout_ground.station.progress import look_over, start_over
from floodscout_ground.station.recovery import open_store, save_options
from floodscout_ground.station.station import Station
from floodscout_io.channels.base import Transport
from floodscout_link.protocol.auth import read_auth
from floodscout_link.protocol.mask_frame import ReceivedFrame
from floodscout_link.protocol.wire import DroppedError
from floodscout_link.receiver.ground_end import GroundEnd

_FOLLOW_EVERY_S, _RETRY_S, _FINISH_S, _STALLED_S = 0.5, 5.0, 3.0, 5.0
_CUT_ROADS_EVERY_S = 2.0


class LiveMap:
    """Making it checks the user's files and writes nothing. `start` it once a Station runs."""

    def __init__(self, settings: StationSettings) -> None:
        self._folder, self._auth = Path(settings.out).expanduser(), read_auth(settings.key_file)
        self._settings, self._height_model = settings, HeightModel(settings, guesses=False)
        basemap = Basemap(Path(settings.basemap).expanduser()) if settings.basemap else None
        self.roads = load_roads(settings)
        if settings.since:
            with open_map(Path(settings.since).expanduser()):
                pass
        self._context = Context(
            settings=settings,
            situation=Situation(self._folder, self.roads),
            basemaps={"basemap": [basemap] if basemap else [], "photo": mosaic_of(self._folder)},
            health=lambda: self._health,
            map_fault=self._fault,
        )
        self.stepped_s: float | None = None
        """When the radio was last read, on the steady clock, if anyone tells."""
        self._health = Health(Level.WARN, "starting")
        self._status = StatusFile(self._folder / MAP_STATUS)
        self._was_remade = False
        self._counts: dict[str, int] = {}
        self._ending, self._stop = threading.Event(), threading.Event()
        self._thread = self._watcher = threading.Thread()
        self._page = None if settings.page == "off" else PageServer(settings)
        self.url = self._page.url if self._page else ""

    def start(self, link: GroundEnd | None = None) -> None:
        """Follow the recording and serve the page, until `close`. It asks drones by `link`."""
        self._context.link = link
        store = open_store(self._folder)
        self._status.report(self._status.fault)
        self._context.begin_epoch()
        self._thread = threading.Thread(target=self._run, args=[store], daemon=True)
        self._thread.start()
        if self._page:
            self._page.start(self._context)
        if self._page and self.roads and link:
            self._watcher = threading.Thread(target=self._watch_roads, args=[link], daemon=True)
            self._watcher.start()

    def health(self, of_link: Health) -> Health:
        """Both together. The page is shown the link's."""
        self._health, values = of_link, of_link.values | self._counts
        if self._status.fault and of_link.level != Level.ERROR:
            return Health(Level.ERROR, self._status.fault, values)
        return Health(of_link.level, of_link.message, values)

    def close(self, *, wait_s: float | None = _FINISH_S) -> None:
        """What is not mapped by then is mapped at the next start."""
        if self._page:
            self._page.close()
        self._ending.set()
        if self._thread.is_alive():
            self._thread.join(wait_s)
            self._stop.set()
            self._thread.join()
        if self._watcher.is_alive():
            self._watcher.join()
        self._status.close()

    def _fault(self) -> str:
        if self.stepped_s is not None and time.monotonic() - self.stepped_s > _STALLED_S:
            return "the station has stopped reading its radio"
        return self._status.fault

    def _watch_roads(self, link: GroundEnd) -> None:
        photos, is_first = CutRoadPhotos(link), True
        while is_first or not self._ending.wait(_CUT_ROADS_EVERY_S):
            if is_first or not link.hears_nothing:
                # The page is told of a map that cannot be read.
                with contextlib.suppress(InputError, sqlite3.Error), self._context.now() as now:
                    photos.look(now)
            is_first = False

    def _run(self, opened: MapStore | None) -> None:
        is_damaged = False
        while True:
            try:
                sets_aside, is_damaged = is_damaged, False
                if not (store := opened):
                    store = open_store(self._folder, is_damaged=sets_aside)
                    self._context.begin_epoch()
                opened = None
                with contextlib.closing(store), database.explaining_faults(self._folder):
                    return self._follow(store)
            except (database.DamagedMapError, DroppedError):  # the second, from a metadata
                self._status.report("the map was damaged, and is being made again")
                if not self._was_remade:  # or a lasting fault would fill the disk with copies
                    is_damaged = self._was_remade = True
                    continue
            except (OSError, InputError, sqlite3.Error) as error:
                self._status.report(f"the map has stopped ({error.__cause__ or error})")
                self._was_remade = False
            except Exception as error:  # a map that stands still must never look live
                self._status.report(f"the map has stopped on a fault of Floodscout's ({error!r})")
                traceback.print_exc()
            if self._ending.wait(_RETRY_S):
                return

    def _follow(self, store: MapStore) -> None:
        recording, file = self._folder / RECORDING_NAME, self._folder / database.NAME
        opened, follower, is_last = file.stat(), None, False
        save_options(self._folder, self._settings)
        while not is_last:
            is_last = self._ending.is_set()
            if self._context.damage_found.is_set() or not is_at(file, opened):
                raise sqlite3.DatabaseError("a part of it cannot be read, or it was replaced")
            if not (look_over(recording, store) and follower):
                if follower:
                    follower.finish()
                    start_over(store)
                follower = RecordingFollower(recording, store, self._height_model, self._auth)
            follower.catch_up(time.time(), self._stop)
            if is_last:
                follower.finish()
            self._counts, self._was_remade = store.counts(), False
            self._status.report("")
            self._ending.wait(_FOLLOW_EVERY_S)


class LiveStation:
    """A station with its map and page, as the command, the node and the demo all run it.

    The radio is opened only once the user's files have been checked. At `close` the map has
    `finish_s` to catch up, or for None as long as it needs.
    """

    def __init__(
        self,
        settings: StationSettings,
        open_radio: Callable[[], Transport],
        *,
        finish_s: float | None = _FINISH_S,
    ) -> None:
        # The map ends first, while the station still holds the folder.
        with contextlib.ExitStack() as stack:
            last = stack.enter_context(contextlib.ExitStack())
            self.map = LiveMap(settings)
            stack.callback(self.map.close, wait_s=finish_s)
            self.station = last.enter_context(contextlib.closing(Station(settings, open_radio())))
            self.map.start(self.station.link)
            self.close = stack.pop_all().close

    def step(self, now_s: float, wall_s: float) -> list[ReceivedFrame]:
        """As `Station.step`."""
        self.map.stepped_s = time.monotonic()
        return self.station.step(now_s, wall_s)

    def health(self, now_s: float) -> Health:
        """Of the link and the map together. The page shows the link's as of the last call."""
        return self.map.health(self.station.health(now_s))
