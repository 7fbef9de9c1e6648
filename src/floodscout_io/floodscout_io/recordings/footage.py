"""A video, a bag, a photo or a folder of photos, as a sequence of frames."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from floodscout_core.errors import InputError
from floodscout_core.images.frame import Frame
from floodscout_io.recordings.bags.footage import BagFootage
from floodscout_io.recordings.bags.reader import METADATA, is_bag
from floodscout_io.recordings.photos import PHOTO_SUFFIXES, list_photos, read_photo
from floodscout_io.recordings.video import Video


class Photos:
    """Iterating yields the readable photos. `problems` then says what was wrong with the rest."""

    rate_hz = None

    def __init__(self, path: Path, photos: list[Path]) -> None:
        self.path, self.count = path, len(photos)
        self.problems: list[str] = []
        self.paths = photos

    def __iter__(self) -> Iterator[Frame]:
        self.problems = []
        uses = Counter(name.lower() for path in self.paths for name in (path.stem, path.name))
        for path in self.paths:
            try:
                image = read_photo(path)
            except InputError as error:
                self.problems.append(str(error))
                continue
            # a.jpg and a.png must not write the same mask.
            name = path.stem if uses[path.stem.lower()] == 1 else path.name
            yield Frame(image=image, time_s=None, name=name)
        if len(self.problems) == self.count:
            raise InputError(self.problems[0])


Footage = Video | BagFootage | Photos


def open_footage(source: str | Path, *, topic: str = "") -> Footage:
    """`topic` picks one of a bag's cameras."""
    path = Path(source)
    photos = list_photos(path) if path.is_dir() else []
    if (topic or not photos or (path / METADATA).exists()) and is_bag(path):
        return BagFootage(path, topic)
    if topic and path.exists():
        raise InputError(f"{path} is not a bag, so it has no topic {topic}: leave that out")
    if path.is_dir():
        if photos:
            return Photos(path, photos)
        suffixes = ", ".join(sorted(PHOTO_SUFFIXES))
        raise InputError(
            f"{path} holds no photos ({suffixes}): give their folder, or one video or bag"
        )
    if not path.is_file():
        raise InputError(f"{path} does not exist as a file or folder: check the path")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty: copy it again")
    return Photos(path, [path]) if path.suffix.lower() in PHOTO_SUFFIXES else Video(path)
