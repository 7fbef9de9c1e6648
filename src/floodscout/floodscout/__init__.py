"""Finds flood water in drone video. docs/python.md describes this interface."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from floodscout.pipeline import run
    from floodscout_core.errors import InputError
    from floodscout_io.footage import open_footage
    from ttr_segmentation.segmenter import Segmenter
    from ttr_segmentation.settings import SegmenterSettings

__all__ = ["InputError", "Segmenter", "SegmenterSettings", "open_footage", "run"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without torch."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("floodscout.pipeline"), name)
