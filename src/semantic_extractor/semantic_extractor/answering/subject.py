"""What a question is asked of: a mask file, or a photo to segment."""

import warnings
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import PIL.Image

from floodscout_core.classes import FLOODNET, UNKNOWN
from floodscout_core.errors import InputError
from floodscout_core.task_mask import TaskMask
from floodscout_io.photos import read_photo
from floodscout_link.mask_files import MASK_FORMATS, TEXT_KEY, read_mask
from floodscout_link.mask_folder import MaskFolder
from semantic_extractor.filters import check_ids
from semantic_extractor.settings import AskSettings
from ttr_segmentation.settings import SegmenterSettings

_HIGHEST_LIKELY_ID = 31


def read_subject(path: Path, settings: AskSettings) -> TaskMask:
    if not path.is_file():
        raise InputError(f"{path} is not a file: give one photo or one mask")
    if _is_a_mask(path):
        seen = MaskFolder(path, settings.classes).read(path)
        check_ids(seen.mask, seen.classes or FLOODNET, name=str(path))
        return replace(seen, classes=seen.classes or FLOODNET)
    image = read_photo(path)
    from ttr_segmentation.segmenter import Segmenter

    segmenter = Segmenter(SegmenterSettings(model=settings.model, reuse="off"))
    return TaskMask(mask=segmenter.segment(image).mask, classes=segmenter.classes)


def _is_a_mask(path: Path) -> bool:
    """It says so, or it is lossless and holds only grey levels that are low enough to be ids."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow's remarks on large sizes
            with PIL.Image.open(path, formats=MASK_FORMATS) as image:
                if TEXT_KEY in image.info:
                    return True
                is_colour = image.mode not in ("P", "L", "1")
        values = read_mask(path)
    except (OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError):
        return False
    ids = np.flatnonzero(cv2.calcHist([values], [0], None, [UNKNOWN], [0, UNKNOWN]))
    # A black or white colour picture is a blank photo, and not a mask of background.
    return bool(ids.max(initial=0) <= _HIGHEST_LIKELY_ID and not (is_colour and len(ids) < 2))
