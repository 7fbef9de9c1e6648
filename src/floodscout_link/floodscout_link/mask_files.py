"""Masks as PNG files, which carry what is known of them in a text chunk."""

import io
import json
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import PIL.PngImagePlugin

from floodscout_core.errors import InputError
from floodscout_core.files import write_whole
from floodscout_core.frame import Mask
from floodscout_link.picture import ReceivedPicture, check_mask_size

TEXT_KEY = "floodscout"
FORMAT_VERSION = 1
_FORMATS = ("PNG", "TIFF", "BMP", "WEBP")


def facts_of(picture: ReceivedPicture) -> dict[str, Any]:
    caption = picture.caption
    return {
        "format_version": FORMAT_VERSION,
        "drone": caption.origin.drone,
        "run": f"{caption.origin.run:06x}",
        "number": caption.number,
        "time_s": caption.time_ms / 1000,
        "time_is_verified": caption.time_is_verified,
        "grid": picture.grid,
        "received_share": round(picture.received_share, 6),
        "is_exact": picture.is_exact,
        "pose": caption.pose and asdict(caption.pose),
    } | (picture.description.to_dict() if picture.description else {})


def write_picture(path: Path, picture: ReceivedPicture) -> None:
    text, content = PIL.PngImagePlugin.PngInfo(), io.BytesIO()
    text.add_text(TEXT_KEY, json.dumps(facts_of(picture)), zip=True)
    PIL.Image.fromarray(picture.mask).save(content, "PNG", pnginfo=text, compress_level=3)
    write_whole(path, content.getvalue())


def read_mask(path: Path) -> Mask:
    """Ids from grey levels or from a palette's indices, as labelling tools save them."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow's remarks on large sizes
            with PIL.Image.open(path, formats=_FORMATS) as image:
                check_mask_size(*image.size, name=str(path))
                values, bands = np.atleast_3d(np.asarray(image)), image.getbands()
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError) as error:
        raise InputError(f"{path} is not a whole PNG, TIFF, BMP or WebP: save it as PNG") from error
    if values.dtype == bool:  # Pillow stores True as 255, which is unknown
        values = np.where(values, 1, 0)
    ids = values[..., 0]
    for band, plane in zip(bands, np.moveaxis(values, 2, 0), strict=True):
        if (plane != (255 if band == "A" else ids)).any():
            raise InputError(f"{path} has colour or transparency: save class ids as grey levels")
    with np.errstate(invalid="ignore"):
        mask: Mask = np.ascontiguousarray(ids, np.uint8)
    if (mask != ids).any():
        raise InputError(f"{path} holds values outside 0 to 255: save class ids in 8 bits")
    return mask
