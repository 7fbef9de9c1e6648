"""Photo files."""

import re
from collections.abc import Iterable
from pathlib import Path

from floodscout_core.images.frame import Image
from floodscout_core.images.pictures import decode_picture

PHOTO_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})


def read_photo(path: Path) -> Image:
    """Upright RGB. Raises InputError if it cannot be decoded, or its size is out of limits."""
    return decode_picture(path, name=str(path))


def list_photos(folder: Path) -> list[Path]:
    """The photos directly in a folder, with 2.jpg before 10.jpg. Hidden files are left out."""
    photos = [
        path
        for path in folder.iterdir()
        if path.suffix.lower() in PHOTO_SUFFIXES and path.name[0] != "." and path.is_file()
    ]
    return in_natural_order(photos)


def in_natural_order(paths: Iterable[Path]) -> list[Path]:
    """By name whatever its case, with 2 before 10."""
    return sorted(paths, key=lambda path: (re.sub(r"\d+", _zero_pad, path.name.lower()), path))


def _zero_pad(digits: re.Match[str]) -> str:
    return digits[0].zfill(20)
