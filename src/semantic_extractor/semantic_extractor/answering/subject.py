"""What a question is asked of: telling a mask file from a photo, and reading it."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL.Image

from floodscout_core.errors import InputError
from floodscout_core.masks.checks import check_ids, check_mask_size
from floodscout_core.masks.classes import FLOODNET
from floodscout_core.masks.task_mask import TaskMask
from floodscout_link.files.mask_files import MASK_FORMATS, TEXT_KEY
from floodscout_link.files.mask_folder import MaskFolder
from semantic_extractor.settings import AskSettings

_MOST_LEVELS, _MOST_EDGES = 32, 0.12


def read_mask(path: Path, settings: AskSettings) -> TaskMask | None:
    """None if the file is a photo."""
    if not path.is_file():
        raise InputError(f"{path} is not a file: give one photo or one mask")
    if not (settings.classes or _is_a_mask(path)):
        return None
    seen = MaskFolder(path, settings.classes).read(path)
    check_ids(seen.mask, seen.classes or FLOODNET, name=str(path))
    return replace(seen, classes=seen.classes or FLOODNET)


def _is_a_mask(path: Path) -> bool:
    """It says so, or it is lossless and has only a few levels, in patches."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow's remarks on large sizes
            with PIL.Image.open(path, formats=MASK_FORMATS) as image:
                if TEXT_KEY in image.info:
                    return True
                check_mask_size(*image.size, name=str(path))
                levels, mode = image.getcolors(_MOST_LEVELS), image.mode
                pixels = np.atleast_3d(np.asarray(image)) if levels else None
    except (OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError):
        return False
    if pixels is None or not levels or (len(levels) == 1 and len(mode) > 1):
        return False  # a colour picture of one level is a blank photo
    # A photo that was reduced to a few colours is speckled.
    return bool(np.count_nonzero(pixels[1:] != pixels[:-1]) <= _MOST_EDGES * pixels.size)
